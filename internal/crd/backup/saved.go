package backup

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"io"
	"maps"
	"os"
	"path/filepath"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
)

// Saved is a backup that this run has written, and keeps up to date until it has
// done what the backup was for. It is safe for concurrent use.
type Saved struct {
	path string
	seed maphash.Seed
	crds map[string]*versions.CRD

	mu     sync.RWMutex
	states map[types.UID]state
	// included has the resourceVersion of each included object, by includedKey.
	included map[string]string
}

// state is the moment at which an object was saved.
type state struct {
	resourceVersion string
	// edit is a hash that changes with all but the status.
	edit uint64
	// pinned means that the run changes the object itself, so the backup keeps it as it was.
	pinned bool
}

// Open reads a backup through.
func Open(path string) (*Saved, error) {
	s := &Saved{path: path, seed: maphash.MakeSeed(), crds: map[string]*versions.CRD{}, states: map[types.UID]state{}, included: map[string]string{}}
	for e, err := range read(path) {
		switch {
		case err != nil:
			return nil, err
		case e.object == nil:
			s.crds[e.crd.Name] = e.crd
		case e.crd == nil:
			s.included[includedKey(e.resource.GroupResource(), e.object)] = e.object.GetResourceVersion()
		case !e.isView:
			s.states[e.object.GetUID()] = s.stateOf(e.object)
		}
	}
	return s, nil
}

// Covers reports whether a CRD is in the backup.
func (s *Saved) Covers(crd string) bool { return s.crds[crd] != nil }

func (s *Saved) stateOf(object metav1.Object) state {
	return state{resourceVersion: object.GetResourceVersion(), edit: maphash.String(s.seed, fmt.Sprintf("%d %q %q", object.GetGeneration(), object.GetLabels(), object.GetAnnotations()))}
}

// Has reports whether an object is in the backup, and whether that is as it was
// last edited. A newer status does not count: a controller may write one without end.
func (s *Saved) Has(object metav1.Object) (saved, current bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	was, saved := s.states[object.GetUID()]
	return saved, saved && was.edit == s.stateOf(object).edit
}

// Refresh saves again those of a CRD's objects that have changed since they were
// saved. The file is replaced whole or not at all.
func (s *Saved) Refresh(ctx context.Context, c *kube.Client, crd *versions.CRD) error {
	return s.update(ctx, c, crd, false)
}

// CatchUp is Refresh, and also saves the objects that have been created since.
func (s *Saved) CatchUp(ctx context.Context, c *kube.Client, crd *versions.CRD) error {
	return s.update(ctx, c, crd, true)
}

// Pin is for the moment before the run changes an object. The backup has the object as it was last edited, and keeps it so from then on.
func (s *Saved) Pin(ctx context.Context, c *kube.Client, crd *versions.CRD, object metav1.Object) error {
	if s.pin(object, false) {
		return nil
	}
	err := s.CatchUp(ctx, c, crd)
	s.pin(object, err == nil)
	return err
}

func (s *Saved) pin(object metav1.Object, anyway bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	was, saved := s.states[object.GetUID()]
	if was.pinned = was.pinned || anyway || saved && was.edit == s.stateOf(object).edit; was.pinned {
		s.states[object.GetUID()] = was
	}
	return was.pinned
}

func (s *Saved) update(ctx context.Context, c *kube.Client, crd *versions.CRD, withNew bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.newRefresher(c, crd)
	for object, err := range objects.AllMeta(ctx, c, crd) {
		if err != nil {
			return err
		}
		r.consider(object, withNew)
	}
	return r.commit(ctx)
}

// replace puts what fill writes in place of the file.
func (s *Saved) replace(fill func(io.Writer) error) error {
	temp, err := writeBeside(s.path, fill)
	if err == nil {
		defer os.Remove(temp)
		err = os.Rename(temp, s.path)
	}
	if err != nil {
		return fmt.Errorf("bring the backup %s up to date: %w", s.path, err)
	}
	syncFolder(filepath.Dir(s.path))
	return nil
}

func keyOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// refresher copies a backup, with the present state of some objects of one CRD.
type refresher struct {
	*Saved
	client  *kube.Client
	crd     *versions.CRD
	changed map[types.UID]state
	// added is the objects that the backup lacks. Each replaces any namesake that has been deleted.
	added map[types.NamespacedName]bool

	*encoder
}

func (s *Saved) newRefresher(c *kube.Client, crd *versions.CRD) *refresher {
	return &refresher{Saved: s, client: c, crd: crd, changed: map[types.UID]state{}, added: map[types.NamespacedName]bool{}}
}

// consider notes a live object if it must be saved.
func (r *refresher) consider(object metav1.Object, withNew bool) {
	switch was, saved := r.states[object.GetUID()]; {
	case object.GetDeletionTimestamp() != nil, was.pinned:
		// It is being taken apart, or converted.
	case saved && was.resourceVersion != object.GetResourceVersion():
		r.changed[object.GetUID()] = was
	case !saved && withNew:
		r.added[keyOf(object)] = true
	}
}

// commit saves the objects that were noted.
func (r *refresher) commit(ctx context.Context) error {
	if len(r.changed)+len(r.added) == 0 {
		return nil
	}
	if err := r.replace(func(out io.Writer) error { return r.copy(ctx, out) }); err != nil {
		return err
	}
	maps.Copy(r.states, r.changed)
	return nil
}

func (r *refresher) copy(ctx context.Context, out io.Writer) error {
	r.encoder = newEncoder(out)
	within := false
	return eachRecord(r.path, func(rec record) error {
		switch {
		case rec.CRD != nil:
			within = rec.CRD.Name == r.crd.Name
			if err := r.write(rec); err != nil || !within {
				return err
			}
			return r.add(ctx, rec.CRD)
		case within && (rec.Object != nil || rec.View != nil):
			return r.renew(ctx, rec)
		default:
			return r.write(rec)
		}
	})
}

// add writes the new objects, in the versions in which the rest were saved.
func (r *refresher) add(ctx context.Context, saved *versions.CRD) error {
	for key := range r.added {
		for i, version := range savedVersions(saved) {
			live, err := get(ctx, r.client, versions.Resource(r.crd, version), key.Namespace, key.Name)
			if err == nil && live != nil {
				err = r.save(live, i > 0)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// renew writes an object as it is now, or as it was if it has not changed or is going.
func (r *refresher) renew(ctx context.Context, rec record) error {
	text := rec.Object
	if rec.View != nil {
		text = rec.View
	}
	var was objects.Meta
	if err := json.Unmarshal(text, &was); err != nil || r.added[keyOf(&was)] {
		return err
	}
	if _, changed := r.changed[was.UID]; !changed {
		return r.write(rec)
	}
	live, err := get(ctx, r.client, versions.Resource(r.crd, was.GroupVersionKind().Version), was.Namespace, was.Name)
	if err != nil {
		return err
	}
	if live == nil || live.GetUID() != was.UID || live.GetDeletionTimestamp() != nil {
		return r.write(rec)
	}
	return r.save(live, rec.View != nil)
}

func (r *refresher) save(live *unstructured.Unstructured, isView bool) error {
	if !isView {
		r.changed[live.GetUID()] = r.stateOf(live)
	}
	return r.writeObject(live, isView)
}
