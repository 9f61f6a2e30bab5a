package olmv1

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/server/controller"
)

func (rc *reconciler) wake(concerned func(*extension) bool) {
	controller.Each(rc.Manager, "", func(e *extension) {
		if concerned(e) {
			rc.installs.Add(e.InstallID().Namespace, e.InstallID().Name)
		}
	})
}

func anyExtension(*extension) bool { return true }

func (rc *reconciler) extensionChanged(event controller.Event[*extension]) {
	e := event.Now
	rc.installs.Add(e.InstallID().Namespace, e.InstallID().Name)
	if event.GenerationChanged() || e.Annotations[requiredByAnnotation] != "" {
		rc.wake(unsettled)
	}
}

func (rc *reconciler) namespaceChanged(event controller.Event[*corev1.Namespace]) {
	rc.wake(func(e *extension) bool { return e.Spec.Namespace == event.Now.Name || unsettled(e) })
	rc.runs.Retry("")
}

func (rc *reconciler) catalogChanged(event controller.Event[*api.ClusterCatalog]) {
	if rc.catalogs.Add("", event.Now.Name); event.GenerationChanged() || !maps.Equal(event.Old.Labels, event.Now.Labels) {
		rc.wake(anyExtension)
	}
}

func (rc *reconciler) storeChanged(change catalogs.Change) {
	if change.Key.Namespace != "" {
		return
	}
	if rc.catalogs.Add("", change.Key.Name); change.Content() || change.Old.State != change.New.State {
		// It may have fixed a bundle that was refused, or could not be pulled.
		controller.Each(rc.Manager, "", func(e *extension) { rc.runs.Hurry(e.InstallID()) })
	}
}

func (rc *reconciler) recordChanged(r *record.Record, gone bool) {
	if gone || r.Latest().Info.ManagerKind() != api.KindExtension {
		rc.runs.Retry("")
	}
	// What one install has may meet another's need, or hold back its upgrade.
	finished := gone || r.Latest().Status == record.Deployed
	rc.wake(func(e *extension) bool { return finished || e.InstallID() == r.Install })
}

func (rc *reconciler) surroundingsChanged(change controller.Change) {
	switch {
	case change.IsCRD() || change.IsAPIService():
		rc.Kube.Forget()
		rc.wake(unsettled)
	case release.MarkOf(change.States()[0]).Package == "" || change.Kind == "ServiceAccount":
		rc.wake(func(e *extension) bool { return e.Spec.ServiceAccount.Name != "" && unsettled(e) })
		rc.runs.Retry("")
	}
}
