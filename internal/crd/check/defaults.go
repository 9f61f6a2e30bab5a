package check

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/manifest"
)

// Defaults is the defaults that a change alters or removes in versions that have
// objects. A read fills in the default of the day, so an object that does not
// store such a field would change its value with no write.
type Defaults struct {
	live    *versions.CRD
	changed []changedDefault
}

type changedDefault struct {
	trial
	path Path
	was  any
}

// ChangedDefaults finds them. Objects that leave their version are not at risk: their migration stores the old defaults.
func ChangedDefaults(live, next *versions.CRD) Defaults {
	d := Defaults{live: live}
	for _, t := range trialsOf(live, next) {
		if t.from == t.to && slices.Contains(versions.Stored(live), t.from) {
			d.find(t, schemaOf(live, t.from), schemaOf(next, t.to), nil)
		}
	}
	return d
}

func (d *Defaults) find(t trial, old, next *props, at Path) {
	if old == nil || next == nil {
		return
	}
	if was := valueOf(old.Default); was != nil && !reflect.DeepEqual(was, valueOf(next.Default)) {
		d.changed = append(d.changed, changedDefault{trial: t, path: at, was: was})
	}
	for name, was := range old.Properties {
		now, declared := next.Properties[name]
		switch {
		case declared:
			d.find(t, &was, &now, at.to(name))
		case valuesOf(next) != nil:
			d.find(t, &was, valuesOf(next), at.to(name))
		case keepsAnyKey(next):
			d.find(t, &was, anything(), at.to(name))
		}
	}
	for step, childOf := range map[string]func(*props) *props{Items: itemsOf, Values: valuesOf} {
		now := childOf(next)
		if now == nil && keepsUnknown(next) {
			now = anything()
		}
		d.find(t, childOf(old), now, at.to(step))
	}
}

// Empty reports whether no object can be at risk.
func (d Defaults) Empty() bool { return len(d.changed) == 0 }

// Unstored returns the fields of an object, as the live CRD serves it, that show
// an old default which the object cannot be proven to store.
func (d Defaults) Unstored(object *unstructured.Unstructured) []string {
	var fields []string
	for _, c := range d.changed {
		if c.read == object.GroupVersionKind().Version && slices.ContainsFunc(ValuesAt(object.Object, c.path), c.mayBe) && !d.stores(object, c) {
			fields = append(fields, c.path.String())
		}
	}
	return fields
}

// mayBe allows for a map or a list, which the defaults inside it add to.
func (c changedDefault) mayBe(value any) bool {
	switch value.(type) {
	case map[string]any, []any:
		return true
	default:
		return value == c.was
	}
}

func (d Defaults) stores(object *unstructured.Unstructured, c changedDefault) bool {
	entries, apiVersion := object.GetManagedFields(), versions.APIVersion(d.live, c.from)
	// Under a CRD that never changed, each write through this version stored the default. A create stores no status.
	if d.live.Generation == 1 && len(d.live.Spec.Versions) == 1 && len(c.path) > 0 && c.path[0] != "status" {
		return true
	}
	return slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return e.APIVersion == apiVersion && owns(e, c.path) })
}

// owns is false of any path through a list or a map's values, since it would have to be true of each element.
func owns(entry metav1.ManagedFieldsEntry, path Path) bool {
	var node map[string]any
	if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &node) != nil {
		return false
	}
	for _, step := range path {
		node, _ = node["f:"+step].(map[string]any)
	}
	return node != nil
}

// ValuesAt returns every value that a path leads to.
func ValuesAt(value any, path Path) []any {
	if len(path) == 0 {
		return []any{value}
	}
	var found []any
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			if path[0] == Items {
				found = append(found, ValuesAt(item, path[1:])...)
			}
		}
	case map[string]any:
		for key, child := range value {
			if path[0] == Values || path[0] == key {
				found = append(found, ValuesAt(child, path[1:])...)
			}
		}
	}
	return found
}

func (p Path) String() string {
	var text strings.Builder
	for _, step := range p {
		if step != Items && step != Values && step != Unknown {
			text.WriteString(".")
		}
		text.WriteString(step)
	}
	return text.String()
}

// NewDefaults returns the paths at which an object has the default of one version, which is not that of an old one.
func NewDefaults(old *versions.CRD, from string, next *versions.CRD, to string, object map[string]any) []rules.Path {
	if versions.Find(old, from) == nil {
		return nil
	}
	return newDefaults(object, schemaOf(old, from), schemaOf(next, to), nil)
}

func newDefaults(value any, old, next *props, at rules.Path) (paths []rules.Path) {
	if next == nil {
		return nil
	}
	if next.Default != nil && manifest.Equal(value, valueOf(next.Default)) && (old == nil || !manifest.Equal(value, valueOf(old.Default))) && len(at) > 0 {
		if _, isKey := at[len(at)-1].(string); isKey {
			return []rules.Path{at}
		}
	}
	fields, _ := value.(map[string]any)
	for key, field := range fields {
		was, _ := childOf(old, key)
		now, _ := childOf(next, key)
		paths = append(paths, newDefaults(field, was, now, at.To(key))...)
	}
	items, _ := value.([]any)
	for i, item := range items {
		paths = append(paths, newDefaults(item, itemsOf(old), itemsOf(next), at.To(i))...)
	}
	return paths
}
