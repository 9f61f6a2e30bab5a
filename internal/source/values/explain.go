package values

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/suggest"
)

// Setting is a value and where it was set.
type Setting struct {
	Value any `json:"value"`
	Origin
}

// Explanation says why one path has its value.
type Explanation struct {
	Path string `json:"path"`
	Setting
	// Overrode is what earlier layers had there, the latest first.
	Overrode []Setting `json:"overrode,omitempty"`
}

// Explain accounts for every scalar, empty map and empty list at or below
// path, in order of their paths. A path that leads nowhere is an error that
// names the nearest key.
func (t *Tree) Explain(path Path) ([]Explanation, error) {
	resolved, node, found := path.resolve(t.root)
	if !found {
		return nil, t.notFound(path)
	}
	var all []Explanation
	WalkLeaves(resolved, node, func(leaf Path, value any) {
		if len(leaf) > 0 {
			all = append(all, t.explain(leaf, value))
		}
	})
	return all, nil
}

// Locate gives an error about one of the tree's values the file and line, or the
// flag, that set it. Any other error is returned as it is.
func (t *Tree) Locate(err error) error {
	fault, ok := errors.AsType[*manifest.Error](err)
	if !ok || len(fault.Path) == 0 {
		return err
	}
	path := make(Path, len(fault.Path))
	for i, step := range fault.Path {
		if index, isIndex := step.(int); isIndex {
			path[i] = Step{Kind: Index, Index: index}
		} else {
			path[i] = Step{Name: fmt.Sprint(step)}
		}
	}
	origin, located := t.OriginOf(path), *fault
	located.File, located.Line = cmp.Or(origin.File, origin.Layer, fault.File), origin.Line
	return &located
}

// OriginOf returns where the value at path was last set.
func (t *Tree) OriginOf(path Path) Origin {
	resolved, value, found := path.resolve(t.root)
	if !found {
		return Origin{}
	}
	return t.explain(resolved, value).Origin
}

func (t *Tree) explain(path Path, value any) Explanation {
	var settings []Setting
	for _, w := range slices.Backward(t.writes) {
		rest, ok := path.CutPrefix(w.at)
		if !ok {
			continue
		}
		written, ok := rest.Find(w.value)
		if !ok {
			continue
		}
		setting := Setting{Value: written, Origin: w.origin}
		if w.line != nil {
			setting.Line = w.line(rest)
		}
		// A layer that was merged twice is told once.
		if !slices.ContainsFunc(settings, func(s Setting) bool { return s.Origin == setting.Origin && show(s.Value) == show(written) }) {
			settings = append(settings, setting)
		}
	}
	e := Explanation{Path: path.String(), Setting: Setting{Value: value}}
	if len(settings) > 0 {
		e.Origin, e.Overrode = settings[0].Origin, settings[1:]
	}
	return e
}

func (t *Tree) notFound(path Path) error {
	for depth := len(path) - 1; depth >= 0; depth-- {
		node, found := t.Get(path[:depth])
		if !found {
			continue
		}
		fields, _ := node.(map[string]any)
		if near := suggest.Closest(path[depth].Name, slices.Sorted(maps.Keys(fields))); near != "" {
			return fmt.Errorf("no value is set at %s; the nearest is %s", path, path[:depth].Join(Step{Name: near}))
		}
		break
	}
	return fmt.Errorf("no value is set at %s", path)
}

// WalkLeaves visits, in order, each scalar, empty map and empty list in node,
// which is at path.
func WalkLeaves(path Path, node any, visit func(Path, any)) {
	fields, _ := node.(map[string]any)
	list, _ := node.([]any)
	if len(fields)+len(list) == 0 {
		visit(path, node)
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		WalkLeaves(path.Join(Step{Name: key}), fields[key], visit)
	}
	for i, element := range list {
		WalkLeaves(path.Join(Step{Kind: Index, Index: i}), element, visit)
	}
}

// WriteExplanations prints explanations for a person to read.
func WriteExplanations(w io.Writer, explanations []Explanation) error {
	var out strings.Builder
	for _, e := range explanations {
		fmt.Fprintf(&out, "%s = %s\n", e.Path, show(e.Value))
		if e.Layer != "" {
			fmt.Fprintf(&out, "  set by %s\n", e.Origin)
		}
		for _, old := range e.Overrode {
			fmt.Fprintf(&out, "  overrides %s from %s\n", show(old.Value), old.Origin)
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func show(value any) string {
	text, err := manifest.JSON(value)
	if err != nil {
		return fmt.Sprint(value)
	}
	return string(text)
}
