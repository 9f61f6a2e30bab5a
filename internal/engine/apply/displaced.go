package apply

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
)

// saveCopy creates the copy of the values that a write overwrites, and says where it is.
// A controller has no terminal, so an event on the object says it too.
func (r *Run) saveCopy(ctx context.Context, t *task, place plan.Place, live, saved *unstructured.Unstructured) error {
	_, err := r.Client.In(place.Resource, place.Namespace).Create(ctx, saved, metav1.CreateOptions{FieldManager: fields.Carrier})
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		// The copy would go with the namespace.
		return nil
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("save the values that it overwrites in %s: %w", release.RefOf(saved), err)
	}
	message := fmt.Sprintf("values of %s that the source has replaced or removed are saved in %s %s", place.Ref, place.Kind, saved.GetName())
	r.report(t, progress.Event{Kind: progress.Notice, Message: message})
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: saved.GetName()},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: place.Kind, Namespace: place.Namespace, Name: place.Name},
		Type:           corev1.EventTypeWarning, Reason: string(plan.ValueReplaced), Message: message,
		Source: corev1.EventSource{Component: "davit"}, Count: 1, FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(),
	}
	if live != nil {
		event.InvolvedObject.UID = live.GetUID()
	}
	// The copy names its origin, so an event that is refused loses nothing.
	_, _ = r.Client.Typed.CoreV1().Events(place.Namespace).Create(ctx, event, metav1.CreateOptions{})
	return nil
}

// saveGenerated keeps the generated values that would go while their volume stays.
func (r *Run) saveGenerated(ctx context.Context, d *plan.Departure) error {
	for _, object := range d.Saves {
		objects := r.Client.In(corev1.SchemeGroupVersion.WithResource(strings.ToLower(object.GetKind())+"s"), object.GetNamespace())
		if _, err := objects.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: fields.Carrier, Force: true}); err != nil {
			return fmt.Errorf("save generated values in %s: %w", release.RefOf(object), err)
		}
	}
	return nil
}
