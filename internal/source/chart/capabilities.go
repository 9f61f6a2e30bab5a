package chart

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/release"
)

// offlineVersion is the Kubernetes that a render with no cluster assumes: that
// of the client libraries, as in Helm.
const offlineVersion = "v1.37.0"

// capabilities counts the APIs of crds/ as served by a real cluster, since Helm
// installs those before it renders.
func capabilities(cluster *release.Cluster, coming []schema.GroupVersionKind, static func() ([]Document, error)) (*common.Capabilities, error) {
	if cluster == nil {
		cluster = &release.Cluster{}
	}
	version, err := common.ParseKubeVersion(cmp.Or(cluster.Version, offlineVersion))
	if err != nil {
		return nil, fmt.Errorf("read the Kubernetes version: %w", err)
	}
	all := common.DefaultCapabilities.Copy()
	all.KubeVersion = *version
	kinds := slices.AppendSeq(slices.Clone(coming), maps.Keys(cluster.APIs))
	for gvk := range cluster.APIs {
		for _, kind := range cluster.Subresources[gvk] {
			kinds = append(kinds, gvk.GroupVersion().WithKind(kind))
		}
	}
	all.APIVersions = slices.Clone(all.APIVersions)
	if len(cluster.APIs) > 0 {
		all.APIVersions = nil
		documents, err := static()
		if err != nil {
			return nil, err
		}
		for _, document := range documents {
			kinds = slices.Concat(kinds, ServedKinds(document.Object), scaleKinds(document.Object))
		}
	}
	for _, gvk := range kinds {
		all.APIVersions = append(all.APIVersions, gvk.GroupVersion().String(), gvk.GroupVersion().String()+"/"+gvk.Kind)
	}
	slices.Sort(all.APIVersions)
	all.APIVersions = slices.Compact(all.APIVersions)
	return all, nil
}

// broughtKey stores the APIs that a run's templates added to the cluster.
const broughtKey = "brought"

// beforeInstall returns the cluster without the APIs that the run being
// repeated brought to it.
func beforeInstall(cluster *release.Cluster, generated map[string]string) *release.Cluster {
	if cluster == nil {
		return nil
	}
	brought := strings.Split(generated[broughtKey], "\n")
	before := &release.Cluster{Version: cluster.Version, APIs: maps.Clone(cluster.APIs), Subresources: cluster.Subresources}
	maps.DeleteFunc(before.APIs, func(gvk schema.GroupVersionKind, _ release.API) bool { return slices.Contains(brought, gvk.String()) })
	return before
}

func recordBrought(cluster *release.Cluster, documents []Document, generated map[string]string) {
	var brought []string
	for _, document := range documents {
		for _, gvk := range ServedKinds(document.Object) {
			if cluster != nil && !document.Static && !cluster.Serves(gvk) {
				brought = append(brought, gvk.String())
			}
		}
	}
	if len(brought) > 0 {
		generated[broughtKey] = strings.Join(brought, "\n")
	}
}

// ServedKinds returns the APIs that an object adds to a cluster, if it is a CRD.
func ServedKinds(object *unstructured.Unstructured) []schema.GroupVersionKind {
	return servedKinds(object, func(map[string]any) bool { return true })
}

// scaleKinds returns the scale subresources of a CRD, as discovery lists them.
func scaleKinds(object *unstructured.Unstructured) []schema.GroupVersionKind {
	kinds := servedKinds(object, func(version map[string]any) bool {
		_, scales, _ := unstructured.NestedFieldNoCopy(version, "subresources", "scale")
		return scales
	})
	for i := range kinds {
		kinds[i].Kind = "Scale"
	}
	return kinds
}

func servedKinds(object *unstructured.Unstructured, wanted func(version map[string]any) bool) []schema.GroupVersionKind {
	if !release.RefOf(object).IsCRD() {
		return nil
	}
	group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(object.Object, "spec", "names", "kind")
	versions, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "versions")
	list, _ := versions.([]any)
	var kinds []schema.GroupVersionKind
	for _, version := range list {
		fields, _ := version.(map[string]any)
		if name, ok := fields["name"].(string); ok && fields["served"] == true && wanted(fields) {
			kinds = append(kinds, schema.GroupVersionKind{Group: group, Version: name, Kind: kind})
		}
	}
	return kinds
}
