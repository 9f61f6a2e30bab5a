package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/davit-k8s/davit/internal/engine/apply"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
)

// ApplyOptions is how a Change is seen through.
type ApplyOptions struct {
	// Timeout bounds the run, and again a rollback after it. Zero means no bound.
	Timeout time.Duration
	// RollbackOnFailure restores the last revision that worked, or removes a first install.
	RollbackOnFailure bool
	// Report is given each event, one at a time. It may be nil.
	Report func(progress.Event)
}

// ErrTimeout is wrapped by the error of a run whose time ran out.
var ErrTimeout = errors.New("timed out")

var errConverted = errors.New("objects have been converted, which the old operator cannot read, so nothing was rolled back and it may still be stopped")

// Apply carries out a Change and waits until it is complete. Installs run side
// by side, each once those that it depends on are ready. It returns a
// *finding.Refusal with nothing written if any finding blocks, and otherwise
// warnings about what was held back, changed meanwhile or saved by a rollback.
func (e *Engine) Apply(ctx context.Context, change *Change, options ApplyOptions) (finding.List, error) {
	if err := change.Findings.Err(); err != nil {
		return nil, err
	}
	var mu sync.Mutex
	if report := options.Report; report != nil {
		options.Report = func(event progress.Event) {
			mu.Lock()
			defer mu.Unlock()
			report(event)
		}
	}
	bounded, cancel := options.bound(ctx)
	defer cancel()

	results := make([]*result, len(change.Plans))
	for i, p := range change.Plans {
		results[i] = &result{plan: p, done: make(chan struct{})}
		go func() {
			defer close(results[i].done)
			if results[i].skipped = !awaitParents(p, results[:i]); !results[i].skipped {
				e.complete(bounded, results[i], options.Report)
			}
		}()
	}
	var held finding.List
	var errs []error
	for _, r := range results {
		<-r.done
		held, errs = append(held, r.held...), append(errs, r.err)
	}
	for _, r := range slices.Backward(results) {
		if r.err != nil && r.began && (r.rollBack || options.RollbackOnFailure) && ctx.Err() == nil && !leftAsItIs(r.err) {
			err := e.Undo(ctx, r.plan, options)
			if undone, ok := errors.AsType[*UndoneError](err); ok {
				held = append(held, slices.DeleteFunc(undone.Findings, func(f finding.Finding) bool { return f.Severity != finding.Warning })...)
			}
			errs = append(errs, err)
		}
	}
	return held, errors.Join(errs...)
}

func (o ApplyOptions) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if o.Timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, o.Timeout, fmt.Errorf("%w after %s", ErrTimeout, o.Timeout))
}

// result is what became of one plan.
type result struct {
	plan                     *plan.Plan
	done                     chan struct{}
	held                     finding.List
	err                      error
	skipped, began, rollBack bool
}

// awaitParents reports whether the earlier plans that p depends on have succeeded.
func awaitParents(p *plan.Plan, earlier []*result) bool {
	for _, parent := range earlier {
		if id := parent.plan.Install; slices.Contains(p.Options.Preceding, id) || p.Release != nil && slices.Contains(p.Release.DependsOn, id) {
			if <-parent.done; parent.err != nil || parent.skipped {
				return false
			}
		}
	}
	return true
}

// complete advances one plan each time that it is woken, until it ends.
func (e *Engine) complete(ctx context.Context, r *result, report func(progress.Event)) {
	if r.plan.Disowning != nil {
		r.err = e.cede(ctx, r.plan, report)
		return
	}
	run, err := e.Start(ctx, r.plan, report)
	if err != nil {
		r.err = err
		return
	}
	defer run.Close()
	r.began = r.plan.Records
	var waited time.Duration
	for {
		waits, err := run.Advance()
		if err != nil {
			if ctx.Err() != nil && !errors.Is(context.Cause(ctx), ErrTimeout) {
				err = interrupted{err}
			}
			r.rollBack = run.Fail(err)
			r.err = fmt.Errorf("%s %s: %w", r.plan.Operation, r.plan.Install, err)
			if run.steps.HasConverted() {
				r.err, r.began = errors.Join(r.err, errConverted), false
			}
			return
		}
		if len(waits) == 0 {
			if r.plan.Release != nil && (waited >= staleAfter || run.steps.Disturbed()) {
				r.verify(run)
			}
			return
		}
		if r.plan.Options.NoWait && !slices.ContainsFunc(waits, func(w apply.Wait) bool { return !w.Readiness }) {
			r.held = heldBack(run.steps.Undone(), waits)
			return
		}
		began := time.Now()
		select {
		case <-run.Wake():
		case <-run.Done():
		}
		waited += time.Since(began)
	}
}

