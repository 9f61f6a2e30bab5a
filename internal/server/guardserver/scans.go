package guardserver

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/klog/v2"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
)

const (
	// Each scan has a page of objects in memory. Large kinds have a queue of their own, so that they delay no small one.
	smallScans, largeScans = 4, 2
	// maxKept bounds the scans that have outlasted their request.
	maxKept = 8
	// keptFor is how long such a scan may run, and then wait for the request to be sent again. GitOps tools retry within minutes.
	keptFor = time.Hour
)

var (
	errStillChecking = errors.New("still checking")
	errBusy          = errors.New("too many checks are under way")
)

// scans judges changes by the stored objects. A scan that outlasts its request is kept for the retry.
type scans struct {
	life         context.Context //nolint:containedctx // scans outlive their requests
	client       *kube.Client
	small, large chan struct{}

	mu   sync.Mutex
	kept map[change]*scan
}

// change identifies one change to one state of a CRD.
type change [sha256.Size]byte

func changeOf(live, next *versions.CRD) change {
	text, _ := json.Marshal([]any{live.UID, live.Generation, live.Status.StoredVersions, next.Spec}) // All of it was decoded from JSON.
	return sha256.Sum256(text)
}

// scan is one pass over a CRD's objects.
type scan struct {
	stop context.CancelFunc
	// outlasted is closed once the scan is kept, and done once found and err are set.
	outlasted, done chan struct{}
	found           finding.List
	err             error

	// late judges the objects that have been written since the scan began, so that a kept verdict stays true.
	late    func() *check.Judge
	written atomic.Bool
	// lost means that such a write may have been missed.
	lost atomic.Bool
	// reported means that a request has been refused with this verdict.
	reported atomic.Bool
}

func newScans(life context.Context, client *kube.Client) *scans {
	return &scans{life: life, client: client, small: make(chan struct{}, smallScans), large: make(chan struct{}, largeScans), kept: map[change]*scan{}}
}

// verdict returns errStillChecking or errBusy if ctx ends first. refuses says whether some findings will refuse the request.
func (s *scans) verdict(ctx context.Context, live, next *versions.CRD, refuses func(finding.List) bool) (finding.List, error) {
	id := sync.OnceValue(func() change { return changeOf(live, next) })
	current := s.resume(id)
	fresh := current == nil
	if fresh {
		current = s.start(live, next)
	}
	select {
	case <-current.done:
	case <-ctx.Done():
		if fresh {
			return nil, s.keep(id(), current)
		}
		return nil, errStillChecking
	}
	if fresh {
		current.stop()
		return current.found, current.err
	}
	if current.lost.Load() {
		return nil, errStillChecking
	}
	found := current.found
	if !refuses(found) {
		found = slices.Concat(found, current.late().Findings().Blocking()).Sorted()
	}
	// An error may pass, so it too is reported once.
	current.reported.Store(current.err != nil || refuses(found))
	return found, current.err
}

// resume returns the kept scan of a change, unless that is out of date. A refusal is, once it has been reported and someone may have acted on it.
func (s *scans) resume(id func() change) *scan {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.kept) == 0 {
		return nil
	}
	kept := s.kept[id()]
	if kept != nil && (kept.lost.Load() || kept.reported.Load() && (kept.written.Load() || kept.err != nil)) {
		kept.stop()
		delete(s.kept, id())
		return nil
	}
	return kept
}

// keep makes room by dropping a verdict, but never a scan that is still running.
func (s *scans) keep(id change, unfinished *scan) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.kept[id] != nil {
		unfinished.stop()
		return errStillChecking
	}
	for other, kept := range s.kept {
		if kept.lost.Load() || len(s.kept) == maxKept && kept.finished() {
			kept.stop()
			delete(s.kept, other)
		}
	}
	if len(s.kept) == maxKept {
		unfinished.stop()
		return errBusy
	}
	s.kept[id] = unfinished
	close(unfinished.outlasted)
	return errStillChecking
}

func (c *scan) finished() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (s *scans) start(live, next *versions.CRD) *scan {
	ctx, stop := context.WithTimeout(s.life, keptFor)
	c := &scan{stop: stop, outlasted: make(chan struct{}), done: make(chan struct{})}
	c.late = sync.OnceValue(func() *check.Judge { return check.NewJudge(live, next) })
	go func() {
		defer close(c.done)
		// What cannot be measured has no objects yet, or fails the scan in a way that the scan explains.
		extent, _ := objects.Measure(ctx, s.client, live)
		go s.follow(ctx, c, live, extent.ResourceVersion)
		queue := s.large
		if extent.OnePage || extent.ResourceVersion == "" {
			queue = s.small
		}
		select {
		case queue <- struct{}{}:
			defer func() { <-queue }()
			// A version that the last change added may not be found yet.
			c.err = kube.RetryIf(ctx, apierrors.IsNotFound, func() (err error) {
				c.found, err = migrate.ScanForeign(ctx, s.client, live, next)
				return err
			})
		case <-ctx.Done():
			c.err = context.Cause(ctx)
		}
	}()
	return c
}

// follow judges the writes since a scan began, once it is kept. The server's history reaches back further than a request lasts.
func (s *scans) follow(ctx context.Context, c *scan, live *versions.CRD, since string) {
	context.AfterFunc(ctx, func() { c.lost.Store(true) })
	select {
	case <-c.outlasted:
	case <-ctx.Done():
		return
	}
	for _, version := range c.late().Versions() {
		go func() {
			err := objects.Follow(ctx, s.client, live, version, since, func(object *unstructured.Unstructured) error {
				if c.written.Store(true); object == nil {
					return nil
				}
				return c.late().Add(ctx, object)
			})
			if c.lost.Store(true); ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Cannot keep a verdict up to date", "crd", live.Name)
			}
			c.stop()
		}()
	}
}
