package olmv0

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

const (
	// copyAnnotation identifies a copy's content, so that the cache need store none of it.
	copyAnnotation = "davit.dev/copy"
	copyManager    = "davit-copy"
	// copiesAtOnce bounds the writes of all CSVs' copies together.
	copiesAtOnce = 8
)

// trimCopy keeps a copy's hash only if the copy is whole: its status written, and its spec nobody else's.
func trimCopy(object *controller.Meta) {
	hasStatus := slices.ContainsFunc(object.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Subresource == "status" })
	edited := slices.ContainsFunc(object.ManagedFields, func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager != copyManager && e.FieldsV1 != nil && bytes.Contains(e.FieldsV1.GetRawBytes(), []byte(`"f:spec"`))
	})
	hash := object.Annotations[copyAnnotation]
	object.Labels = map[string]string{v1alpha1.CopiedLabelKey: object.Labels[v1alpha1.CopiedLabelKey], copyIndex(object.Name): ""}
	if object.Annotations, object.ManagedFields = nil, nil; hasStatus && !edited {
		object.Annotations = map[string]string{copyAnnotation: hash}
	}
}

// copyIndex is a label that only the cache's copies have, by which they are found.
func copyIndex(name string) string { return "copy of " + name }

// worthCopying is false in the phases that last a moment, which would cost two writes a namespace each.
func worthCopying(c *csv) bool {
	return c.Status.Phase == v1alpha1.CSVPhaseSucceeded || c.Status.Phase == v1alpha1.CSVPhaseFailed || c.Status.Reason == v1alpha1.CSVReasonRequirementsNotMet
}

// likeness is what the copies of one CSV consist of.
type likeness struct {
	meta         metav1.ObjectMeta
	spec, status json.RawMessage
	hash         string
}

func likenessOf(c *csv) *likeness {
	status := v1alpha1.ClusterServiceVersionStatus{
		Phase: c.Status.Phase, Reason: v1alpha1.CSVReasonCopied, LastTransitionTime: c.Status.LastTransitionTime, LastUpdateTime: c.Status.LastTransitionTime,
		Message: "The operator is running in " + c.Namespace + " but is managing this namespace",
	}
	l := &likeness{spec: []byte(model.JSON(c.Spec)), status: []byte(model.JSON(status)), meta: metav1.ObjectMeta{
		Name: c.Name, Labels: merged(c.Labels, map[string]string{v1alpha1.CopiedLabelKey: c.Namespace}), Annotations: merged(c.Annotations),
	}}
	maps.DeleteFunc(l.meta.Labels, func(key, _ string) bool { return strings.HasPrefix(key, bundle.OperatorLabelPrefix) })
	maps.DeleteFunc(l.meta.Annotations, func(key, _ string) bool {
		return key == operatorsv1.OperatorGroupTargetsAnnotationKey || key == corev1.LastAppliedConfigAnnotation || strings.HasPrefix(key, "davit.dev/")
	})
	l.hash = bundle.Hash(model.JSON(l.meta) + string(l.spec) + string(l.status))
	l.meta.Annotations[copyAnnotation] = l.hash
	return l
}

