// Package resolve chooses bundles: the one that was asked for and those that it
// depends on, given what is installed. It does no I/O of its own, and asks the
// catalogs only for the packages that it needs.
//
// A request that cannot be met is not an error: the outcome contains a blocking
// finding that says why. Errors are for catalogs that cannot be read.
package resolve

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

// Catalog is the part of a catalog.Catalog that resolution asks.
type Catalog interface {
	Name() string
	Names(ctx context.Context) ([]string, error)
	Package(ctx context.Context, name string) (*catalog.Package, error)
	Providers(ctx context.Context, offer catalog.Offer) ([]string, error)
}

// Request is what is wanted, and the world that it must fit.
type Request struct {
	// ID is the install. If Installed contains it, it is the one being changed.
	ID      release.ID
	Package string
	// Channels limits the choice. Empty means any; for Upgrade, the install's own.
	Channels []string
	// Version is an exact version or a range. Empty means any.
	Version string
	// Catalogs are searched in this order.
	Catalogs []Catalog
	// Installed is every install in the cluster.
	Installed []release.Info
	// Companions are installs that take their own next hop unasked, each with its ID, Package,
	// Channels, Version and Policy. An install that cannot move alone may count on their moving too.
	Companions []Request
	// Served reports whether the cluster serves an API, not counting CRDs that
	// an uninstall left behind. Nil means that none is served.
	Served func(schema.GroupVersionKind) bool
	// Pinned gives, by package, the only version at which a dependency may be installed.
	Pinned map[string]string
	// NoDeps installs no dependency, and warns of each that is unmet.
	NoDeps bool
	// Policy orders the candidates. Nil means Newest.
	Policy Policy
}

// Result is one consistent set of bundles.
type Result struct {
	// Steps lists dependencies before their dependents, and the install that
	// was asked for last. It is empty if a finding blocks that no waiver lifts.
	Steps    []Step
	Findings finding.List
	// Unreachable is the version that would be taken, if it is only an upgrade edge that is missing.
	Unreachable string
}

// Step is one install to make or change.
type Step struct {
	// ID is the request's, or for a dependency its package in the same namespace.
	ID     release.ID
	Bundle *catalog.Bundle
	// Catalog is the index in Request.Catalogs of the one that has the bundle.
	// It is -1 for the bundle given to Dependencies, and for one that stays installed.
	Catalog int
	Channel string
	// DependsOn is the installs, present or among the steps, that meet the
	// bundle's needs. Where bundles need each other, it names a later step.
	DependsOn []release.ID
}

// Path is the way from an installed version to the newest one allowed.
type Path struct {
	// Hops are applied in order. There is none if the install stays as it is.
	Hops []Result
	// Unreachable is the newest version allowed, if no edge leads there.
	Unreachable string
	// Findings is about the path as a whole, and comes before any hop: why it
	// ends where it does, or why it may not be taken.
	Findings finding.List
}
