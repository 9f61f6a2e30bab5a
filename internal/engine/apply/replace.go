package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/observe"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
)

// former returns an object as it was before this run, or one that was cut short, deleted it to create it again.
func (r *Run) former(ref release.Ref) *unstructured.Unstructured {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, object := range slices.Backward(r.formers) {
		if release.RefOf(object) == ref {
			return object
		}
	}
	return r.plan.Record.Former(ref)
}

// recreate makes an object with what others had set on it, and lets a StatefulSet find the pods that it had.
func (r *Run) recreate(ctx context.Context, t *task, c *plan.Claim, carried *unstructured.Unstructured) error {
	// A run that was cut short may have been for more replicas than this one is.
	if err := r.gate(ctx, t, c.Place, effect.Write{Live: c.Former, After: carried}); err != nil {
		return err
	}
	if labels := plan.PodLabels(c.Former, carried); len(labels) > 0 {
		if err := r.labelPods(ctx, c.Former, labels); err != nil {
			return fmt.Errorf("give its pods the labels of its new selector: %w", err)
		}
	}
	created, err := r.writerOf(c.Ref).Apply(ctx, c.Resource, carried, metav1.PatchOptions{FieldManager: fields.Carrier})
	if err == nil {
		r.learn(c.Ref, created)
	}
	return err
}

func (r *Run) labelPods(ctx context.Context, workload *unstructured.Unstructured, labels map[string]string) error {
	pods, err := observe.Pods(ctx, r.Client, workload)
	if err != nil {
		return err
	}
	return kube.Each(ctx, pods, func(ctx context.Context, pod corev1.Pod) error {
		if metav1.GetControllerOf(&pod) != nil {
			return nil
		}
		labelled := pod.DeepCopy()
		maps.Copy(labelled.Labels, labels)
		patch, err := client.MergeFrom(&pod).Data(labelled)
		if err == nil {
			_, err = r.Writer.Typed.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fields.Carrier})
		}
		return client.IgnoreNotFound(err)
	})
}

func (r *Run) grow(ctx context.Context, t *task, op plan.Grow) (*Wait, error) {
	if err := r.reread(ctx, op.Place); err != nil {
		return r.retry(t, op.Ref, "grow", err)
	}
	return r.retry(t, op.Ref, "grow", r.fresh(ctx, op.Place, func(live *unstructured.Unstructured) error {
		if live == nil {
			return nil
		}
		err := r.patchAs(ctx, fields.Carrier, op.Place, live, plan.Grown(live, op.Size))
		if err == nil {
			r.report(t, progress.Event{Kind: progress.Written, Object: op.Ref, Action: string(plan.Update)})
		}
		return err
	}))
}

func (r *Run) retainClaims(ctx context.Context, t *task, op plan.RetainClaims) (*Wait, error) {
	return r.retry(t, op.Ref, "retain the claims of", r.fresh(ctx, op.Place, func(live *unstructured.Unstructured) error {
		if retaining := plan.Retaining(live); retaining != nil {
			return r.patchTo(ctx, op.Place, live, retaining)
		}
		return nil
	}))
}
