package steps

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// TrackedByGitOps is the finding of GuardGitOps.
var TrackedByGitOps = finding.Define(finding.Definition{
	Code: "TrackedByGitOps", Severity: finding.Blocking,
	Meaning: "Argo CD or Flux tracks an object that a migration deletes or an adoption stops, and would put it back.",
})

// tracking is the labels and annotations by which a tool knows an object for its own.
var tracking = []struct{ key, tool string }{
	{"kustomize.toolkit.fluxcd.io/name", "Flux"},
	{"helm.toolkit.fluxcd.io/name", "Flux"},
	{"argocd.argoproj.io/tracking-id", "Argo CD"},
	{"argocd.argoproj.io/instance", "Argo CD"},
	{"app.kubernetes.io/instance", "Argo CD"},
}

// GuardGitOps returns a finding if Argo CD or Flux would undo a change to an object.
func GuardGitOps(object *unstructured.Unstructured, fix string) finding.List {
	for _, mark := range tracking {
		if object.GetLabels()[mark.key] != "" || object.GetAnnotations()[mark.key] != "" {
			return finding.List{TrackedByGitOps.On(release.RefOf(object).String(), "it has %s, by which %s tracks an object and puts it back", mark.key, mark.tool).WithFix("%s", fix)}
		}
	}
	return nil
}

// Untrack keeps a tool from pruning a new object, and so its operator, for not being in Git.
func Untrack(object *unstructured.Unstructured) {
	for _, mark := range tracking {
		unstructured.RemoveNestedField(object.Object, "metadata", "labels", mark.key)
		unstructured.RemoveNestedField(object.Object, "metadata", "annotations", mark.key)
	}
}
