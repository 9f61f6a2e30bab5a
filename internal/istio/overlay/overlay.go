// Package overlay edits an object by the path language of an IstioOperator's
// k8s.overlays. An edit that fails changes nothing.
package overlay

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/values"
	"github.com/davit-k8s/davit/internal/suggest"
)

// Editor applies the patches of one overlay to one object.
type Editor struct {
	root map[string]any
}

// written is a map that an earlier patch of the same overlay supplied, or put in
// place of a null. Users' files rely on istioctl treating it differently:
// see setInWritten.
type written map[string]any

// Edit starts an overlay. The object belongs to the Editor until Result.
func Edit(object map[string]any) *Editor { return &Editor{root: object} }

// Result returns the edited object.
func (e *Editor) Result() map[string]any { return plain(e.root).(map[string]any) }

// Patch replaces the node at path with value, or deletes it if value is nil.
func (e *Editor) Patch(path string, value any) error {
	steps, err := parsePath(path)
	if err != nil {
		return err
	}
	p := patch{path: steps}
	if text, ok := value.(string); ok {
		if err := new(manifest.Batch).Check("the value", []byte(text)); err != nil {
			return err
		}
		value, p.parsed = parseMap(text)
	}
	p.value = mark(value)
	_, err = p.apply(e.root, 0)
	return err
}

type patch struct {
	path  values.Path
	value any
	// parsed means that the value is a map that was given as text.
	parsed bool
}

// apply returns node with the patch applied below it. Each level is written
// only after the one below it has succeeded.
func (p patch) apply(node any, depth int) (any, error) {
	if p.path[depth].Kind != values.Key {
		list, ok := node.([]any)
		if !ok {
			return nil, fmt.Errorf("there is no list at %s; give the whole list as its value", p.at(depth))
		}
		return p.inList(list, depth)
	}
	switch node := node.(type) {
	case nil:
		fields := map[string]any{}
		return fields, p.inMap(fields, false, depth)
	case map[string]any:
		return node, p.inMap(node, false, depth)
	case written:
		return node, p.inMap(node, true, depth)
	case []any:
		return nil, fmt.Errorf("%s is a list; pick an element with [N] or [KEY:VALUE]", p.at(depth))
	}
	return nil, fmt.Errorf("%s is a single value, with nothing below it", p.at(depth))
}

func (p patch) inMap(fields map[string]any, isWritten bool, depth int) error {
	key := p.path[depth].Name
	child, exists := fields[key]
	switch {
	case !exists && p.value == nil:
		return fmt.Errorf("%s has no %q to delete%s", p.at(depth), key, nearest(key, slices.Sorted(maps.Keys(fields))))
	case depth+1 < len(p.path):
		switch next := p.path[depth+1].Kind; {
		case child != nil:
		case next == values.Key && (isWritten || exists):
			child = written{}
		case next == values.Index && isWritten:
			child = []any{}
		}
		child, err := p.apply(child, depth+1)
		if err != nil {
			return err
		}
		fields[key] = child
	case p.value == nil:
		delete(fields, key)
	case isWritten:
		p.setInWritten(fields, key)
	default:
		fields[key] = p.value
	}
	return nil
}

// setInWritten appends where the key has a list, and lets a map given as text
// put its own key in place of the addressed one.
func (p patch) setInWritten(fields map[string]any, key string) {
	if p.parsed {
		delete(fields, key)
		maps.Copy(fields, p.value.(written))
	} else if list, ok := fields[key].([]any); ok {
		fields[key] = append(list, p.value)
	} else {
		fields[key] = p.value
	}
}

func (p patch) inList(list []any, depth int) (any, error) {
	index, err := p.position(list, depth)
	if err != nil {
		return nil, err
	}
	if index == len(list) {
		if p.value == nil {
			return nil, fmt.Errorf("%s has only %d elements, so there is nothing to delete", p.at(depth), len(list))
		}
		list = append(slices.Clip(list), written{})
	}
	switch {
	case depth+1 < len(p.path):
		element, err := p.apply(list[index], depth+1)
		if err != nil {
			return nil, err
		}
		list[index] = element
	case p.value == nil:
		list = slices.Delete(list, index, index+1)
	default:
		list[index] = p.value
	}
	return list, nil
}

// position returns the element that a step picks; len(list) means a new one.
func (p patch) position(list []any, depth int) (int, error) {
	step := p.path[depth]
	if step.Kind == values.Index {
		if step.Index < -1 {
			return 0, errors.New("an index is -1, which appends, or more")
		}
		if step.Index == -1 {
			return len(list), nil
		}
		return min(step.Index, len(list)), nil
	}
	pattern := strings.TrimPrefix(step.Name+":"+step.Value, ":")
	expression, badPattern := regexp.Compile(pattern)
	var seen []string
	for i, element := range list {
		if fields, isMap := asMap(element); isMap {
			if !picksMaps(step) {
				return 0, fmt.Errorf("%s is a list of maps; pick one with [N] or [KEY:VALUE], with a plain KEY and no other colon", p.at(depth))
			}
			if field, has := fields[step.Name]; has {
				if fmt.Sprint(field) == step.Value {
					return i, nil
				}
				seen = append(seen, fmt.Sprintf("%s:%v", step.Name, field))
			}
			continue
		}
		if badPattern != nil {
			return 0, fmt.Errorf("[%s] is not a regular expression: %w", pattern, badPattern)
		}
		if expression.MatchString(fmt.Sprint(element)) {
			return i, nil
		}
		seen = append(seen, fmt.Sprint(element))
	}
	return 0, fmt.Errorf("no element of %s matches [%s]%s", p.at(depth), pattern, nearest(pattern, seen))
}

func (p patch) at(depth int) string {
	if depth == 0 {
		return "the object's root"
	}
	return p.path[:depth].String()
}

func nearest(text string, candidates []string) string {
	if len(candidates) == 0 {
		return ""
	}
	return fmt.Sprintf("; the nearest is %q", suggest.Closest(text, candidates))
}

// parseMap reads text that looks like a YAML map as one. JSON stays text, since
// it is usually meant for an annotation.
func parseMap(text string) (any, bool) {
	separator := ": "
	if strings.Contains(text, "\n") {
		separator = ":"
	}
	var fields map[string]any
	if !strings.Contains(text, separator) || json.Valid([]byte(text)) || yaml.Unmarshal([]byte(text), &fields) != nil {
		return text, false
	}
	return fields, true
}

func asMap(node any) (map[string]any, bool) {
	if fields, ok := node.(written); ok {
		return fields, true
	}
	fields, ok := node.(map[string]any)
	return fields, ok
}

// mark copies a patch's value with its maps as written and its whole numbers as integers.
func mark(node any) any {
	switch node := node.(type) {
	case map[string]any:
		fields := make(written, len(node))
		for key, value := range node {
			fields[key] = mark(value)
		}
		return fields
	case []any:
		list := make([]any, len(node))
		for i, value := range node {
			list[i] = mark(value)
		}
		return list
	case float64:
		if whole := int64(node); float64(whole) == node {
			return whole
		}
	}
	return node
}

// plain undoes the marking of maps, in place.
func plain(node any) any {
	if fields, ok := asMap(node); ok {
		for key, value := range fields {
			fields[key] = plain(value)
		}
		return fields
	}
	if list, ok := node.([]any); ok {
		for i, value := range list {
			list[i] = plain(value)
		}
	}
	return node
}
