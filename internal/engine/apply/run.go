// Package apply carries out a plan's steps, as many at once as its graph allows.
// It never blocks on a wait: Advance does what can be done now and returns, and
// long steps, such as a migration, go on in the background.
package apply

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
)

// Config is what a Run needs besides its plan.
type Config struct {
	Client *kube.Client
	// Writer writes the install's objects, but for privileged ones.
	Writer *kube.Client
	// LockNamespace contains the locks of the CRDs that are migrated.
	LockNamespace string
	// Report is given each event, one at a time.
	Report func(progress.Event)
	// HooksDone records that an event's hooks have run.
	HooksDone func(ctx context.Context, key string) error
	// Replacing records an object that is about to be deleted and created again.
	Replacing func(ctx context.Context, live *unstructured.Unstructured) error
	// Recall reads what a decision lacks, when an object has changed since the plan.
	Recall func(context.Context, plan.Known, plan.Lack) (plan.Known, error)
}

// Run is one plan being carried out. Its methods are for one goroutine.
type Run struct {
	Config
	plan  *plan.Plan
	tasks []*task
	wake  chan struct{}
	// attempts is the goroutines of the running tasks.
	attempts  sync.WaitGroup
	passwords func() []string

	mu sync.Mutex
	// live is the last known state of each object.
	live map[release.Ref]*unstructured.Unstructured
	// undisturbed is, for each awaited object that another has edited or deleted, its state before that.
	undisturbed map[release.Ref]*unstructured.Unstructured
	// due is the tasks that are worth trying.
	due  []*task
	done int
	// inFlight counts the running tasks, and inBackground those of them that Advance does not wait for.
	inFlight, inBackground int
	// ended is the attempts that Advance has yet to take note of.
	ended []outcome
	// sweeping counts the running tasks that go through a CRD's objects, and queued is those that await a turn.
	sweeping int
	queued   []*task
	// backup is the file that was written, if any.
	backup *backup.Saved
	saving sync.Mutex
	looks  map[effect.Scope]*look
	// formers is the objects that have been deleted to be created again.
	formers []*unstructured.Unstructured
	crds    crdGates
	// converting means that a step has begun to change objects by rules.
	converting atomic.Bool
	// failedTests is the failures that did not stop the run: each chart's tests go on by themselves.
	failedTests error
}

// task is a step and how far it has got.
type task struct {
	plan.Step
	next    []*task
	blocked int
	state   taskState
	// stirred means that something happened while it was running.
	stirred bool
	wait    Wait
	began   time.Time
	pauses  wait.Backoff
	// cancel interrupts its latest attempt.
	cancel context.CancelFunc
	// background is what Advance reports for it while that attempt goes on in the background.
	background *Wait
	// explainAt is when a wait is next looked into.
	explainAt time.Time
	// unwatch ends the task's watch, if it has one.
	unwatch context.CancelFunc
	// deleted is the object that it has asked the server to delete.
	deleted *unstructured.Unstructured
	// moved is when its wait last changed or ended, and observers is the tasks that its end makes due.
	moved     time.Time
	observers []*task
	// timer and attempt are for a hook that is held back.
	timer   *time.Timer
	attempt attempt
}

type taskState int

const (
	idle taskState = iota
	running
	waiting
	failed
	complete
)

// New prepares a run. Nothing happens until Advance.
func New(p *plan.Plan, config Config) *Run {
	r := &Run{Config: config, plan: p, wake: make(chan struct{}, 1), live: maps.Clone(p.Live), undisturbed: map[release.Ref]*unstructured.Unstructured{}}
	r.looks, r.passwords = map[effect.Scope]*look{}, sync.OnceValue(p.Passwords)
	for _, step := range p.Steps {
		t := &task{Step: step, blocked: len(step.After), pauses: retryPauses()}
		for _, i := range step.After {
			r.tasks[i].next = append(r.tasks[i].next, t)
		}
		if due, ok := step.Do.(plan.HookDue); ok {
			for _, i := range due.Readiness {
				r.tasks[i].observers = append(r.tasks[i].observers, t)
			}
		}
		if r.tasks = append(r.tasks, t); t.blocked == 0 {
			r.due = append(r.due, t)
		}
	}
	return r
}

// Wake receives a value when Advance may have something to do.
func (r *Run) Wake() <-chan struct{} { return r.wake }

// Advance does every step that can be done now. It returns what the rest are
// waiting for, and nothing once the plan is complete. Its watches, and the steps that
// it leaves in the background, last until ctx ends or Stop is called. After a failure
// no further step is started.
func (r *Run) Advance(ctx context.Context) ([]Wait, error) {
	var failure error
	for {
		failure = cmp.Or(failure, r.settleEnded())
		for failure == nil {
			t := r.take()
			if t == nil {
				break
			}
			r.start(ctx, t)
		}
		if r.busy() {
			<-r.wake
			continue
		}
		waits := r.waits()
		if len(waits) == 0 {
			failure = cmp.Or(failure, r.failedTests)
		}
		return waits, failure
	}
}

// busy reports whether a task is running that Advance must wait for.
func (r *Run) busy() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.inFlight > r.inBackground
}

func (r *Run) take() *task {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.due) > 0 && r.inFlight < kube.Burst {
		t := r.due[0]
		r.due = r.due[1:]
		if t.state != idle && t.state != waiting {
			continue
		}
		if sweeps(t.Do) {
			if r.sweeping == objects.MaxSweeps {
				r.queued = append(r.queued, t)
				continue
			}
			r.sweeping++
		}
		if t.state == idle {
			t.began = time.Now()
		}
		t.state, t.stirred = running, false
		r.inFlight++
		return t
	}
	return nil
}

