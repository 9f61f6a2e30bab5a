package fence

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
)

// Barrier returns a CRD once the server stores its objects by it, and by no earlier form. Discovery cannot show
// that: under load, what serves the objects falls seconds behind it. So the CRD gets a fence's column for a moment.
// It fails with a Conflict if the CRD has changed.
func Barrier(ctx context.Context, c *kube.Client, crd *versions.CRD) (*versions.CRD, error) {
	var marked *versions.CRD
	err := kube.Retry(ctx, func() (err error) {
		marked, err = setVersions(ctx, c, withFreshMark(crd))
		return err
	})
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		// A user who may only migrate has the pause that follows.
		return crd, nil
	}
	if err == nil {
		err = awaitEnforced(ctx, c, marked)
	}
	unmarked, undoErr := unmark(ctx, c, crd)
	if err = errors.Join(err, undoErr); err != nil {
		return nil, fmt.Errorf("wait for the API server to follow CRD %s: %w", crd.Name, err)
	}
	return unmarked, nil
}

// withFreshMark keeps any fence that the CRD has.
func withFreshMark(crd *versions.CRD) *versions.CRD {
	marked := crd.DeepCopy()
	for i := range marked.Spec.Versions {
		if v := &marked.Spec.Versions[i]; v.Served || slices.ContainsFunc(v.AdditionalPrinterColumns, isMarked) {
			v.AdditionalPrinterColumns = slices.DeleteFunc(v.AdditionalPrinterColumns, isMarked)
			addMark(v, markAt(crd))
		}
	}
	return marked
}

// unmark puts back what withFreshMark changed, unless someone has replaced that, even if ctx has just ended.
func unmark(ctx context.Context, c *kube.Client, before *versions.CRD) (live *versions.CRD, err error) {
	ctx, cancel := kube.Linger(ctx)
	defer cancel()
	err = kube.RetryOnConflict(ctx, func() (err error) {
		if live, err = c.CRDs.Get(ctx, before.Name, metav1.GetOptions{}); err != nil || markOf(live) != markAt(before) {
			return err
		}
		undisturbed := live.Generation == before.Generation+1
		live.Spec.Versions = before.Spec.Versions
		if live, err = setVersions(ctx, c, live); err != nil || !undisturbed || IsUp(before) {
			return err
		}
		// Whoever applies the CRD would otherwise meet a conflict at its next upgrade.
		patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"resourceVersion": live.ResourceVersion, "managedFields": before.ManagedFields}})
		if err == nil {
			live, err = c.CRDs.Patch(ctx, before.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		}
		return err
	})
	return live, err
}
