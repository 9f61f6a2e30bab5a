package olmv1

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/door/catalogs"
	"github.com/davit-k8s/davit/internal/door/controller"
	"github.com/davit-k8s/davit/internal/door/olmv1/api"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/release"
)

func (d *door) wake(concerned func(*extension) bool) {
	d.each(func(e *extension) {
		if concerned(e) {
			d.installs.Add(e.InstallID().Namespace, e.InstallID().Name)
		}
	})
}

func (d *door) each(do func(*extension)) {
	var list api.ClusterExtensionList
	// That fails only before the cache has started, and then each is about to have an event of its own.
	_ = d.GetCache().List(d.Life(), &list, client.UnsafeDisableDeepCopy)
	for i := range list.Items {
		do(&list.Items[i])
	}
}

func anyExtension(*extension) bool { return true }

func (d *door) extensionChanged(event controller.Event[*extension]) {
	e := event.Now
	d.installs.Add(e.InstallID().Namespace, e.InstallID().Name)
	if event.Reshaped() || e.Annotations[requiredByAnnotation] != "" {
		d.wake(unsettled)
	}
}

func (d *door) namespaceChanged(event controller.Event[*corev1.Namespace]) {
	d.wake(func(e *extension) bool { return e.Spec.Namespace == event.Now.Name || unsettled(e) })
	d.runs.Retry("")
}

func (d *door) catalogChanged(event controller.Event[*api.ClusterCatalog]) {
	if d.catalogs.Add("", event.Now.Name); event.Reshaped() || !maps.Equal(event.Old.Labels, event.Now.Labels) {
		d.wake(anyExtension)
	}
}

func (d *door) storeChanged(change catalogs.Change) {
	if change.Key.Namespace != "" {
		return
	}
	if d.catalogs.Add("", change.Key.Name); change.Content() || change.Old.State != change.New.State {
		// It may have mended a bundle that was refused, or could not be pulled.
		d.each(func(e *extension) { d.runs.Hurry(e.InstallID()) })
	}
}

func (d *door) recordChanged(r *record.Record, gone bool) {
	if gone || r.Latest().Info.Door() != api.KindExtension {
		d.runs.Retry("")
	}
	// What one install has may meet another's need, or hold back its upgrade.
	finished := gone || r.Latest().Status == record.Deployed
	d.wake(func(e *extension) bool { return finished || e.InstallID() == r.Install })
}

func (d *door) surroundingsChanged(change controller.Change) {
	switch {
	case change.IsCRD() || change.IsAPIService():
		d.Kube.Forget()
		d.wake(unsettled)
	case release.MarkOf(change.States()[0]).Package == "" || change.Kind == "ServiceAccount":
		d.wake(func(e *extension) bool { return e.Spec.ServiceAccount.Name != "" && unsettled(e) })
		d.runs.Retry("")
	}
}
