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
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

func all[T any](T) bool { return true }

// wakeInstall may guess wrong for a CSV that is not enrolled, so then it asks for the whole namespace's.
func (rc *reconciler) wakeInstall(c *csv) {
	rc.installs.Add(c.Namespace, model.PackageOf(c, c.Spec.Version.String()))
	if c.Annotations[model.InstallAnnotation] == "" && c.Spec.Replaces != "" {
		controller.Each(rc.Manager, c.Namespace, func(other *csv) { rc.installs.Add(c.Namespace, model.PackageOf(other, other.Spec.Version.String())) })
	}
}

func (rc *reconciler) wakeInstalls(namespace string, concerned func(*csv) bool) {
	controller.Each(rc.Manager, namespace, func(c *csv) {
		if concerned(c) {
			rc.wakeInstall(c)
		}
	})
}

func (rc *reconciler) wakeSubscriptions(namespace string, concerned func(*subscription) bool) {
	controller.Each(rc.Manager, namespace, func(sub *subscription) {
		if concerned(sub) {
			rc.subscriptions.Add(sub.Namespace, sub.Name)
		}
	})
}

func (rc *reconciler) wakeGroup(g *group) { rc.groups.Add(g.Namespace, g.Name) }

func (rc *reconciler) wakeCopies() {
	controller.Each(rc.Manager, "", func(c *csv) { rc.copies.Add("", c.Name) })
}