// settleEnded notes how the attempts that have ended went, and returns a failure that stops the run.
func (r *Run) settleEnded() (failure error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, o := range r.ended {
		failure = cmp.Or(failure, r.settleLocked(o))
	}
	r.ended = nil
	return failure
}

func (r *Run) settleLocked(o outcome) error {
	t := o.task
	r.inFlight--
	if sweeps(t.Do) {
		r.sweeping, r.due, r.queued = r.sweeping-1, append(r.due, r.queued...), nil
	}
	if wait := t.background; wait != nil {
		t.background = nil
		r.inBackground--
		if o.err != nil && o.interrupted {
			// It stays a wait, so that a timeout can name it.
			t.state, t.wait = waiting, *wait
			return o.err
		}
	}
	if o.err == nil && o.wait != nil {
		o.wait.Component = t.Component
		if o.wait.String() != t.wait.String() {
			r.reportLocked(t, progress.Event{Kind: progress.Waiting, Object: o.wait.Object, Message: o.wait.Message, Details: o.wait.Details})
		}
		if o.wait.Message != t.wait.Message {
			t.moved = time.Now()
		}
		if t.state, t.wait = waiting, *o.wait; t.stirred {
			r.due = append(r.due, t)
		}
		return nil
	}
	if t.unwatch != nil {
		t.unwatch()
	}
	if o.err != nil {
		return r.failLocked(t, o.err)
	}
	t.state, t.moved = complete, time.Now()
	r.done++
	if t.wait.Message != "" {
		r.reportLocked(t, progress.Event{Kind: progress.Ready, Object: t.wait.Object})
	}
	for _, next := range t.next {
		if next.blocked--; next.blocked == 0 {
			r.due = append(r.due, next)
		}
	}
	for _, observer := range t.observers {
		r.stirLocked(observer)
	}
	return nil
}

func (r *Run) failLocked(t *task, err error) error {
	if early, ok := errors.AsType[*earlyFailureError](err); ok {
		r.rewindLocked(t, early)
		return nil
	}
	if t.state = failed; r.plan.Operation != record.Test {
		return err
	}
	if claim, ok := t.Do.(*plan.Claim); ok {
		r.reportLocked(t, progress.Event{Kind: progress.HookFailed, Object: claim.Ref, Message: "could not be applied", Details: []string{err.Error()}})
	}
	r.failedTests = errors.Join(r.failedTests, err)
	return nil
}

func (r *Run) stirLocked(t *task) {
	if t.stirred = true; t.state == waiting {
		r.due = append(r.due, t)
	}
}

// stir makes a task due again.
func (r *Run) stir(t *task) {
	r.mu.Lock()
	r.stirLocked(t)
	r.mu.Unlock()
	r.signal()
}

func (r *Run) signal() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *Run) waits() []Wait {
	r.mu.Lock()
	defer r.mu.Unlock()
	var waits []Wait
	for _, t := range r.tasks {
		if t.background != nil {
			waits = append(waits, *t.background)
		} else if t.state == waiting {
			waits = append(waits, t.wait)
		}
	}
	return waits
}

// Abandon stops the run, does what the failed and unfinished steps ask for in that
// case, and reports whether one of them asks for a rollback.
func (r *Run) Abandon(ctx context.Context) (rollBack bool) {
	r.Stop()
	for _, t := range r.tasks {
		if t.state != failed && t.state != waiting {
			continue
		}
		for _, op := range t.OnFailure {
			if _, asks := op.(plan.RollBack); asks {
				rollBack = true
			} else if _, err := r.do(ctx, &task{Step: t.Step, began: time.Now()}, op); err != nil {
				r.report(t, progress.Event{Kind: progress.Notice, Message: "could not clean up: " + err.Error()})
			}
		}
	}
	return rollBack
}

// Undone returns the objects whose writes have not been reached.
func (r *Run) Undone() []release.Ref {
	var refs []release.Ref
	for _, t := range r.tasks {
		var ref release.Ref
		switch op := t.Do.(type) {
		case *plan.Claim:
			ref = op.Ref
		case *plan.Departure:
			ref = op.Ref
		default:
			continue
		}
		if t.state != complete && !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	return refs
}

func (r *Run) report(t *task, event progress.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reportLocked(t, event)
}

func (r *Run) reportLocked(t *task, event progress.Event) {
	if r.Report != nil {
		event.Install, event.Component, event.Done, event.Total = r.plan.Install, t.Component, r.done, len(r.tasks)
		r.Report(event)
	}
}

func (r *Run) known(ref release.Ref) *unstructured.Unstructured {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.live[ref]
}

// Seen returns the last state of each object that the run has allowed for.
func (r *Run) Seen() map[release.Ref]*unstructured.Unstructured {
	r.mu.Lock()
	defer r.mu.Unlock()
	seen := maps.Clone(r.live)
	maps.Copy(seen, r.undisturbed)
	if r.inBackground > 0 {
		// Those steps write CRDs at any moment, and the run's own write must not be taken for drift.
		maps.DeleteFunc(seen, func(ref release.Ref, _ *unstructured.Unstructured) bool { return ref.IsCRD() })
	}
	return seen
}

func (r *Run) learn(ref release.Ref, live *unstructured.Unstructured) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.live[ref] = live
	delete(r.undisturbed, ref)
}

// overhear learns what a wait has seen. No step answers an edit or a deletion, so Seen leaves those to be found as drift.
func (r *Run) overhear(ref release.Ref, live *unstructured.Unstructured) {
	r.mu.Lock()
	defer r.mu.Unlock()
	was := r.live[ref]
	if was != nil && r.undisturbed[ref] == nil && (live == nil || live.GetUID() != was.GetUID() || live.GetGeneration() != was.GetGeneration()) {
		r.undisturbed[ref] = was
	}
	r.live[ref] = live
}
