package values

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Path leads from the root of a tree to one value.
type Path []Step

// StepKind says how a Step picks a child.
type StepKind int

const (
	// Key picks a map's entry.
	Key StepKind = iota
	// Index picks a list's element by position: [N].
	Index
	// Selector picks a list's first element whose field Name prints as Value:
	// [name:value]. With no Name, as in [value], the element itself is compared.
	Selector
)

// Step is one part of a Path.
type Step struct {
	Kind  StepKind
	Name  string
	Value string
	Index int
}

// maxDepth bounds a path, and so the nesting that one flag can build.
const maxDepth = 100

// Keys returns the path made of these map keys.
func Keys(names ...string) Path {
	path := make(Path, len(names))
	for i, name := range names {
		path[i] = Step{Name: name}
	}
	return path
}

// ParsePath reads a path such as a.b[0].c\.d[name:web]. A backslash makes the
// next character literal, and a.[0] equals a[0].
func ParsePath(text string) (Path, error) {
	var path Path
	for rest := text; ; {
		step, after, err := cutStep(rest)
		if err != nil {
			return nil, fmt.Errorf("path %q: %w", text, err)
		}
		if path = append(path, step); len(path) > maxDepth {
			return nil, fmt.Errorf("path %.40q... has more than %d parts", text, maxDepth)
		}
		if after == "" {
			return path, nil
		}
		if after[0] != '.' && after[0] != '[' {
			return nil, fmt.Errorf("path %q: put a dot before %q", text, after)
		}
		rest = strings.TrimPrefix(after, ".")
	}
}

func cutStep(text string) (Step, string, error) {
	if !strings.HasPrefix(text, "[") {
		end := indexUnescaped(text, ".[")
		if end == 0 {
			return Step{}, "", errors.New(`a key is empty; write \. for a dot that is part of a key`)
		}
		return Step{Name: unescape(text[:end])}, text[end:], nil
	}
	end := indexUnescaped(text, "]")
	if end == len(text) {
		return Step{}, "", errors.New("a [ is not closed")
	}
	inside, rest := text[1:end], text[end+1:]
	if inside == "" || inside == ":" {
		return Step{}, "", errors.New("the brackets need an index or KEY:VALUE")
	}
	if index, err := strconv.Atoi(inside); err == nil {
		return Step{Kind: Index, Index: index}, rest, nil
	}
	if colon := indexUnescaped(inside, ":"); colon < len(inside) {
		return Step{Kind: Selector, Name: unescape(inside[:colon]), Value: unescape(inside[colon+1:])}, rest, nil
	}
	return Step{Kind: Selector, Value: unescape(inside)}, rest, nil
}

// indexUnescaped returns the position of the first of chars that no backslash
// precedes, or len(text).
func indexUnescaped(text, chars string) int {
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' {
			i++
		} else if strings.IndexByte(chars, text[i]) >= 0 {
			return i
		}
	}
	return len(text)
}

func unescape(text string) string {
	var out strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		out.WriteByte(text[i])
	}
	return out.String()
}

func escape(text, chars string) string {
	var out strings.Builder
	for i := range len(text) {
		if text[i] == '\\' || strings.IndexByte(chars, text[i]) >= 0 {
			out.WriteByte('\\')
		}
		out.WriteByte(text[i])
	}
	return out.String()
}

// String gives the path as ParsePath reads it.
func (p Path) String() string {
	var out strings.Builder
	for i, step := range p {
		switch step.Kind {
		case Key:
			if i > 0 {
				out.WriteByte('.')
			}
			out.WriteString(escape(step.Name, ".["))
		case Index:
			fmt.Fprintf(&out, "[%d]", step.Index)
		case Selector:
			fmt.Fprintf(&out, "[%s:%s]", escape(step.Name, ":]"), escape(step.Value, "]"))
		}
	}
	return out.String()
}

// Join returns a new path: p, then more.
func (p Path) Join(more ...Step) Path {
	return append(p[:len(p):len(p)], more...)
}

// CutPrefix returns what follows prefix in p, and whether p starts with it.
func (p Path) CutPrefix(prefix Path) (Path, bool) {
	if len(prefix) > len(p) || !slices.Equal(p[:len(prefix)], prefix) {
		return nil, false
	}
	return p[len(prefix):], true
}

// Find returns the value that p leads to, starting at node.
func (p Path) Find(node any) (any, bool) {
	_, value, found := p.resolve(node)
	return value, found
}

// resolve is Find that also returns p with its selectors turned into indexes.
func (p Path) resolve(node any) (Path, any, bool) {
	resolved := make(Path, len(p))
	for i, step := range p {
		var found bool
		if step.Kind == Key {
			fields, _ := node.(map[string]any)
			node, found = fields[step.Name]
		} else {
			list, _ := node.([]any)
			step = Step{Kind: Index, Index: step.position(list)}
			if found = step.Index >= 0 && step.Index < len(list); found {
				node = list[step.Index]
			}
		}
		if !found {
			return nil, nil, false
		}
		resolved[i] = step
	}
	return resolved, node, true
}

// position returns the index that a step names, or -1 if a selector matches nothing.
func (s Step) position(list []any) int {
	if s.Kind == Index {
		return s.Index
	}
	for i, element := range list {
		if text, ok := s.selected(element); ok && text == s.Value {
			return i
		}
	}
	return -1
}

// selected returns the text that a selector compares in an element.
func (s Step) selected(element any) (string, bool) {
	if s.Name != "" {
		fields, _ := element.(map[string]any)
		element = fields[s.Name]
	}
	switch value := element.(type) {
	case nil, map[string]any, []any:
		return "", false
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), true
	default:
		return fmt.Sprint(value), true
	}
}
