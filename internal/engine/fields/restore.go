package fields

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// Restore corrects the write that undoes a failed run. Where that would change a field, the field gets the value
// that someone else had given it before the run, or a person during it. The manifest loses the field, so that the
// apply leaves it. Restore edits both objects, and reports whether it changed anything.
func (o Owners) Restore(before Owners, after, manifest *unstructured.Unstructured) bool {
	o.entries = slices.DeleteFunc(slices.Clone(o.entries), func(entry metav1.ManagedFieldsEntry) bool { return !byHand(entry.Manager) })
	root := moments{now: o.root(), live: o.live.Object}
	if before.live.GetAPIVersion() == o.live.GetAPIVersion() {
		root.then, root.was = before.root(), before.live.Object
	}
	var r restorer
	for key := range o.live.Object {
		switch key {
		case "apiVersion", "kind", "status":
		case "metadata":
			for _, part := range []string{"labels", "annotations"} {
				r.field(root.field(key), part, mapAt(after.Object, key), mapAt(manifest.Object, key))
			}
		default:
			r.field(root, key, after.Object, manifest.Object)
		}
	}
	return r.restored
}

// moments is one place in an object as it is, and as it was before the run.
type moments struct {
	now, then cursor
	live, was any
}

func (m moments) field(name string) moments {
	return moments{m.now.field(name), m.then.field(name), wrap(m.live).Object[name], wrap(m.was).Object[name]}
}

// theirs returns the value that others have a claim to, or nil.
func (m moments) theirs() any {
	switch {
	case m.now.ownedBy(other):
		return m.live
	case m.then.ownedBy(other):
		return m.was
	case m.now.path == "spec.replicas" && m.was == int64(0) && len(m.then.nodes) == 0:
		// The server records no manager for a scale to zero.
		return m.was
	}
	return nil
}

type restorer struct{ restored bool }

func (r *restorer) field(parent moments, key string, after, manifest map[string]any) {
	m := parent.field(key)
	if reflect.DeepEqual(m.live, after[key]) || release.IsMarkField(m.now.path) {
		return
	}
	object, isMap := m.live.(map[string]any)
	list, isList := m.live.([]any)
	keys, granular := m.then.keys(list)
	if !granular {
		keys, granular = m.now.keys(list)
	}
	switch value := m.theirs(); {
	case isMap && !m.now.atomic() && !m.then.atomic():
		next := mapAt(after, key)
		if next == nil {
			next = map[string]any{}
		}
		for name := range object {
			r.field(m, name, next, mapAt(manifest, key))
		}
		if len(next) > 0 {
			after[key] = next
		}
	case isList && granular:
		next, _ := after[key].([]any)
		wanted, _ := manifest[key].([]any)
		if next = r.items(m, keys, next, wanted); len(next) > 0 {
			after[key] = next
		}
	case value != nil && !reflect.DeepEqual(value, after[key]):
		after[key], r.restored = value, true
		delete(manifest, key)
	}
}

func (r *restorer) items(list moments, keys listKeys, after, manifest []any) []any {
	among := func(items []any, item any) any {
		if i := keys.find(items, item); i >= 0 {
			return items[i]
		}
		return nil
	}
	live, _ := list.live.([]any)
	was, _ := list.was.([]any)
	for i, item := range live {
		m := moments{list.now.item(keys, item, i), list.then.item(keys, item, i), item, among(was, item)}
		if next := among(after, item); next != nil {
			for name := range wrap(item).Object {
				r.field(m, name, wrap(next).Object, wrap(among(manifest, item)).Object)
			}
		} else if m.was != nil && m.then.ownedBy(other) && !m.then.ownedBy(applier) {
			after, r.restored = slices.Insert(after, min(i, len(after)), m.was), true
		}
	}
	return after
}
