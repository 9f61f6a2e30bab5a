package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/fence"
	"github.com/davit-k8s/davit/internal/crd/versions"
)

type (
	// SealCRD is the EmptyCRD that comes just before the CRD itself is deleted.
	// It leaves the CRD refusing new objects.
	SealCRD struct{ EmptyCRD }
	// LiftFence takes off a CRD the fence that a killed run has left.
	LiftFence struct{ Place }
)

func (LiftFence) op() {}

func isFenced(live *unstructured.Unstructured) bool {
	// Few CRDs are, and a whole schema is costly to convert.
	list, _, _ := unstructured.NestedFieldNoCopy(live.Object, "spec", "versions")
	entries, _ := list.([]any)
	return slices.ContainsFunc(entries, func(entry any) bool {
		version, _ := entry.(map[string]any)
		columns, _ := version["additionalPrinterColumns"].([]any)
		return slices.ContainsFunc(columns, func(column any) bool {
			fields, _ := column.(map[string]any)
			description, _ := fields["description"].(string)
			return fence.IsMark(description)
		})
	})
}

// liftFences schedules the end of every fence on the install's CRDs, since this
// run may not make the change that the killed one was making.
func (d *Draft) liftFences(l lane, follows after) after {
	lifted := follows
	lift := func(place Place, live *unstructured.Unstructured, shown bool) {
		if !place.IsCRD() || live == nil || !isFenced(live) {
			return
		}
		if !shown {
			l.show(Change{Action: Update, Ref: place.Ref, Note: "lifts the fence that an unfinished run left"})
		}
		lifted = slices.Concat(lifted, l.step(follows, LiftFence{place}))
	}
	for o := range d.objects {
		if !o.External {
			lift(o.Place, o.live, o.row.Action != "")
		}
	}
	for _, leaver := range d.leaving {
		lift(leaver.Place, leaver.live, true)
	}
	return l.join(lifted)
}

// fencedBridge returns the CRD that objects are migrated under with no webhook.
// Its old versions refuse the values that the new storage version would drop.
func (t *transition) fencedBridge() *versions.CRD {
	change := t.Relabelled()
	return versions.WithoutWebhook(versions.Bridge(fence.Around(change.Live, change.Next).On(t.Live), t.Next))
}

// removes reports whether the change could drop a value.
func (c CRDChange) removes() bool { return len(fence.Around(c.Live, c.Next)) > 0 }
