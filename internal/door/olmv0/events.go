package olmv0

import (
	"maps"
	"slices"
	"strings"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/door/catalogs"
	"github.com/davit-k8s/davit/internal/door/controller"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

func all[T any](T) bool { return true }

// each visits the cache's own objects of a kind for an event, in one namespace or in all.
// Reading fails only at the end, when no event matters.
func each[T any, P interface {
	*T
	client.Object
}](d *door, namespace string, do func(P)) {
	store, err := d.StoreOf(d.Life(), P(new(T)))
	if err != nil {
		return
	}
	var items []any
	if namespace == metav1.NamespaceAll {
		items = store.List()
	} else {
		// The index exists, so there is no error.
		items, _ = store.ByIndex(toolscache.NamespaceIndex, namespace)
	}
	for _, item := range items {
		do(item.(P))
	}
}

// wakeInstall may guess wrong for a CSV that is not enrolled, so then it asks for the whole namespace's.
func (d *door) wakeInstall(c *csv) {
	d.installs.Add(c.Namespace, packageOf(c))
	if c.Annotations[InstallAnnotation] == "" && c.Spec.Replaces != "" {
		each(d, c.Namespace, func(other *csv) { d.installs.Add(c.Namespace, packageOf(other)) })
	}
}

func (d *door) wakeInstalls(namespace string, concerned func(*csv) bool) {
	each(d, namespace, func(c *csv) {
		if concerned(c) {
			d.wakeInstall(c)
		}
	})
}

func (d *door) wakeSubscriptions(namespace string, concerned func(*subscription) bool) {
	each(d, namespace, func(sub *subscription) {
		if concerned(sub) {
			d.subscriptions.Add(sub.Namespace, sub.Name)
		}
	})
}

func (d *door) wakeGroup(g *group) { d.groups.Add(g.Namespace, g.Name) }

func (d *door) wakeCopies() { each(d, "", func(c *csv) { d.copies.Add("", c.Name) }) }

// wakeOperators goes by an object's labels. One that may have been cut short does not give the name.
func (d *door) wakeOperators(object metav1.Object) {
	for key := range object.GetLabels() {
		if name, ok := strings.CutPrefix(key, bundle.OperatorLabelPrefix); ok && len(name) < validation.LabelValueMaxLength {
			d.operators.Add("", name)
		}
	}
}

// troubled is true of a Subscription that another install's coming or going may help.
func troubled(sub *subscription) bool {
	return slices.ContainsFunc([]conditionType{
		v1alpha1.SubscriptionResolutionFailed, v1alpha1.SubscriptionInstallPlanPending, v1alpha1.SubscriptionInstallPlanFailed, conditionBlocked, conditionHeld,
	}, func(kind conditionType) bool { return sub.Status.GetCondition(kind).Status == corev1.ConditionTrue })
}

// installing is true of a Subscription that only follows the CSVs of its own namespace.
func installing(sub *subscription) bool {
	return sub.Status.GetCondition(v1alpha1.SubscriptionInstallPlanPending).Reason == string(v1alpha1.InstallPlanPhaseInstalling) &&
		sub.Status.GetCondition(conditionBlocked).Status != corev1.ConditionTrue
}

func (d *door) csvChanged(e controller.Event[*csv]) {
	c := e.Now
	id := release.ID{Namespace: c.Namespace, Name: packageOf(c)}
	d.wakeInstall(c)
	d.installs.Add(c.Namespace, packageOf(e.Old))
	d.conditions.Add(c.Namespace, c.Name)
	if e.Reshaped() || worthCopying(c) || worthCopying(e.Old) {
		d.copies.Add("", c.Name)
	}
	d.operators.Add("", operatorName(id))
	each(d, c.Namespace, d.wakeGroup)
	d.wakeSubscriptions(c.Namespace, func(sub *subscription) bool { return installFor(sub) == id || troubled(sub) || e.Went })
	if e.Reshaped() {
		apis := slices.Concat(apiNames(e.Old), apiNames(c))
		d.wakeInstalls("", func(other *csv) bool {
			// One that is unchecked is about to be looked at anyway.
			waits := other.Status.Phase == v1alpha1.CSVPhasePending && stepOf(other) != unchecked
			return waits || slices.ContainsFunc(apiNames(other), func(api string) bool { return slices.Contains(apis, api) })
		})
		d.wakeSubscriptions("", func(sub *subscription) bool { return troubled(sub) && !installing(sub) })
	}
	if e.Went {
		d.departures.Add(1)
	}
}

func (d *door) subscriptionChanged(e controller.Event[*subscription]) {
	d.subscriptions.Add(e.Now.Namespace, e.Now.Name)
	for _, id := range []release.ID{installFor(e.Old), installFor(e.Now)} {
		d.operators.Add("", operatorName(id))
		if e.Reshaped() || !maps.Equal(e.Old.Annotations, e.Now.Annotations) {
			d.installs.Add(id.Namespace, id.Name)
			d.wakeSubscriptions(id.Namespace, func(sub *subscription) bool { return troubled(sub) || e.Went })
		}
	}
}

func (d *door) planChanged(e controller.Event[*installPlan]) {
	d.wakeOperators(e.Now)
	d.wakeSubscriptions(e.Now.Namespace, func(sub *subscription) bool {
		return ownedBy(e.Now, sub.UID) || sub.Annotations[generatedByAnnotation] == e.Now.Name
	})
}

func (d *door) catalogSourceChanged(e controller.Event[*unstructured.Unstructured]) {
	if e.Reshaped() {
		d.catalogChanged(catalogs.Change{Key: catalogs.Key(client.ObjectKeyFromObject(e.Now))})
	}
}

func (d *door) catalogChanged(change catalogs.Change) {
	namespace := change.Key.Namespace
	if namespace == "" {
		return
	}
	if namespace == d.GlobalNamespace {
		namespace = ""
	}
	onlyPolled := !change.Content() && change.Old.State == change.New.State && slices.Equal(change.Old.Logins, change.New.Logins) && change.Old.Priority == change.New.Priority
	d.wakeSubscriptions(namespace, func(sub *subscription) bool {
		noted := sub.Status.GetCondition(conditionPolled).LastHeartbeatTime
		return !onlyPolled || sub.Spec.CatalogSource == change.Key.Name && (noted == nil || change.New.Polled.Sub(noted.Time) >= pollsNotedEvery)
	})
	if change.Content() {
		d.wakeInstalls(namespace, func(c *csv) bool { return c.Status.Reason == v1alpha1.CSVReasonRequirementsUnknown })
	}
}

func (d *door) groupChanged(e controller.Event[*group]) {
	d.wakeGroup(e.Now)
	settings := func(g *group) [2]string {
		if !g.Spec.StaticProvidedAPIs {
			return [2]string{g.Annotations[excludeGlobalAnnotation]}
		}
		return [2]string{g.Annotations[excludeGlobalAnnotation], g.Annotations[operatorsv1.OperatorGroupProvidedAPIsAnnotationKey]}
	}
	if e.Reshaped() || settings(e.Old) != settings(e.Now) {
		d.seatsChanged(e.Now.Namespace)
	}
}

// seatsChanged reaches all installs, since the groups that meet may now be others.
func (d *door) seatsChanged(namespace string) {
	each(d, namespace, d.wakeGroup)
	d.wakeInstalls("", all)
	d.wakeSubscriptions("", func(sub *subscription) bool { return sub.Namespace == namespace || troubled(sub) })
	d.wakeCopies()
}

func (d *door) namespaceChanged(e controller.Event[*corev1.Namespace]) {
	name := e.Now.Name
	if !e.Reshaped() && maps.Equal(e.Old.Labels, e.Now.Labels) {
		return
	}
	each(d, "", func(g *group) {
		named := slices.Contains(g.Spec.TargetNamespaces, name)
		switch {
		case g.Spec.Selector != nil, e.Reshaped() && (named || g.Namespace == name):
			d.seatsChanged(g.Namespace)
		case named:
			// Labels move no seat of such a group, but its own label may need putting back.
			d.wakeGroup(g)
		}
	})
	if e.Came {
		// Its objects may have been heard of first.
		d.wakeInstalls(name, all)
		d.wakeSubscriptions(name, all)
		d.wakeCopies()
	}
}

func (d *door) conditionChanged(e controller.Event[*operatorsv2.OperatorCondition]) {
	d.conditions.Add(e.Now.Namespace, e.Now.Name)
	if e.Reshaped() {
		d.wakeOperators(e.Now)
		d.wakeInstalls(e.Now.Namespace, func(c *csv) bool { return c.Spec.Replaces == e.Now.Name })
	}
}

func (d *door) operatorChanged(e controller.Event[*operatorsv1.Operator]) {
	d.operators.Add("", e.Now.Name)
}

func (d *door) configChanged(e controller.Event[*operatorsv1.OLMConfig]) {
	d.configs.Add("", configName)
	if e.Reshaped() {
		d.wakeCopies()
	}
}

func (d *door) recordChanged(r *record.Record, gone bool) {
	ours := r.Latest().Info.Door() == kindCSV
	if ours {
		d.installs.Add(r.Install.Namespace, r.Install.Name)
	}
	if gone || !ours {
		d.departures.Add(1)
		d.runs.Retry("")
		d.wakeSubscriptions("", troubled)
	}
}

func (d *door) markedChanged(change controller.Change) {
	for _, object := range change.States() {
		if name := object.Annotations[groupAnnotation]; name != "" && change.Kind == clusterRoleKind.Name {
			d.groups.Add(object.Labels[bundle.LabelOwnerNamespace], name)
		}
		if change.Old == nil || change.New == nil {
			d.wakeOperators(object)
		}
		if change.New == nil && change.Kind == deploymentKind.Name {
			// It may have been all that kept the record of a CSV that is gone.
			for _, id := range release.MarkOf(object).Holders {
				d.installs.Add(id.Namespace, id.Name)
			}
		}
	}
}

func (d *door) unmarkedChanged(change controller.Change) {
	if change.IsCRD() || change.IsAPIService() {
		d.Kube.Forget()
		for _, object := range change.States() {
			d.wakeOperators(object)
		}
		d.wakeInstalls("", func(c *csv) bool { return mentions(c, change.Name) })
		return
	}
	// Rights have changed, in one namespace or in all. Those that an install has for itself are nobody else's.
	if change.Kind != "ServiceAccount" && change.States()[0].Labels[bundle.LabelManaged] != "" {
		return
	}
	d.wakeInstalls(change.Namespace, func(c *csv) bool { return c.Annotations[pickAnnotation] == "" })
	each(d, change.Namespace, func(g *group) {
		if g.Spec.ServiceAccountName != "" && change.States()[0].Labels[bundle.LabelManaged] == "" {
			d.wakeGroup(g)
			d.runs.Retry(g.Namespace)
			d.wakeInstalls(g.Namespace, all)
			d.wakeSubscriptions(g.Namespace, all)
		}
	})
}

// mentions reports whether a CRD or an APIService bears on a CSV's requirements.
func mentions(c *csv, name string) bool {
	crds := c.Spec.CustomResourceDefinitions
	return len(c.Spec.NativeAPIs) > 0 ||
		slices.ContainsFunc(slices.Concat(crds.Owned, crds.Required), func(crd v1alpha1.CRDDescription) bool { return crd.Name == name }) ||
		slices.ContainsFunc(c.Spec.APIServiceDefinitions.Required, func(api v1alpha1.APIServiceDescription) bool { return api.GetName() == name })
}