// wakeOperators goes by an object's labels. One that may have been cut short does not give the name.
func (rc *reconciler) wakeOperators(object metav1.Object) {
	for key := range object.GetLabels() {
		if name, ok := strings.CutPrefix(key, bundle.OperatorLabelPrefix); ok && len(name) < validation.LabelValueMaxLength {
			rc.operators.Add("", name)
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

func (rc *reconciler) csvChanged(e controller.Event[*csv]) {
	c := e.Now
	id := release.ID{Namespace: c.Namespace, Name: model.PackageOf(c, c.Spec.Version.String())}
	rc.wakeInstall(c)
	rc.installs.Add(c.Namespace, model.PackageOf(e.Old, e.Old.Spec.Version.String()))
	rc.conditions.Add(c.Namespace, c.Name)
	if e.GenerationChanged() || worthCopying(c) || worthCopying(e.Old) {
		rc.copies.Add("", c.Name)
	}
	rc.operators.Add("", operatorName(id))
	controller.Each(rc.Manager, c.Namespace, rc.wakeGroup)
	rc.wakeSubscriptions(c.Namespace, func(sub *subscription) bool { return model.InstallFor(sub) == id || troubled(sub) || e.Deleted })
	if e.GenerationChanged() {
		apis := slices.Concat(model.APINames(e.Old), model.APINames(c))
		rc.wakeInstalls("", func(other *csv) bool {
			// One that is unchecked is about to be looked at anyway.
			waits := other.Status.Phase == v1alpha1.CSVPhasePending && model.StateOf(other) != unchecked
			return waits || slices.ContainsFunc(model.APINames(other), func(api string) bool { return slices.Contains(apis, api) })
		})
		rc.wakeSubscriptions("", func(sub *subscription) bool { return troubled(sub) && !installing(sub) })
	}
	if e.Deleted {
		rc.departures.Add(1)
	}
}

func (rc *reconciler) subscriptionChanged(e controller.Event[*subscription]) {
	rc.subscriptions.Add(e.Now.Namespace, e.Now.Name)
	for _, id := range []release.ID{model.InstallFor(e.Old), model.InstallFor(e.Now)} {
		rc.operators.Add("", operatorName(id))
		if e.GenerationChanged() || !maps.Equal(e.Old.Annotations, e.Now.Annotations) {
			rc.installs.Add(id.Namespace, id.Name)
			rc.wakeSubscriptions(id.Namespace, func(sub *subscription) bool { return troubled(sub) || e.Deleted })
		}
	}
}

func (rc *reconciler) planChanged(e controller.Event[*installPlan]) {
	rc.wakeOperators(e.Now)
	rc.wakeSubscriptions(e.Now.Namespace, func(sub *subscription) bool {
		return model.OwnedBy(e.Now, sub.UID) || sub.Annotations[generatedByAnnotation] == e.Now.Name
	})
}

func (rc *reconciler) catalogSourceChanged(e controller.Event[*unstructured.Unstructured]) {
	if e.GenerationChanged() {
		rc.catalogChanged(catalogs.Change{Key: catalogs.Key(client.ObjectKeyFromObject(e.Now))})
	}
}

func (rc *reconciler) catalogChanged(change catalogs.Change) {
	namespace := change.Key.Namespace
	if namespace == "" {
		return
	}
	if namespace == rc.GlobalNamespace {
		namespace = ""
	}
	onlyPolled := !change.Content() && change.Old.State == change.New.State && slices.Equal(change.Old.Logins, change.New.Logins) && change.Old.Priority == change.New.Priority
	rc.wakeSubscriptions(namespace, func(sub *subscription) bool {
		noted := sub.Status.GetCondition(conditionPolled).LastHeartbeatTime
		return !onlyPolled || sub.Spec.CatalogSource == change.Key.Name && (noted == nil || change.New.Polled.Sub(noted.Time) >= pollsNotedEvery)
	})
	if change.Content() {
		rc.wakeInstalls(namespace, func(c *csv) bool { return c.Status.Reason == v1alpha1.CSVReasonRequirementsUnknown })
	}
}

func (rc *reconciler) groupChanged(e controller.Event[*group]) {
	rc.wakeGroup(e.Now)
	settings := func(g *group) [2]string {
		if !g.Spec.StaticProvidedAPIs {
			return [2]string{g.Annotations[excludeGlobalAnnotation]}
		}
		return [2]string{g.Annotations[excludeGlobalAnnotation], g.Annotations[operatorsv1.OperatorGroupProvidedAPIsAnnotationKey]}
	}
	if e.GenerationChanged() || settings(e.Old) != settings(e.Now) {
		rc.scopesChanged(e.Now.Namespace)
	}
}

// scopesChanged reaches all installs, since the groups that meet may now be others.
func (rc *reconciler) scopesChanged(namespace string) {
	controller.Each(rc.Manager, namespace, rc.wakeGroup)
	rc.wakeInstalls("", all)
	rc.wakeSubscriptions("", func(sub *subscription) bool { return sub.Namespace == namespace || troubled(sub) })
	rc.wakeCopies()
}

func (rc *reconciler) namespaceChanged(e controller.Event[*corev1.Namespace]) {
	name := e.Now.Name
	if !e.GenerationChanged() && maps.Equal(e.Old.Labels, e.Now.Labels) {
		return
	}
	controller.Each(rc.Manager, "", func(g *group) {
		named := slices.Contains(g.Spec.TargetNamespaces, name)
		switch {
		case g.Spec.Selector != nil, e.GenerationChanged() && (named || g.Namespace == name):
			rc.scopesChanged(g.Namespace)
		case named:
			// Labels do not change the scope of a group that names its targets, but the group's own label may need to be restored.
			rc.wakeGroup(g)
		}
	})
	if e.Created {
		// Its objects may have been heard of first.
		rc.wakeInstalls(name, all)
		rc.wakeSubscriptions(name, all)
		rc.wakeCopies()
	}
}

func (rc *reconciler) conditionChanged(e controller.Event[*operatorsv2.OperatorCondition]) {
	rc.conditions.Add(e.Now.Namespace, e.Now.Name)
	if e.GenerationChanged() {
		rc.wakeOperators(e.Now)
		rc.wakeInstalls(e.Now.Namespace, func(c *csv) bool { return c.Spec.Replaces == e.Now.Name })
	}
}

func (rc *reconciler) operatorChanged(e controller.Event[*operatorsv1.Operator]) {
	rc.operators.Add("", e.Now.Name)
}

func (rc *reconciler) configChanged(e controller.Event[*operatorsv1.OLMConfig]) {
	rc.configs.Add("", configName)
	if e.GenerationChanged() {
		rc.wakeCopies()
	}
}

func (rc *reconciler) recordChanged(r *record.Record, gone bool) {
	ours := r.Latest().Info.ManagerKind() == kindCSV
	if ours {
		rc.installs.Add(r.Install.Namespace, r.Install.Name)
	}
	if gone || !ours {
		rc.departures.Add(1)
		rc.runs.Retry("")
		rc.wakeSubscriptions("", troubled)
	}
}

func (rc *reconciler) markedChanged(change controller.Change) {
	for _, object := range change.States() {
		if name := object.Annotations[groupAnnotation]; name != "" && change.Kind == clusterRoleKind.Name {
			rc.groups.Add(object.Labels[bundle.LabelOwnerNamespace], name)
		}
		if change.Old == nil || change.New == nil {
			rc.wakeOperators(object)
		}
		if change.New == nil && change.Kind == deploymentKind.Name {
			// It may have been all that kept the record of a CSV that is gone.
			for _, id := range release.MarkOf(object).Owners {
				rc.installs.Add(id.Namespace, id.Name)
			}
		}
	}
}

func (rc *reconciler) unmarkedChanged(change controller.Change) {
	if change.IsCRD() || change.IsAPIService() {
		rc.Kube.Forget()
		for _, object := range change.States() {
			rc.wakeOperators(object)
		}
		rc.wakeInstalls("", func(c *csv) bool { return mentions(c, change.Name) })
		return
	}
	// Rights have changed, in one namespace or in all. Those that an install has for itself are nobody else's.
	if change.Kind != "ServiceAccount" && change.States()[0].Labels[bundle.LabelManaged] != "" {
		return
	}
	rc.wakeInstalls(change.Namespace, func(c *csv) bool { return c.Annotations[model.ChoiceAnnotation] == "" })
	controller.Each(rc.Manager, change.Namespace, func(g *group) {
		if g.Spec.ServiceAccountName != "" && change.States()[0].Labels[bundle.LabelManaged] == "" {
			rc.wakeGroup(g)
			rc.runs.Retry(g.Namespace)
			rc.wakeInstalls(g.Namespace, all)
			rc.wakeSubscriptions(g.Namespace, all)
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
