package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/davit-k8s/davit/internal/crd/consent"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

const fieldManager = "davit-restore"

// Restore carries out a plan, and returns warnings about owners that are gone.
// Objects first come back without owner references, which would have them
// collected as garbage; a second pass points these at the owners' new UIDs. An
// object that the server refuses does not stop the rest. progress may be nil.
func Restore(ctx context.Context, c *kube.Client, p *Plan, progress func(done, total int)) (finding.List, error) {
	if err := p.Findings.Err(); err != nil || p.Empty() {
		return nil, err
	}
	r := &restorer{client: c, plan: p, progress: progress, owners: newOwners(c, p)}
	for _, cp := range p.CRDs {
		r.total += cp.Create + cp.Overwrite
	}
	if err := kube.Each(ctx, p.CRDs, r.establish); err != nil {
		return nil, err
	}
	r.giveUp = sync.OnceValue(func() time.Time { return time.Now().Add(departureTimeout) })
	for r.round = 1; r.round == 1 || r.vanished.Swap(false); r.round++ {
		if err := r.restoreAll(ctx); err != nil {
			return nil, err
		}
	}
	return r.owners.findings(), r.failures.Err("not every object could be restored")
}

// maxRounds ends the restore of an object that something keeps deleting.
const maxRounds = 5

var errVanished = errors.New("something keeps deleting it")

// restoreAll is one round. The garbage collector may still be at work on what
// the old owners had, so an object that vanishes calls for another.
func (r *restorer) restoreAll(ctx context.Context) error {
	for _, phase := range []phase{r.putFirst, r.putRest, r.repoint} {
		if err := r.each(ctx, phase); err != nil {
			return err
		}
	}
	if r.vanished.Load() {
		// It may be an owner, to which finish would drop the references.
		return nil
	}
	if err := r.repointUnsaved(ctx); err != nil {
		return err
	}
	return r.each(ctx, r.finish)
}

type phase func(context.Context, *CRDPlan, *unstructured.Unstructured) error

func retriable(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || kube.Transient(err)
}

func (r *restorer) each(ctx context.Context, do phase) error {
	return r.plan.eachObject(ctx, func(ctx context.Context, cp *CRDPlan, saved *unstructured.Unstructured) error {
		if _, failed := r.failed.Load(release.RefOf(saved)); failed {
			return nil
		}
		switch err := kube.RetryIf(ctx, retriable, func() error { return do(ctx, cp, saved) }); {
		case err == nil || ctx.Err() != nil:
		case r.round < maxRounds && (errors.Is(err, errVanished) || objects.IsGone(err, saved.GetName())):
			r.vanished.Store(true)
		default:
			r.failed.Store(release.RefOf(saved), true)
			r.failures.Add(describe(saved), err)
		}
		return context.Cause(ctx)
	})
}

type restorer struct {
	client *kube.Client
	plan   *Plan
	owners *owners

	namespaces, failed sync.Map
	failures           objects.Failures

	round    int
	vanished atomic.Bool
	// written has the UIDs of the objects that a later round need not write again.
	written sync.Map
	// giveUp is when to stop waiting for deletions, counted from the first wait.
	giveUp func() time.Time

	mu          sync.Mutex
	done, total int
	progress    func(done, total int)
}

// establish creates a missing CRD, and waits until the server has it.
func (r *restorer) establish(ctx context.Context, cp *CRDPlan) error {
	if cp.Included {
		return nil
	}
	if cp.CreateCRD {
		_, err := r.client.CRDs.Create(ctx, freshCRD(cp.saved), metav1.CreateOptions{FieldManager: fieldManager})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("create CRD %s: %w", cp.Name, err)
		}
	}
	for {
		crd, err := migrate.Get(ctx, r.client, cp.Name)
		if err != nil {
			return err
		}
		if apihelpers.IsCRDConditionFalse(crd, apiextensionsv1.NamesAccepted) {
			return fmt.Errorf("CRD %s is not served: %s", cp.Name, apihelpers.FindCRDCondition(crd, apiextensionsv1.NamesAccepted).Message)
		}
		if _, err := objects.First(ctx, r.client, crd, 1); !apierrors.IsNotFound(err) {
			return err
		}
		if err := kube.Pause(ctx, 50*time.Millisecond); err != nil {
			return fmt.Errorf("wait for CRD %s to be served: %w", cp.Name, err)
		}
	}
}

// freshCRD returns a saved CRD as one that was left behind, for the next install to adopt.
func freshCRD(saved *versions.CRD) *versions.CRD {
	crd := &versions.CRD{
		ObjectMeta: consent.Without(metav1.ObjectMeta{Name: saved.Name, Labels: saved.Labels, Annotations: saved.Annotations}),
		Spec:       saved.Spec,
	}
	mark := release.MarkOf(saved)
	if len(mark.Owners) > 0 {
		mark.LeftBy, mark.Owners = mark.Owners[0].String(), nil
	}
	mark.Stamp(crd)
	return crd
}

func (r *restorer) resource(cp *CRDPlan, saved *unstructured.Unstructured) dynamic.ResourceInterface {
	return r.client.In(cp.resourceOf(saved), saved.GetNamespace())
}

// putFirst writes the included Namespaces and CRDs, which other objects need.
func (r *restorer) putFirst(ctx context.Context, cp *CRDPlan, saved *unstructured.Unstructured) error {
	ref := release.RefOf(saved)
	if !ref.IsNamespace() && !ref.IsCRD() {
		return nil
	}
	if err := r.put(ctx, cp, saved); err != nil || !ref.IsCRD() {
		return err
	}
	return r.establish(ctx, &CRDPlan{Name: ref.Name})
}

