package plan

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// Target is a Release fitted to a cluster: components in order, every object
// once and in its namespace, and what the cluster cannot take left out.
type Target struct {
	// Given is the Release as its source made it, which is what gets recorded.
	Given    *release.Release
	Fitted   *release.Release
	Findings finding.List
	// Concealed is the passwords in the Secrets that its charts have looked up.
	Concealed []string

	cluster *release.Cluster
	// coming is the APIs that CRDs of this run define.
	coming map[schema.GroupVersionKind]comingAPI
	// announced is the namespaces that an earlier plan of this run shows, if they are new.
	announced []release.Namespace
	// inherited is the manifests of the installer that the Release takes over from.
	inherited Manifests
	// superseded is the Helm release that had each object, among those that it takes over.
	superseded map[release.Ref]release.ID
}

type comingAPI struct {
	release.API
	crd string
	// own means that the CRD is this Release's, not one of those installed before it.
	own bool
}

// NewTarget fits rel to a cluster that will also have the CRDs of earlier.
func NewTarget(rel *release.Release, cluster *release.Cluster, earlier []*release.Release) *Target {
	fitted := *rel
	t := &Target{Given: rel, Fitted: &fitted, cluster: cluster, coming: map[schema.GroupVersionKind]comingAPI{}, inherited: Manifests{}}
	for _, other := range earlier {
		t.expect(other, false)
		t.announced = append(t.announced, other.Namespaces...)
	}
	t.expect(rel, true)

	var err error
	if fitted.Components, err = inOrder(rel.Components); err != nil {
		t.Findings = append(t.Findings, ComponentCycle.On(rel.Name, "%v", err).WithFix("Correct dependsOn."))
	}
	for i := range fitted.Components {
		t.fit(&fitted.Components[i])
	}
	t.dropDuplicates()
	return t
}

func (t *Target) expect(rel *release.Release, own bool) {
	for _, component := range rel.Components {
		for _, object := range component.Objects {
			if !release.RefOf(object.Manifest).IsCRD() {
				continue
			}
			text := func(path ...string) string {
				value, _, _ := unstructured.NestedString(object.Manifest.Object, path...)
				return value
			}
			listed, _, _ := unstructured.NestedFieldNoCopy(object.Manifest.Object, "spec", "versions")
			entries, _ := listed.([]any)
			for _, entry := range entries {
				version, _ := entry.(map[string]any)
				if name, _ := version["name"].(string); version["served"] == true {
					gv := schema.GroupVersion{Group: text("spec", "group"), Version: name}
					t.coming[gv.WithKind(text("spec", "names", "kind"))] = comingAPI{
						API: release.API{Resource: gv.WithResource(text("spec", "names", "plural")), Namespaced: text("spec", "scope") == "Namespaced"},
						crd: object.Manifest.GetName(), own: own,
					}
				}
			}
		}
	}
}

func (t *Target) api(gvk schema.GroupVersionKind) (release.API, bool) {
	if api, ok := t.coming[gvk]; ok {
		return api.API, true
	}
	api, ok := t.cluster.APIs[gvk]
	return api, ok
}

func (t *Target) placeOf(manifest *unstructured.Unstructured) Place {
	api, _ := t.api(manifest.GroupVersionKind())
	return Place{Ref: release.RefOf(manifest), Resource: api.Resource}
}

func (t *Target) fit(component *release.Component) {
	if component.Namespace == "" {
		component.Namespace = t.Given.Namespace
	}
	objects, hooks := component.Objects, component.Hooks
	component.Objects, component.Hooks = nil, nil
	for _, object := range objects {
		if object.Manifest = t.fitOne(object.Manifest, component.Namespace, object.Optional); object.Manifest != nil {
			component.Objects = append(component.Objects, object)
		}
	}
	for _, hook := range hooks {
		if hook.Manifest = t.fitOne(hook.Manifest, component.Namespace, false); hook.Manifest != nil {
			component.Hooks = append(component.Hooks, hook)
		}
	}
	// What is wrong with a predecessor's manifest is no fault of this Release.
	found := t.Findings
	for _, manifest := range component.Inherited {
		if manifest = t.fitOne(manifest, component.Namespace, true); manifest != nil {
			t.inherited.add(manifest)
		}
	}
	t.Findings = found
	t.supersede(component)
}

// fitOne returns the manifest as it is applied, or nil and a finding.
func (t *Target) fitOne(given *unstructured.Unstructured, namespace string, optional bool) *unstructured.Unstructured {
	ref, gvk := release.RefOf(given), given.GroupVersionKind()
	api, served := t.api(gvk)
	switch {
	case ref.Name == "":
		t.Findings = append(t.Findings, ObjectMalformed.On(ref.Kind, "a %s has no metadata.name", ref.Kind).
			WithFix("Give it a name: an object with a generated one cannot be found again."))
		return nil
	case !served && optional:
		t.Findings = append(t.Findings, OptionalKindSkipped.On(ref.String(), "skipped: the cluster does not serve %s %s", gvk.GroupVersion(), gvk.Kind).
			WithFix("If you want it, install that API and run this again."))
		return nil
	case !served:
		t.Findings = append(t.Findings, t.notServed(ref, gvk))
		return nil
	}
	manifest := withOwnMetadata(given)
	if !api.Namespaced {
		manifest.SetNamespace("")
	} else if ref.Namespace == "" {
		manifest.SetNamespace(namespace)
	}
	if ref.IsBuiltIn() {
		delete(manifest.Object, "status")
	}
	if err := tidy(manifest); err != nil {
		t.Findings = append(t.Findings, ObjectMalformed.On(ref.String(), "%v", err).WithFix("Write it as KEY: \"TEXT\" pairs."))
		return nil
	}
	return manifest
}

