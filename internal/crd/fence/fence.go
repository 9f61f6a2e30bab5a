package fence

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/crd/consent"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
)

// FenceRefused is the finding for a fence that cannot be raised.
var FenceRefused = finding.Define(finding.Definition{
	Code: "FenceRefused", Severity: finding.Blocking,
	Meaning: "The API server refused the temporary rule that keeps clients from setting a field while it is removed. Without it, a value written in that moment would be lost.",
})

const (
	fieldManager = "davit-fence"
	pollEvery    = 20 * time.Millisecond
	// settleTimeout bounds the wait for a server to enforce a fence.
	settleTimeout = time.Minute
	// settleTime is the least that writes under way, and other API servers, are given.
	settleTime = 300 * time.Millisecond
	// While a CRD is no older than newFor, the server delays each create by
	// createDelay, and then validates it by the schema that it had before.
	newFor, createDelay = 5 * time.Second, 2 * time.Second
)

// Raise puts the fence on a live CRD, and returns that once the fence is enforced.
// It fails with a Conflict if the CRD has changed. Whatever the outcome, the
// caller must replace the CRD's versions, delete it or call Lift.
func (f Fence) Raise(ctx context.Context, c *kube.Client, crd *versions.CRD) (*versions.CRD, error) {
	// Two runs that need the same fence share it.
	if !IsUp(crd) || !equality.Semantic.DeepEqual(f.marked(crd, markOf(crd)).Spec.Versions, crd.Spec.Versions) {
		fenced, err := setVersions(ctx, c, f.On(crd))
		if err != nil {
			return nil, fmt.Errorf("fence CRD %s: %w", crd.Name, err)
		}
		crd = fenced
	}
	if !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) {
		return crd, nil
	}
	began := time.Now()
	if err := awaitEnforced(ctx, c, crd); err != nil {
		return nil, fmt.Errorf("fence CRD %s: %w", crd.Name, err)
	}
	established := apihelpers.FindCRDCondition(crd, apiextensionsv1.Established).LastTransitionTime
	delay := min(max(time.Until(established.Add(newFor+createDelay)), 0), createDelay)
	// Where one server is slow to follow, so may the rest be.
	return crd, kube.Pause(ctx, delay+max(settleTime, time.Since(began)))
}

// awaitEnforced waits until the server prints the fence's column: it takes up a
// CRD's columns and its schema in one step. Unlike a dry run, this needs no valid
// object, no right to create one and no admission webhook that answers.
func awaitEnforced(ctx context.Context, c *kube.Client, crd *versions.CRD) error {
	at := slices.IndexFunc(crd.Spec.Versions, func(v versions.Version) bool {
		return v.Served && slices.ContainsFunc(v.AdditionalPrinterColumns, isMarked)
	})
	if at < 0 {
		return nil
	}
	began := time.Now()
	return kube.Poll(ctx, kube.Backoff(pollEvery, time.Second), func() (bool, error) {
		columns, err := columnsOf(ctx, c, crd, crd.Spec.Versions[at].Name)
		if slices.ContainsFunc(columns, func(c metav1.TableColumnDefinition) bool { return c.Description == markOf(crd) }) {
			return true, nil
		}
		if err != nil && !apierrors.IsNotFound(err) && !kube.Transient(err) {
			return false, err
		}
		if now, err := c.CRDs.Get(ctx, crd.Name, metav1.GetOptions{}); apierrors.IsNotFound(err) || err == nil && now.Generation != crd.Generation {
			return false, apierrors.NewConflict(apiextensionsv1.Resource("customresourcedefinitions"), crd.Name, fmt.Errorf("it is no longer at generation %d", crd.Generation))
		}
		if time.Since(began) > settleTimeout {
			return false, fmt.Errorf("the API server does not enforce the change after %s\nCheck its health and run again.", settleTimeout)
		}
		return false, nil
	})
}

// columnsOf lists one name that no object has, so that nothing is read or converted.
func columnsOf(ctx context.Context, c *kube.Client, crd *versions.CRD, version string) ([]metav1.TableColumnDefinition, error) {
	path := []string{"/apis", crd.Spec.Group, version}
	if crd.Spec.Scope == apiextensionsv1.NamespaceScoped {
		path = append(path, "namespaces", metav1.NamespaceDefault)
	}
	body, err := c.Typed.Discovery().RESTClient().Get().AbsPath(append(path, crd.Spec.Names.Plural)...).
		Param("fieldSelector", "metadata.name=davit_fence").
		SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").DoRaw(ctx)
	var table metav1.Table
	if err == nil {
		err = json.Unmarshal(body, &table)
	}
	return table.ColumnDefinitions, err
}

// Lift takes any fence off a CRD, even if ctx has just ended. A run that still
// needs that fence finds the CRD changed, and raises it again.
func Lift(ctx context.Context, c *kube.Client, name string) error {
	ctx, cancel := kube.Linger(ctx)
	defer cancel()
	err := kube.RetryOnConflict(ctx, func() error {
		crd, err := c.CRDs.Get(ctx, name, metav1.GetOptions{})
		if err == nil && IsUp(crd) {
			_, err = setVersions(ctx, c, Without(crd))
		}
		return err
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("lift the fence from CRD %s: %w\nIt refuses some writes until you run the same command again, or: davit crd migrate %s", name, err, name)
	}
	return nil
}

// setVersions writes spec.versions alone, if the CRD is otherwise as it was read.
func setVersions(ctx context.Context, c *kube.Client, crd *versions.CRD) (patched *versions.CRD, err error) {
	err = consent.Vouch(ctx, c, crd, fieldManager, func(resourceVersion string) error {
		patch, err := json.Marshal(map[string]any{
			"metadata": map[string]any{"resourceVersion": resourceVersion},
			"spec":     map[string]any{"versions": crd.Spec.Versions},
		})
		if err == nil {
			patched, err = c.CRDs.Patch(ctx, crd.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		}
		return err
	})
	return patched, err
}
