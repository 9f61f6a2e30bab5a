package chart

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
	helm "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/values"
)

// checkSchemas validates the values of a chart and its subcharts. Helm's own
// check is not used, because it follows a $ref to any URL or file.
func checkSchemas(chart *helm.Chart, at values.Path, all map[string]any, user *values.Tree) finding.List {
	own, present := at.Find(all)
	if !present {
		return nil
	}
	var found finding.List
	if len(chart.Schema) > 0 {
		skipped, err := validate(chart.Schema, own)
		if len(skipped) > 0 {
			found = append(found, SchemaIncomplete.On(chart.Name(), "its schema refers to %s, which is not fetched", skipped[0]))
		}
		if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
			found = append(found, violations(chart.Name(), invalid, at, all, user)...)
		} else if err != nil {
			found = append(found, ValuesInvalid.On(chart.Name(), "its values.schema.json cannot be used: %v", err).
				WithFix("Tell the chart's authors, or go on unchecked with %s.", ValuesInvalid.Allow("")))
		}
	}
	for _, sub := range chart.Dependencies() {
		found = append(found, checkSchemas(sub, at.Join(values.Step{Name: sub.Name()}), all, user)...)
	}
	return found
}

// validate returns the references that it could not follow, and the verdict.
func validate(text []byte, value any) ([]string, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	const url = "chart:///values.schema.json"
	loader := &permissiveLoader{document: document}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(loader)
	if err := compiler.AddResource(url, document); err != nil {
		return nil, err
	}
	schema, err := compiler.Compile(url)
	if err != nil {
		return nil, err
	}
	slices.Sort(loader.asked)
	return loader.asked, schema.Validate(value)
}

// permissiveLoader answers every URL with a schema that allows anything, at
// each fragment that the document refers to.
type permissiveLoader struct {
	document any
	asked    []string
}

func (l *permissiveLoader) Load(url string) (any, error) {
	l.asked = append(l.asked, strings.TrimPrefix(url, "chart:///"))
	stub := map[string]any{}
	values.WalkLeaves(nil, l.document, func(path values.Path, value any) {
		ref, _ := value.(string)
		if other, pointer, ok := strings.Cut(ref, "#/"); ok && other != "" && path[len(path)-1].Name == "$ref" {
			branch := map[string]any{}
			for _, key := range slices.Backward(strings.Split(pointer, "/")) {
				branch = map[string]any{strings.NewReplacer("~1", "/", "~0", "~").Replace(key): branch}
			}
			values.Merge(stub, branch)
		}
	})
	return stub, nil
}

func violations(chart string, invalid *jsonschema.ValidationError, at values.Path, all map[string]any, user *values.Tree) finding.List {
	_, anyOf := invalid.ErrorKind.(*kind.AnyOf)
	_, oneOf := invalid.ErrorKind.(*kind.OneOf)
	if len(invalid.Causes) > 0 && !anyOf && !oneOf {
		var found finding.List
		for _, cause := range invalid.Causes {
			found = append(found, violations(chart, cause, at, all, user)...)
		}
		return found
	}
	for _, part := range invalid.InstanceLocation {
		step := values.Step{Name: part}
		if parent, _ := at.Find(all); isList(parent) {
			index, _ := strconv.Atoi(part)
			step = values.Step{Kind: values.Index, Index: index}
		}
		at = at.Join(step)
	}
	origin := user.OriginOf(at)
	if extra, ok := invalid.ErrorKind.(*kind.AdditionalProperties); ok {
		slices.Sort(extra.Properties)
		origin = user.OriginOf(at.Join(values.Step{Name: extra.Properties[0]}))
	}
	return finding.List{ValuesInvalid.On(chart, "%s: %s", cmp.Or(at.String(), "values"), describe(invalid)).
		At(origin.File, origin.Line).WithFix("Correct the value; `%s` shows where each is set.", remedy.Davit("render", "SOURCE", remedy.Explain))}
}

func isList(value any) bool {
	_, ok := value.([]any)
	return ok
}

// describe never quotes a text, which may be a password.
func describe(invalid *jsonschema.ValidationError) string {
	switch k := invalid.ErrorKind.(type) {
	case *kind.Pattern:
		return "does not match the pattern " + k.Want
	case *kind.Format:
		return "is not a valid " + k.Want
	}
	if len(invalid.Causes) == 0 {
		return invalid.ErrorKind.LocalizedString(message.NewPrinter(language.English))
	}
	reasons := make([]string, len(invalid.Causes))
	for i, cause := range invalid.Causes {
		reasons[i] = describe(cause)
	}
	slices.Sort(reasons)
	return strings.Join(slices.Compact(reasons), "; ")
}
