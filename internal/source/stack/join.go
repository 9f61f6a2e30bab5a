package stack

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
	"github.com/davit-k8s/davit/internal/source/values"
)

// separator joins a component's name to the names and keys inside it.
const separator = "/"

// releaseKey stores, in a part's Generated, the name that the part was rendered under.
const releaseKey = "release"

// Part returns a component's share of the stack's last Release, which may be nil. A
// component that was renamed is known by id, so that its passwords stay.
func (s *Stack) Part(last *release.Release, c *Component, id release.ID) *release.Release {
	part := partNamed(last, c.Name)
	if last == nil || len(part.Generated) > 0 {
		return part
	}
	for _, former := range last.Components {
		stays := slices.ContainsFunc(s.order, func(other *Component) bool { return other.Name == former.Name })
		if !stays && !strings.Contains(former.Name, separator) && last.Generated[former.Name+separator+releaseKey] == id.String() {
			return partNamed(last, former.Name)
		}
	}
	return part
}

func partNamed(last *release.Release, name string) *release.Release {
	part := &release.Release{Generated: map[string]string{}}
	if last == nil {
		return part
	}
	// A generated value goes by its places, whichever component has them now.
	part.GeneratedValues = generated.ValuesOf(last)
	for key, value := range generated.WithoutFormat1(last.Generated) {
		if key, ok := strings.CutPrefix(key, name+separator); ok {
			part.Generated[key] = value
		}
	}
	for _, component := range last.Components {
		if inner, ok := strings.CutPrefix(component.Name, name+separator); ok || component.Name == name {
			component.Name = inner
			part.Components = append(part.Components, component)
		}
	}
	return part
}

// Join patches the rendered parts, which it takes over, and makes them one
// Release. A component with no part is switched off: it stays in the graph,
// empty, and its revision is kept for when it comes back.
func (s *Stack) Join(id release.ID, parts map[string]*release.Release, last *release.Release) (*release.Release, finding.List, error) {
	whole := &release.Release{Info: release.Info{ID: id, Package: s.Metadata.Name, Version: s.Spec.Version}, Generated: map[string]string{}}
	whole.Stamps = map[string]string{}
	var findings finding.List
	var notes []string
	for _, c := range s.order {
		part := parts[c.Name]
		if part == nil {
			part = &release.Release{Generated: partNamed(last, c.Name).Generated}
		} else {
			unmatched, err := s.patch(c, part)
			if err != nil {
				return nil, nil, err
			}
			findings = append(findings, unmatched...)
			if len(part.Stamps) > 0 {
				part.Generated[releaseKey] = part.String()
			}
		}
		for inner, stamp := range part.Stamps {
			whole.Stamps[nestedName(c, part, inner)] = stamp
		}
		whole.Components = append(whole.Components, nest(c, part)...)
		whole.GeneratedValues = append(whole.GeneratedValues, part.GeneratedValues...)
		whole.Namespaces = addNamespaces(whole.Namespaces, part)
		for key, value := range part.Generated {
			whole.Generated[c.Name+separator+key] = value
		}
		if part.Notes != "" {
			notes = append(notes, c.Name+":\n"+part.Notes)
		}
	}
	dropInstalledHere(whole)
	whole.Notes, whole.Fingerprint = strings.Join(notes, "\n\n"), s.fingerprint(parts)
	return whole, append(findings, skippedDeleteHooks(last, whole)...), nil
}

// skippedDeleteHooks tells of the hooks of components that go while the stack stays.
func skippedDeleteHooks(last, next *release.Release) finding.List {
	if last == nil {
		return nil
	}
	staying, hooks := map[string]bool{}, map[release.Ref]bool{}
	for _, component := range next.Components {
		staying[component.Name] = len(component.Objects) > 0
		for _, hook := range component.Hooks {
			hooks[release.RefOf(hook.Manifest)] = true
		}
	}
	var findings finding.List
	for _, component := range last.Components {
		for _, hook := range component.Hooks {
			onDelete := slices.Contains(hook.Events, release.PreDelete) || slices.Contains(hook.Events, release.PostDelete)
			if ref := release.RefOf(hook.Manifest); onDelete && !staying[component.Name] && !hooks[ref] {
				findings = append(findings, DeleteHookSkipped.On(ref.String(), "component %s is pruned without this delete hook", component.Name).
					WithFix("Delete hooks run when the stack is uninstalled. If this one matters, do its work first."))
			}
		}
	}
	return findings
}

