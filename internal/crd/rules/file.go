// Package rules reads conversion rules, and applies them to objects. It knows no schema, and does no I/O.
package rules

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/manifest"
)

// What a rules file starts with.
const (
	APIVersion = "davit.dev/v1alpha1"
	Kind       = "Conversion"
)

// File is one document of a rules file. docs/conversion.schema.json describes it to editors.
type File struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   Metadata `json:"metadata,omitzero"`
	Spec       Spec     `json:"spec"`
}

// Metadata names a file's rules for its readers.
type Metadata struct {
	Name string `json:"name,omitempty"`
}

// Spec is what a file consists of.
type Spec struct {
	Kinds []KindRules `json:"kinds"`
}

// KindRules is how one kind goes from some versions to another, which may be one of them.
type KindRules struct {
	Group string   `json:"group"`
	Kind  string   `json:"kind"`
	From  []string `json:"from"`
	To    string   `json:"to"`
	Rules []Rule   `json:"rules,omitempty"`
}

// Rule has one of the five actions, each of which names a path.
type Rule struct {
	Move    string `json:"move,omitempty"`
	Drop    string `json:"drop,omitempty"`
	Default string `json:"default,omitempty"`
	Set     string `json:"set,omitempty"`
	Refuse  string `json:"refuse,omitempty"`

	To         string `json:"to,omitempty"`
	Value      any    `json:"value,omitempty"`
	Expression string `json:"expression,omitempty"`
	Message    string `json:"message,omitempty"`
	When       string `json:"when,omitempty"`
}

// Set is the conversions of some files. Rules for the same kind and versions follow each other, in the order of the files.
type Set []*Conversion

// Conversion takes one kind from one version to another.
type Conversion struct {
	schema.GroupKind
	From, To string
	// Digest identifies its rules, however they are spelt.
	Digest string
	rules  []rule
}

// Parse reads a rules file. Each error has the file and the line.
func Parse(file string, data []byte) (Set, error) {
	documents, err := manifest.Parse(file, data, manifest.Strict)
	if err != nil {
		return nil, err
	}
	const start = "A rules file starts with apiVersion: " + APIVersion + " and kind: " + Kind + "."
	if len(documents) == 0 {
		return nil, &manifest.Error{File: file, Cause: "is empty", Fix: start}
	}
	var set Set
	for _, d := range documents {
		if stated, _ := d.TextOf("apiVersion"); d.Kind() != Kind || stated != APIVersion {
			return nil, d.Errorf(nil, "this is not a %s of %s", Kind, APIVersion).WithFix(start)
		}
		var f File
		if err := d.Decode(&f); err != nil {
			return nil, err
		}
		if len(f.Spec.Kinds) == 0 {
			return nil, d.Errorf([]any{"spec"}, "spec.kinds is empty").WithFix("List each kind with its group, from, to and rules.")
		}
		for i, kind := range f.Spec.Kinds {
			conversions, err := kind.compile(place{d, Path{"spec", "kinds", i}})
			if err != nil {
				return nil, err
			}
			set = set.Join(conversions)
		}
	}
	return set, nil
}

// Join returns the conversions of both sets.
func (s Set) Join(other Set) Set {
	joined := slices.Clone(s)
	for _, c := range other {
		switch at := slices.IndexFunc(joined, func(known *Conversion) bool { return known.String() == c.String() }); {
		case at < 0:
			joined = append(joined, c)
		case !strings.Contains(joined[at].Digest, c.Digest):
			// The same rules may come from a stack and from the command line, and must not run twice.
			both := *joined[at]
			both.Digest, both.rules = both.Digest+c.Digest, slices.Concat(both.rules, c.rules)
			joined[at] = &both
		}
	}
	return joined
}

// Find returns the conversion of a kind between two versions, or nil. An empty version stands for any.
func (s Set) Find(kind schema.GroupKind, from, to string) *Conversion {
	for _, c := range s {
		if c.GroupKind == kind && cmp.Or(from, c.From) == c.From && cmp.Or(to, c.To) == c.To {
			return c
		}
	}
	return nil
}

func (c *Conversion) String() string {
	return fmt.Sprintf("%s from %s to %s", c.GroupKind, c.From, c.To)
}

// place is a path in a rules file.
type place struct {
	document *manifest.Document
	path     Path
}

func (p place) to(steps ...any) place { return place{p.document, p.path.To(steps...)} }

func (p place) errorf(format string, args ...any) *manifest.Error {
	return p.document.Errorf(p.path, format, args...)
}

