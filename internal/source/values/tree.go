// Package values layers configuration, and remembers which layer, file and
// line set each value. It also patches rendered objects. It does no I/O.
//
// A value is nil, a bool, an int64, a float64, a string, a []any or a
// map[string]any.
package values

import (
	"fmt"
	"slices"
)

// Origin is where a value was set.
type Origin struct {
	// Layer is a short name, such as "defaults", "profile demo" or "--set".
	Layer string `json:"layer"`
	File  string `json:"file,omitempty"`
	Line  int    `json:"line,omitempty"`
}

func (o Origin) String() string {
	switch {
	case o.File == "":
		return o.Layer
	case o.Line == 0:
		return fmt.Sprintf("%s (%s)", o.Layer, o.File)
	}
	return fmt.Sprintf("%s (%s:%d)", o.Layer, o.File, o.Line)
}

// Layer is values from one place.
type Layer struct {
	Origin Origin
	Values map[string]any
	// Line returns the line of a path in Values. It may be nil.
	Line func(Path) int
}

// Under returns the part of the layer below path, with its lines. It is empty
// if no map is there.
func (l Layer) Under(path Path) Layer {
	node, _ := path.Find(l.Values)
	under := Layer{Origin: l.Origin}
	under.Values, _ = node.(map[string]any)
	if l.Line != nil {
		under.Line = func(rest Path) int { return l.Line(path.Join(rest...)) }
	}
	return under
}

// Tree is the result of layering. The zero Tree is empty and ready for use. It
// never shares a map or a list with what it was given.
type Tree struct {
	root map[string]any
	// writes is only read by Explain, so provenance costs a render nothing.
	writes []write
}

// write is a value that some layer put at a path.
type write struct {
	at     Path
	value  any
	origin Origin
	line   func(Path) int
}

// New merges layers, the later winning.
func New(layers ...Layer) *Tree {
	t := &Tree{}
	for _, layer := range layers {
		t.Add(layer)
	}
	return t
}

// Add merges a layer over the tree. A map onto a map recurses and all else
// replaces, so a list is replaced whole and a null stays as a null.
func (t *Tree) Add(layer Layer) {
	t.root = Merge(t.root, layer.Values)
	t.writes = append(t.writes, write{value: layer.Values, origin: layer.Origin, line: layer.Line})
}

// Overlay merges another tree over the map at path, keeping its provenance.
// An empty path is the root.
func (t *Tree) Overlay(path Path, other *Tree) error {
	current, _ := t.Get(path)
	fields, _ := current.(map[string]any)
	at, err := t.put(path, Merge(fields, other.root), false)
	if err != nil {
		return err
	}
	for _, w := range other.writes {
		w.at = at.Join(w.at...)
		t.writes = append(t.writes, w)
	}
	return nil
}

// Under returns a copy of the map at path, with its provenance. It is empty if
// no map is there.
func (t *Tree) Under(path Path) *Tree {
	path, node, _ := path.resolve(t.root)
	fields, ok := node.(map[string]any)
	if !ok {
		return &Tree{}
	}
	under := &Tree{root: Merge(nil, fields)}
	for _, w := range t.writes {
		if at, ok := w.at.CutPrefix(path); ok {
			w.at = at
			under.writes = append(under.writes, w)
		} else if rest, ok := path.CutPrefix(w.at); ok {
			value, _ := rest.Find(w.value)
			line := Layer{Line: w.line}.Under(rest).Line
			under.writes = append(under.writes, write{value: value, origin: w.origin, line: line})
		}
	}
	return under
}

// Delete removes a top-level key.
func (t *Tree) Delete(key string) { delete(t.root, key) }

// Rename gives the last key of a path another name, keeping its provenance.
func (t *Tree) Rename(path Path, name string) {
	parent, key := path[:len(path)-1], path[len(path)-1].Name
	node, _ := t.Get(parent)
	fields, _ := node.(map[string]any)
	if _, found := fields[key]; !found {
		return
	}
	fields[name] = fields[key]
	delete(fields, key)
	for _, w := range t.writes {
		if rest, ok := path.CutPrefix(w.at); ok {
			if value, found := rest.Find(w.value); found {
				line := Layer{Line: w.line}.Under(rest).Line
				t.writes = append(t.writes, write{at: parent.Join(Step{Name: name}), value: value, origin: w.origin, line: line})
			}
		}
	}
}

// Get returns the value at path. The caller must not change it.
func (t *Tree) Get(path Path) (any, bool) { return path.Find(t.root) }

