package overlay

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/davit-k8s/davit/internal/source/values"
)

// parsePath splits as istioctl does, so that a patch which did nothing there does
// not start to act here. Every dot separates, even inside brackets, and a backslash
// escapes nothing but a dot, since brackets may contain a regular expression.
func parsePath(text string) (values.Path, error) {
	const literalDot = "\x00"
	var path values.Path
	for segment := range strings.SplitSeq(strings.ReplaceAll(text, `\.`, literalDot), ".") {
		key, rest, bracketed := strings.Cut(strings.ReplaceAll(segment, literalDot, "."), "[")
		if key != "" {
			path = append(path, values.Step{Name: key})
		}
		if !bracketed {
			continue
		}
		inside, closed := strings.CutSuffix(rest, "]")
		if !closed {
			return nil, fmt.Errorf(`[%s is not closed; write \. for a dot inside brackets`, rest)
		}
		if inside == "" || inside == ":" {
			return nil, errors.New("the brackets need an index, KEY:VALUE or a regular expression")
		}
		path = append(path, bracketStep(inside))
	}
	if len(path) == 0 {
		return nil, errors.New("the path is empty")
	}
	return path, nil
}

func bracketStep(inside string) values.Step {
	if index, err := strconv.Atoi(inside); err == nil {
		return values.Step{Kind: values.Index, Index: index}
	}
	if name, value, found := strings.Cut(inside, ":"); found {
		return values.Step{Kind: values.Selector, Name: name, Value: value}
	}
	return values.Step{Kind: values.Selector, Value: inside}
}

// picksMaps reports whether a selector may be used on a list of maps.
func picksMaps(step values.Step) bool {
	const keyLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	return step.Name != "" && strings.Trim(step.Name, keyLetters) == "" && step.Value != "" && !strings.Contains(step.Value, ":")
}