func (k KindRules) compile(at place) (Set, error) {
	switch {
	case k.Group == "" || k.Kind == "" || k.To == "" || len(k.From) == 0:
		return nil, at.errorf("a kind needs group, kind, from and to").WithFix("If its version stays the same, give that in both from and to.")
	case len(validation.IsDNS1123Subdomain(k.Group)) > 0:
		return nil, at.to("group").errorf("%q is not an API group", k.Group).WithFix("Give it with no version, such as cert-manager.io.")
	}
	for _, version := range append([]string{k.To}, k.From...) {
		if len(validation.IsDNS1035Label(version)) > 0 {
			return nil, at.errorf("%q is not a version", version).WithFix("Give it with no group, such as v1beta1.")
		}
	}
	compiled := make([]rule, len(k.Rules))
	for i, written := range k.Rules {
		var err error
		if compiled[i], err = written.compile(at.to("rules", i)); err != nil {
			return nil, err
		}
	}
	text, err := manifest.JSON(k.Rules)
	var set Set
	for _, from := range k.From {
		set = append(set, &Conversion{
			GroupKind: schema.GroupKind{Group: k.Group, Kind: k.Kind}, From: from, To: k.To, Digest: fmt.Sprintf("%x", sha256.Sum256(text)), rules: compiled,
		})
	}
	return set, err
}

// takes is the fields that go with each action, besides when. It needs one of the first list.
var takes = map[action][2][]string{
	move:         {{"to"}, {"expression"}},
	drop:         {},
	defaultValue: {{"value", "expression"}},
	set:          {{"value", "expression"}},
	refuse:       {{"message"}},
}

// action returns what the rule does, and to which path.
func (r Rule) action(at place) (action, string, error) {
	var chosen action
	paths := map[action]string{move: r.Move, drop: r.Drop, defaultValue: r.Default, set: r.Set, refuse: r.Refuse}
	for candidate, path := range paths {
		if path != "" && chosen != "" {
			return "", "", at.errorf("a rule has more than one action").WithFix("Start each rule with a dash.")
		} else if path != "" {
			chosen = candidate
		}
	}
	if chosen == "" {
		return "", "", at.errorf("a rule has no action").WithFix("Give it a path under move, drop, default, set or refuse.")
	}
	needs, given := takes[chosen][0], 0
	has := map[string]bool{"to": r.To != "", "value": r.Value != nil, "expression": r.Expression != "", "message": r.Message != ""}
	for _, field := range []string{"to", "value", "expression", "message"} {
		if has[field] && slices.Contains(needs, field) {
			given++
		} else if has[field] && !slices.Contains(takes[chosen][1], field) {
			return "", "", at.to(field).errorf("%s does not go with %s", field, chosen).WithFix("Remove it.")
		}
	}
	if given != min(len(needs), 1) {
		return "", "", at.errorf("%s needs exactly one %s", chosen, strings.Join(needs, " or "))
	}
	return chosen, paths[chosen], nil
}

func (r Rule) compile(at place) (rule, error) {
	chosen, path, err := r.action(at)
	if err != nil {
		return rule{}, err
	}
	compiled := rule{action: chosen, value: r.Value, message: r.Message, file: at.document.File, line: at.document.LineOf(at.path...)}
	if compiled.path, err = pathAt(at.to(string(chosen)), path); err != nil {
		return rule{}, err
	}
	if chosen == move {
		if compiled.to, err = pathAt(at.to("to"), r.To); err != nil {
			return rule{}, err
		}
		if !slices.Equal(compiled.path.wildcards(), compiled.to.wildcards()) || compiled.path[len(compiled.path)-1] == everyItem {
			return rule{}, at.to("to").errorf("a value can only move within its item, or to the item in the same position").
				WithFix("Give both paths the same wildcards, move a whole list by its name, or use set with an expression and then drop.")
		}
	}
	if compiled.when, err = expressionAt(at.to("when"), r.When, cel.BoolType); err != nil {
		return rule{}, err
	}
	compiled.compute, err = expressionAt(at.to("expression"), r.Expression, cel.DynType)
	return compiled, err
}

func pathAt(at place, text string) (Path, error) {
	path, err := ParsePath(text)
	if err != nil {
		return nil, at.errorf("%v", err).WithFix(`Write it as .spec.items[*].name, with a key that has dots as ["a.b"].`)
	}
	isLabel := len(path) == 3 && (path[1] == "labels" || path[1] == "annotations")
	if first := path[0]; first == "apiVersion" || first == "kind" || first == "metadata" && !isLabel || isWildcard(first) {
		return nil, at.errorf("no rule may name %s", path).WithFix("davit sets the apiVersion itself. Of the metadata, rules can change single labels and annotations.")
	}
	return path, nil
}

func expressionAt(at place, text string, result *cel.Type) (*expression, error) {
	if text == "" {
		return nil, nil //nolint:nilnil // it is optional
	}
	compiled, err := compile(text, result)
	if err != nil {
		return nil, at.errorf("the expression is not valid: %v", err).WithFix("It is CEL, and sees self, item and object.")
	}
	return compiled, nil
}
