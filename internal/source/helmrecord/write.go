package helmrecord

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	helm "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// What Records can raise.
var (
	ReleaseExists = finding.Define(finding.Definition{
		Code: "HelmReleaseExists", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "A handover to Helm would make a release with the name of one that Helm has already.",
	})
	ReleaseImpossible = finding.Define(finding.Definition{
		Code: "HelmReleaseImpossible", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "A handover to Helm would make a release that Helm cannot have: its name is too long, or its record too large for a Secret.",
	})
)

// Records returns the Secrets that give Helm some revisions, less those that an earlier run has created.
func Records(ctx context.Context, client *kube.Client, revisions []release.HelmRevision) ([]*unstructured.Unstructured, finding.List, error) {
	var secrets []*unstructured.Unstructured
	var found finding.List
	for first, revision := range revisions {
		id := revision.Release
		isOther := func(other release.HelmRevision) bool { return other.Release != id }
		if slices.IndexFunc(revisions, func(other release.HelmRevision) bool { return !isOther(other) }) < first {
			continue
		}
		existing, err := list(ctx, client, id)
		if err != nil {
			return nil, nil, err
		}
		missing, findings, err := missingRecords(slices.DeleteFunc(slices.Clone(revisions), isOther), existing, time.Now())
		if err != nil {
			return nil, nil, fmt.Errorf("make Helm's record of %s: %w", id, err)
		}
		secrets, found = append(secrets, missing...), append(found, findings...)
	}
	return secrets, found, nil
}

// missingRecords is Records for one release, given the records that Helm has under its name.
func missingRecords(revisions []release.HelmRevision, existing []unstructured.Unstructured, now time.Time) ([]*unstructured.Unstructured, finding.List, error) {
	id, last := revisions[0].Release, 0
	instead := remedy.Say("To leave its objects running with no owner, use %s.", remedy.KeepObjects)
	if err := chartutil.ValidateReleaseName(id.Name); err != nil {
		return nil, finding.List{ReleaseImpossible.On(id.String(), "Helm allows a name of at most 53 characters").WithRemedy(instead)}, nil
	}
	if len(existing) > 0 {
		newest := existing[len(existing)-1]
		last = revisionOf(newest)
		if newest.GetLabels()["status"] != "uninstalled" {
			missing := slices.DeleteFunc(slices.Clone(revisions), func(revision release.HelmRevision) bool { return hasRecordOf(existing, revision) })
			if len(missing) == len(revisions) {
				return nil, finding.List{ReleaseExists.On(id.String(), "Helm has a release with this name").
					WithFix("If it is out of date, save its values and have Helm forget it: %s", forgetCommand(id, newest.GetKind()))}, nil
			}
			revisions = missing
		}
	}
	var secrets []*unstructured.Unstructured
	for _, revision := range revisions {
		// The number that the templates saw, so that the same chart renders the same objects.
		last = max(last+1, revision.Revision)
		rel, err := helmReleaseOf(revision, last, now)
		if err != nil {
			return nil, nil, err
		}
		data, err := encode(rel)
		if err != nil {
			return nil, nil, err
		}
		if len(data) > corev1.MaxSecretSize {
			return nil, finding.List{ReleaseImpossible.On(id.String(), "Helm's record would be %d KiB, and a Secret takes 1024", len(data)>>10).WithRemedy(instead)}, nil
		}
		secrets = append(secrets, secretOf(rel, data))
	}
	return secrets, nil, nil
}

func descriptionOf(revision release.HelmRevision) string {
	return "Handed over by davit (" + revision.From + ")"
}

func hasRecordOf(records []unstructured.Unstructured, revision release.HelmRevision) bool {
	return slices.ContainsFunc(records, func(record unstructured.Unstructured) bool {
		decoded, err := decode(&record)
		return err == nil && decoded.Description == descriptionOf(revision)
	})
}

func helmReleaseOf(revision release.HelmRevision, number int, now time.Time) (*helmrelease.Release, error) {
	rel := &helmrelease.Release{
		Name: revision.Release.Name, Namespace: revision.Release.Namespace, Version: number,
		Chart: &helm.Chart{Values: revision.Defaults}, Config: revision.Values,
		Info: &helmrelease.Info{
			FirstDeployed: now, LastDeployed: now, Status: common.StatusDeployed, Description: descriptionOf(revision), Notes: revision.Notes,
		},
		// Helm 3 and Helm 4 then upgrade it alike, whatever else has written to its objects. --server-side=true works too.
		ApplyMethod: string(helmrelease.ApplyMethodClientSideApply),
	}
	if revision.Failed {
		rel.Info.Status = common.StatusFailed
	}
	if err := manifest.Recode(revision.Metadata, &rel.Chart.Metadata); err != nil {
		return nil, err
	}
	files := map[string]string{}
	for _, object := range revision.Manifests {
		text, err := yaml.Marshal(object.Object)
		if err != nil {
			return nil, err
		}
		file := cmp.Or(revision.Templates[release.RefOf(object).String()], rel.Chart.Name()+"/templates/"+strings.ToLower(object.GetKind())+".yaml")
		files[file] += "---\n" + string(text)
	}
	hooks, sorted, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	var joined strings.Builder
	for _, document := range sorted {
		fmt.Fprintf(&joined, "---\n# Source: %s\n%s\n", document.Name, document.Content)
	}
	rel.Hooks, rel.Manifest = hooks, joined.String()
	return rel, err
}

// encode and secretOf give the form of Helm's storage driver, whose package would link its SQL clients too.
func encode(rel *helmrelease.Release) ([]byte, error) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	err := cmp.Or(json.NewEncoder(writer).Encode(rel), writer.Close())
	return base64.StdEncoding.AppendEncode(nil, packed.Bytes()), err
}

func secretOf(rel *helmrelease.Release, data []byte) *unstructured.Unstructured {
	secret := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1",
		"data": map[string]any{"release": base64.StdEncoding.EncodeToString(data)},
	}}
	secret.SetName(fmt.Sprintf("%sv1.%s.v%d", helmPrefix, rel.Name, rel.Version))
	secret.SetNamespace(rel.Namespace)
	secret.SetLabels(map[string]string{"owner": "helm", "name": rel.Name, "status": rel.Info.Status.String(), "version": strconv.Itoa(rel.Version)})
	return secret
}
