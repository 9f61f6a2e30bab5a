package fields

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Sibling is a value that the manifest does not set, beside one that it does.
type Sibling struct {
	Path string
	// Foreign means that someone set it. Otherwise the server did.
	Foreign bool
	// steps has a string for each field, and an int for each element.
	steps []any
	value any
}

// Reaches is how many times the search for siblings can be widened.
const Reaches = 3

// Siblings returns the values in a merged object that may be why the server refuses some fields, given as the
// server spells them. Reach 0 gives those on the way to a field, 1 those beside it, and 2 those a level up.
func (o Owners) Siblings(merged, manifest *unstructured.Unstructured, refused []string, reach int) []Sibling {
	found := map[string]Sibling{}
	for _, field := range refused {
		levels := []level{{have: merged.Object, want: manifest.Object, at: o.root()}}
		for _, segment := range strings.FieldsFunc(field, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
			child, exists := levels[len(levels)-1].child(segment)
			if exists && child.want == nil {
				child.offer(found)
			}
			if child.want == nil || len(child.segments()) == 0 {
				break
			}
			levels = append(levels, child)
		}
		for _, parent := range levels[max(1, len(levels)-reach):] {
			for _, segment := range parent.segments() {
				if child, _ := parent.child(segment); child.want == nil {
					child.offer(found)
				}
			}
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b Sibling) int { return strings.Compare(a.Path, b.Path) })
}

// level is one place in a merged object, and what the manifest has there.
type level struct {
	have, want any
	steps      []any
	at         cursor
}

func (l level) segments() []string {
	object, _ := l.have.(map[string]any)
	segments := keysOf(object, nil)
	list, _ := l.have.([]any)
	for i := range list {
		segments = append(segments, strconv.Itoa(i))
	}
	return segments
}

func (l level) child(segment string) (level, bool) {
	if object, isMap := l.have.(map[string]any); isMap {
		want, _ := l.want.(map[string]any)
		return level{object[segment], want[segment], append(slices.Clip(l.steps), segment), l.at.field(segment)}, object[segment] != nil
	}
	list, _ := l.have.([]any)
	i, err := strconv.Atoi(segment)
	if err != nil || i < 0 || i >= len(list) {
		return level{}, false
	}
	keys, granular := l.at.keys(list)
	child := level{have: list[i], steps: append(slices.Clip(l.steps), i), at: l.at.item(keys, list[i], i)}
	want, _ := l.want.([]any)
	if j := keys.find(want, list[i]); granular && j >= 0 {
		child.want = want[j]
	} else if !granular {
		// A list that is owned whole is the manifest's, element by element.
		child.want = list[i]
	}
	return child, true
}

func (l level) offer(found map[string]Sibling) {
	if len(l.steps) > 1 && l.steps[0] != "metadata" && l.steps[0] != "status" && l.at.path != "spec.replicas" && !isContainer(l.have) {
		found[l.at.path] = Sibling{Path: l.at.path, Foreign: l.at.foreign(), steps: l.steps, value: l.have}
	}
}

// Without returns a copy of an object that lacks some siblings. One that has changed since it was found stays.
func Without(object *unstructured.Unstructured, siblings []Sibling) *unstructured.Unstructured {
	return wrap(without(object.Object, siblings, 0))
}

func without(value any, siblings []Sibling, depth int) any {
	if len(siblings) == 0 {
		return value
	}
	// descend returns what remains of one child, and whether anything does.
	descend := func(step, child any) (any, bool) {
		var below []Sibling
		for _, sibling := range siblings {
			switch {
			case sibling.steps[depth] != step:
			case len(sibling.steps) > depth+1:
				below = append(below, sibling)
			case reflect.DeepEqual(sibling.value, child):
				return nil, false
			}
		}
		return without(child, below, depth+1), true
	}
	switch value := value.(type) {
	case map[string]any:
		rest := make(map[string]any, len(value))
		for key, child := range value {
			if child, remains := descend(key, child); remains {
				rest[key] = child
			}
		}
		return rest
	case []any:
		rest := make([]any, 0, len(value))
		for i, child := range value {
			if child, remains := descend(i, child); remains {
				rest = append(rest, child)
			}
		}
		return rest
	}
	return value
}