// Map returns a copy of the merged values.
func (t *Tree) Map() map[string]any { return Merge(nil, t.root) }

// Empty reports whether no value is set.
func (t *Tree) Empty() bool { return t == nil || len(t.root) == 0 }

// Set replaces the value at a path, creating the maps and lists that lead to it.
func (t *Tree) Set(assignments ...Assignment) error {
	for _, a := range assignments {
		if a.merges {
			for _, step := range slices.Backward(a.Path[1:]) {
				a.Value = map[string]any{step.Name: a.Value}
			}
			t.Add(Layer{Origin: a.Origin, Values: map[string]any{a.Path[0].Name: a.Value}})
			continue
		}
		at, err := t.put(a.Path, Copy(a.Value), a.Append)
		if err != nil {
			return fmt.Errorf("%s %s: %w", a.Origin.Layer, a.Path, err)
		}
		t.writes = append(t.writes, write{at: at, value: Copy(a.Value), origin: a.Origin})
	}
	return nil
}

// put stores value and returns the path with the indexes that were used.
func (t *Tree) put(path Path, value any, appending bool) (Path, error) {
	if len(path) > 0 && path[0].Kind != Key {
		return nil, fmt.Errorf("a path starts with a key, not with %s", path[:1])
	}
	s := setter{path: slices.Clone(path), value: value, appending: appending}
	root, err := s.into(t.root, 0)
	if err != nil {
		return nil, err
	}
	t.root, _ = root.(map[string]any)
	return s.path, nil
}

// maxIndex bounds the list that one flag can build.
const maxIndex = 65536

type setter struct {
	path      Path
	value     any
	appending bool
}

// into returns node with the value stored below it. After an error node is unchanged.
func (s setter) into(node any, depth int) (any, error) {
	if depth == len(s.path) {
		return s.value, nil
	}
	if step := s.path[depth]; step.Kind == Key {
		if _, isList := node.([]any); isList {
			return nil, fmt.Errorf("%s is a list; pick an element with [N] or [KEY:VALUE]", s.path[:depth])
		}
		fields, _ := node.(map[string]any)
		child, err := s.into(fields[step.Name], depth+1)
		if err != nil {
			return nil, err
		}
		if fields == nil {
			fields = map[string]any{}
		}
		fields[step.Name] = child
		return fields, nil
	}
	if fields, _ := node.(map[string]any); len(fields) > 0 && !s.appending {
		return nil, fmt.Errorf("%s is a map; name one of its keys, or set it to null first", s.path[:depth])
	}
	list, _ := node.([]any)
	index, err := s.index(list, depth)
	if err != nil {
		return nil, err
	}
	s.path[depth] = Step{Kind: Index, Index: index}
	if missing := index + 1 - len(list); missing > 0 {
		list = slices.Concat(list, make([]any, missing))
	}
	child, err := s.into(list[index], depth+1)
	if err != nil {
		return nil, err
	}
	list[index] = child
	return list, nil
}

func (s setter) index(list []any, depth int) (int, error) {
	step := s.path[depth]
	index := step.position(list)
	switch {
	case index >= 0 && index < len(list):
		return index, nil
	case step.Kind == Selector:
		return 0, fmt.Errorf("no element of %s matches %s; a selector sees only lists from your own files and flags",
			s.path[:depth], Path{step})
	case s.appending:
		return len(list), nil
	case index < 0 || index > maxIndex:
		return 0, fmt.Errorf("index %d is not between 0 and %d", index, maxIndex)
	}
	return index, nil
}

// Merge merges a copy of over into base, which may be nil, and returns base.
// A map onto a map recurses and all else replaces.
func Merge(base, over map[string]any) map[string]any {
	if base == nil {
		base = make(map[string]any, len(over))
	}
	for key, value := range over {
		if fields, ok := value.(map[string]any); ok {
			under, _ := base[key].(map[string]any)
			base[key] = Merge(under, fields)
		} else {
			base[key] = Copy(value)
		}
	}
	return base
}

// Copy returns a value that shares no map or list with v.
func Copy(v any) any {
	return mapScalars(v, func(scalar any) any { return scalar })
}

// mapScalars copies v, passing all but its maps and lists through f.
func mapScalars(v any, f func(any) any) any {
	switch v := v.(type) {
	case map[string]any:
		out := make(map[string]any, len(v))
		for key, value := range v {
			out[key] = mapScalars(value, f)
		}
		return out
	case []any:
		out := make([]any, len(v))
		for i, value := range v {
			out[i] = mapScalars(value, f)
		}
		return out
	}
	return f(v)
}
