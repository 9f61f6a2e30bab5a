package check

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
)

// differ walks two schemas and gathers what the second drops or rejects.
// Whatever only loosens is passed over.
type differ struct {
	version string
	changes []change
}

func (d *differ) add(code finding.Code, path, format string, args ...any) {
	d.changes = append(d.changes, change{code: code, version: d.version, path: cmp.Or(path, "."), what: fmt.Sprintf(format, args...)})
}

func (d *differ) node(old, next *props, path string) {
	if was, now := typeOf(old), typeOf(next); !accepts(now, was) {
		d.add(RuleTightened, path, "changes type from %s to %s", was, now)
	}
	if old.Nullable && !next.Nullable {
		d.add(FieldRemoved, path, "no longer keeps null")
	}
	if !reflect.DeepEqual(valueOf(old.Default), valueOf(next.Default)) {
		d.add(DefaultChanged, path, "changes its default from %s to %s", defaultOf(old), defaultOf(next))
	}
	d.required(old, next, path)
	d.enum(old, next, path)
	d.limits(old, next, path)
	d.text(old, next, path)
	d.list(old, next, path)
	d.rules(old, next, path)
	d.fields(old, next, path)
	if was, now := itemsOf(old), itemsOf(next); was != nil && now != nil {
		d.node(was, now, path+"[*]")
	}
}

func (d *differ) fields(old, next *props, path string) {
	for _, name := range slices.Sorted(maps.Keys(old.Properties)) {
		was := old.Properties[name]
		now, declared := next.Properties[name]
		implicit := (path == "" || next.XEmbeddedResource) && (name == "apiVersion" || name == "kind" || name == "metadata")
		switch {
		case declared && implicit && name == "metadata":
			// The server keeps all of metadata, whatever the schema lists.
			now.XPreserveUnknownFields, was.XPreserveUnknownFields = ptr.To(true), ptr.To(true)
			d.node(&was, &now, path+"."+name)
		case declared:
			d.node(&was, &now, path+"."+name)
		case implicit:
		case valuesOf(next) != nil:
			d.node(&was, valuesOf(next), path+"."+name)
		case !keepsAnyKey(next):
			d.add(FieldRemoved, path+"."+name, "is removed")
		}
	}
	switch {
	case valuesOf(old) != nil && valuesOf(next) != nil:
		d.node(valuesOf(old), valuesOf(next), path+".*")
	case keepsUnknown(old) && valuesOf(next) != nil:
		d.node(anything(), valuesOf(next), path+".*")
	case keepsAnyKey(old) && accepts(typeOf(old), "object") && !keepsAnyKey(next):
		d.add(FieldRemoved, path+".*", "is no longer kept unless the schema lists it")
	}
}

func typeOf(p *props) string {
	if p.XIntOrString {
		return "integer or string"
	}
	return cmp.Or(p.Type, "any")
}

// accepts reports whether every value of type narrow is also of type wide.
func accepts(wide, narrow string) bool {
	return wide == narrow || wide == "any" ||
		(wide == "number" && narrow == "integer") ||
		(wide == "integer or string" && (narrow == "integer" || narrow == "string"))
}

func defaultOf(p *props) string {
	const longest = 40
	if p.Default == nil {
		return "none"
	}
	if text := []rune(string(p.Default.Raw)); len(text) > longest {
		return string(text[:longest]) + "..."
	}
	return string(p.Default.Raw)
}

func (d *differ) required(old, next *props, path string) {
	for _, name := range next.Required {
		if !slices.Contains(old.Required, name) && next.Properties[name].Default == nil && old.Properties[name].Default == nil {
			d.add(RuleTightened, path+"."+name, "becomes required")
		}
	}
}

func (d *differ) enum(old, next *props, path string) {
	if len(next.Enum) == 0 {
		return
	}
	if len(old.Enum) == 0 {
		d.add(RuleTightened, path, "is limited to a list of values")
	}
	var gone []string
	for _, was := range old.Enum {
		if !slices.ContainsFunc(next.Enum, func(now apiextensionsv1.JSON) bool { return reflect.DeepEqual(valueOf(&was), valueOf(&now)) }) {
			gone = append(gone, string(was.Raw))
		}
	}
	if len(gone) > 0 {
		d.add(RuleTightened, path, "no longer allows %s", prose.Some(gone, 5))
	}
}

