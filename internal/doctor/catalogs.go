package doctor

import (
	"cmp"
	"slices"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/olm"
)

func (e *exam) checkCatalogs() {
	for _, c := range e.catalogSources {
		e.checkCatalogSource(c)
	}
	for _, c := range e.clusterCatalogs {
		if c.Spec.AvailabilityMode != "Unavailable" {
			e.checkClusterCatalog(c)
		}
	}
}

func (e *exam) checkCatalogSource(c *catalogSource) {
	connection, reason := c.Status.ConnectionState, v1alpha1.ConditionReason(c.Status.Reason)
	faulty := reason == v1alpha1.CatalogSourceSpecInvalidError || reason == v1alpha1.CatalogSourceConfigMapError || reason == v1alpha1.CatalogSourceRegistryServerError
	var f *Finding
	switch state := connection.LastObservedState; {
	case state == "READY" || state == "IDLE":
		if f = e.checkPoll(c, faulty); f == nil {
			return
		}
	case faulty || state == "TRANSIENT_FAILURE" || e.overdue(cmp.Or(connection.LastConnect, c.CreationTimestamp).Time):
		f = e.report(CatalogUnreachable, c.ref, V0, "the connection to %s is %s: %s",
			cmp.Or(c.Spec.Image, connection.Address, "its content"), cmp.Or(state, "not made"), explained(reason, c.Status.Message)).
			fix("Correct its image, address or pull secrets. Under upstream OLM it stops every Subscription that can see it.")
		if e.saw("", v1alpha1.SubscriptionKind) && !slices.ContainsFunc(e.subscriptions, func(s *subscription) bool { return s.catalog() == c.ref }) {
			f.advise("Deleting it", "No Subscription names it, so if it is not wanted, delete it.", remove(c.ref))
		}
	default:
		return
	}
	f.look(kubectl("describe", c.ref)).after(c.ref, ImagePullFailing)
	e.afterControllers(f, "catalog-operator", olm.Controller)
}

func (e *exam) checkPoll(c *catalogSource, faulty bool) *Finding {
	const fix = "Check that the registry can be reached from the cluster, and that the controller is running."
	given := c.Spec.UpdateStrategy.RegistryPoll.Interval
	if given == "" || c.Spec.Image == "" {
		return nil
	}
	interval, err := time.ParseDuration(given)
	if err != nil {
		interval = v1alpha1.DefaultRegistryPollDuration
	}
	// Polls are jittered, and their time is not written on each one: one missed is no sign.
	if last := cmp.Or(c.Status.LatestImageRegistryPoll, c.CreationTimestamp).Time; e.overdue(last.Add(2 * interval)) {
		f := e.report(CatalogPollOverdue, c.ref, V0, "%s is to be polled every %s, and has not been for %s", c.Spec.Image, given, e.since(last)).fix(fix)
		if pollers := e.controllers("catalog-operator", olm.Controller); !faulty {
			for _, d := range where(pollers, func(d *deployment) bool { return d.Status.AvailableReplicas > 0 }) {
				f.fix("Its controller runs and reports no fault, so restart that.").run(restart(d.ref))
			}
		}
		return f
	}
	if faulty {
		return e.report(CatalogPollOverdue, c.ref, V0, "older content is served: %s", explained(c.Status.Reason, c.Status.Message)).fix(fix)
	}
	return nil
}

// checkClusterCatalog goes by conditions alone: OLM v1 does not write down a poll that finds nothing new.
func (e *exam) checkClusterCatalog(c *clusterCatalog) {
	serving, failure := meta.FindStatusCondition(c.Status.Conditions, "Serving"), setback(c.Status.Conditions)
	served, image := serving != nil && serving.Status == metav1.ConditionTrue, c.Spec.Source.Image.Ref
	var f *Finding
	switch {
	case served && failure != nil:
		f = e.report(CatalogPollOverdue, c.ref, V1, "older content is served, because %s cannot be polled: %s", image, explained(failure.Reason, failure.Message)).
			fix("Check that the image exists, and that its registry can be reached from the cluster.")
	case !served && (failure != nil || e.overdue(c.CreationTimestamp.Time)):
		why := cmp.Or(failure, serving, &metav1.Condition{Message: "no controller has looked at it"})
		f = e.report(CatalogUnreachable, c.ref, V1, "%s is not served: %s", image, explained(why.Reason, why.Message)).
			fix("Correct its image. Until then, set it aside so that extensions are resolved from the other catalogs.").
			run(patchSpec(c.ref, fields{"availabilityMode": "Unavailable"}))
	default:
		return
	}
	e.afterControllers(f.look(kubectl("describe", c.ref)), "catalogd-controller-manager", olm.Controller)
}
