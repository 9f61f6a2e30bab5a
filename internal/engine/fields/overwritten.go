package fields

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// Overwritten returns the fields in which someone else has a value that the object will not have after a write.
// It goes by the write's result, so it does not matter which rule made it so.
func (o Owners) Overwritten(after *unstructured.Unstructured) []string {
	var zeroed []string
	// The server records no manager for a scale to zero.
	if replicas := o.root().field("spec").field("replicas"); mapAt(o.live.Object, "spec")["replicas"] == int64(0) && mapAt(after.Object, "spec")["replicas"] != int64(0) &&
		len(replicas.nodes) == 0 && o.live.GetAnnotations()[StoppedAnnotation] == "" {
		zeroed = []string{replicas.path}
	}
	if o.Exclusive() {
		return zeroed
	}
	w := overwriter{paths: zeroed, known: o.knowsManifest(), edited: o.EditedByHand()}
	root := o.root()
	for key, live := range o.live.Object {
		switch key {
		case "apiVersion", "status":
		case "metadata":
			for _, part := range []string{"labels", "annotations"} {
				w.walk(mapAt(o.live.Object, key, part), mapAt(after.Object, key, part), root.field(key).field(part))
			}
		default:
			w.walk(live, after.Object[key], root.field(key))
		}
	}
	slices.Sort(w.paths)
	return slices.DeleteFunc(w.paths, release.IsMarkField)
}

// EditedByHand reports whether a person's tool has written to the object.
func (o Owners) EditedByHand() bool {
	return slices.ContainsFunc(o.entries, func(entry metav1.ManagedFieldsEntry) bool { return byHand(entry.Manager) })
}

type overwriter struct {
	// known means that an earlier manifest says which values were the source's, and edited that a person has written to the object.
	known, edited bool
	paths         []string
}

func (w *overwriter) walk(live, after any, at cursor) {
	if !at.foreign() || within(live, after) {
		return
	}
	have, isMap := live.(map[string]any)
	items, isList := live.([]any)
	switch keys, granular := at.keys(items); {
	case isMap && !at.atomic():
		next, _ := after.(map[string]any)
		for key, value := range have {
			w.walk(value, next[key], at.field(key))
		}
	case isList && granular:
		next, _ := after.([]any)
		for i, item := range items {
			var same any
			if j := keys.find(next, item); j >= 0 {
				same = next[j]
			}
			w.walk(item, same, at.item(keys, item, i))
		}
	case at.ownedBy(applier), at.isPrior(live), at.asPrior(live) && (!w.edited || !isMap && !isList):
		// It is the source's own value, perhaps with the server's defaults.
	case at.asPrior(live) && isMap && keepsAdded(have, after, at):
	case w.known || w.edited || isMap || isList:
		// An object that is adopted with no manifest is expected to get other values, but not to lose any, nor a person's.
		w.paths = append(w.paths, at.path)
	}
}

// keepsAdded reports whether a map that is owned whole still has the keys that no manifest set.
func keepsAdded(live map[string]any, after any, at cursor) bool {
	next, _ := after.(map[string]any)
	for key, value := range live {
		if !at.field(key).isPrior(value) && !within(value, next[key]) {
			return false
		}
	}
	return true
}
