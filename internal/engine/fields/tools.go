package fields

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// toolMark is the label or annotation by which another installer knows an object for its own.
type toolMark struct {
	tool string
	// part is labels or annotations. The first key names the owner, and the rest go with it.
	part string
	keys []string
}

var toolMarks = []toolMark{
	{"Helm release", "annotations", []string{"meta.helm.sh/release-name", "meta.helm.sh/release-namespace"}},
	{"Flux's HelmRelease", "labels", []string{"helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace"}},
	{"Flux's Kustomization", "labels", []string{"kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace"}},
	{"Argo CD's application", "annotations", []string{"argocd.argoproj.io/tracking-id"}},
	{"kapp's app", "labels", []string{"kapp.k14s.io/app", "kapp.k14s.io/association"}},
	{"kubectl's ApplySet", "labels", []string{"applyset.kubernetes.io/part-of"}},
}

// ClaimedBy names the installer that has put its mark on the object since the install last applied it, if any has.
func (o Owners) ClaimedBy() string {
	var applied *metav1.Time
	if i := slices.IndexFunc(o.entries, o.isApplier); i >= 0 {
		applied = o.entries[i].Time
	}
	for _, mark := range toolMarks {
		path := fieldpath.MakePathOrDie("metadata", mark.part, mark.keys[0])
		owner, _ := mapAt(o.live.Object, "metadata", mark.part)[mark.keys[0]].(string)
		if owner == "" || o.installOwns(path) || o.root().field("metadata").field(mark.part).field(mark.keys[0]).asPrior(owner) {
			continue
		}
		if slices.ContainsFunc(o.others(path), func(entry metav1.ManagedFieldsEntry) bool { return !entry.Time.Before(applied) }) {
			return mark.tool + " " + owner
		}
	}
	return ""
}

// ToolMarks returns a manifest of just the marks that other installers have on an object. A take-over
// removes them, so that their uninstall or prune passes the object by.
func ToolMarks(live *unstructured.Unstructured) *unstructured.Unstructured {
	marks := map[string]map[string]any{"labels": {}, "annotations": {}}
	for _, mark := range toolMarks {
		for _, key := range mark.keys {
			if value := mapAt(live.Object, "metadata", mark.part)[key]; value != nil {
				marks[mark.part][key] = value
			}
		}
	}
	if marks["annotations"]["meta.helm.sh/release-name"] != nil {
		marks["labels"]["app.kubernetes.io/managed-by"] = "Helm"
	}
	return wrap(map[string]any{"metadata": map[string]any{"labels": marks["labels"], "annotations": marks["annotations"]}})
}
