package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/davit-k8s/davit/internal/engine/observe"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/ready"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
)

// stallCheckInterval is how often the pods of a workload that makes no progress are looked at.
const stallCheckInterval = 5 * time.Second

// attempt is what a HookDue step knows of its hook's last start.
type attempt struct {
	// unready is how many objects were not ready then.
	unready int
	// failure is set if the hook failed, and is to run again.
	failure *Wait
}

// earlyFailureError is the failure of a hook that was started before its component was ready.
type earlyFailureError struct {
	*FailedError
	// from is the index of the hook's HookDue step.
	from int
}

// hookDue holds a hook back until its component is ready, or has stalled and so may be waiting for the hook.
// After a failure, it is held back until at least one more object is ready.
func (r *Run) hookDue(ctx context.Context, t *task, op plan.HookDue) *Wait {
	unready, moved := r.unready(op.Readiness)
	if len(unready) > 0 {
		wait := &Wait{Object: op.Ref, Message: "starts once the rest is ready, or seems to wait for it", Readiness: true}
		if failure := t.attempt.failure; failure != nil {
			wait.Message = fmt.Sprintf("failed while %s was not ready, and runs again once it is: %s", unready[0], failure.Message)
			if wait.Details = failure.Details; len(unready) >= t.attempt.unready {
				return wait
			}
		}
		if op.AwaitsWorkloads || t.attempt.failure != nil {
			if left := r.untilStalled(ctx, t, unready, moved); left > 0 {
				r.stirAfter(t, left)
				return wait
			}
			r.report(t, progress.Event{Kind: progress.Notice, Object: op.Ref, Message: fmt.Sprintf("%s is not ready and may be waiting for a hook, so %s starts now", unready[0], op.Ref)})
		}
	}
	t.attempt = attempt{unready: len(unready)}
	return nil
}

// unready returns the objects that some readiness steps still wait for, and when any of those steps last made progress.
func (r *Run) unready(steps []int) (refs []release.Ref, moved time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, i := range steps {
		t := r.tasks[i]
		if await, ok := t.Do.(plan.Await); ok && t.state != complete {
			refs = append(refs, await.Ref)
		}
		if t.moved.After(moved) {
			moved = t.moved
		}
	}
	return refs, moved
}

// untilStalled returns how soon to look again, and nothing if the objects have stalled.
func (r *Run) untilStalled(ctx context.Context, t *task, unready []release.Ref, moved time.Time) time.Duration {
	if moved.Before(t.began) {
		moved = t.began
	}
	longest := ready.LongStall
	if deadline, bounded := ctx.Deadline(); bounded {
		// The hook, and then the workloads, must have time left.
		longest = deadline.Sub(t.began) / 3
	}
	left := func(stall time.Duration) time.Duration { return time.Until(moved.Add(min(stall, longest))) }
	if soonest := left(ready.ShortStall); soonest > 0 {
		return soonest
	}
	for _, ref := range unready {
		live := r.known(ref)
		var pods []corev1.Pod
		if live != nil && ref.IsWorkload() {
			// Without the right to list them, time alone decides.
			pods, _ = observe.Pods(ctx, r.Client, live)
		}
		if stall, mayNeedHook := ready.Stall(live, pods); !mayNeedHook {
			return stallCheckInterval
		} else if left(stall) > 0 {
			return min(left(stall), stallCheckInterval)
		}
	}
	return 0
}

func (r *Run) stirAfter(t *task, pause time.Duration) {
	if t.timer != nil {
		t.timer.Stop()
	}
	t.timer = time.AfterFunc(pause, func() { r.stir(t) })
}

func (r *Run) awaitHook(ctx context.Context, t *task, op plan.AwaitHook) (*Wait, error) {
	early := len(op.Due) > 0 && r.tasks[op.Due[0]].attempt.unready > 0
	// The crashes of a hook that started early are for its own backoff limit to judge.
	wait, err := r.await(ctx, t, plan.Await{Place: op.Place, Judge: ready.Completed, Hooked: early})
	failed, ended := errors.AsType[*FailedError](err)
	switch {
	case ended && early && ready.EndedBadly(r.known(op.Ref)):
		return nil, &earlyFailureError{FailedError: failed, from: op.Due[0]}
	case ended:
		r.report(t, progress.Event{Kind: progress.HookFailed, Object: op.Ref, Message: failed.Message, Details: failed.Details})
	case wait == nil && err == nil:
		r.report(t, progress.Event{Kind: progress.HookSucceeded, Object: op.Ref})
	}
	return wait, err
}

// rewindLocked has a hook's steps done again. They follow one another, from its HookDue to last.
func (r *Run) rewindLocked(last *task, early *earlyFailureError) {
	due := r.tasks[early.from]
	for _, t := range r.tasks[early.from:] {
		t.state, t.blocked, t.wait, t.pauses, t.explainAt, t.unwatch, t.deleted = idle, len(t.After), Wait{}, retryPauses(), time.Time{}, nil, nil
		if t == last {
			break
		}
		r.done--
	}
	// If the run ends before the next attempt, this failure was the hook's last.
	due.blocked, due.attempt.failure, due.OnFailure = 0, &early.Wait, last.OnFailure
	r.due = append(r.due, due)
}

func (r *Run) showLogs(ctx context.Context, t *task, op plan.ShowLogs) {
	if live := r.known(op.Ref); live != nil {
		r.report(t, progress.Event{Kind: progress.Logged, Object: op.Ref, Logs: r.concealedLogs(op.Ref, observe.Logs(ctx, r.Client, live))})
	}
}
