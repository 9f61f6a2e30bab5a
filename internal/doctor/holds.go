package doctor

import (
	"maps"
	"slices"

	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/release"
)

// onlyHolds cuts an object's annotations down to the holds of an adoption.
func onlyHolds(annotations map[string]string) map[string]string {
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !slices.Contains(olm.Holds(), olm.Hold(key)) })
	return annotations
}

func (e *exam) checkHolds() {
	for _, s := range e.subscriptions {
		e.reportHolds(&s.object, V0, s.Namespace)
	}
	for _, c := range e.csvs {
		// A CSV repeats the holds of its Subscription, and is approved with it.
		if s := e.subscriptionOf(c); s == nil || !olm.Frozen(s) {
			e.reportHolds(&c.object, V0, c.Namespace)
		}
	}
	for _, x := range e.extensions {
		e.reportHolds(&x.object, V1, x.Spec.Namespace)
	}
}

func (e *exam) reportHolds(o *object, api API, namespace string) {
	for _, hold := range olm.Held(o.ref, o.Annotations) {
		e.report(hold.Code, o.ref, api, "it has been held since its adoption: %s", hold.Cause).
			fix("Approve it, if that is wanted. That lifts all its holds.").
			run(davit("approve", release.ID{Namespace: o.Namespace, Name: o.Name})).namespace = namespace
	}
}
