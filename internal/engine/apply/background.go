package apply

import (
	"context"

	"github.com/davit-k8s/davit/internal/release"
)

// outcome is how one attempt at a task ended.
type outcome struct {
	task *task
	wait *Wait
	err  error
	// interrupted means that the attempt's context had ended by then.
	interrupted bool
}

// start makes one attempt at a task, and wakes the run when that ends.
func (r *Run) start(ctx context.Context, t *task) {
	ctx, t.cancel = context.WithCancel(ctx)
	r.attempts.Go(func() {
		wait, err := r.do(ctx, t, t.Do)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.ended = append(r.ended, outcome{t, wait, err, ctx.Err() != nil})
		r.signal()
	})
}

// continueInBackground lets Advance return while a task's attempt goes on. A step calls
// it before anything that polls or goes through a CRD's objects. A repeated attempt
// keeps the wait that the last one returned, which says why it is repeated.
func (r *Run) continueInBackground(t *task, ref release.Ref, message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t.wait.Message != "" {
		r.setBackgroundLocked(t, t.wait)
	} else {
		r.setBackgroundLocked(t, Wait{Component: t.Component, Object: ref, Message: message, Background: true})
	}
}

// reportProgress has the wait of a task in the background say what the task is doing now.
func (r *Run) reportProgress(t *task, ref release.Ref, message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.setBackgroundLocked(t, Wait{Component: t.Component, Object: ref, Message: message, Background: true})
}

func (r *Run) setBackgroundLocked(t *task, wait Wait) {
	// The clean-up that Abandon does is not running, and Advance does not count it.
	if t.state != running || t.background != nil && t.background.Message == wait.Message {
		return
	}
	if t.background == nil {
		r.inBackground++
	}
	t.background = &wait
	r.signal()
}

// Stop interrupts the steps that go on in the background, and returns once they
// have ended. Do not call Advance after it.
func (r *Run) Stop() {
	for _, t := range r.tasks {
		if t.cancel != nil {
			t.cancel()
		}
	}
	r.attempts.Wait()
	// The run is ending for another reason, which is the one to report.
	_ = r.settleEnded()
}
