package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/engine/apply"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
)

// wrapUpTime bounds the writes that note a failure after the run's own time is up.
// It is within what the last renewal of the lock still covers.
const wrapUpTime = 10 * time.Second

// ErrStale means that another run changed the install after the plan was made.
// Nothing of this plan was written: render and plan again.
var ErrStale = errors.New("another run has changed the install since this plan was made")

// Run is one plan being carried out, under the install's lock.
type Run struct {
	engine *Engine
	plan   *plan.Plan
	steps  *apply.Run
	// ctx ends when the run is closed or its lock is lost.
	ctx    context.Context //nolint:containedctx // watches outlive one call of Advance
	cancel context.CancelFunc
	// lock is nil for a plan that only waits.
	lock *kube.Lock

	mu     sync.Mutex
	record *record.Record
}

// Start takes the lock and records the intent; a plan that writes nothing does
// neither. ctx must last until the Run is closed. report may be nil.
func (e *Engine) Start(ctx context.Context, p *plan.Plan, report func(progress.Event)) (*Run, error) {
	if err := p.Findings.Err(); err != nil {
		return nil, err
	}
	writer, err := e.writer(p.Options.Account)
	if err != nil {
		return nil, err
	}
	r := &Run{engine: e, plan: p, record: p.Record.Clone()}
	if r.lock, err = e.lock(ctx, p, report); err != nil {
		return nil, err
	}
	if r.lock != nil {
		ctx = r.lock.Context()
	}
	r.ctx, r.cancel = context.WithCancel(ctx)
	if r.lock != nil {
		if err := r.begin(); err != nil {
			defer r.Close()
			return nil, fmt.Errorf("%s %s: %w", p.Operation, p.Install, kube.Cause(r.ctx, err))
		}
	}
	r.steps = apply.New(p, apply.Config{
		Client: e.client, Writer: writer, LockNamespace: e.namespace, Report: report, HooksDone: r.hooksDone, Replacing: r.replacing,
		Recall: func(ctx context.Context, known plan.Known, lack plan.Lack) (plan.Known, error) {
			return e.recall(ctx, p.Record, known, lack)
		},
	})
	return r, nil
}

// lock takes the install's lock if the plan writes. Meanwhile it clears the locks
// that a killed run has left and this one may have no need to take.
func (e *Engine) lock(ctx context.Context, p *plan.Plan, report func(progress.Event)) (lock *kube.Lock, err error) {
	var reporting sync.Mutex
	tell := func(kind progress.Kind, prefix string) func(string) {
		return func(holder string) {
			reporting.Lock()
			defer reporting.Unlock()
			if report != nil {
				report(progress.Event{Kind: kind, Install: p.Install, Message: prefix + holder})
			}
		}
	}
	var left []string
	for _, entry := range p.Record.Inventory {
		if entry.IsCRD() {
			left = append(left, migrate.LockName(entry.Name))
		}
	}
	if !p.Writes() {
		left = append(left, record.LockName(p.Install))
	}
	var clearing errgroup.Group
	clearing.Go(func() error {
		return e.client.ClearLocks(ctx, e.namespace, left, tell(progress.Notice, "waiting to see whether another run has stopped, and left its lock: "))
	})
	if p.Writes() {
		lock, err = e.records.Lock(ctx, p.Install, tell(progress.Locked, "waiting for another run: "))
	}
	if err = cmp.Or(err, clearing.Wait()); err != nil && lock != nil {
		lock.Release()
	}
	return lock, err
}

// begin records first: a kill at any later point must leave nothing untracked.
func (r *Run) begin() error {
	p, store := r.plan, r.engine.records
	current, err := store.Get(r.ctx, p.Install)
	if err != nil {
		return err
	}
	if current.Stamp != p.Record.Stamp {
		return ErrStale
	}
	if p.Operation == record.Test && !slices.Equal(p.Inventory, r.record.Inventory) {
		r.record.Inventory = p.Inventory
		return store.Save(r.ctx, r.record)
	}
	if !r.records() {
		return nil
	}
	revision := record.Revision{Number: p.Revision, Operation: p.Operation, Status: record.Pending, Time: time.Now().UTC().Truncate(time.Second)}
	if p.Options.RollbackTo > 0 && p.Options.RollbackTo != p.Revision {
		revision.Message = fmt.Sprintf("back to revision %d", p.Options.RollbackTo)
	}
	if p.Operation == record.Uninstall {
		revision.Status = record.Uninstalling
	} else {
		revision.Info, revision.Digest = p.Release.Info, p.Content.Digest
		r.record.Fit(p.Release)
		restored := p.Record.Revision(p.Options.RollbackTo)
		revision.TestsRecorded = restored == nil || restored.TestsRecorded
		if revision.Body, err = store.PutBody(r.ctx, p.Install, p.Content); err != nil {
			return err
		}
	}
	if !p.Resumes {
		r.record.HooksDone = nil
	}
	for _, change := range p.Changes {
		if tookOver(change) && !slices.Contains(r.record.Adopted, change.Ref) {
			r.record.Adopted = append(r.record.Adopted, change.Ref)
		}
	}
	r.record.Run = r.lock.Holder
	r.record.Begin(revision, record.Merge(p.Found, p.Inventory))
	return store.Save(r.ctx, r.record)
}

