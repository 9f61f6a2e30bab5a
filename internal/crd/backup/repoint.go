package backup

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

// departureTimeout bounds the wait for objects that are being deleted, whose finalizers may have no controller.
const departureTimeout = 2 * time.Minute

func goneOrGoing(live *unstructured.Unstructured) bool {
	return live == nil || live.GetDeletionTimestamp() != nil
}

// awaitGone waits for an object that is being deleted, since that cannot be undone.
func (r *restorer) awaitGone(ctx context.Context, cp *CRDPlan, going *unstructured.Unstructured) error {
	for {
		live, err := r.client.Get(ctx, cp.resourceOf(going), going.GetNamespace(), going.GetName())
		if err != nil || live == nil || live.GetUID() != going.GetUID() {
			return err
		}
		if time.Now().After(r.giveUp()) {
			return fmt.Errorf("it is still being deleted (finalizers: %s); restore again once it has gone", strings.Join(live.GetFinalizers(), ", "))
		}
		if err := kube.Pause(ctx, 200*time.Millisecond); err != nil {
			return fmt.Errorf("wait for %s to be deleted: %w", describe(going), err)
		}
	}
}

// found remembers which object has a saved one's name now.
func (o *owners) found(saved, live *unstructured.Unstructured) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.uids[release.RefOf(saved)] = live.GetUID()
	if live.GetUID() != saved.GetUID() {
		o.renewedIn[saved.GetNamespace()] = true
	}
}

// restoredUID returns "" for an owner that is not in the backup.
func (o *owners) restoredUID(namespace string, reference metav1.OwnerReference) types.UID {
	o.mu.Lock()
	defer o.mu.Unlock()
	ref := release.Ref{Group: schema.FromAPIVersionAndKind(reference.APIVersion, "").Group, Kind: reference.Kind, Name: reference.Name}
	if uid, ok := o.uids[ref]; ok {
		return uid
	}
	ref.Namespace = namespace
	return o.uids[ref]
}

// current returns the UID that a live reference should have, or "" if its owner
// is gone. One that cannot be looked up is taken to be right.
func (o *owners) current(ctx context.Context, namespace string, reference metav1.OwnerReference) (types.UID, error) {
	if uid := o.restoredUID(namespace, reference); uid != "" {
		return uid, nil
	}
	if _, served, err := o.apiOf(ctx, schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)); err != nil || !served {
		return reference.UID, err
	}
	uid, err := o.uidOf(ctx, namespace, reference)
	if apierrors.IsForbidden(err) {
		return reference.UID, nil
	}
	return uid, err
}

// repaired returns a live object's references as they must be for the garbage
// collector to spare it, and those that have no owner left.
func (o *owners) repaired(ctx context.Context, live metav1.Object) (kept, dropped []metav1.OwnerReference, changed bool, _ error) {
	for _, reference := range live.GetOwnerReferences() {
		uid, err := o.current(ctx, live.GetNamespace(), reference)
		if err != nil {
			return nil, nil, false, fmt.Errorf("find its owner %s %s: %w", reference.Kind, reference.Name, err)
		}
		changed = changed || uid != reference.UID
		if reference.UID = uid; uid == "" {
			dropped = append(dropped, reference)
		} else {
			kept = withReference(kept, reference)
		}
	}
	return kept, dropped, changed, nil
}

func withReference(references []metav1.OwnerReference, next metav1.OwnerReference) []metav1.OwnerReference {
	if slices.ContainsFunc(references, func(r metav1.OwnerReference) bool { return r.UID == next.UID }) {
		return references
	}
	return append(references, next)
}

// repoint fixes the references of a saved object that outlived its owner.
func (r *restorer) repoint(ctx context.Context, cp *CRDPlan, saved *unstructured.Unstructured) error {
	live, err := r.client.Get(ctx, cp.resourceOf(saved), saved.GetNamespace(), saved.GetName())
	if err != nil {
		return err
	}
	if goneOrGoing(live) {
		return errVanished
	}
	references, dropped, changed, err := r.owners.repaired(ctx, live)
	if err != nil || !changed {
		return err
	}
	if err := r.setOwners(ctx, cp.resourceOf(saved), live, references); err != nil {
		return err
	}
	for _, reference := range dropped {
		r.owners.orphan(live, reference)
	}
	return nil
}

func (r *restorer) setOwners(ctx context.Context, resource schema.GroupVersionResource, live metav1.Object, references []metav1.OwnerReference) error {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"resourceVersion": live.GetResourceVersion(), "ownerReferences": references}})
	if err != nil {
		return err
	}
	_, err = r.client.Metadata.Resource(resource).Namespace(live.GetNamespace()).
		Patch(ctx, live.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	return err
}

// repointUnsaved finds the dependents that the backup lacks. Kinds that cannot be
// listed are passed over: another's broken API must not fail a restore.
func (r *restorer) repointUnsaved(ctx context.Context) error {
	if len(r.owners.renewedIn) == 0 {
		return nil
	}
	cluster, err := r.client.Cluster(ctx)
	if err != nil {
		return err
	}
	namespace := metav1.NamespaceAll
	if len(r.owners.renewedIn) == 1 {
		for namespace = range r.owners.renewedIn {
			break
		}
	}
	var resources []schema.GroupVersionResource
	for gvk := range cluster.APIs {
		api, _ := cluster.Find(gvk.GroupKind())
		if gvk.Kind != "Event" && (api.Namespaced || namespace == "") && !slices.Contains(resources, api.Resource) {
			resources = append(resources, api.Resource)
		}
	}
	return kube.Each(ctx, resources, func(ctx context.Context, resource schema.GroupVersionResource) error {
		for options := (metav1.ListOptions{Limit: 500}); ; {
			page, err := r.client.Metadata.Resource(resource).Namespace(namespace).List(ctx, options)
			if err != nil {
				return context.Cause(ctx)
			}
			for i := range page.Items {
				if err := r.repointDependent(ctx, resource, &page.Items[i]); err != nil && !apierrors.IsNotFound(err) {
					r.failures.Add(resource.GroupResource().String()+" "+objects.Name(&page.Items[i]), fmt.Errorf("point it at its restored owner: %w", err))
				}
			}
			if options.Continue = page.Continue; page.Continue == "" {
				return nil
			}
		}
	})
}

func (r *restorer) repointDependent(ctx context.Context, resource schema.GroupVersionResource, live *objects.Meta) error {
	stale := func(reference metav1.OwnerReference) bool {
		uid := r.owners.restoredUID(live.Namespace, reference)
		return uid != "" && uid != reference.UID
	}
	if live.DeletionTimestamp != nil || !slices.ContainsFunc(live.OwnerReferences, stale) {
		return nil
	}
	// A write through another version could drop fields.
	if crd, err := migrate.Get(ctx, r.client, resource.GroupResource().String()); err == nil {
		resource = versions.Resource(crd, versions.Readable(crd))
	}
	return kube.RetryIf(ctx, retriable, func() error {
		now, err := r.client.Metadata.Resource(resource).Namespace(live.Namespace).Get(ctx, live.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		var references []metav1.OwnerReference
		for _, reference := range now.OwnerReferences {
			if stale(reference) {
				reference.UID = r.owners.restoredUID(live.Namespace, reference)
			}
			references = withReference(references, reference)
		}
		return r.setOwners(ctx, resource, now, references)
	})
}
