package apply

import (
	"context"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/observe"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/ready"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
)

const (
	// explainAfter spares the server the questions about a wait that ends at once.
	explainAfter = 2 * time.Second
	// explainAtLeastEvery bounds how stale the explanation of a long wait gets.
	explainAtLeastEvery = 15 * time.Second
)

// watch stirs a task at each change of an object. Once final is true of a state,
// later ones are ignored: a finished Job may be deleted before anyone looks.
func (r *Run) watch(ctx context.Context, t *task, place plan.Place, final func(*unstructured.Unstructured) bool) {
	ctx, t.unwatch = context.WithCancel(ctx)
	from := ""
	if live := r.known(place.Ref); live != nil {
		from = live.GetResourceVersion()
	}
	stop := t.unwatch
	go r.Client.Follow(ctx, place.Resource, place.Namespace, place.Name, from, func(live *unstructured.Unstructured) {
		if ctx.Err() != nil {
			return
		}
		if _, awaits := t.Do.(plan.Await); awaits {
			r.overhear(place.Ref, live)
		} else {
			r.learn(place.Ref, live)
		}
		if final != nil && final(live) {
			stop()
		}
		r.stir(t)
	})
}

func (r *Run) await(ctx context.Context, t *task, op plan.Await) (*Wait, error) {
	judge := func(live *unstructured.Unstructured) ready.State {
		state := op.Judge(live)
		state.Failed = state.Failed && (!op.Hooked || ready.PodsOf(live) == nil)
		return state
	}
	live := r.known(op.Ref)
	state := judge(live)
	if state.Ready {
		if state.Notice != "" {
			r.report(t, progress.Event{Kind: progress.Notice, Object: op.Ref, Message: op.String() + ": " + state.Notice})
		}
		return nil, nil
	}
	if t.unwatch == nil {
		r.watch(ctx, t, op.Place, func(live *unstructured.Unstructured) bool {
			state := judge(live)
			return state.Ready || state.Failed
		})
	}
	if !op.IsBuiltIn() {
		state.Message = r.concealed(op.Ref, state.Message)[0]
	}
	wait := &Wait{Object: op.Ref, Message: state.Message, Details: t.wait.Details, Readiness: op.Readiness}
	if op.IsWorkload() && (state.Failed || r.timeToExplain(t)) {
		diagnosis := observe.Diagnose(ctx, r.Client, live)
		if ctx.Err() == nil {
			terminal := diagnosis.Terminal && (!op.Hooked || !diagnosis.Crashing)
			wait.Details, state.Failed = r.concealed(op.Ref, diagnosis.Details...), state.Failed || terminal
		}
	}
	if state.Failed {
		return nil, &FailedError{*wait}
	}
	return wait, nil
}

// timeToExplain is true ever less often as a wait goes on. A pod's troubles do
// not show on its workload, so no event of that announces them.
func (r *Run) timeToExplain(t *task) bool {
	now, first := time.Now(), t.explainAt.IsZero()
	if now.Before(t.explainAt) {
		return false
	}
	pause := min(max(explainAfter, now.Sub(t.began)/4), explainAtLeastEvery)
	t.explainAt = now.Add(pause)
	time.AfterFunc(pause, func() { r.stir(t) })
	return !first
}

func (r *Run) stop(ctx context.Context, t *task, op plan.StopWorkload) (*Wait, error) {
	err := r.fresh(ctx, op.Place, func(live *unstructured.Unstructured) error {
		if live == nil {
			return nil
		}
		replicas, _, _ := unstructured.NestedInt64(live.Object, "spec", "replicas")
		if replicas == 0 {
			return nil
		}
		stopped := live.DeepCopy()
		_ = unstructured.SetNestedField(stopped.Object, int64(0), "spec", "replicas")
		_ = unstructured.SetNestedField(stopped.Object, strconv.FormatInt(replicas, 10), "metadata", "annotations", fields.StoppedAnnotation)
		if err := r.gate(ctx, t, op.Place, effect.Write{Live: live, After: stopped}); err != nil {
			return err
		}
		if err := r.patchTo(ctx, op.Place, live, stopped); err != nil {
			return err
		}
		r.report(t, progress.Event{Kind: progress.Written, Object: op.Ref, Action: string(plan.Stop)})
		return nil
	})
	if err != nil {
		return r.retry(t, op.Ref, "stop", err)
	}
	return r.awaitPods(ctx, t, op.Ref, func(corev1.Pod) bool { return true })
}

func (r *Run) openGate(ctx context.Context, t *task, op plan.OpenGate) (*Wait, error) {
	return r.retry(t, op.Ref, "stop", r.fresh(ctx, op.Place, func(live *unstructured.Unstructured) error {
		if live == nil {
			return nil
		}
		opened := live.DeepCopy()
		webhooks, _ := opened.Object["webhooks"].([]any)
		for _, item := range webhooks {
			webhook, _ := item.(map[string]any)
			if name, _ := webhook["name"].(string); slices.Contains(op.Webhooks, name) {
				webhook["failurePolicy"] = "Ignore"
			}
		}
		_ = unstructured.SetNestedField(opened.Object, "all", "metadata", "annotations", fields.StoppedAnnotation)
		if err := r.patchTo(ctx, op.Place, live, opened); err != nil {
			return err
		}
		r.report(t, progress.Event{Kind: progress.Written, Object: op.Ref, Action: string(plan.Stop)})
		return nil
	}))
}

// awaitPods waits until a workload has no running pod that is unwanted. Its
// status leaves out the pods that are shutting down, and they still serve and write.
func (r *Run) awaitPods(ctx context.Context, t *task, ref release.Ref, unwanted func(corev1.Pod) bool) (*Wait, error) {
	live := r.known(ref)
	if live == nil {
		return nil, nil
	}
	pods, err := observe.Pods(ctx, r.Client, live)
	if err != nil {
		return r.retry(t, ref, "list the pods of", err)
	}
	for _, pod := range pods {
		if unwanted(pod) && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			return r.later(t, ref, "stopping", "pod "+pod.Name+" is still there"), nil
		}
	}
	return nil, nil
}
