package helmrecord

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// ReleaseRemains is raised by Remains.
var ReleaseRemains = finding.Define(finding.Definition{
	Code: "HelmReleaseRemains", Severity: finding.Blocking,
	Meaning: "An adoption would take objects from a Helm release without taking over the release, so its values would be lost and `helm uninstall` would still delete them.",
})

// Owner returns the Helm release that an object is marked with, and whether uninstalling that would delete it.
func Owner(object metav1.Object) (id release.ID, deletes bool) {
	id = release.HelmReleaseOf(object)
	return id, id.Name != "" && object.GetAnnotations()["helm.sh/resource-policy"] != "keep"
}

// Remains returns a finding if Helm still has the release from which an object is taken.
func Remains(ctx context.Context, client *kube.Client, id release.ID, taken release.Ref) (finding.List, error) {
	records, err := list(ctx, client, id)
	if err != nil || len(records) == 0 || records[len(records)-1].GetLabels()["status"] == "uninstalled" {
		return nil, err
	}
	return finding.List{ReleaseRemains.On(id.String(), "Helm would still have this release, and could delete %s with it", taken).
		WithFix("If the source is its chart, take it over whole with %s %s. Otherwise save its values, and have Helm forget it: %s",
			remedy.Name.Is(id.Name), remedy.Namespace.Is(id.Namespace), forgetCommand(id, records[0].GetKind()))}, nil
}

// forgetCommand deletes a release's records, which are Secrets or ConfigMaps, and leaves its objects.
func forgetCommand(id release.ID, kind string) remedy.Command {
	return remedy.Run("kubectl", "delete", strings.ToLower(kind)+"s").In(id.Namespace).With("-l", "owner=helm,name="+id.Name)
}