func (r *restorer) putRest(ctx context.Context, cp *CRDPlan, saved *unstructured.Unstructured) error {
	if ref := release.RefOf(saved); ref.IsNamespace() || ref.IsCRD() {
		return nil
	}
	return r.put(ctx, cp, saved)
}

// put writes an object's content and status.
func (r *restorer) put(ctx context.Context, cp *CRDPlan, saved *unstructured.Unstructured) error {
	outcome, live, err := r.plan.fateOf(ctx, r.client, cp, saved)
	if err != nil {
		return err
	}
	if outcome != create {
		r.owners.found(saved, live)
		if _, written := r.written.Load(live.GetUID()); written || outcome != overwrite {
			return nil
		}
	} else if live != nil {
		if err := r.awaitGone(ctx, cp, live); err != nil {
			return err
		}
	}
	object := fresh(withoutAssigned(saved), cp.resourceOf(saved).GroupVersion().String())
	status, hasStatus := object.Object["status"]
	switch {
	case outcome == create:
		if err := r.ensureNamespace(ctx, saved.GetNamespace()); err != nil {
			return err
		}
		live, err = r.resource(cp, saved).Create(ctx, object, metav1.CreateOptions{FieldManager: fieldManager})
	case cp.Included && unfinished(live, saved):
		// Its content is back, and the server may have added immutable fields to it since.
	default:
		// What the cluster has hung on the object since stays, or its controller could not clean up.
		object.SetResourceVersion(live.GetResourceVersion())
		object.SetFinalizers(live.GetFinalizers())
		object.SetOwnerReferences(live.GetOwnerReferences())
		live, err = r.resource(cp, saved).Update(ctx, object, metav1.UpdateOptions{FieldManager: fieldManager})
	}
	if err != nil {
		return err
	}
	r.owners.found(saved, live)
	if hasStatus {
		if err := r.putStatus(ctx, cp, live, status); err != nil {
			return fmt.Errorf("write its status: %w", err)
		}
	}
	r.written.Store(live.GetUID(), true)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.done++; r.progress != nil {
		r.progress(r.done, max(r.done, r.total))
	}
	return nil
}

func (r *restorer) putStatus(ctx context.Context, cp *CRDPlan, live *unstructured.Unstructured, status any) error {
	if !cp.Included {
		if subresources := versions.Find(cp.target, cp.version).Subresources; subresources == nil || subresources.Status == nil {
			return nil
		}
	}
	live.Object["status"] = status
	_, err := r.resource(cp, live).UpdateStatus(ctx, live, metav1.UpdateOptions{FieldManager: fieldManager})
	if cp.Included && apierrors.IsNotFound(err) {
		// Its kind has no status subresource, so the status was written with the rest.
		return nil
	}
	return err
}

// fresh returns a saved object without what the server sets, marked as unfinished.
func fresh(saved *unstructured.Unstructured, apiVersion string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: maps.Clone(saved.Object)}
	delete(object.Object, "metadata")
	object.SetAPIVersion(apiVersion)
	object.SetNamespace(saved.GetNamespace())
	object.SetName(saved.GetName())
	object.SetGenerateName(saved.GetGenerateName())
	object.SetLabels(saved.GetLabels())
	object.SetFinalizers(saved.GetFinalizers())
	annotations := map[string]string{}
	maps.Copy(annotations, saved.GetAnnotations())
	annotations[restoringAnnotation] = string(saved.GetUID())
	object.SetAnnotations(annotations)
	return object
}

func (r *restorer) ensureNamespace(ctx context.Context, name string) error {
	if _, known := r.namespaces.Load(name); known || name == "" {
		return nil
	}
	// A user who may not read namespaces can still restore into one that exists.
	if _, err := r.client.Typed.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		if err := r.client.EnsureNamespace(ctx, name, nil); err != nil {
			return fmt.Errorf("create its namespace: %w", err)
		}
	}
	r.namespaces.Store(name, true)
	return nil
}

// finish gives an object its owners, and its fields back to their managers, so
// that these can apply again without conflicts.
func (r *restorer) finish(ctx context.Context, cp *CRDPlan, saved *unstructured.Unstructured) error {
	live, err := r.client.Get(ctx, cp.resourceOf(saved), saved.GetNamespace(), saved.GetName())
	if err == nil && goneOrGoing(live) {
		return errVanished
	}
	if err != nil || !unfinished(live, saved) {
		return err
	}
	references, moved, err := r.owners.resolve(ctx, saved, live.GetOwnerReferences())
	if err != nil {
		return err
	}
	// A restored CRD's webhook may not run yet, and any other version would need it.
	managers, err := objects.Relabel(withOwnerUIDs(saved.GetManagedFields(), moved), live.GetAPIVersion(), func(apiVersion string) bool {
		if cp.Included {
			return apiVersion != live.GetAPIVersion()
		}
		return versions.HasWebhook(cp.target) || !versions.Serves(cp.target, versions.NameIn(apiVersion))
	})
	if err != nil {
		return err
	}
	metadata := map[string]any{
		"resourceVersion": live.GetResourceVersion(),
		"annotations":     map[string]any{restoringAnnotation: nil},
		"ownerReferences": references,
	}
	if len(managers) > 0 {
		metadata["managedFields"] = managers
	}
	patch, err := json.Marshal(map[string]any{"metadata": metadata})
	if err != nil {
		return err
	}
	_, err = r.resource(cp, saved).Patch(ctx, saved.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	return err
}
