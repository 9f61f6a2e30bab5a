package fields

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// cursor is one place in a live object, with what the earlier manifests and each manager have there.
type cursor struct {
	path   string
	priors []any
	nodes  []node
	// untracked means that the object has no managedFields, so any value may be anyone's.
	untracked bool
}

// node is a manager's fields below a place, as FieldsV1 spells them.
type node struct {
	role     role
	children map[string]any
	// editor means that it is a person who changes single fields.
	editor bool
}

func (o Owners) root() cursor {
	at := cursor{untracked: len(o.entries) == 0}
	for _, prior := range o.Priors {
		at.priors = append(at.priors, prior.Object)
	}
	for _, entry := range o.entries {
		n := node{role: o.roleOf(entry), editor: isEditor(entry)}
		if entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &n.children) == nil {
			at.nodes = append(at.nodes, n)
		}
	}
	return at
}

func (at cursor) field(name string) cursor {
	child := cursor{path: strings.TrimPrefix(at.path+"."+name, "."), untracked: at.untracked}
	for _, prior := range at.priors {
		if object, _ := prior.(map[string]any); object[name] != nil {
			child.priors = append(child.priors, object[name])
		}
	}
	for _, n := range at.nodes {
		if children, owned := n.children["f:"+name].(map[string]any); owned {
			child.nodes = append(child.nodes, node{n.role, children, n.editor})
		}
	}
	return child
}

// item descends to an element of a list whose elements are owned one by one.
func (at cursor) item(keys listKeys, item any, index int) cursor {
	child := cursor{path: at.path + subscript(item, index), untracked: at.untracked}
	for _, prior := range at.priors {
		list, _ := prior.([]any)
		if i := keys.find(list, item); i >= 0 {
			child.priors = append(child.priors, list[i])
		}
	}
	for _, n := range at.nodes {
		for element, value := range n.children {
			if key, isElement := elementOf(element); isElement && keys.same(key, item) {
				children, _ := value.(map[string]any)
				child.nodes = append(child.nodes, node{n.role, children, n.editor})
			}
		}
	}
	return child
}

func elementOf(name string) (key any, isElement bool) {
	isElement = strings.HasPrefix(name, "k:") || strings.HasPrefix(name, "v:")
	return key, isElement && json.Unmarshal([]byte(name[2:]), &key) == nil
}

func (at cursor) ownedBy(roles ...role) bool {
	return slices.ContainsFunc(at.nodes, func(n node) bool { return slices.Contains(roles, n.role) })
}

// wasSet reports whether the install, or its predecessor, put anything here.
func (at cursor) wasSet() bool { return len(at.priors) > 0 || at.ownedBy(applier, inherited) }

// foreign reports whether someone else put anything here.
func (at cursor) foreign() bool { return at.untracked || at.ownedBy(other) }

// asPrior reports whether a value is what an earlier manifest set.
func (at cursor) asPrior(live any) bool {
	return slices.ContainsFunc(at.priors, func(prior any) bool { return within(prior, live) })
}

// atomic reports whether the value here is owned whole.
func (at cursor) atomic() bool {
	return len(at.nodes) > 0 && !slices.ContainsFunc(at.nodes, func(n node) bool { return len(n.children) > 0 })
}

// listKeys is the fields that tell a list's elements apart. With none, each is its own key.
type listKeys []string

// keys returns how the elements of a live list are told apart, and false for a list that is owned whole.
func (at cursor) keys(list []any) (listKeys, bool) {
	for _, n := range at.nodes {
		for element := range n.children {
			if key, isElement := elementOf(element); isElement {
				object, _ := key.(map[string]any)
				return slices.Collect(maps.Keys(object)), true
			}
		}
	}
	named := len(list) > 0 && !slices.ContainsFunc(list, func(item any) bool { return nameOf(item) == "" })
	return listKeys{"name"}, at.untracked && named && at.path != "spec.versions"
}

func (keys listKeys) find(list []any, item any) int {
	return slices.IndexFunc(list, func(candidate any) bool { return keys.same(candidate, item) })
}

// same compares an element as it was written with a live one, whose keys the server may have defaulted.
func (keys listKeys) same(written, live any) bool {
	if len(keys) == 0 {
		return within(written, live)
	}
	a, _ := written.(map[string]any)
	b, _ := live.(map[string]any)
	return !slices.ContainsFunc(keys, func(key string) bool {
		if key == "protocol" && a[key] == nil {
			return b[key] != nil && b[key] != "TCP"
		}
		return !within(a[key], b[key])
	})
}

func mapAt(object map[string]any, path ...string) map[string]any {
	for _, key := range path {
		object, _ = object[key].(map[string]any)
	}
	return object
}

func nameOf(item any) string {
	object, _ := item.(map[string]any)
	name, _ := object["name"].(string)
	return name
}

func isContainer(item any) bool {
	object, _ := item.(map[string]any)
	return object["image"] != nil && object["name"] != nil
}

func wrap(object any) *unstructured.Unstructured {
	content, _ := object.(map[string]any)
	return &unstructured.Unstructured{Object: content}
}
