package catalog

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"github.com/davit-k8s/davit/internal/finding"
)

// source is the smallest part of a catalog that is read, and indexed, on its
// own: a file of blobs, a folder of bundles, or a folder of package manifests.
type source interface {
	path() string
	// stamp covers every file that read would open.
	stamp(s *stamp)
	read(ctx context.Context, into *reading)

	// These look without parsing. packages is nil if it cannot tell.
	packages() []string
	mayHave(name string) bool
	mayOffer(offer Offer) bool
}

// reading is what a source was found to contain.
type reading struct {
	fragments map[string]*fragment
	findings  finding.List
	// flaky means that another try might read more, so this one is not kept.
	flaky bool
}

func (r *reading) of(name string) *fragment {
	if r.fragments[name] == nil {
		r.fragments[name] = &fragment{}
	}
	return r.fragments[name]
}

// met notes an error that may be the machine's, not the catalog's.
func (r *reading) met(err error) {
	if _, ok := errors.AsType[*fs.PathError](err); ok && !errors.Is(err, fs.ErrNotExist) {
		r.flaky = true
	}
}

// unit is a source and its index.
type unit struct {
	source
	catalog *files
	file    indexFile

	mu      sync.Mutex
	index   *index
	checked bool
}

func (u *unit) takeStamp() *stamp {
	s := &stamp{sum: sha256.New(), now: u.catalog.now(), folder: u.catalog.folder}
	u.stamp(s)
	return s
}

// known returns the index if that takes no parsing, else nil.
func (u *unit) known() *index {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.checked && u.file != "" {
		u.index = u.file.read(func() []byte { return u.takeStamp().sum.Sum(nil) })
	}
	u.checked = true
	return u.index
}

func (u *unit) indexed(ctx context.Context) (*index, error) {
	if x := u.known(); x != nil {
		return x, nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.index != nil {
		return u.index, nil
	}
	x, keep, err := u.build(ctx)
	if err != nil {
		return nil, err
	}
	if u.index = x; keep {
		_ = u.file.write(x) // Without a cache, only the next run is slower.
	}
	return x, nil
}

// build reads the source. keep is whether the index may be cached.
func (u *unit) build(ctx context.Context) (x *index, keep bool, err error) {
	x = &index{Indexer: indexer(), Packages: map[string]*listed{}}
	if u.file != "" {
		// Stamp first: a file that changes while it is read then fails the next check.
		s := u.takeStamp()
		x.Stamp, keep = s.sum.Sum(nil), !s.unsure
	}
	r := &reading{fragments: map[string]*fragment{}}
	u.read(ctx, r)
	x.Findings = r.findings
	for name, part := range r.fragments {
		var encoded bytes.Buffer
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false) // Properties keep their spelling.
		if err := encoder.Encode(part); err != nil {
			return nil, false, err
		}
		p := assemble(name, part)
		offers := map[string]bool{}
		for _, b := range part.Bundles {
			for _, offer := range Offers(b.Properties) {
				offers[offer.String()] = true
			}
		}
		x.Packages[name] = &listed{Summary: Summarize(ctx, u.catalog, p), Offers: slices.Sorted(maps.Keys(offers)), encoded: encoded.Bytes()}
	}
	return x, keep && !r.flaky, ctx.Err()
}

// fragment returns nil if the source has nothing of the package.
func (u *unit) fragment(ctx context.Context, name string) (*fragment, error) {
	x, err := u.indexed(ctx)
	if err != nil || x.Packages[name] == nil {
		return nil, err
	}
	if part, err := u.file.fragment(x, x.Packages[name]); err == nil {
		return part, nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	x, keep, err := u.build(ctx)
	if err != nil {
		return nil, err
	}
	if u.index = x; keep {
		defer func() { _ = u.file.write(x) }()
	}
	if x.Packages[name] == nil {
		return nil, nil
	}
	return u.file.fragment(x, x.Packages[name])
}
