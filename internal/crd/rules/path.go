package rules

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Path leads from the root of an object to a value. A step is a key (string), an index (int) or a wildcard.
type Path []any

type wildcard string

const (
	everyItem  wildcard = "[*]"
	everyValue wildcard = ".*"
)

// stepText matches one step: .*, [*], [0], ["a.b"] or .name.
var stepText = regexp.MustCompile(`^(?:(\.\*|\[\*\])|\[(\d{1,6})\]|\[("(?:[^"\\]|\\.)*")\]|\.([^.\[\]"*\s]+))`)

// ParsePath reads a path as findings print it. The first dot may be left out.
func ParsePath(text string) (Path, error) {
	var path Path
	for rest := "." + strings.TrimPrefix(text, "."); rest != ""; {
		match := stepText.FindStringSubmatch(rest)
		switch {
		case match == nil:
			return nil, fmt.Errorf("%q is not a path", text)
		case match[1] != "":
			path = append(path, wildcard(match[1]))
		case match[2] != "":
			index, _ := strconv.Atoi(match[2]) // It is a few digits.
			path = append(path, index)
		case match[3] != "":
			key, err := strconv.Unquote(match[3])
			if err != nil {
				return nil, fmt.Errorf("%q has a key that is badly quoted", text)
			}
			path = append(path, key)
		default:
			path = append(path, match[4])
		}
		rest = rest[len(match[0]):]
	}
	return path, nil
}

func (p Path) String() string {
	var text strings.Builder
	for _, step := range p {
		switch step := step.(type) {
		case wildcard:
			text.WriteString(string(step))
		case int:
			fmt.Fprintf(&text, "[%d]", step)
		case string:
			if step == "" || strings.ContainsAny(step, ".[]\"* \t\n") {
				fmt.Fprintf(&text, "[%q]", step)
			} else {
				text.WriteString("." + step)
			}
		}
	}
	return text.String()
}

// To returns the path with more steps.
func (p Path) To(steps ...any) Path { return append(slices.Clip(p), steps...) }

// Within reports whether the path is parent, or leads through it.
func (p Path) Within(parent Path) bool {
	return len(p) >= len(parent) && slices.Equal(p[:len(parent)], parent)
}

func isWildcard(step any) bool {
	_, is := step.(wildcard)
	return is
}

func (p Path) wildcards() Path {
	return slices.DeleteFunc(slices.Clone(p), func(step any) bool { return !isWildcard(step) })
}

// item returns the part of a match that ends with the pattern's last wildcard.
func (p Path) item(match Path) Path {
	for i, step := range slices.Backward(p) {
		if isWildcard(step) {
			return match[:i+1]
		}
	}
	return nil
}

// Matches returns the path once for each item and key that its wildcards stand for in an object. What follows the last need not exist.
func (p Path) Matches(object any) []Path {
	at := slices.IndexFunc(p, isWildcard)
	if at < 0 {
		return []Path{p}
	}
	var steps []any
	switch collection, _ := p[:at].In(object); collection := collection.(type) {
	case []any:
		for i := 0; i < len(collection) && p[at] == everyItem; i++ {
			steps = append(steps, i)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(collection)) {
			if p[at] == everyValue {
				steps = append(steps, key)
			}
		}
	}
	var all []Path
	for _, step := range steps {
		all = append(all, p[:at].To(step).To(p[at+1:]...).Matches(object)...)
	}
	return all
}

// bind returns the path with its wildcards standing for what another pattern's do in a match.
func (p Path) bind(pattern, match Path) Path {
	bound := slices.Clone(p)
	for i, step := range pattern {
		if isWildcard(step) {
			bound[slices.IndexFunc(bound, isWildcard)] = match[i]
		}
	}
	return bound
}

// In returns the value at a path that has no wildcard, and whether there is one.
func (p Path) In(value any) (any, bool) {
	for _, step := range p {
		found := false
		switch step := step.(type) {
		case string:
			fields, _ := value.(map[string]any)
			value, found = fields[step]
		case int:
			if list, _ := value.([]any); step < len(list) {
				value, found = list[step], true
			}
		}
		if !found {
			return nil, false
		}
	}
	return value, true
}

var errNoPlace = errors.New("another kind of value is in its way")

// Put returns parent with a value at the path. It makes the maps and lists that lead there, and changes those that exist in place.
func (p Path) Put(parent, value any) (any, error) {
	if len(p) == 0 {
		return value, nil
	}
	var err error
	if key, isKey := p[0].(string); isKey {
		fields, isMap := parent.(map[string]any)
		if parent == nil {
			fields = map[string]any{}
		} else if !isMap {
			return nil, errNoPlace
		}
		fields[key], err = p[1:].Put(fields[key], value)
		return fields, err
	}
	index, _ := p[0].(int)
	list, isList := parent.([]any)
	if !isList && parent != nil || index > len(list) {
		return nil, errNoPlace
	}
	if index == len(list) {
		list = append(list, nil)
	}
	list[index], err = p[1:].Put(list[index], value)
	return list, err
}

// Remove takes out a value that exists.
func (p Path) Remove(object map[string]any) {
	above := p[:len(p)-1]
	switch parent, _ := above.In(object); parent := parent.(type) {
	case map[string]any:
		delete(parent, p[len(p)-1].(string))
	case []any:
		index := p[len(p)-1].(int)
		_, _ = above.Put(object, slices.Delete(parent, index, index+1)) // The list is there.
	}
}
