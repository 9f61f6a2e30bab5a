package migrate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	"github.com/davit-k8s/davit/internal/crd/fence"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
)

const (
	pollEvery = 50 * time.Millisecond
	// discoveryTimeout bounds the wait for a server to advertise a new storage version.
	discoveryTimeout = time.Minute
)

// ErrChanged means that someone changed a CRD under a run, which then gave up no version.
var ErrChanged = errors.New("the CRD was changed by someone else during the run")

// Migrate stores every object in the CRD's storage version, and only then trims
// status.storedVersions. It does not judge what that loses: Scan does. The
// managedFields entries of the versions in leaving are repaired in the same
// writes. With one stored version it takes no lock and writes nothing.
func (m *Migrator) Migrate(ctx context.Context, name string, leaving ...string) error {
	crd, err := Get(ctx, m.Client, name)
	if err != nil || len(versions.Stale(crd)) == 0 {
		return err
	}
	return m.locked(ctx, name, func(ctx context.Context) error {
		return m.migrate(ctx, name, versions.Storage(crd), leaving)
	})
}

// migrate starts over after a change that leaves storage in target, such as a
// new CA bundle: storage may have moved away and back.
func (m *Migrator) migrate(ctx context.Context, name, target string, leaving []string) error {
	const attempts = 3
	for range attempts {
		crd, err := m.awaitIdle(ctx, name)
		switch {
		case err != nil:
			return err
		case versions.Storage(crd) != target:
			return fmt.Errorf("migrate %s to %s: %w: its storage version is now %s\nFind what applies the CRD, then run again.", name, target, ErrChanged, versions.Storage(crd))
		case len(versions.Stale(crd)) == 0:
			return nil
		}
		m.report(name, 0, 0, "waiting for the API servers to switch")
		switch proven, err := fence.Barrier(ctx, m.Client, crd); {
		case apierrors.IsConflict(err) || err == nil && !equality.Semantic.DeepEqual(proven.Spec, crd.Spec):
			continue
		case err != nil:
			return err
		default:
			crd = proven
		}
		if err := m.rewrite(ctx, crd, leaving); err != nil {
			return err
		}
		if err := m.trim(ctx, crd); !errors.Is(err, ErrChanged) {
			return err
		}
	}
	return fmt.Errorf("migrate %s: %w, %d times over\nRun again when it is left alone.", name, ErrChanged, attempts)
}

// awaitIdle returns the CRD once the cluster's own migrator is not at work on it.
func (m *Migrator) awaitIdle(ctx context.Context, name string) (*versions.CRD, error) {
	for {
		crd, err := Get(ctx, m.Client, name)
		if err != nil || !apihelpers.IsCRDConditionTrue(crd, "StorageMigrating") {
			return crd, err
		}
		m.report(name, 0, 0, "waiting for the cluster's own migration to end")
		if err := kube.Pause(ctx, time.Second); err != nil {
			return nil, fmt.Errorf("wait for the cluster to finish migrating %s: %w", name, err)
		}
	}
}

func (m *Migrator) rewrite(ctx context.Context, crd *versions.CRD, leaving []string) error {
	s, err := m.newSweep(crd, leaving)
	if err != nil {
		return err
	}
	if err := m.settle(ctx, crd); err != nil {
		return err
	}
	total, err := objects.Count(ctx, m.Client, crd)
	if err != nil {
		return err
	}
	if m.ViaCluster {
		// The cluster's writes would erase managedFields that name a removed version.
		if _, err := s.pass(ctx, s.needsRepair); err != nil {
			return err
		}
		return m.delegate(ctx, crd)
	}
	s.progress = func(done int) {
		m.report(crd.Name, done, max(done, total), "rewriting objects in %s", versions.Storage(crd))
	}
	return s.rewriteAll(ctx)
}

