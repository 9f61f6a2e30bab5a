package check

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/davit-k8s/davit/internal/manifest"
)

// lostFields returns the paths of the values that before has and after lacks.
// List indexes and map keys become *, so that objects can be counted by field.
func lostFields(before, after any, schema *props, path string) []string {
	var lost []string
	switch before := before.(type) {
	case map[string]any:
		after, _ := after.(map[string]any)
		for key, value := range before {
			kept, ok := after[key]
			if ok && manifest.Equal(value, kept) {
				continue
			}
			if child, step := childOf(schema, key); ok {
				lost = append(lost, lostFields(value, kept, child, path+step)...)
			} else {
				lost = append(lost, path+step)
			}
		}
	case []any:
		after, _ := after.([]any)
		for i := range min(len(before), len(after)) {
			lost = append(lost, lostFields(before[i], after[i], itemsOf(schema), path+"[*]")...)
		}
	default:
		if !manifest.Equal(before, after) {
			lost = append(lost, path)
		}
	}
	return lost
}

func childOf(schema *props, key string) (child *props, step string) {
	if values := valuesOf(schema); values != nil {
		return values, ".*"
	}
	if schema != nil {
		if p, ok := schema.Properties[key]; ok {
			return &p, "." + key
		}
		if schema.AdditionalProperties != nil && schema.AdditionalProperties.Allows {
			return nil, ".*"
		}
	}
	return nil, "." + key
}

// newErrors returns what after breaks under next, less what before already
// broke in the same way under the live schema.
func newErrors(ctx context.Context, next *validator, after map[string]any, live func() (*validator, error), before map[string]any) (field.ErrorList, error) {
	schemaErrs, ruleErrs := next.schemaErrors(ctx, after), next.ruleErrors(ctx, after)
	if len(schemaErrs)+len(ruleErrs) == 0 {
		return nil, nil
	}
	was, err := live()
	if err != nil {
		return nil, err
	}
	schemaErrs = subtract(schemaErrs, was.schemaErrors(ctx, before), keywordOf)
	if slices.ContainsFunc(schemaErrs, stopsRules) {
		return schemaErrs, nil
	}
	ruleErrs = subtract(ruleErrs, was.ruleErrors(ctx, before), func(err *field.Error) string { return err.Detail })
	return append(schemaErrs, ruleErrs...), nil
}

func subtract(errs, old field.ErrorList, ruleOf func(*field.Error) string) field.ErrorList {
	type key struct {
		field, rule string
		kind        field.ErrorType
	}
	known := map[key]bool{}
	for _, err := range old {
		known[key{err.Field, ruleOf(err), err.Type}] = true
	}
	return slices.DeleteFunc(errs, func(err *field.Error) bool { return known[key{err.Field, ruleOf(err), err.Type}] })
}

// keywordOf is a schema error's wording without its limit, pattern or allowed
// values: a value that was over one maximum is not harmed by another.
func keywordOf(err *field.Error) string {
	text := withoutSubject(err.Detail)
	if end := strings.IndexAny(text, `'"[:-0123456789`); end > 0 {
		return text[:end]
	}
	return text
}

func withoutSubject(detail string) string {
	if _, rest, found := strings.Cut(detail, " in body "); found {
		return rest
	}
	return detail
}

var listIndex = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\[\d+\]`) })

// describe returns the field and the rule of an error in an object, with nothing of the stored value.
func describe(err *field.Error, schema *props, object any) (path, rule string) {
	at, rule := err.Field, withoutSubject(err.Detail)
	if quoted, notQuoted := strconv.QuotedPrefix(rule); notQuoted == nil && at == "<nil>" {
		// The error of a oneOf, an anyOf or a not starts with its field.
		at, _ = strconv.Unquote(quoted)
		rule = strings.TrimSpace(rule[len(quoted):])
	}
	if before, after, found := strings.Cut(rule, " in "); found && at == "<nil>" && strings.HasPrefix(rule, "Checked value") {
		// That of a number which is out of its type's range ends with it.
		at, rule = after, before
	}
	if err.Type == field.ErrorTypeTypeInvalid {
		rule, _, _ = strings.Cut(rule, `: "`)
	}
	if _, broken, failed := strings.Cut(rule, " evaluating rule: "); failed && err.Type == field.ErrorTypeInvalid {
		// What comes before is CEL's own error, which may quote the value.
		rule = "cannot evaluate rule: " + broken
	}
	if rule == "" {
		rule = strings.ToLower(err.Type.String())
	}
	if path = "."; at != "<nil>" {
		path = withoutKeys("."+at, schema, object)
	}
	return listIndex().ReplaceAllString(path, "[*]"), listIndex().ReplaceAllString(rule, "[*]")
}

// withoutKeys replaces the map keys in an error's path with *. A key may contain dots, so only the object tells where it ends.
func withoutKeys(path string, schema *props, value any) string {
	steps := map[string]any{}
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			steps["."+key], steps["["+key+"]"] = child, child
		}
	case []any:
		for i, item := range value {
			steps[fmt.Sprintf("[%d]", i)] = item
		}
	}
	longest := ""
	for step := range steps {
		if len(step) > len(longest) && within(path, step) {
			longest = step
		}
	}
	if longest == "" {
		return path
	}
	child, step := itemsOf(schema), longest
	if _, isMap := value.(map[string]any); isMap {
		child, step = childOf(schema, strings.TrimSuffix(longest[1:], "]"))
	}
	return step + withoutKeys(path[len(longest):], child, steps[longest])
}
