package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// neighbours returns the CRDs that share an API group with one that the Release adds.
func (t *Target) neighbours() []Place {
	growing := map[string]bool{}
	for gvk, api := range t.coming {
		if served, ok := t.cluster.APIs[gvk]; api.own && (!ok || served.Resource != api.Resource) {
			growing[gvk.Group] = true
		}
	}
	var crds []release.Ref
	for gvk, api := range t.cluster.APIs {
		if growing[gvk.Group] {
			crds = append(crds, release.CRDRef(api.Resource.GroupResource().String()))
		}
	}
	return Locate(t.cluster, crds...)
}

// checkNames finds the CRDs that want a name which another of their group has.
// The server stores such a CRD, passes its dry run, and then never serves it.
func (d *Draft) checkNames() {
	// A live CRD keeps its names until it is written, and those that stay keep them for good.
	taken := map[string]string{}
	for _, ref := range slices.SortedFunc(maps.Keys(d.state.Live), release.Ref.Compare) {
		if o := d.find(ref); ref.IsCRD() && d.state.Live[ref] != nil && (o == nil || o.write.Manifest == nil) {
			for _, name := range namesOf(d.state.Live[ref], "status", "acceptedNames") {
				taken[name] = ref.Name
			}
		}
	}
	for o := range d.objects {
		if !o.IsCRD() || o.write.Manifest == nil {
			continue
		}
		for _, name := range namesOf(o.Manifest, "spec", "names") {
			if other := cmp.Or(taken[name], o.Name); other != o.Name {
				d.note(CRDNameTaken.On(o.String(), "CRD %s has the name %s too", other, name).
					WithFix("If that CRD is obsolete, remove it first: %s", remedy.Davit("crd", "delete", other)))
			}
			taken[name] = o.Name
		}
	}
}

// namesOf returns the names of a CRD's kinds and resources, each with its group.
func namesOf(crd *unstructured.Unstructured, path ...string) []string {
	var names apiextensionsv1.CustomResourceDefinitionNames
	given, _, _ := unstructured.NestedMap(crd.Object, path...)
	if runtime.DefaultUnstructuredConverter.FromUnstructured(given, &names) != nil || names.Kind == "" {
		return nil
	}
	_, group, _ := strings.Cut(crd.GetName(), ".")
	all := append(names.ShortNames, names.Kind, cmp.Or(names.ListKind, names.Kind+"List"), names.Plural, cmp.Or(names.Singular, strings.ToLower(names.Kind)))
	for i := range all {
		all[i] += "." + group
	}
	return all
}
