package apply

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
)

// retryPauses is the pauses between a task's attempts.
func retryPauses() wait.Backoff { return kube.Backoff(50*time.Millisecond, 3*time.Second) }

// do attempts one operation. It returns a Wait if it must be called again.
func (r *Run) do(ctx context.Context, t *task, op plan.Op) (*Wait, error) {
	switch op := op.(type) {
	case plan.Join:
	case plan.Begin:
		r.reportComponent(t, progress.Started)
	case plan.End:
		r.reportComponent(t, progress.Finished)
	case plan.HooksDone:
		return nil, r.HooksDone(ctx, op.Key)
	case plan.EnsureNamespace:
		ref := release.NamespaceRef(op.Name)
		if err := r.Writer.EnsureNamespace(ctx, op.Name, op.Labels); err != nil {
			return r.retry(t, ref, "create", err)
		}
		if op.Shown {
			r.report(t, progress.Event{Kind: progress.Written, Object: ref, Action: string(plan.Create)})
		}
	case *plan.Claim:
		return r.claim(ctx, t, op)
	case *plan.Departure:
		return r.depart(ctx, t, op, nil)
	case plan.Remake:
		return r.depart(ctx, t, op.Departure, op.If)
	case plan.HookDue:
		return r.hookDue(ctx, t, op), nil
	case plan.AwaitHook:
		return r.awaitHook(ctx, t, op)
	case plan.ShowLogs:
		r.showLogs(ctx, t, op)
	case plan.Grow:
		return r.grow(ctx, t, op)
	case plan.RetainClaims:
		return r.retainClaims(ctx, t, op)
	case plan.BackUpObjects:
		return nil, r.save(ctx, t, op.Places)
	case plan.Trust:
		return r.trust(ctx, t, op)
	case plan.Await:
		return r.await(ctx, t, op)
	case plan.StopWorkload:
		return r.stop(ctx, t, op)
	case plan.OpenGate:
		return r.openGate(ctx, t, op)
	case plan.Drain:
		return r.awaitPods(ctx, t, op.Ref, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	default:
		wait, err := r.doCRD(ctx, t, op)
		if err != nil {
			return nil, &StoredObjectsError{err}
		}
		return wait, nil
	}
	return nil, nil
}

func (r *Run) reportComponent(t *task, kind progress.Kind) {
	if t.Component != "" {
		r.report(t, progress.Event{Kind: kind})
	}
}

// retry turns an error that time can fix into a Wait, and names the object in any other.
func (r *Run) retry(t *task, ref release.Ref, doing string, err error) (*Wait, error) {
	switch {
	case err == nil:
		return nil, nil
	case kube.Transient(err):
		return r.later(t, ref, "retrying", err), nil
	default:
		return nil, fmt.Errorf("%s %s: %w", doing, ref, err)
	}
}

// later makes a task due again after a pause that grows. It is for what no watch can announce.
// The cause is left out for a reader who may not see the objects of a CRD.
func (r *Run) later(t *task, ref release.Ref, doing string, cause any) *Wait {
	time.AfterFunc(t.pauses.Step(), func() { r.stir(t) })
	return &Wait{Object: ref, Message: fmt.Sprint(doing, ": ", cause), Discreet: doing}
}