// settle waits until writes can be taken to follow the CRD on every server. The
// barrier and discovery each speak for one, and the delay is for the rest.
func (m *Migrator) settle(ctx context.Context, crd *versions.CRD) error {
	began := time.Now()
	err := kube.Poll(ctx, kube.Backoff(pollEvery, time.Second), func() (bool, error) {
		if m.advertised(ctx, crd) {
			return true, nil
		}
		if now, err := Get(ctx, m.Client, crd.Name); err != nil || now.Generation != crd.Generation {
			// If it has changed, the trim will refuse, and say why.
			return true, err
		}
		if time.Since(began) > discoveryTimeout {
			return false, fmt.Errorf("the API server does not yet advertise %s as the storage version of %s\nCheck its health and run again.", versions.Storage(crd), crd.Name)
		}
		return false, nil
	})
	if err != nil {
		return err
	}
	// Where one server is slow to follow, so may the rest be.
	return kube.Pause(ctx, max(cmp.Or(m.Settle, time.Second), time.Since(began)))
}

// advertised asks about every served version. When storage has moved away and back,
// a server that has seen neither move names the right one, and has both still to make.
func (m *Migrator) advertised(ctx context.Context, crd *versions.CRD) bool {
	if slices.ContainsFunc(versions.Served(crd), func(version string) bool { return !m.advertisedIn(ctx, crd, version) }) {
		return false
	}
	// What serves the objects learns of a change apart from discovery.
	_, err := objects.First(ctx, m.Client, crd, 1)
	return !apierrors.IsNotFound(err)
}

func (m *Migrator) advertisedIn(ctx context.Context, crd *versions.CRD, version string) bool {
	resources, err := discovery.NewDiscoveryClient(m.Client.Typed.Discovery().RESTClient()).ServerResourcesForGroupVersionWithContext(ctx, versions.APIVersion(crd, version))
	if err != nil {
		return false
	}
	sum := sha256.Sum256([]byte(versions.APIVersion(crd, versions.Storage(crd)) + "/" + crd.Spec.Names.Kind))
	want := base64.StdEncoding.EncodeToString(sum[:8])
	return slices.ContainsFunc(resources.APIResources, func(r metav1.APIResource) bool {
		return r.Name == crd.Spec.Names.Plural && (r.StorageVersionHash == want || r.StorageVersionHash == "")
	})
}

// trim leaves only the storage version in storedVersions, if the CRD is still
// the one that the objects were rewritten under. The server checks none of this.
func (m *Migrator) trim(ctx context.Context, swept *versions.CRD) error {
	return kube.RetryOnConflict(ctx, func() error {
		crd, err := Get(ctx, m.Client, swept.Name)
		if err != nil {
			return err
		}
		if crd.UID != swept.UID || crd.Generation != swept.Generation {
			return ErrChanged
		}
		crd.Status.StoredVersions = []string{versions.Storage(crd)}
		if _, err := m.Client.CRDs.UpdateStatus(ctx, crd, metav1.UpdateOptions{FieldManager: FieldManager}); err != nil {
			return fmt.Errorf("trim the stored versions of %s: %w", crd.Name, err)
		}
		return nil
	})
}

// NeedsRepair reports whether any object's managedFields name a version in
// leaving, or one that the CRD lacks. It reads only metadata, up to the first such object.
func NeedsRepair(ctx context.Context, c *kube.Client, crd *versions.CRD, leaving ...string) (bool, error) {
	w := writer{crd: crd, leaving: leaving}
	for object, err := range objects.AllMeta(ctx, c, crd) {
		if err != nil || w.needsRepair(object) {
			return err == nil, err
		}
	}
	return false, nil
}

// RepairManagedFields moves to the storage version the managedFields entries
// that name a version in leaving, or one that the CRD lacks. Once a version is
// removed, such an entry fails every server-side apply. Clients add entries for
// as long as the version is served, so call it again after the removal.
func (m *Migrator) RepairManagedFields(ctx context.Context, name string, leaving ...string) error {
	crd, err := Get(ctx, m.Client, name)
	if err != nil {
		return err
	}
	s, err := m.newSweep(crd, leaving)
	if err != nil {
		return err
	}
	s.progress = func(done int) { m.report(name, done, 0, "repairing managedFields") }
	_, err = s.pass(ctx, s.needsRepair)
	return err
}
