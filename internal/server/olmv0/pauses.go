package olmv0

import (
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/davit-k8s/davit/internal/server/controller"
)

// pauses spaces out the passes that look for what no event announces.
type pauses struct {
	mu  sync.Mutex
	all map[reconcile.Request]pause
}

type pause struct {
	count int
	until time.Time
}

// result asks for another pass after a growing pause if lagging, and at the latest at again, unless that is zero.
func (p *pauses) result(request reconcile.Request, lagging bool, again time.Time) reconcile.Result {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !lagging {
		delete(p.all, request)
		return controller.RequeueAfter(again)
	}
	// A pass that an event brought does not lengthen the pause.
	current := p.all[request]
	if now := time.Now(); !now.Before(current.until) {
		current = pause{current.count + 1, now.Add(controller.Pause(current.count))}
	}
	if p.all == nil {
		p.all = map[reconcile.Request]pause{}
	}
	p.all[request] = current
	return controller.RequeueAfter(again, current.until)
}