// staleAfter is how long a run may wait before it reads its objects again at the end.
const staleAfter = 3 * time.Second

// verify fails a complete run whose objects someone has changed meanwhile. It is not rolled back, since its own work is sound.
func (r *result) verify(run *Run) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(run.ctx), wrapUpTime)
	defer cancel()
	found, err := run.steps.Verify(ctx)
	if err != nil {
		found = append(found, plan.ChangedMeanwhile.On("", "the objects could not be read again after the wait: %v", err).As(finding.Warning).WithFix("Check them with davit status."))
	}
	if blocking := found.Blocking(); len(blocking) > 0 {
		r.err, r.began = fmt.Errorf("%s %s: %w", r.plan.Operation, r.plan.Install, finding.MidRun(blocking.Err())), false
	} else {
		r.held = found
	}
}

// interrupted is a cancellation, whatever cause its context was given.
type interrupted struct{ error }

func (i interrupted) Unwrap() []error { return []error{i.error, context.Canceled} }

// leftAsItIs reports whether a run that ended so has not failed: the next resumes it. Without
// the lock, what would be undone may by now be another run's work.
func leftAsItIs(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, kube.ErrLockLost)
}

func heldBack(undone []release.Ref, waits []apply.Wait) finding.List {
	var held finding.List
	for _, ref := range undone {
		held = append(held, plan.HeldBack.On(ref.String(), "not written, because %s is not ready yet", waits[0].Object).
			WithFix("Run the same command again to finish."))
	}
	return held
}

// migrateBackTimeout is the least time for the rollback of a migration. The time that was
// too short for that is too short to migrate back, and would leave a stopped operator down.
const migrateBackTimeout = 30 * time.Minute

// Undo follows a failed plan, and returns an error that says what the cluster is left with.
// An uninstall is not undone, and gives none.
func (e *Engine) Undo(ctx context.Context, failed *plan.Plan, options ApplyOptions) error {
	request := Request{Options: plan.Options{ManagerKind: failed.Options.ManagerKind, Account: failed.Options.Account, Owner: failed.Options.Owner, Undoes: failed}}
	var change *Change
	var outcome string
	var err error
	switch working := failed.Record.Working(); {
	case failed.Operation == record.Uninstall:
		return nil
	case working != nil:
		outcome = fmt.Sprintf("rolled back to revision %d", working.Number)
		change, err = e.PlanRollback(ctx, request, failed.Install, working.Number)
	case !options.RollbackOnFailure || slices.ContainsFunc(failed.Changes, tookOver) || len(failed.Found)+len(failed.Record.Adopted) > 0:
		return fmt.Errorf("%s has no earlier revision, and was left as it is", failed.Install)
	default:
		outcome = "removed again"
		change, err = e.PlanUninstall(ctx, request, failed.Install)
	}
	if err == nil {
		err = change.Findings.Err()
	}
	if err == nil {
		if options.Timeout > 0 && slices.ContainsFunc(failed.Changes, func(c plan.Change) bool { return c.Action == plan.Stop || c.Action == plan.Migrate }) {
			options.Timeout = max(options.Timeout, migrateBackTimeout)
		}
		bounded, cancel := options.bound(ctx)
		defer cancel()
		undone := &result{plan: change.Plans[0]}
		e.complete(bounded, undone, options.Report)
		err = undone.err
	}
	if err != nil {
		return fmt.Errorf("%s could not be %s: %w", failed.Install, outcome, finding.MidRun(err))
	}
	return &UndoneError{Install: failed.Install, outcome: outcome, Findings: change.Findings}
}

// UndoneError says that a failed run was rolled back, or a failed first install removed.
type UndoneError struct {
	Install release.ID
	// Findings is those of the plan that did it, which nobody has seen.
	Findings finding.List
	outcome  string
}

func (e *UndoneError) Error() string { return fmt.Sprintf("%s was %s", e.Install, e.outcome) }

// tookOver is true of an object that was in use before davit had it, and that
// removing a failed install would delete.
func tookOver(c plan.Change) bool { return c.Action == plan.Adopt && !c.IsDataKind() }
