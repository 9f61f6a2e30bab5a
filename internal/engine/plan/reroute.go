package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// Rerouted reports whether someone has changed a CRD so that the route chosen for
// it may be the wrong one. planned is nil for a CRD that did not exist then.
func Rerouted(planned, live *unstructured.Unstructured) bool {
	if planned == nil || planned.GetUID() != live.GetUID() || release.MarkOf(planned).Hash != release.MarkOf(live).Hash {
		return true
	}
	if planned.GetGeneration() == live.GetGeneration() {
		return false
	}
	was, errWas := versions.FromUnstructured(planned)
	now, errNow := versions.FromUnstructured(live)
	return errWas != nil || errNow != nil || versions.Storage(was) != versions.Storage(now) || versions.HasWebhook(was) != versions.HasWebhook(now) ||
		!slices.Equal(versions.Names(was), versions.Names(now)) || !slices.Equal(versions.Served(was), versions.Served(now))
}

// Obstacle says what keeps a change that was not planned from being one plain
// apply, or "" if only the stored objects can. planned is as for Rerouted.
func (c CRDChange) Obstacle(planned *unstructured.Unstructured) string {
	overrides := ""
	if planned != nil {
		overrides = planned.GetAnnotations()[versions.OverridesAnnotation]
	}
	gone := slices.DeleteFunc(versions.Names(c.Live), func(v string) bool {
		return versions.Serves(c.Next, v) || !versions.Serves(c.Live, v) && versions.Find(c.Next, v) != nil
	})
	switch {
	case c.MustMigrate():
		return "needs its objects migrated first"
	case c.MovesStorage() && versions.HasWebhook(c.Next):
		return "moves storage through a conversion webhook that has not been tried"
	case len(gone) > 0:
		return "takes away version " + prose.Some(gone, 3)
	case c.Live.Annotations[versions.OverridesAnnotation] != overrides:
		return "may undo an administrator's change to its versions"
	default:
		return ""
	}
}
