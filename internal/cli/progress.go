package cli

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
)

// apply applies a plan, and shows how that goes.
func (a *app) apply(ctx context.Context, cluster *ops.Cluster, plan *ops.Plan) (*ops.Result, error) {
	defer a.log.Live()
	if plan.Runs() && len(plan.Installs) > 0 {
		shown := startLanes(a.log, plan.Installs)
		defer shown.stop()
		a.lanes.Store(shown)
		defer a.lanes.Store(nil)
	}
	return cluster.Apply(ctx, plan)
}

// report shows one event of any operation.
func (a *app) report(event progress.Event) {
	switch shown := a.lanes.Load(); {
	case shown != nil && event.Install != release.ID{}:
		shown.report(event)
	case event.Kind == progress.Working:
		a.activity.report(event.Message, event.Done, event.Total)
	case event.Kind == progress.Busy && event.Message == "":
		a.log.Live()
	case event.Kind == progress.Busy:
		a.log.Live(term.Faint.Of(event.Message))
	default:
		a.log.Printf("%s\n", words(event.Message, event.Remedy.Word(a.wording())))
	}
}

// activity shows what is being done: in place on a terminal, and otherwise
// as a line for each new activity and every few seconds.
type activity struct {
	log *term.Writer

	mu    sync.Mutex
	doing string
	shown time.Time
}

func (p *activity) report(doing string, done, total int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	every := 5 * time.Second
	if p.log.Terminal() {
		every = 100 * time.Millisecond
	}
	if doing == p.doing && time.Since(p.shown) < every && (done != total || total == 0) {
		return
	}
	p.doing, p.shown = doing, time.Now()
	switch {
	case total > 0:
		doing = fmt.Sprintf("%s: %d of %d", doing, done, total)
	case done > 0:
		doing = fmt.Sprintf("%s: %d", doing, done)
	}
	if p.log.Terminal() {
		p.log.Live(term.Plain.Of(doing))
	} else {
		p.log.Printf("%s\n", doing)
	}
}
