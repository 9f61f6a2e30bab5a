package controller

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/release"
)

const (
	// advancing bounds the runs that write at the same time.
	advancing = 8
	// truce is how long after its pause a repair no longer counts as part of a fight.
	truce = 10 * time.Second
)

// Runs keeps one controller's installs at their goals. It plans only when a goal has
// changed, an object has, or a retry is due, so at rest it makes no request.
type Runs struct {
	manager *Manager
	watcher *Watcher
	trigger *Trigger
	slots   chan struct{}

	mu   sync.Mutex
	jobs map[release.ID]*job
}

// NewRuns returns runs that learn of drift from a watcher, whose selector must
// pick all their objects, and that announce their progress to a trigger.
func (m *Manager) NewRuns(watcher *Watcher, trigger *Trigger) *Runs {
	r := &Runs{manager: m, watcher: watcher, trigger: trigger, slots: make(chan struct{}, advancing), jobs: map[release.ID]*job{}}
	watcher.Listen(r.notice)
	return r
}

// Goal is what an install should become.
type Goal struct {
	Install release.ID
	// Key changes when anything does that Plan depends on, apart from the install's own objects.
	Key  string
	Plan func(context.Context) (*engine.Change, error)
	// Persist has an error of Plan reported as Failed, and tried again after growing pauses or when hurried.
	Persist bool
	// Meanwhile, if set, plans to keep what is installed. That is run while Plan is refused, persists
	// in failing or pauses after a rollback, and the progress is still that of Plan.
	Meanwhile func(context.Context) (*engine.Change, error)
	// FormerOwner, if set, takes the place of the plan's owner when a run is undone.
	FormerOwner *plan.Owner
}

func (r *Runs) notice(change Change) {
	old, next := change.Old, change.New
	// A CRD's status changes with no bearing on its install, and reading it again is dear.
	if change.IsCRD() && old != nil && next != nil && old.Generation == next.Generation &&
		maps.Equal(old.Labels, next.Labels) && maps.Equal(old.Annotations, next.Annotations) {
		return
	}
	states := change.States()
	last := states[len(states)-1]
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, state := range states {
		for _, id := range release.MarkOf(state).Owners {
			if j := r.jobs[id]; j != nil {
				j.heard[change.Ref] = stamp{version: last.ResourceVersion, generation: last.Generation, gone: next == nil}
				if !j.busy && j.drifted() {
					r.trigger.Add(id.Namespace, id.Name)
				}
			}
		}
	}
}

