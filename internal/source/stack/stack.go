// Package stack reads stack files and their locks, layers their values, and
// joins their rendered components into one Release. It does no I/O.
package stack

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/values"
	"github.com/davit-k8s/davit/internal/suggest"
)

const (
	apiVersion = "davit.dev/v1alpha1"
	kind       = "Stack"
)

// Stack is a stack file. docs/stack.schema.json describes it to editors.
type Stack struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   Metadata `json:"metadata"`
	Spec       Spec     `json:"spec"`

	document *manifest.Document
	// order is the components, each after those that it depends on.
	order []*Component
}

// Metadata names a stack.
type Metadata struct {
	Name string `json:"name"`
}

// Spec is what a stack consists of.
type Spec struct {
	Version    string             `json:"version,omitempty"`
	Global     map[string]any     `json:"global,omitempty"`
	Components []Component        `json:"components"`
	Profiles   map[string]Overlay `json:"profiles,omitempty"`
	Platforms  map[string]Overlay `json:"platforms,omitempty"`
}

// Overlay is values by component, as a file given with -f has them.
type Overlay struct {
	Description string         `json:"description,omitempty"`
	Values      map[string]any `json:"values,omitempty"`
}

// Component is one source in a stack.
type Component struct {
	Name      string `json:"name"`
	Source    string `json:"source"`
	Version   string `json:"version,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Enabled may be unset, which leaves it to other layers, and else means true.
	Enabled   *bool                   `json:"enabled,omitempty"`
	DependsOn []string                `json:"dependsOn,omitempty"`
	Values    map[string]any          `json:"values,omitempty"`
	Patches   []Patch                 `json:"patches,omitempty"`
	Readiness []release.ReadinessRule `json:"readiness,omitempty"`
	// CRDs is "only" or "skip".
	CRDs string `json:"crds,omitempty"`
	// Rules is a file of conversion rules, in the stack's folder.
	Rules string `json:"rules,omitempty"`

	// For a chart.
	ReleaseName string `json:"releaseName,omitempty"`
	NoHooks     bool   `json:"noHooks,omitempty"`

	// For an operator.
	Catalog string   `json:"catalog,omitempty"`
	Channel string   `json:"channel,omitempty"`
	Watch   []string `json:"watch,omitempty"`

	// index is the place in the file.
	index int
}

// Patch is a strategic merge patch or a JSON patch, in YAML or as text.
type Patch struct {
	Target values.Target `json:"target,omitzero"`
	Patch  any           `json:"patch"`
}

// Is reports whether a file contains a stack, or one with its kind misspelt.
func Is(data []byte) bool {
	// Manifests are not parsed twice. A zero byte means UTF-16.
	if !bytes.Contains(data, []byte("davit.dev")) && !bytes.Contains(data, []byte{0}) {
		return false
	}
	documents, _ := manifest.Parse("", data, manifest.Lenient)
	return slices.ContainsFunc(documents, func(d *manifest.Document) bool {
		fields, _ := d.Value.(map[string]any)
		version, _ := fields["apiVersion"].(string)
		return strings.HasPrefix(strings.ToLower(version), "davit.dev/") && (d.Kind() == kind || suggest.Nearest(d.Kind(), []string{kind}) != "")
	})
}

// Parse reads a stack and checks it.
func Parse(file string, data []byte) (*Stack, error) {
	documents, err := manifest.Parse(file, data, manifest.Strict)
	if err != nil {
		return nil, err
	}
	if len(documents) != 1 {
		return nil, &manifest.Error{File: file, Cause: "a stack file contains one document", Fix: "Make other objects a component."}
	}
	s := &Stack{document: documents[0]}
	if err := cmp.Or(s.document.Decode(s), values.KeepDigits(s.document)); err != nil {
		return nil, err
	}
	if err := s.validate(); err != nil {
		return nil, err
	}
	return s, s.sort()
}

// Components returns the components, each after those that it depends on.
func (s *Stack) Components() []*Component { return s.order }

// Ancestors returns the names of all that a component waits for.
func (s *Stack) Ancestors(c *Component) []string {
	names := slices.Clone(c.DependsOn)
	for _, earlier := range slices.Backward(s.order) {
		if slices.Contains(names, earlier.Name) {
			names = append(names, earlier.DependsOn...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Line returns where a component, or a field of it, is in the file.
func (s *Stack) Line(c *Component, field ...any) int { return s.document.LineOf(c.at(field...)...) }

// at returns a path in the document, below the component.
func (c *Component) at(more ...any) []any {
	return append([]any{"spec", "components", c.index}, more...)
}

func (s *Stack) names() []string {
	names := make([]string, len(s.Spec.Components))
	for i, c := range s.Spec.Components {
		names[i] = c.Name
	}
	return names
}