func (t *Target) notServed(ref release.Ref, gvk schema.GroupVersionKind) finding.Finding {
	f := KindNotServed.On(ref.String(), "the cluster does not serve %s %s", gvk.GroupVersion(), gvk.Kind)
	if other, ok := t.cluster.Find(gvk.GroupKind()); ok {
		return f.WithFix("Use a release that is written for %s.", other.Resource.GroupVersion())
	}
	return f.WithFix("Install whatever provides that API first.")
}

// dropDuplicates keeps each object at its first place in the graph, with its last content.
func (t *Target) dropDuplicates() {
	first := map[release.Ref]*unstructured.Unstructured{}
	for i := range t.Fitted.Components {
		component := &t.Fitted.Components[i]
		component.Objects = slices.DeleteFunc(component.Objects, func(object release.Object) bool {
			ref := release.RefOf(object.Manifest)
			earlier, seen := first[ref]
			if !seen {
				first[ref] = object.Manifest
			} else if !reflect.DeepEqual(earlier.Object, object.Manifest.Object) {
				t.Findings = append(t.Findings, DuplicateObject.On(ref.String(), "the source has it twice, with different content").
					WithFix("Remove one.").Or("Or use the later with %s.", DuplicateObject.Allow("")))
				earlier.Object = object.Manifest.Object
			}
			return seen
		})
	}
}

// inOrder returns copies of the components, each after those that it depends on.
func inOrder(components []release.Component) ([]release.Component, error) {
	var ordered []release.Component
	var visit func(name string, path []string) error
	visit = func(name string, path []string) error {
		named := func(c release.Component) bool { return c.Name == name }
		i := slices.IndexFunc(components, named)
		switch {
		case slices.ContainsFunc(ordered, named):
			return nil
		case slices.Contains(path, name):
			return fmt.Errorf("components depend on each other: %s", strings.Join(append(path[slices.Index(path, name):], name), " → "))
		case i < 0:
			return fmt.Errorf("component %s depends on %s, which does not exist", path[len(path)-1], name)
		}
		for _, parent := range components[i].DependsOn {
			if err := visit(parent, append(path, name)); err != nil {
				return err
			}
		}
		ordered = append(ordered, components[i])
		return nil
	}
	for _, component := range components {
		if err := visit(component.Name, nil); err != nil {
			return nil, err
		}
	}
	if len(ordered) < len(components) {
		return nil, fmt.Errorf("%d components have the name of another", len(components)-len(ordered))
	}
	return ordered, nil
}

// Places returns everything that must be read before drafting: the objects,
// hooks, certificates and namespaces. Kinds that are not yet served are left out.
func (t *Target) Places() []Place {
	var places, related []Place
	namespaces := map[string]bool{}
	for _, namespace := range t.Fitted.Namespaces {
		namespaces[namespace.Name] = true
	}
	add := func(manifest *unstructured.Unstructured) {
		namespaces[manifest.GetNamespace()] = true
		if t.cluster.Serves(manifest.GroupVersionKind()) {
			places = append(places, t.placeOf(manifest))
		} else {
			places = append(places, Locate(t.cluster, release.RefOf(manifest))...)
		}
	}
	for _, component := range t.Fitted.Components {
		for _, object := range component.Objects {
			add(object.Manifest)
			related = append(related, ownersOf(t.cluster, object.Manifest)...)
			if scales := scaleTarget(t.cluster, object.Manifest); scales != nil {
				related = append(related, scales.Place)
			}
			if object.CollectedWith != "" {
				places = append(places, Locate(t.cluster, release.CRDRef(object.CollectedWith))...)
			}
		}
		for _, hook := range component.Hooks {
			add(hook.Manifest)
		}
		for _, certificate := range component.Certificates {
			places = append(places, Locate(t.cluster, certificate.Secret)...)
		}
	}
	delete(namespaces, "")
	for namespace := range namespaces {
		places = append(places, Locate(t.cluster, release.NamespaceRef(namespace))...)
	}
	return slices.Concat(places, related, t.neighbours(), t.supersededPlaces())
}

// Locate returns the places of those objects whose kinds the cluster serves.
func Locate(cluster *release.Cluster, refs ...release.Ref) []Place {
	var places []Place
	for _, ref := range refs {
		if api, ok := cluster.Find(ref.GroupKind()); ok {
			places = append(places, Place{Ref: ref, Resource: api.Resource})
		}
	}
	return places
}