func (d *differ) limits(old, next *props, path string) {
	for _, limit := range []struct {
		name     string
		was, now *int64
	}{
		{"minLength", old.MinLength, next.MinLength}, {"maxLength", old.MaxLength, next.MaxLength},
		{"minItems", old.MinItems, next.MinItems}, {"maxItems", old.MaxItems, next.MaxItems},
		{"minProperties", old.MinProperties, next.MinProperties}, {"maxProperties", old.MaxProperties, next.MaxProperties},
	} {
		if limit.now == nil {
			continue
		}
		tighter := limit.was == nil || *limit.now < *limit.was
		if strings.HasPrefix(limit.name, "min") {
			tighter = *limit.now > ptr.Deref(limit.was, 0)
		}
		if tighter {
			d.add(RuleTightened, path, "gets %s %d", limit.name, *limit.now)
		}
	}
	if was, now := old.Minimum, next.Minimum; now != nil && (was == nil || *now > *was || (*now == *was && next.ExclusiveMinimum && !old.ExclusiveMinimum)) {
		d.add(RuleTightened, path, "gets minimum %v", *now)
	}
	if was, now := old.Maximum, next.Maximum; now != nil && (was == nil || *now < *was || (*now == *was && next.ExclusiveMaximum && !old.ExclusiveMaximum)) {
		d.add(RuleTightened, path, "gets maximum %v", *now)
	}
	if was, now := old.MultipleOf, next.MultipleOf; now != nil && (was == nil || *was / *now != float64(int64(*was / *now))) {
		d.add(RuleTightened, path, "must be a multiple of %v", *now)
	}
}

func (d *differ) text(old, next *props, path string) {
	switch {
	case next.Pattern == "" || next.Pattern == old.Pattern:
	case old.Pattern == "":
		d.add(RuleTightened, path, "gets a pattern")
	default:
		d.add(RuleChanged, path, "has another pattern")
	}
	// Servers ignore the formats that they do not know, so a new one may mean nothing.
	if next.Format != "" && next.Format != old.Format && next.Format != "int64" && next.Format != "double" {
		d.add(RuleChanged, path, "gets format %s", next.Format)
	}
}

func (d *differ) list(old, next *props, path string) {
	was, now := ptr.Deref(old.XListType, "atomic"), ptr.Deref(next.XListType, "atomic")
	switch {
	case now == "set" && was == "atomic":
		d.add(RuleTightened, path, "no longer allows equal items")
	case now == "map" && (was != "map" || slices.ContainsFunc(old.XListMapKeys, func(key string) bool { return !slices.Contains(next.XListMapKeys, key) })):
		d.add(RuleTightened, path, "no longer allows items with the same %s", strings.Join(next.XListMapKeys, " and "))
	}
	if was != "atomic" && now == "atomic" || ptr.Deref(old.XMapType, "") != "atomic" && ptr.Deref(next.XMapType, "") == "atomic" {
		d.add(MergeChanged, path, "becomes atomic, so one manager's apply replaces the entries of others")
	}
}

// rules compares what cannot be decided in general. A rule that replaces
// another may be looser; one that joins the others can only be stricter.
func (d *differ) rules(old, next *props, path string) {
	code := RuleTightened
	if len(rulesOnlyIn(old, next)) > 0 {
		code = RuleChanged
	}
	for _, rule := range rulesOnlyIn(next, old) {
		if maySpareOldObjects(rule, old, next) {
			d.add(RuleChanged, path, "gets the rule %q", rule)
		} else {
			d.add(code, path, "gets the rule %q", rule)
		}
	}
	for _, junctor := range []struct {
		name     string
		was, now []props
	}{{"allOf", old.AllOf, next.AllOf}, {"anyOf", old.AnyOf, next.AnyOf}, {"oneOf", old.OneOf, next.OneOf}} {
		spellsType := junctor.name != "oneOf" && next.XIntOrString
		if len(junctor.now) > 0 && !spellsType && !equality.Semantic.DeepEqual(junctor.was, junctor.now) {
			d.add(RuleChanged, path, "has another %s", junctor.name)
		}
	}
	if next.Not != nil && !equality.Semantic.DeepEqual(old.Not, next.Not) {
		d.add(RuleChanged, path, "has another not")
	}
}

func rulesOnlyIn(a, b *props) []string {
	squeeze := func(r apiextensionsv1.ValidationRule) string { return strings.Join(strings.Fields(r.Rule), " ") }
	var rules []string
	for _, rule := range a.XValidations {
		if !slices.ContainsFunc(b.XValidations, func(other apiextensionsv1.ValidationRule) bool { return squeeze(other) == squeeze(rule) }) {
			rules = append(rules, squeeze(rule))
		}
	}
	return rules
}

// maySpareOldObjects reports whether a rule may leave every old object valid:
// it guards a field that none can have, or it restricts only changes.
func maySpareOldObjects(rule string, old, next *props) bool {
	for name := range next.Properties {
		if _, had := old.Properties[name]; !had && strings.Contains(rule, "self."+name) {
			return true
		}
	}
	return strings.Contains(rule, "oldSelf")
}
