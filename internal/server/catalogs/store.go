// Package catalogs keeps a cluster's catalogs in the process that needs them.
//
// Each catalog is read and polled on its own, so one that is dead, huge or
// broken delays no other, and it keeps its last good content. No call on the
// Store waits for the network.
package catalogs

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/davit-k8s/davit/internal/source/fetch"
)

// Store is safe for concurrent use.
type Store struct {
	fetcher *fetch.Fetcher
	life    context.Context //nolint:containedctx // polling outlives the call that asks for it
	end     context.CancelFunc
	running sync.WaitGroup

	mu        sync.Mutex
	entries   map[Key]*entry
	listeners []func(Change)
}

type entry struct {
	current *Catalog
	// stop ends the polling of the current source.
	stop context.CancelFunc
}

// Change is one event. Old is nil for a new catalog, and New for one that is removed.
type Change struct {
	Key      Key
	Old, New *Catalog
}

// Content reports whether the packages differ, as opposed to the time of the last poll, say.
func (c Change) Content() bool {
	return c.Old == nil || c.New == nil || c.Old.Content != c.New.Content
}

// New returns an empty store that pulls with the fetcher. It works until Close.
func New(fetcher *fetch.Fetcher) *Store {
	s := &Store{fetcher: fetcher, entries: map[Key]*entry{}}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// Close ends all polling, and waits for it.
func (s *Store) Close() {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.running.Wait()
}

// Start closes the store when the context ends. It makes a Store a manager's Runnable.
func (s *Store) Start(ctx context.Context) error {
	<-ctx.Done()
	s.Close()
	return nil
}

// Listen adds a function that is told of each change, and of each poll of an image. It may
// use the store, and must not block. Calls may overlap.
func (s *Store) Listen(listener func(Change)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, listener)
}

// Get returns a catalog, or nil.
func (s *Store) Get(key Key) *Catalog {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[key]; e != nil {
		return e.current
	}
	return nil
}

// Visible returns the catalogs of the namespaces, in order of preference.
func (s *Store) Visible(namespaces ...string) []*Catalog {
	visible := slices.DeleteFunc(s.All(), func(c *Catalog) bool { return !slices.Contains(namespaces, c.Key.Namespace) })
	slices.SortFunc(visible, func(a, b *Catalog) int { return Preference(a, b, namespaces) })
	return visible
}

// Preference orders catalogs by priority, highest first, then in the order of the namespaces, then by name.
func Preference(a, b *Catalog, namespaces []string) int {
	rank := func(c *Catalog) int { return slices.Index(namespaces, c.Key.Namespace) }
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), rank(a)-rank(b), cmp.Compare(a.Key.Name, b.Key.Name))
}

// All returns every catalog, by namespace and name.
func (s *Store) All() []*Catalog {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make([]*Catalog, 0, len(s.entries))
	for _, e := range s.entries {
		all = append(all, e.current)
	}
	slices.SortFunc(all, func(a, b *Catalog) int {
		return cmp.Or(cmp.Compare(a.Key.Namespace, b.Key.Namespace), cmp.Compare(a.Key.Name, b.Key.Name))
	})
	return all
}

// Set adds or changes a catalog, and returns it. A new source is read in the
// background. Setting the same again does nothing.
func (s *Store) Set(key Key, spec Spec) *Catalog {
	s.mu.Lock()
	e := s.entries[key]
	if e == nil {
		e = &entry{stop: func() {}}
		s.entries[key] = e
	}
	old := e.current
	next := &Catalog{Key: key}
	if old != nil {
		*next = *old
	}
	next.Spec = spec
	moved := old == nil || old.identity() != spec.identity()
	if !moved && reflect.DeepEqual(old.settings(), spec.settings()) {
		s.mu.Unlock()
		return old
	}
	next.fetcher = s.fetcher.ForTenant(spec.Logins)
	if moved {
		next.State, next.Err = Loading, nil
	}
	if spec.Image == "" {
		next.Run = ""
	}
	if spec.Fault != nil {
		e.stop()
		next.State, next.Err = Failed, spec.Fault
	} else if (moved || old.Poll != spec.Poll || !slices.Equal(old.Logins, spec.Logins)) && s.life.Err() == nil {
		e.stop()
		ctx, stop := context.WithCancel(s.life)
		e.stop = stop
		s.running.Go(func() { (&poller{store: s, catalog: next, lastGood: next.Content}).run(ctx) })
	}
	e.current = next
	s.unlockAndTell(Change{Key: key, Old: old, New: next})
	return next
}

func (s Source) identity() [6]string {
	return [6]string{s.Image, s.Folder, s.Server, s.Address, s.Revision, fmt.Sprint(s.Fault)}
}

func (s Spec) settings() Spec {
	s.Source = Source{}
	return s
}

// Remove forgets a catalog, if it is there.
func (s *Store) Remove(key Key) {
	s.mu.Lock()
	e := s.entries[key]
	if e == nil {
		s.mu.Unlock()
		return
	}
	e.stop()
	delete(s.entries, key)
	s.unlockAndTell(Change{Key: key, Old: e.current})
}

// update changes a catalog on behalf of its poller, unless that has been stopped.
func (s *Store) update(poller context.Context, key Key, change func(*Catalog)) {
	s.mu.Lock()
	if poller.Err() != nil {
		s.mu.Unlock()
		return
	}
	e := s.entries[key]
	old, next := e.current, *e.current
	change(&next)
	if next.State == old.State && next.Content == old.Content && next.Run == old.Run && next.Polled.Equal(old.Polled) && fmt.Sprint(next.Err) == fmt.Sprint(old.Err) {
		s.mu.Unlock()
		return
	}
	e.current = &next
	s.unlockAndTell(Change{Key: key, Old: old, New: &next})
}

func (s *Store) unlockAndTell(change Change) {
	listeners := s.listeners
	var unused string
	if old := change.Old; old != nil && old.Content != nil && s.contentFrom(old.Content.entry) == nil {
		unused = old.Content.entry
	}
	s.mu.Unlock()
	s.evict(unused)
	for _, listener := range listeners {
		listener(change)
	}
}

// contentFrom returns the content that a catalog has from a file of the cache, or nil. It needs the lock.
func (s *Store) contentFrom(file string) *Content {
	for _, e := range s.entries {
		if content := e.current.Content; content != nil && file != "" && content.entry == file {
			return content
		}
	}
	return nil
}
