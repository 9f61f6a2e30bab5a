package backup

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/kube"
)

// Object is where to find an object of any kind.
type Object struct {
	Resource        schema.GroupVersionResource
	Namespace, Name string
}

// includedKey names an included object, whatever version it is read in.
func includedKey(resource schema.GroupResource, object metav1.Object) string {
	return resource.String() + " " + objects.Name(object)
}

// Include adds objects of any kind to the backup, as they are now. One that is
// gone is skipped, and one that has changed since it was saved is saved again.
// The file is replaced whole or not at all.
func (s *Saved) Include(ctx context.Context, c *kube.Client, wanted ...Object) error {
	// The reads are under the lock too, or an older state could replace a newer.
	s.mu.Lock()
	defer s.mu.Unlock()
	live, err := readAll(ctx, c, wanted)
	if err != nil {
		return err
	}
	records, versions := map[string]record{}, map[string]string{}
	refreshers := map[string]*refresher{}
	for at, object := range live {
		resource := at.Resource.GroupResource()
		if crd := s.crds[resource.String()]; crd != nil {
			// It belongs with the other objects of its CRD, or a restore would meet it twice.
			if refreshers[crd.Name] == nil {
				refreshers[crd.Name] = s.newRefresher(c, crd)
			}
			refreshers[crd.Name].consider(object, true)
			continue
		}
		key := includedKey(resource, object)
		// An object that is being taken apart has less to give than its earlier state.
		if was, saved := s.included[key]; saved && (was == object.GetResourceVersion() || object.GetDeletionTimestamp() != nil) {
			continue
		}
		text, err := json.Marshal(object.Object)
		if err != nil {
			return err
		}
		records[key], versions[key] = record{Included: text, Resource: resource.Resource}, object.GetResourceVersion()
	}
	for _, r := range refreshers {
		if err := r.commit(ctx); err != nil {
			return err
		}
	}
	if len(records) == 0 {
		return nil
	}
	if err := s.replace(func(out io.Writer) error { return s.copyWith(out, records) }); err != nil {
		return err
	}
	maps.Copy(s.included, versions)
	return nil
}

// get returns nil for an object that does not exist, and retries a read that fails for a moment.
func get(ctx context.Context, c *kube.Client, resource schema.GroupVersionResource, namespace, name string) (live *unstructured.Unstructured, err error) {
	err = kube.Retry(ctx, func() (err error) {
		live, err = c.Get(ctx, resource, namespace, name)
		return err
	})
	return live, err
}

// readAll returns those of the objects that exist.
func readAll(ctx context.Context, c *kube.Client, wanted []Object) (map[Object]*unstructured.Unstructured, error) {
	var mu sync.Mutex
	found := map[Object]*unstructured.Unstructured{}
	err := kube.Each(ctx, wanted, func(ctx context.Context, at Object) error {
		live, err := get(ctx, c, at.Resource, at.Namespace, at.Name)
		if err != nil {
			return fmt.Errorf("back up %s %s: %w", at.Resource.GroupResource(), strings.TrimPrefix(at.Namespace+"/"+at.Name, "/"), err)
		}
		mu.Lock()
		defer mu.Unlock()
		if live != nil {
			found[at] = live
		}
		return nil
	})
	return found, err
}

// copyWith copies the backup with records of included objects, each in place of any namesake.
func (s *Saved) copyWith(out io.Writer, records map[string]record) error {
	encoder, kept := newEncoder(out), 0
	return eachRecord(s.path, func(rec record) error {
		switch {
		case rec.Format != "":
			rec.Version = formatWithIncluded
		case rec.Included != nil:
			var was objects.Meta
			if err := json.Unmarshal(rec.Included, &was); err != nil {
				return err
			}
			resource := schema.GroupResource{Group: was.GroupVersionKind().Group, Resource: rec.Resource}
			if _, replaced := records[includedKey(resource, &was)]; replaced {
				return nil
			}
			kept++
		case rec.End != nil:
			for _, key := range slices.Sorted(maps.Keys(records)) {
				if err := encoder.write(records[key]); err != nil {
					return err
				}
			}
			rec.End.Included = kept + len(records)
		}
		return encoder.write(rec)
	})
}
