package controller

import (
	"context"
	"sync"
	"time"
	"weak"

	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

const (
	// keptFor covers the way from a resolution to its install, so that a bundle is read once.
	keptFor = time.Minute
	// brisk is how long a worker waits for bundles before it reports that they are being unpacked.
	brisk = time.Second
)

// Unpacked is a bundle as it was read. It is shared, and must not be changed.
type Unpacked struct {
	Bundle *bundle.Bundle
	Digest string
}

// Unpacking is one bundle being read.
type Unpacking struct {
	key  unpackKey
	kept *sync.Map
	// The results are set once done is closed.
	done   chan struct{}
	result Unpacked
	err    error
}

// unpackKey has the catalog, whose logins may be all that allows the pull.
type unpackKey struct {
	catalog            catalogs.Key
	content, pkg, name string
}

// Unpack reads a bundle apart from the workers, which a slow registry would use up.
func (m *Manager) Unpack(from *catalogs.Catalog, entry *catalog.Bundle) *Unpacking {
	fresh := &Unpacking{key: unpackKey{from.Key, from.Content.Digest, entry.Package, entry.Name}, kept: &m.unpacks, done: make(chan struct{})}
	if known, begun := m.unpacks.LoadOrStore(fresh.key, fresh); begun {
		return known.(*Unpacking)
	}
	m.Go(func(ctx context.Context) {
		defer close(fresh.done)
		fresh.result.Bundle, fresh.result.Digest, fresh.err = from.Bundle(ctx, entry)
		fresh.dropAfter(keptFor)
	})
	return fresh
}

// Briskly reports whether the bundles are read, or one has failed, within a moment. If not, wake is called when there is more to say.
func Briskly(wake func(), all ...*Unpacking) bool {
	impatient := time.After(brisk)
	for _, one := range all {
		select {
		case <-one.done:
			if one.err != nil {
				return true
			}
		case <-impatient:
			go func() {
				<-one.done
				wake()
			}()
			return false
		}
	}
	return true
}

// Wait returns the bundle. A failure is not kept, so the next Unpack tries again.
func (u *Unpacking) Wait(ctx context.Context) (Unpacked, error) {
	select {
	case <-ctx.Done():
		return Unpacked{}, ctx.Err()
	case <-u.done:
	}
	if u.err != nil {
		u.Drop()
	}
	return u.result, u.err
}

// Drop frees a bundle that will not be asked for again.
func (u *Unpacking) Drop() { u.kept.CompareAndDelete(u.key, u) }

// dropAfter keeps only a weak pointer to u, or its timer would keep a bundle that is dropped sooner.
func (u *Unpacking) dropAfter(pause time.Duration) {
	expiring := weak.Make(u)
	time.AfterFunc(pause, func() {
		if kept := expiring.Value(); kept != nil {
			kept.Drop()
		}
	})
}
