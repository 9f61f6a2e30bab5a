package chart

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/values"
)

// funcs is the state behind the template functions of one render.
type funcs struct {
	parsed   map[string]any
	deferred *deferredCRDs
	callLog  *callLog
}

// funcMap returns what is laid over Helm's own functions.
func (f *funcs) funcMap(ctx context.Context, lookup Lookup) template.FuncMap {
	standard := sprig.TxtFuncMap()
	all := template.FuncMap{
		enterFunc: func(file string) (string, error) {
			f.callLog.enter(file)
			return "", context.Cause(ctx)
		},
		leaveFunc: func() string {
			f.callLog.leave()
			return ""
		},
		deferFunc:       f.toYAML,
		callerFunc:      f.callLog.noteCaller,
		returnFunc:      f.callLog.noteReturn,
		lengthFunc:      f.callLog.length,
		"fromYaml":      f.fromYAML,
		"fromYamlArray": fromYAMLArray,
		// Sprig's give Go's random order, which would change objects on a rerun.
		"keys":      sortedKeys,
		"values":    sortedValues,
		"until":     func(count int) ([]int, error) { return sequence(ctx, 0, count, cmp.Compare(count, 0)) },
		"untilStep": func(start, stop, step int) ([]int, error) { return sequence(ctx, start, stop, step) },
	}
	guarded := bounded(standard)
	maps.Copy(all, guarded)
	standard = maps.Clone(standard)
	maps.Copy(standard, guarded)
	if lookup != nil {
		all["lookup"] = func(apiVersion, kind, namespace, name string) (map[string]any, error) {
			found, err := lookup(ctx, Query{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name})
			return values.Merge(nil, found), err
		}
	}
	for _, name := range randomFuncs {
		all[name] = f.callLog.wrap(name, site{function: name}, standard[name])
	}
	for name, at := range f.callLog.outline.sites {
		all[name] = f.callLog.wrap(name, at, standard[at.function])
	}
	return all
}

// toYAML prints a token in place of a CRD, unless another template will go on to use the text.
func (f *funcs) toYAML(value any) string {
	if len(f.callLog.frames) != 1 {
		return toYAML(value)
	}
	return f.deferred.tokenFor(value)
}

// fromYAML parses each text once. Templates change what they get, so it is a copy.
func (f *funcs) fromYAML(text string) (map[string]any, error) {
	value, seen := f.parsed[text]
	if !seen {
		err := checkArgument(text)
		if err != nil {
			return nil, err
		}
		if value, err = decode(text); err != nil {
			return map[string]any{"Error": err.Error()}, nil //nolint:nilerr // Helm's function reports it so.
		}
		f.parsed[text] = value
	}
	fields, isMap := values.Floats(value).(map[string]any)
	switch {
	case value == nil:
		return map[string]any{}, nil
	case !isMap:
		return map[string]any{"Error": "the YAML is not a map"}, nil
	}
	return fields, nil
}

func fromYAMLArray(text string) ([]any, error) {
	if err := checkArgument(text); err != nil {
		return nil, err
	}
	list := []any{}
	if err := yaml.Unmarshal([]byte(text), &list); err != nil {
		list = []any{err.Error()} // As Helm's does.
	}
	return list, nil
}

func checkArgument(text string) error { return new(manifest.Batch).Check("its argument", []byte(text)) }

func sortedKeys(dicts ...map[string]any) []string {
	keys := []string{}
	for _, dict := range dicts {
		keys = append(keys, slices.Sorted(maps.Keys(dict))...)
	}
	return keys
}

func sortedValues(dict map[string]any) []any {
	all := []any{}
	for _, key := range sortedKeys(dict) {
		all = append(all, dict[key])
	}
	return all
}

func sequence(ctx context.Context, start, stop, step int) ([]int, error) {
	all := []int{}
	for i := start; step > 0 && i < stop || step < 0 && i > stop; i += step {
		if all = append(all, i); len(all) > maxSequence {
			return nil, errLongList
		}
	}
	return all, context.Cause(ctx)
}
