package migrate

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"iter"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
)

const (
	// workers is about what one API server takes before it only queues.
	workers = 16
	// maxFailures ends a pass that is plainly being refused throughout.
	maxFailures = 50
	// maxPasses ends the search for stragglers among objects that never rest.
	maxPasses = 4
)

var errTooManyFailures = errors.New("too many failures")

// sweep writes the objects of a CRD, one pass over them at a time.
type sweep struct {
	writer
	// converter, if set, makes the writes.
	converter *converter
	progress  func(done int)

	seed maphash.Seed
	// proven has a hash of each state that earlier passes stored, sorted. At 8
	// bytes an object, it is all that a migration remembers.
	proven []uint64
}

func (m *Migrator) newSweep(crd *versions.CRD, leaving []string) (*sweep, error) {
	storage, through := versions.Storage(crd), versions.Readable(crd)
	if lost := check.Gap(crd, storage, through); through != "" && len(lost) > 0 {
		return nil, fmt.Errorf("CRD %s does not serve its storage version %s, and a write through %s would drop %s\nSet served: true on %s and run again.",
			crd.Name, storage, through, lost[0], storage)
	}
	return &sweep{
		writer:   writer{client: m.Client, crd: crd, version: through, leaving: leaving},
		progress: func(int) {},
		seed:     maphash.MakeSeed(),
	}, nil
}

func (s *sweep) hash(object *objects.Meta) uint64 {
	return maphash.String(s.seed, string(object.UID)+"/"+object.ResourceVersion)
}

func (s *sweep) unproven(object *objects.Meta) bool {
	_, found := slices.BinarySearch(s.proven, s.hash(object))
	return !found
}

// rewriteAll stores every object again. The first pass writes them all; later
// ones write those that others have touched since, in case that went through a
// server which had not yet switched, until a pass changes nothing.
func (s *sweep) rewriteAll(ctx context.Context) error {
	for pass := 1; pass <= maxPasses; pass++ {
		var changed int
		var err error
		if s.converter != nil && pass == 1 {
			// One list brings the objects whole, which spares a request for each.
			changed, err = passOver(ctx, s, objects.All(ctx, s.client, s.crd, s.version), func(*unstructured.Unstructured) bool { return true }, s.converter.convert)
		} else {
			changed, err = s.pass(ctx, s.unproven)
		}
		if err != nil || (changed == 0 && pass > 1) {
			return err
		}
		s.progress = func(int) {}
	}
	return nil
}

// pass rewrites the wanted objects, and returns how many the server stored anew.
func (s *sweep) pass(ctx context.Context, wanted func(*objects.Meta) bool) (changed int, err error) {
	write := s.rewrite
	if s.converter != nil {
		write = s.converter.reread
	}
	return passOver(ctx, s, objects.AllMeta(ctx, s.client, s.crd), wanted, write)
}

func passOver[T metav1.Object](ctx context.Context, s *sweep, all iter.Seq2[T, error], wanted func(T) bool,
	write func(context.Context, T) (*objects.Meta, error),
) (changed int, err error) {
	var (
		mu       sync.Mutex
		done     int
		proven   []uint64
		failures objects.Failures
	)
	err = objects.Each(ctx, all, workers, func(ctx context.Context, object T) error {
		if !wanted(object) {
			return nil
		}
		stored, err := write(ctx, object)
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if kube.Unreachable(err) {
			// That is no verdict on this object, and the caller may outwait it.
			return fmt.Errorf("rewrite %s: %w", s.describe(object), err)
		}
		if err != nil && failures.Add(s.describe(object), err) >= maxFailures {
			return errTooManyFailures
		}
		mu.Lock()
		defer mu.Unlock()
		if err == nil && stored != nil {
			proven = append(proven, s.hash(stored))
			if stored.ResourceVersion != object.GetResourceVersion() {
				changed++
			}
		}
		done++
		s.progress(done)
		return nil
	})
	if err != nil && !errors.Is(err, errTooManyFailures) {
		return changed, err
	}
	s.proven = append(s.proven, proven...)
	slices.Sort(s.proven)
	return changed, failures.Err(fmt.Sprintf("not every object of %s could be rewritten, so no version was given up", s.crd.Name))
}