func nestedName(c *Component, part *release.Release, inner string) string {
	if len(part.Components) == 1 {
		return c.Name
	}
	return c.Name + separator + inner
}

func (s *Stack) patch(c *Component, part *release.Release) (finding.List, error) {
	var objects []*unstructured.Unstructured
	for _, component := range part.Components {
		if component.Chart != nil && len(c.Patches) > 0 {
			component.Chart.Patched = true
		}
		for _, object := range component.Objects {
			objects = append(objects, object.Manifest)
		}
		for _, hook := range slices.Concat(component.Hooks, component.Tests) {
			objects = append(objects, hook.Manifest)
		}
	}
	var findings finding.List
	for i, p := range c.Patches {
		origin := values.Origin{Layer: "patch of " + c.Name, File: s.document.File, Line: s.document.LineOf(c.at("patches", i)...)}
		unmatched, err := values.Patch{Target: p.Target, Body: p.Patch, Origin: origin}.Apply(objects, part.Namespace)
		if err != nil {
			return nil, err
		}
		findings = append(findings, unmatched...)
	}
	return findings, nil
}

// Patched returns a copy of one of a component's manifests as Join will patch it.
func (s *Stack) Patched(c *Component, manifest *unstructured.Unstructured, namespace string) (*unstructured.Unstructured, error) {
	part := &release.Release{Components: []release.Component{{Objects: release.ObjectsOf(manifest.DeepCopy())}}}
	part.Namespace = namespace
	_, err := s.patch(c, part)
	return part.Components[0].Objects[0].Manifest, err
}

// nest places a part's components in the stack's graph. Where there are several,
// one more, with the component's own name, stands for them all.
func nest(c *Component, part *release.Release) []release.Component {
	all := release.Component{Name: c.Name, DependsOn: slices.Clone(c.DependsOn)}
	var nested []release.Component
	for _, inner := range part.Components {
		inner.Namespace = cmp.Or(inner.Namespace, part.Namespace)
		inner.Readiness = slices.Concat(c.Readiness, inner.Readiness)
		if part.Origin.Format == release.FormatBundle {
			inner.Format = release.FormatBundle
		}
		if len(part.Components) == 1 {
			inner.Name, inner.DependsOn = all.Name, all.DependsOn
			return []release.Component{inner}
		}
		siblings := inner.DependsOn
		inner.Name, inner.DependsOn = c.Name+separator+inner.Name, slices.Clone(c.DependsOn)
		for _, name := range siblings {
			inner.DependsOn = append(inner.DependsOn, c.Name+separator+name)
		}
		nested, all.DependsOn = append(nested, inner), append(all.DependsOn, inner.Name)
	}
	return append(nested, all)
}

func addNamespaces(all []release.Namespace, part *release.Release) []release.Namespace {
	for _, namespace := range append(part.Namespaces, release.Namespace{Name: part.Namespace}) {
		if namespace.Name != "" && !slices.ContainsFunc(all, func(n release.Namespace) bool { return n.Name == namespace.Name }) {
			all = append(all, namespace)
		}
	}
	return all
}

// dropInstalledHere removes the CRDs that one component skips and another installs.
func dropInstalledHere(whole *release.Release) {
	installed := map[release.Ref]bool{}
	for _, component := range whole.Components {
		for _, object := range component.Objects {
			if !object.External {
				installed[release.RefOf(object.Manifest)] = true
			}
		}
	}
	for i, component := range whole.Components {
		whole.Components[i].Objects = slices.DeleteFunc(component.Objects, func(object release.Object) bool {
			return object.External && installed[release.RefOf(object.Manifest)]
		})
	}
}

// fingerprint is empty unless some part has random values.
func (s *Stack) fingerprint(parts map[string]*release.Release) string {
	random := false
	content := []any{s.Spec.Components}
	for _, c := range s.order {
		switch part := parts[c.Name]; {
		case part == nil:
			content = append(content, nil)
		case part.Fingerprint != "":
			content, random = append(content, part.Fingerprint), true
		default:
			content = append(content, part.Components)
		}
	}
	if !random {
		return ""
	}
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(content) // All of it was read from YAML.
	return fmt.Sprintf("%x", hash.Sum(nil))
}
