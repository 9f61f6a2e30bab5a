package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/apply"
	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/progress"
)

// readyTimeout is how long a run keeps its lock while it waits for something to become ready, and how long OLM gives an operator.
const readyTimeout = 5 * time.Minute

var runSeconds = sync.OnceValue(func() *prometheus.HistogramVec {
	return promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
		Name: "davit_run_duration_seconds", Help: "How long the runs that changed an install took, waits included.",
		Buckets: prometheus.ExponentialBuckets(0.25, 2, 12),
	}, []string{"operation", "result"})
})

// runner sees one plan through, apart from the workers: a lock or a migration may take minutes.
type runner struct {
	*Runs
	job         *job
	plan        *plan.Plan
	formerOwner *plan.Owner
}

func (r *runner) run(ctx context.Context) {
	began := time.Now()
	waits, rollBack, err := r.complete(ctx)
	if ctx.Err() != nil {
		// The next run finishes it, as after a kill.
		return
	}
	var undone bool
	if rollBack {
		failed := *r.plan
		failed.Options.Owner = cmp.Or(r.formerOwner, failed.Options.Owner)
		err = errors.Join(err, r.manager.Engine.Undo(ctx, &failed, engine.ApplyOptions{Timeout: readyTimeout}))
		current, unread := r.manager.Engine.Record(ctx, r.plan.Install)
		undone = unread == nil && current.Latest().Status == record.Deployed
	}
	if r.plan.Writes() {
		r.log(err, time.Since(began))
	}
	if failed, ok := errors.AsType[*apply.FailedError](err); ok {
		waits = []apply.Wait{failed.Wait}
	}
	r.publish(func(j *job) {
		j.busy, j.progress.Err, j.progress.Waits, j.progress.RolledBack = false, err, nil, undone
		switch {
		case err == nil:
			j.progress.Stage, j.progress.Again, j.failures = Done, r.firstRenewal(), 0
		case rollBack:
			// Each try rolls the operator twice.
			j.progress.Stage, j.progress.Again, j.seen = Failed, time.Now().Add(longestPause), nil
			if undone && j.obstacle == nil {
				// The pause is the goal's alone: what runs again is looked after from now on.
				j.obstacle = new(j.progress)
				j.progress.Again = time.Now()
			}
		case len(waits) > 0 && onlyReadiness(waits):
			j.progress.Stage, j.progress.Again, j.progress.Waits = Stalled, r.firstRenewal(), waits
		default:
			j.progress.Stage, j.progress.Waits = Failed, waits
			j.retryLater()
		}
	})
}

// complete returns the waits only if their time ran out.
func (r *runner) complete(ctx context.Context) (waits []apply.Wait, rollBack bool, err error) {
	run, err := r.manager.Engine.Start(ctx, r.plan, r.hear)
	if err != nil {
		return nil, false, err
	}
	defer run.Close()
	r.announceCosts()
	var expired <-chan time.Time
	for {
		r.slots <- struct{}{}
		waits, err = run.Advance()
		<-r.slots
		seen := stampsOf(run.Seen())
		r.mu.Lock()
		r.job.seen = seen
		r.mu.Unlock()
		if err != nil {
			return nil, run.Fail(err), err
		}
		if len(waits) == 0 {
			return nil, false, nil
		}
		// A migration takes as long as its objects need, and writes meanwhile.
		working := slices.ContainsFunc(waits, func(w apply.Wait) bool { return w.Background })
		if working {
			expired = nil
		} else if expired == nil {
			expired = time.After(readyTimeout)
		}
		r.publish(func(j *job) { j.busy, j.progress.Stage, j.progress.Waits = working, Waiting, waits })
		select {
		case <-run.Wake():
		case <-run.Done():
		case <-expired:
			err := &apply.StoppedError{Waits: waits, Cause: fmt.Errorf("%w after %s", engine.ErrTimeout, readyTimeout)}
			return waits, run.Fail(err), err
		}
		r.mu.Lock()
		r.job.busy = true
		r.mu.Unlock()
	}
}

// announceCosts raises an event on each object whose write costs someone a value or pods, since nobody need have read the plan.
func (r *runner) announceCosts() {
	for _, change := range r.plan.Changes {
		if live := r.plan.Live[change.Ref]; live != nil && len(change.Costs) > 0 {
			costs := strings.Join(change.Costs, "; ")
			r.manager.GetEventRecorder("davit").Eventf(live, nil, corev1.EventTypeWarning, "ChangeHasCost", "Reconcile", "%s by %s: %.900s", change.Action, r.plan.Install, costs)
			r.manager.GetLogger().Info("A change has a cost", "install", r.plan.Install.String(), "action", change.Action, "object", change.String(), "cost", costs)
		}
	}
}

// hear reports the wait for the install's lock, which comes before the run's own.
func (r *runner) hear(event progress.Event) {
	if event.Kind == progress.Locked {
		r.publish(func(j *job) { j.progress.Stage, j.progress.Waits = Waiting, []apply.Wait{{Message: event.Message}} })
	}
}

func (r *runner) publish(edit func(*job)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit(r.job)
	r.trigger.Add(r.plan.Install.Namespace, r.plan.Install.Name)
}

func (r *runner) firstRenewal() time.Time {
	if len(r.plan.Certificates) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(r.plan.Certificates, func(a, b certs.Issued) int { return a.RenewAt.Compare(b.RenewAt) }).RenewAt
}

func (r *runner) log(err error, took time.Duration) {
	operation, result := string(r.plan.Operation), "done"
	if !r.plan.Records {
		operation = "repair"
	}
	logger := r.manager.GetLogger().WithValues("install", r.plan.Install.String(), "operation", operation,
		"version", r.plan.To, "changes", len(r.plan.Changes), "seconds", took.Seconds())
	if err != nil {
		result = "failed"
		logger.Error(err, "Run failed")
	} else {
		logger.Info("Run finished")
	}
	runSeconds().WithLabelValues(operation, result).Observe(took.Seconds())
}