// records is false for a repair, and for removing an install whose record is lost.
func (r *Run) records() bool {
	return r.plan.Records && (r.plan.Release != nil || r.plan.Record.Latest() != nil)
}

func (r *Run) hooksDone(ctx context.Context, key string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.record.HooksDone = append(r.record.HooksDone, key)
	return r.engine.records.Save(ctx, r.record)
}

// replacing records an object before it is deleted, so that the next run can create it again if this one is killed.
func (r *Run) replacing(ctx context.Context, live *unstructured.Unstructured) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.record.Replaced = append(slices.DeleteFunc(r.record.Replaced, func(earlier *unstructured.Unstructured) bool {
		return release.RefOf(earlier) == release.RefOf(live)
	}), live)
	return r.engine.records.Save(ctx, r.record)
}

// Wake receives a value when Advance may have something to do.
func (r *Run) Wake() <-chan struct{} { return r.steps.Wake() }

// Seen returns the last state of each object that the run has allowed for; nil stands for one that does not exist.
func (r *Run) Seen() map[release.Ref]*unstructured.Unstructured { return r.steps.Seen() }

// Done is closed when the run can no longer advance.
func (r *Run) Done() <-chan struct{} { return r.ctx.Done() }

// Advance does what can be done now, and returns what it is waiting for. With
// no waits and no error, the plan is complete and recorded. Long steps go on in
// the background until they end, the lock is lost, or Fail or Close is called.
func (r *Run) Advance() ([]apply.Wait, error) {
	waits, err := r.steps.Advance(r.ctx)
	if r.ctx.Err() != nil && (err != nil || len(waits) > 0) {
		return waits, &apply.StoppedError{Waits: waits, Cause: context.Cause(r.ctx)}
	}
	if err != nil || len(waits) > 0 {
		return waits, err
	}
	if r.ctx.Err() != nil && r.lock != nil {
		return nil, &apply.StoppedError{Cause: context.Cause(r.ctx)}
	}
	if err = r.finish(); err != nil && r.ctx.Err() != nil {
		// Every step is done, so even a timeout is no reason to call the revision failed.
		return nil, interrupted{&apply.StoppedError{Cause: context.Cause(r.ctx)}}
	}
	return nil, err
}

// finish records that the plan is complete.
func (r *Run) finish() error {
	// An interruption must not report as unfinished what the record then calls finished.
	ctx, cancel := kube.Linger(r.ctx)
	defer cancel()
	switch {
	case r.plan.Operation == record.Uninstall:
		return r.engine.records.Delete(ctx, r.plan.Install)
	case r.plan.Operation == record.Test:
		return nil
	case !r.records() && len(r.record.Replaced) > 0:
		r.record.Replaced = nil
		return r.engine.records.Save(ctx, r.record)
	case !r.records():
		return nil
	}
	// Swept first, so that a kill cannot leave chunks behind a record that looks finished.
	if err := r.engine.records.Sweep(ctx, r.record); err != nil {
		return err
	}
	r.record.Complete(r.plan.Inventory)
	return r.engine.records.Save(ctx, r.record)
}

// Fail stops the steps in the background, cleans up after the failed ones and records the cause. It
// reports whether the plan asks for a rollback. An interrupted run is left to be resumed as it is.
func (r *Run) Fail(cause error) (rollBack bool) {
	r.steps.Stop()
	if r.lock == nil || leftAsItIs(cause) {
		return false
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ctx), wrapUpTime)
	defer cancel()
	rollBack = r.steps.Abandon(ctx)
	if r.records() {
		latest := r.record.Latest()
		if latest.Message, _, _ = strings.Cut(strings.Replace(cause.Error(), ":\n  ", " ", 1), "\n"); r.plan.Release != nil {
			latest.Status = record.Failed
		}
		// If this is lost, the revision stays pending, and the next run treats both alike.
		_ = r.engine.records.Save(ctx, r.record)
	}
	return rollBack
}

// Close stops the steps in the background, lifts the run's fences, ends its watches and gives up its lock.
func (r *Run) Close() {
	if r.steps != nil {
		r.steps.Stop()
		r.steps.LiftFences(r.ctx)
	}
	r.cancel()
	if r.lock != nil {
		r.lock.Release()
	}
	if slices.ContainsFunc(r.plan.Changes, func(c plan.Change) bool { return c.IsCRD() || c.IsAPIService() }) {
		r.engine.client.Forget()
	}
}
