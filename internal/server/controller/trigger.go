package controller

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/davit-k8s/davit/internal/kube"
)

// Trigger is a controller's source for whatever is not an event of the manager's cache.
type Trigger struct {
	// Gather is how long a request waits for others of the same name to join it.
	Gather time.Duration

	mu    sync.Mutex
	queue workqueue.TypedRateLimitingInterface[reconcile.Request]
	early []reconcile.Request
}

// Start implements source.Source.
func (t *Trigger) Start(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, request := range t.early {
		queue.Add(request)
	}
	t.queue, t.early = queue, nil
	return nil
}

// Add asks for a reconcile. It never blocks.
func (t *Trigger) Add(namespace, name string) {
	request := reconcile.Request{NamespacedName: types.NamespacedName{Namespace: namespace, Name: name}}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queue == nil {
		t.early = append(t.early, request)
	} else {
		t.queue.AddAfter(request, t.Gather)
	}
}

// String names the trigger in controller-runtime's logs.
func (t *Trigger) String() string { return "trigger" }

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 5 * time.Minute
)

// Pause is how long to wait after so many failures in a row, for what no watch announces.
func Pause(failures int) time.Duration {
	return kube.PauseAfter(failures, kube.Backoff(firstPause, longestPause))
}
