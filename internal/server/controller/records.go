package controller

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

// Records follows the records of all installs, whoever manages them. It
// may lag: what is about to change an install asks the engine instead.
type Records struct {
	listeners []func(r *record.Record, gone bool)
	listed    toolscache.DoneChecker

	mu  sync.Mutex
	all map[string]*record.Record
}

// Listen adds a function that is told of each change. Call it before the manager starts.
func (r *Records) Listen(listener func(r *record.Record, gone bool)) {
	r.listeners = append(r.listeners, listener)
}

// List returns every record that can be read, by install.
func (r *Records) List(ctx context.Context) (map[release.ID]*record.Record, error) {
	if !toolscache.WaitFor(ctx, "", r.listed) {
		return nil, fmt.Errorf("list install records: %w", ctx.Err())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	records := map[release.ID]*record.Record{}
	for _, one := range r.all {
		records[one.Install] = one
	}
	return records, nil
}

// newRecords returns them, and the function that keeps them up to date.
func newRecords(client *kube.Client) (*Records, func(context.Context)) {
	r := &Records{all: map[string]*record.Record{}}
	_, informer := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
		ListerWatcher: toolscache.NewFilteredListWatchFromClient(client.Typed.CoreV1().RESTClient(), "secrets", kube.SystemNamespace,
			func(options *metav1.ListOptions) { options.LabelSelector = record.HeadLabel }),
		ObjectType: &corev1.Secret{},
		Handler: toolscache.ResourceEventHandlerFuncs{
			AddFunc:    func(head any) { r.note(head, false) },
			UpdateFunc: func(_, head any) { r.note(head, false) },
			DeleteFunc: func(head any) { r.note(head, true) },
		},
	})
	r.listed = informer.HasSyncedChecker()
	return r, informer.RunWithContext
}

func (r *Records) note(object any, gone bool) {
	if missed, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	head, _ := object.(*corev1.Secret)
	opened, err := record.Open(head)
	r.mu.Lock()
	if delete(r.all, head.Name); err == nil && !gone {
		r.all[head.Name] = opened
	}
	r.mu.Unlock()
	// A damaged record is reported by the plan that needs it.
	if err == nil {
		for _, listener := range r.listeners {
			listener(opened, gone)
		}
	}
}
