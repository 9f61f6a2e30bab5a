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
	"github.com/davit-k8s/davit/internal/manifest"
)

// Saved is a backup that this run has written, and keeps up to date until it has
// done what the backup was for. It is safe for concurrent use.
type Saved struct {
	path string
	seed maphash.Seed

	mu     sync.RWMutex
	states map[types.UID]state
}

// state is the moment at which an object was saved.
type state struct {
	resourceVersion string
	// edit is a hash that changes with all but the status.
	edit uint64
}

// Open reads a backup through.
func Open(path string) (*Saved, error) {
	s := &Saved{path: path, seed: maphash.MakeSeed(), states: map[types.UID]state{}}
	for e, err := range read(path) {
		if err != nil {
			return nil, err
		}
		if e.object != nil && !e.isView {
			s.states[e.object.GetUID()] = s.stateOf(e.object)
		}
	}
	return s, nil
}

func (s *Saved) stateOf(object metav1.Object) state {
	return state{object.GetResourceVersion(), maphash.String(s.seed, fmt.Sprintf("%d %q %q", object.GetGeneration(), object.GetLabels(), object.GetAnnotations()))}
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

func (s *Saved) update(ctx context.Context, c *kube.Client, crd *versions.CRD, withNew bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &refresher{Saved: s, client: c, crd: crd, changed: map[types.UID]state{}, added: map[types.NamespacedName]bool{}}
	for object, err := range objects.AllMeta(ctx, c, crd) {
		if err != nil {
			return err
		}
		switch was, saved := s.states[object.UID]; {
		case object.DeletionTimestamp != nil:
			// It is being taken apart.
		case saved && was.resourceVersion != object.ResourceVersion:
			r.changed[object.UID] = was
		case !saved && withNew:
			r.added[keyOf(object)] = true
		}
	}
	if len(r.changed)+len(r.added) == 0 {
		return nil
	}
	temp, err := writeBeside(s.path, func(out io.Writer) error { return r.copy(ctx, out) })
	if err == nil {
		defer os.Remove(temp)
		err = os.Rename(temp, s.path)
	}
	if err != nil {
		return fmt.Errorf("bring the backup %s up to date: %w", s.path, err)
	}
	syncFolder(filepath.Dir(s.path))
	maps.Copy(s.states, r.changed)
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

	encoder *json.Encoder
	objects int
}

func (r *refresher) copy(ctx context.Context, out io.Writer) error {
	file, err := os.Open(r.path)
	if err != nil {
		return err
	}
	defer file.Close()
	r.encoder = newEncoder(out)
	within := false
	for raw, err := range manifest.Stream(r.path, file, manifest.Strict) {
		var rec record
		if err == nil {
			err = raw.Unmarshal(&rec)
		}
		switch {
		case err != nil:
		case rec.CRD != nil:
			within = rec.CRD.Name == r.crd.Name
			if err = r.write(rec); err == nil && within {
				err = r.add(ctx, rec.CRD)
			}
		case within && rec.End == nil:
			err = r.renew(ctx, rec)
		default:
			err = r.write(rec)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *refresher) write(rec record) error {
	if rec.Object != nil {
		r.objects++
	}
	if rec.End != nil {
		rec.End.Objects = r.objects
	}
	return r.encoder.Encode(rec)
}

// add writes the new objects, in the versions in which the rest were saved.
func (r *refresher) add(ctx context.Context, saved *versions.CRD) error {
	for key := range r.added {
		for i, version := range savedVersions(saved) {
			live, err := r.get(ctx, version, key)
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
	live, err := r.get(ctx, was.GroupVersionKind().Version, keyOf(&was))
	if err != nil {
		return err
	}
	if live == nil || live.GetUID() != was.UID || live.GetDeletionTimestamp() != nil {
		return r.write(rec)
	}
	return r.save(live, rec.View != nil)
}

func (r *refresher) get(ctx context.Context, version string, key types.NamespacedName) (live *unstructured.Unstructured, err error) {
	err = kube.Retry(ctx, func() (err error) {
		live, err = r.client.Get(ctx, versions.Resource(r.crd, version), key.Namespace, key.Name)
		return err
	})
	return live, err
}

func (r *refresher) save(live *unstructured.Unstructured, isView bool) error {
	rec, err := recordOf(live, isView)
	if err != nil {
		return err
	}
	if !isView {
		r.changed[live.GetUID()] = r.stateOf(live)
	}
	return r.write(rec)
}
