package stack

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/values"
	"github.com/davit-k8s/davit/internal/suggest"
)

const maxComponents = 500

func (s *Stack) validate() error {
	switch count := len(s.Spec.Components); {
	case s.APIVersion != apiVersion || s.Kind != kind:
		return s.document.Errorf([]any{"apiVersion"}, "this davit reads a %s of %s", kind, apiVersion).
			WithFix("Correct apiVersion and kind, or get a newer davit.")
	case count == 0 || count > maxComponents:
		return s.document.Errorf([]any{"spec"}, "spec.components must list from 1 to %d components", maxComponents)
	}
	if err := s.checkName(s.Metadata.Name, "metadata", "name"); err != nil {
		return err
	}
	for i := range s.Spec.Components {
		c := &s.Spec.Components[i]
		c.index = i
		if err := cmp.Or(s.checkComponent(c), s.checkRules(c)); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Spec.Platforms)) {
		if !slices.Contains(platforms, name) {
			return s.document.Errorf([]any{"spec", "platforms", name}, "davit does not detect a platform %q", name).
				WithFix("Use one of %s, or make it a profile.", strings.Join(platforms, ", "))
		}
		if err := s.checkKeys(values.New(s.overlay("platform", name))); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Spec.Profiles)) {
		if err := s.checkKeys(values.New(s.overlay("profile", name))); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stack) checkName(name string, path ...any) error {
	if len(validation.IsDNS1123Label(name)) == 0 {
		return nil
	}
	return s.document.Errorf(path, "%q is not a valid %s", name, path[len(path)-1]).
		WithFix("Use up to 63 lower-case letters, digits and hyphens.")
}

// checkReleaseName allows dots, as Helm does.
func (s *Stack) checkReleaseName(c *Component) error {
	if len(c.ReleaseName) <= validation.DNS1123LabelMaxLength && len(validation.IsDNS1123Subdomain(c.ReleaseName)) == 0 {
		return nil
	}
	return s.checkName(cmp.Or(c.ReleaseName, c.Name), c.at("releaseName")...)
}

func (s *Stack) checkComponent(c *Component) error {
	names := s.names()
	switch {
	case c.Name == globalKey || c.Name == platformKey:
		return s.document.Errorf(c.at("name"), "%q has a meaning of its own in values", c.Name).WithFix("Choose another name.")
	case slices.Index(names, c.Name) < c.index:
		return s.document.Errorf(c.at("name"), "two components are named %q", c.Name)
	case c.Source == "" || c.Source == "-":
		return s.document.Errorf(c.at("source"), "component %q needs a source", c.Name).WithFix("Give a path, a URL, an image or a package.")
	case !slices.Contains([]string{"", "only", "skip"}, c.CRDs):
		return s.document.Errorf(c.at("crds"), "crds is only or skip")
	}
	for i, name := range c.DependsOn {
		if !slices.Contains(names, name) {
			return s.document.Errorf(c.at("dependsOn", i), "there is no component %q", name).WithFix("The nearest is %q.", suggest.Closest(name, names))
		}
	}
	return cmp.Or(
		s.checkName(c.Name, c.at("name")...),
		s.checkName(cmp.Or(c.Namespace, c.Name), c.at("namespace")...),
		s.checkReleaseName(c),
	)
}

// checkRules also parses the patches that are written as text.
func (s *Stack) checkRules(c *Component) error {
	for i, rule := range c.Readiness {
		if rule.Kind == "" || rule.Ready == "" {
			return s.document.Errorf(c.at("readiness", i), "a readiness rule needs kind and ready")
		}
	}
	for i := range c.Patches {
		text, isText := c.Patches[i].Patch.(string)
		if !isText {
			continue
		}
		documents, err := manifest.Parse("the patch", []byte(text), manifest.Strict)
		if err != nil {
			return s.document.Errorf(c.at("patches", i), "%v", err)
		}
		if len(documents) != 1 {
			return s.document.Errorf(c.at("patches", i), "a patch is one document")
		}
		c.Patches[i].Patch = documents[0].Value
	}
	return nil
}

// sort keeps the file's order where dependsOn allows it.
func (s *Stack) sort() error {
	names := s.names()
	var visit func(c *Component, trail []string) error
	visit = func(c *Component, trail []string) error {
		if start := slices.Index(trail, c.Name); start >= 0 {
			return s.document.Errorf(c.at("dependsOn"), "components wait for each other in a cycle: %s -> %s", strings.Join(trail[start:], " -> "), c.Name).
				WithFix("Remove one of these from dependsOn.")
		}
		if slices.Contains(s.order, c) {
			return nil
		}
		for _, name := range c.DependsOn {
			if err := visit(&s.Spec.Components[slices.Index(names, name)], append(trail, c.Name)); err != nil {
				return err
			}
		}
		s.order = append(s.order, c)
		return nil
	}
	for i := range s.Spec.Components {
		if err := visit(&s.Spec.Components[i], nil); err != nil {
			return err
		}
	}
	return nil
}
