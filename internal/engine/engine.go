// Package engine makes a cluster match Releases: observe, plan, apply, record.
// The command line and the controller both go through it, so ownership, CRD safety, ordering, waiting
// and pruning exist once.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/relocate"
)

// Engine works on one cluster, with the records in one namespace.
type Engine struct {
	client    *kube.Client
	namespace string
	records   *record.Store
	mirrors   relocate.Rules
}

// New returns an engine. An empty recordNamespace means kube.SystemNamespace.
func New(client *kube.Client, recordNamespace string) *Engine {
	namespace := cmp.Or(recordNamespace, kube.SystemNamespace)
	return &Engine{client: client, namespace: namespace, records: record.NewStore(client, namespace)}
}

// Mirrored returns an engine whose plans make workloads pull from mirrors.
func (e *Engine) Mirrored(rules relocate.Rules) *Engine {
	mirrored := *e
	mirrored.mirrors = rules
	return &mirrored
}

// ErrNotInstalled is wrapped by the error for an install that does not exist.
var ErrNotInstalled = errors.New("not installed")

func notInstalled(id release.ID) error {
	return fmt.Errorf("%s is %w in namespace %s", id.Name, ErrNotInstalled, id.Namespace)
}

// List returns the record of every install. Each has a latest revision. A
// record that cannot be read is in the second result.
func (e *Engine) List(ctx context.Context) (records []*record.Record, unreadable []error, err error) {
	return e.records.List(ctx)
}

// Record returns an install's record, which has a latest revision.
func (e *Engine) Record(ctx context.Context, id release.ID) (*record.Record, error) {
	r, err := e.records.Get(ctx, id)
	if err == nil && r.Latest() == nil {
		return nil, notInstalled(id)
	}
	return r, err
}

// Running reports whether a run is working on an install now.
func (e *Engine) Running(ctx context.Context, id release.ID) (bool, error) {
	return e.records.Running(ctx, id)
}

// Locked reports whether a run, living or dead, has an install's lock.
func (e *Engine) Locked(ctx context.Context, id release.ID) bool {
	return e.records.Holder(ctx, id) != ""
}

// ClearLocks deletes the locks that dead runs have left on installs with a word in their name or namespace.
// It is for a command that finds its installs by their records, which a removal deletes before the locks.
func (e *Engine) ClearLocks(ctx context.Context, word string, waiting func(holder string)) error {
	return e.records.ClearLocks(ctx, word, waiting)
}

// Release returns what a revision of an install consisted of.
func (e *Engine) Release(ctx context.Context, id release.ID, revision *record.Revision) (*release.Release, error) {
	return e.records.Release(ctx, id, revision)
}