// reconcileCopies is asked by a CSV's name alone: two of one name may target the same namespace.
func (rc *reconciler) reconcileCopies(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if _, err := rc.copied.Watch(ctx, csvKind); err != nil {
		return reconcile.Result{}, err
	}
	w, err := rc.cachedSnapshot(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	config, err := rc.config(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	wanted := copiesWanted(w, request.Name, config.CopiedCSVsAreEnabled())
	var writes errgroup.Group
	writes.SetLimit(copiesAtOnce)
	send := func(write func() error) { writes.Go(func() error { return rc.inCopyTurn(ctx, write) }) }
	for _, live := range rc.copied.Labelled(copyIndex(request.Name)) {
		if wanted[live.Namespace] == nil && w.IsOpen(live.Namespace) {
			send(func() error { return rc.deleteCopy(ctx, live) })
		}
	}
	likenesses := map[*csv]*likeness{}
	for namespace, c := range wanted {
		if !worthCopying(c) {
			continue
		}
		if likenesses[c] == nil {
			likenesses[c] = likenessOf(c)
		}
		l, ref := likenesses[c], copyRef(namespace, c.Name)
		// Read in this order: the cache has a write before its entry here is dropped.
		sent, _ := rc.copiesSent.Load(ref)
		if live := rc.copied.Get(ref); sent != l.hash && (live == nil || live.Annotations[copyAnnotation] != l.hash) {
			send(func() error { return rc.writeCopy(ctx, ref, l, live) })
		}
	}
	return reconcile.Result{}, writes.Wait()
}

// inCopyTurn sends one copy at a time during an install, which someone is waiting for.
func (rc *reconciler) inCopyTurn(ctx context.Context, write func() error) error {
	var share int64 = 1
	if rc.runs.Working() {
		share = copiesAtOnce
	}
	if err := rc.copyTurns.Acquire(ctx, share); err != nil {
		return err
	}
	defer rc.copyTurns.Release(share)
	return write()
}

func copyRef(namespace, name string) release.Ref {
	return release.Ref{Group: v1alpha1.GroupName, Kind: kindCSV, Namespace: namespace, Name: name}
}

// writeCopy writes so that a kill leaves no copy that passes for whole. A new one lacks
// a status until its second write; an old one keeps its old hash until then.
func (rc *reconciler) writeCopy(ctx context.Context, ref release.Ref, l *likeness, live *controller.Meta) error {
	rc.copiesSent.Store(ref, l.hash)
	err := l.send(ctx, rc.Kube.In(csvKind.Resource, ref.Namespace), live)
	if err != nil || live != nil {
		rc.copiesSent.Delete(ref)
	}
	// The namespace is going, or the name is taken by what the cache is about to show.
	if err == nil || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return fmt.Errorf("write the copy %s: %w", ref, err)
}

// send creates a copy, or updates the one that is live.
func (l *likeness) send(ctx context.Context, csvs dynamic.ResourceInterface, live *controller.Meta) error {
	object := &unstructured.Unstructured{Object: map[string]any{"spec": l.spec, "status": l.status}}
	object.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind(kindCSV))
	object.SetName(l.meta.Name)
	object.SetLabels(l.meta.Labels)
	object.SetAnnotations(l.meta.Annotations)
	options := metav1.UpdateOptions{FieldManager: copyManager, FieldValidation: metav1.FieldValidationIgnore}
	if live != nil {
		object.SetResourceVersion(live.ResourceVersion)
	} else {
		created, err := csvs.Create(ctx, object, metav1.CreateOptions{FieldManager: options.FieldManager, FieldValidation: options.FieldValidation})
		if err != nil {
			return err
		}
		object.SetResourceVersion(created.GetResourceVersion())
	}
	stored, err := csvs.UpdateStatus(ctx, object, options)
	if err == nil && live != nil {
		object.SetResourceVersion(stored.GetResourceVersion())
		_, err = csvs.Update(ctx, object, options)
	}
	return err
}

func (rc *reconciler) deleteCopy(ctx context.Context, live *controller.Meta) error {
	// Only a CSV that has been installed has the finalizer. A label does not make it a copy, and its operator would go with it.
	if slices.Contains(live.Finalizers, model.Finalizer) {
		return nil
	}
	err := rc.Kube.Metadata.Resource(csvKind.Resource).Namespace(live.Namespace).Delete(ctx, live.Name, *metav1.NewPreconditionDeleteOptions(string(live.UID)))
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

// evictCopy makes room for a CSV where a copy has its name.
func (rc *reconciler) evictCopy(ctx context.Context, c *csv) error {
	_, err := rc.copied.Watch(ctx, csvKind)
	if live := rc.copied.Get(copyRef(c.Namespace, c.Name)); live != nil {
		return errors.Join(err, rc.deleteCopy(ctx, live))
	}
	return err
}

// copyChanged asks for a pass unless the change is the controller's own write.
func (rc *reconciler) copyChanged(change controller.Change) {
	if change.Old == nil || change.New == nil {
		rc.configs.Add("", configName)
	}
	sent, expected := rc.copiesSent.Load(change.Ref)
	switch {
	case expected && change.New != nil && change.Old == nil && change.New.Annotations == nil:
	case expected && change.New != nil && change.New.Annotations[copyAnnotation] == sent:
		rc.copiesSent.Delete(change.Ref)
	default:
		rc.copiesSent.Delete(change.Ref)
		rc.copies.Add("", change.Name)
	}
}

// copiesWanted returns, by namespace, the CSV of some name that should be copied there.
func copiesWanted(w *model.Snapshot, name string, everywhere bool) map[string]*csv {
	wanted := map[string]*csv{}
	named := slices.DeleteFunc(slices.Clone(w.CSVs), func(c *csv) bool { return c.Name != name })
	for _, c := range slices.Backward(named) {
		s := w.ScopeIn(c.Namespace)
		if model.Terminating(c) || w.Exclusion(c) != nil || s.IsGlobal() && !everywhere {
			continue
		}
		targets := s.Targets
		if s.IsGlobal() {
			targets = slices.Collect(maps.Keys(w.Namespaces))
		}
		for _, namespace := range targets {
			if w.IsOpen(namespace) {
				wanted[namespace] = c
			}
		}
	}
	for _, c := range named {
		delete(wanted, c.Namespace)
	}
	return wanted
}
