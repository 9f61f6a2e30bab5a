// Package migrate moves the objects of a CRD between versions and retires the
// old ones. Every step can be repeated, so a run that was killed is finished by
// the next.
package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/crd/consent"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/remedy"
)

// FieldManager is the manager of this package's writes. It is not the engine's,
// so that an apply leaves the record of overrides alone.
const FieldManager = "davit-crd"

// Migrator changes the versions of CRDs in one cluster. Only Client is required.
type Migrator struct {
	Client *kube.Client
	// LockNamespace contains the CRDs' locks. Empty means kube.SystemNamespace.
	LockNamespace string
	// ViaCluster hands the rewriting to the cluster's StorageVersionMigration API.
	ViaCluster bool
	// Settle is how long API servers are given to notice a changed CRD. Zero means a second.
	Settle time.Duration
	// Progress, if set, is called as work advances, never concurrently for one CRD.
	Progress func(Progress)
	// Checked, if set, is called once a plan that drops fields has been judged
	// again and no client can set them any more. It is the moment to catch a backup up.
	Checked func(ctx context.Context, crd *versions.CRD) error
	// Saving is called before a conversion writes an object, so that the backup has it as it is. Only a conversion needs it.
	Saving func(ctx context.Context, crd *versions.CRD, object metav1.Object) error
}

// Progress is what a run is doing.
type Progress struct {
	CRD string
	// Doing is a phrase such as "rewriting objects in v2".
	Doing string
	// Done and Total count objects. Both are zero for a step that is not counted.
	Done, Total int
}

func (m *Migrator) report(crd string, done, total int, format string, args ...any) {
	if m.Progress != nil {
		m.Progress(Progress{CRD: crd, Doing: fmt.Sprintf(format, args...), Done: done, Total: total})
	}
}

// Get returns a live CRD.
func Get(ctx context.Context, c *kube.Client, name string) (crd *versions.CRD, err error) {
	err = kube.Retry(ctx, func() (err error) {
		crd, err = c.CRDs.Get(ctx, name, metav1.GetOptions{})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read CRD %s: %w", name, err)
	}
	return crd, nil
}

// List returns every live CRD, by name.
func List(ctx context.Context, c *kube.Client) ([]*versions.CRD, error) {
	// Schemas run to megabytes, so pages are short.
	options := metav1.ListOptions{Limit: 50}
	var crds []*versions.CRD
	for {
		page, err := c.CRDs.List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("list the CRDs: %w", err)
		}
		for i := range page.Items {
			crds = append(crds, &page.Items[i])
		}
		if options.Continue = page.Continue; page.Continue == "" {
			return crds, nil
		}
	}
}

// LockName names the Lease that a CRD's migration holds.
func LockName(crd string) string {
	if name := "crd." + crd; len(name) <= validation.DNS1123SubdomainMaxLength {
		return name
	}
	return crd
}

// ClearLocks removes the locks of runs that were killed with nothing left to do.
func (m *Migrator) ClearLocks(ctx context.Context, crds ...*versions.CRD) error {
	names := make([]string, len(crds))
	for i, crd := range crds {
		names[i] = LockName(crd.Name)
	}
	var reporting sync.Mutex
	return m.Client.ClearLocks(ctx, cmp.Or(m.LockNamespace, kube.SystemNamespace), names, func(holder string) {
		reporting.Lock()
		defer reporting.Unlock()
		m.report("", 0, 0, "waiting to see whether another run has stopped, and left its lock: %s", holder)
	})
}

// locked runs work under the CRD's lock.
func (m *Migrator) locked(ctx context.Context, name string, work func(context.Context) error) error {
	lock, err := m.Client.Lock(ctx, cmp.Or(m.LockNamespace, kube.SystemNamespace), LockName(name), func(holder string) {
		m.report(name, 0, 0, "waiting for the lock that %s has", holder)
	})
	if err != nil {
		return err
	}
	defer lock.Release()
	err = work(lock.Context())
	if cause := context.Cause(lock.Context()); err != nil && errors.Is(cause, kube.ErrLockLost) {
		return fmt.Errorf("change CRD %s: %w", name, cause)
	}
	return err
}

// edit replaces a CRD with what change makes of it, unless that is the same.
func (m *Migrator) edit(ctx context.Context, name string, change func(*versions.CRD) (*versions.CRD, error)) error {
	return kube.RetryOnConflict(ctx, func() error {
		live, err := Get(ctx, m.Client, name)
		if err != nil {
			return err
		}
		edited, err := change(live)
		if err != nil || equality.Semantic.DeepEqual(live, edited) {
			return err
		}
		err = consent.Vouch(ctx, m.Client, live, FieldManager, func(resourceVersion string) error {
			edited.ResourceVersion = resourceVersion
			_, err := m.Client.CRDs.Update(ctx, edited, metav1.UpdateOptions{FieldManager: FieldManager})
			return err
		})
		if err != nil {
			return fmt.Errorf("update CRD %s: %w", name, err)
		}
		return nil
	})
}

func requireMigrated(crd *versions.CRD) error {
	if stale := versions.Stale(crd); len(stale) > 0 {
		return remedy.Add(fmt.Errorf("CRD %s still needs its conversion webhook for the objects stored in %s", crd.Name, stale[0]),
			"Run: %s", remedy.Davit("crd", "migrate", crd.Name))
	}
	return nil
}
