// Package helmrecord finds the records that Helm keeps of a release, and puts
// them out of Helm's sight once davit has taken the release over.
package helmrecord

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrlclient "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/chart"
)

const (
	helmPrefix    = "sh.helm.release."
	archivePrefix = "davit.helm-archive."
	archiveOwner  = "davit-helm-archive"
)

// Find returns the revision of a Helm release that is running, or nil if Helm
// has none with that name.
func Find(ctx context.Context, client *kube.Client, id release.ID) (*chart.HelmRelease, error) {
	records, err := list(ctx, client, id)
	if err != nil || len(records) == 0 {
		return nil, err
	}
	at := current(records)
	switch status := records[len(records)-1].GetLabels()["status"]; {
	case status == "uninstalled":
		return nil, nil
	case strings.HasPrefix(status, "pending"), status == "uninstalling":
		// With no number Helm takes the revision before the last, which may have failed or not exist.
		return nil, fmt.Errorf("release %s is %s in Helm\nWait for Helm to finish; if it has died, run: helm rollback %s %d -n %s",
			id, status, id.Name, revisionOf(records[at]), id.Namespace)
	}
	found, err := decode(&records[at])
	if err != nil {
		return nil, fmt.Errorf("read Helm's record %s: %w\nRestore it from a backup; or delete it, and give the version and the values yourself",
			release.RefOf(&records[at]), err)
	}
	found.Namespace = id.Namespace
	for _, record := range records[at+1:] {
		later, err := decode(&record)
		if err != nil {
			// Nothing is taken from it, and Helm too passes over what it cannot read.
			later = &chart.HelmRelease{Revision: revisionOf(record)}
		}
		found.Later = append(found.Later, later)
	}
	return found, nil
}

// current is the index of the revision that Helm would upgrade from: the last that is deployed, else the newest.
func current(records []unstructured.Unstructured) int {
	for i, record := range slices.Backward(records) {
		if record.GetLabels()["status"] == "deployed" {
			return i
		}
	}
	return len(records) - 1
}

func revisionOf(record unstructured.Unstructured) int {
	number, _ := strconv.Atoi(record.GetLabels()["version"])
	return number
}

func decode(record *unstructured.Unstructured) (*chart.HelmRelease, error) {
	text, _, _ := unstructured.NestedString(record.Object, "data", "release")
	if record.GetKind() != "Secret" {
		return chart.DecodeHelmRelease([]byte(text))
	}
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, err
	}
	return chart.DecodeHelmRelease(data)
}

// Archive renames a release's records, and returns how many there were. Each is
// copied before it is deleted, and the one that Find returns goes last, so a run
// that is killed loses nothing and the next one finishes with the same values.
func Archive(ctx context.Context, client *kube.Client, id release.ID) (int, error) {
	records, err := list(ctx, client, id)
	if err != nil || len(records) == 0 {
		return 0, err
	}
	at := current(records)
	for _, record := range slices.Concat(records[:at], records[at+1:], records[at:at+1]) {
		if err := archive(ctx, client, &record); err != nil {
			return 0, fmt.Errorf("archive Helm's record %s: %w", release.RefOf(&record), err)
		}
	}
	return len(records), nil
}

func archive(ctx context.Context, client *kube.Client, record *unstructured.Unstructured) error {
	labels := record.GetLabels()
	labels["owner"] = archiveOwner
	copied := record.DeepCopy()
	delete(copied.Object, "metadata")
	// The UID tells this record from one of an earlier release of the same name.
	copied.SetName(fmt.Sprintf("%s%s.%.8s", archivePrefix, strings.TrimPrefix(record.GetName(), helmPrefix), record.GetUID()))
	copied.SetLabels(labels)

	store := client.In(corev1.SchemeGroupVersion.WithResource(strings.ToLower(record.GetKind())+"s"), record.GetNamespace())
	if _, err := store.Create(ctx, copied, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	return ctrlclient.IgnoreNotFound(store.Delete(ctx, record.GetName(), *metav1.NewPreconditionDeleteOptions(string(record.GetUID()))))
}

// list returns a release's records, oldest first, from either of Helm's stores.
func list(ctx context.Context, client *kube.Client, id release.ID) ([]unstructured.Unstructured, error) {
	var records []unstructured.Unstructured
	for _, resource := range []string{"secrets", "configmaps"} {
		found, err := client.In(corev1.SchemeGroupVersion.WithResource(resource), id.Namespace).
			List(ctx, metav1.ListOptions{LabelSelector: "owner=helm,name=" + id.Name})
		if err != nil {
			return nil, fmt.Errorf("look for a Helm release named %s: %w", id, err)
		}
		for _, item := range found.Items {
			// A chart may give its own objects the same labels.
			if strings.HasPrefix(item.GetName(), helmPrefix) {
				records = append(records, item)
			}
		}
	}
	slices.SortStableFunc(records, func(a, b unstructured.Unstructured) int { return cmp.Compare(revisionOf(a), revisionOf(b)) })
	return records, nil
}