// Converge returns how far an install is from a goal, having begun what that
// takes. It does not wait: the trigger is told when there is more to say. Calls
// for one install must not overlap. The error is for a plan that could not be made.
func (r *Runs) Converge(ctx context.Context, goal Goal) (Progress, error) {
	r.mu.Lock()
	last := r.jobs[goal.Install]
	if last != nil && last.current(goal.Key, time.Now()) {
		defer r.mu.Unlock()
		return last.report(), nil
	}
	r.mu.Unlock()
	r.Forget(goal.Install)

	j := &job{key: goal.Key, busy: true, heard: map[release.Ref]stamp{}}
	var rolledBack *Progress
	r.mu.Lock()
	if r.jobs[goal.Install] = j; last != nil && last.key == goal.Key {
		j.failures, j.repairs, j.quietUntil, j.setbacks = last.failures, last.repairs, last.quietUntil, last.setbacks
		rolledBack = last.rolledBack(time.Now())
	}
	r.mu.Unlock()
	change, obstacle, err := r.planOrKeep(ctx, goal, rolledBack)
	if err != nil {
		r.Forget(goal.Install)
		return Progress{}, err
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if j.obstacle = obstacle; obstacle != nil && rolledBack == nil {
		obstacle.Again = time.Now().Add(Pause(j.setbacks))
		j.setbacks++
	}
	if change == nil {
		if j.busy = false; rolledBack != nil {
			// The reconciler's view of the record may have been behind.
			j.retryLater()
		}
		return j.report(), nil
	}
	p := change.Plans[0]
	j.seen = stampsOf(p.Live)
	j.progress = Progress{Findings: change.Findings, Certificates: p.Certificates, Revises: p.Records, Repairs: !p.Records && p.Writes()}
	if p.Resumes && len(p.Changes) == 0 {
		j.progress.Revises = false
	}
	if change.Findings.Err() != nil {
		j.busy, j.progress.Stage = false, Refused
		j.retryLater()
		return j.progress, nil
	}
	j.pace(p, time.Now())
	// The runner must not keep the goal, whose functions refer to a whole snapshot.
	work := &runner{Runs: r, job: j, plan: p, formerOwner: goal.FormerOwner}
	j.stop = r.manager.Go(work.run)
	return j.report(), nil
}

// planOrKeep returns the goal's plan, or else what stands in its way and the plan of its Meanwhile, which may be nil.
func (r *Runs) planOrKeep(ctx context.Context, goal Goal, rolledBack *Progress) (change *engine.Change, obstacle *Progress, err error) {
	if rolledBack != nil {
		return r.keep(ctx, goal), rolledBack, nil
	}
	switch change, err = r.plan(ctx, goal.Plan); {
	case err != nil && goal.Persist && !apierrors.IsConflict(err):
		obstacle = &Progress{Stage: Failed, Err: err}
	case err == nil && goal.Meanwhile != nil && change.Findings.Err() != nil:
		obstacle = &Progress{Stage: Refused, Findings: change.Findings}
	default:
		return change, nil, err
	}
	return r.keep(ctx, goal), obstacle, nil
}

// keep returns the plan of the goal's Meanwhile, or nil if there is none that can be run.
func (r *Runs) keep(ctx context.Context, goal Goal) *engine.Change {
	if goal.Meanwhile != nil {
		if kept, err := r.plan(ctx, goal.Meanwhile); err == nil && kept.Findings.Err() == nil {
			return kept
		}
	}
	return nil
}

// plan returns once every kind in the plan is watched.
func (r *Runs) plan(ctx context.Context, makePlan func(context.Context) (*engine.Change, error)) (*engine.Change, error) {
	change, err := makePlan(ctx)
	if err != nil || change.Plans[0].Release == nil {
		return change, err
	}
	cluster, err := r.manager.Kube.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	var kinds []Kind
	for _, entry := range change.Plans[0].Inventory {
		if !slices.ContainsFunc(kinds, func(k Kind) bool { return k.Name == entry.Kind && k.Resource.Group == entry.Group }) {
			for _, place := range plan.Locate(cluster, entry.Ref) {
				kinds = append(kinds, Kind{Name: place.Kind, Resource: place.Resource})
			}
		}
	}
	began, err := r.watcher.Watch(ctx, kinds...)
	if err == nil && began && change.Plans[0].Record.Latest() != nil {
		// What was deleted between the plan and the watch would never be heard of.
		return makePlan(ctx)
	}
	return change, err
}

// Forget stops work on an install. The next Converge begins afresh.
func (r *Runs) Forget(id release.ID) {
	r.mu.Lock()
	j := r.jobs[id]
	delete(r.jobs, id)
	r.mu.Unlock()
	if j != nil && j.stop != nil {
		j.stop()
	}
}

// Pursues reports whether the goal of an install has that key.
func (r *Runs) Pursues(id release.ID, key string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.jobs[id] != nil && r.jobs[id].key == key
}

// Working reports whether any install is being planned, written or waited for.
func (r *Runs) Working() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, j := range r.jobs {
		if j.busy || j.progress.Stage == Waiting {
			return true
		}
	}
	return false
}

// Retry ends the pause of the refused installs in a namespace, or in all if that
// is empty, because something that may have stood in their way has changed.
func (r *Runs) Retry(namespace string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, j := range r.jobs {
		if j.report().Stage == Refused && (namespace == "" || namespace == id.Namespace) {
			r.hurry(id)
		}
	}
}

// Hurry has an install looked at now, and ends its pause if its goal was refused or could not be planned.
func (r *Runs) Hurry(id release.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hurry(id)
}

func (r *Runs) hurry(id release.ID) {
	if j := r.jobs[id]; j != nil {
		if j.hurried = true; j.progress.Stage == Refused {
			j.progress.Again = time.Now()
		}
	}
	r.trigger.Add(id.Namespace, id.Name)
}
