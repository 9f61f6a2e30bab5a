// Package source turns what a user asks for into Releases: it fetches SOURCE,
// tells its format by its content, resolves dependencies and renders. It is
// given the cluster's facts, and never talks to a cluster itself.
package source

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/chart"
	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/source/values"
)

// Loader makes Releases. With only a Fetcher it works offline.
type Loader struct {
	Fetcher  *fetch.Fetcher
	Catalogs CatalogDefaults

	Cluster *release.Cluster
	// Installed is every install in the cluster, as its last revision that worked.
	Installed []release.Info
	// Unfinished is those of them that have no such revision.
	Unfinished map[release.ID]bool
	// Served reports whether an API meets a dependency.
	Served func(schema.GroupVersionKind) bool
	// Tenant, if it is set, reports whether the user may not write a ClusterRole.
	Tenant func(ctx context.Context, clusterRole string) bool
	// Recorded reads the latest Release of one of Installed.
	Recorded func(context.Context, release.ID) (*release.Release, error)
	// BeforeFailure, if it is set, reads the last Release that worked, or nil unless the latest has failed.
	BeforeFailure func(context.Context, release.ID) (*release.Release, error)

	// Lookup serves charts. HelmRelease returns the one with a name, or nil.
	Lookup      chart.Lookup
	HelmRelease func(context.Context, release.ID) (*chart.HelmRelease, error)

	// Chose, if it is set, is told of each bundle that is taken from a catalog. Calls may overlap.
	Chose func(Choice)

	opened map[string]*lazyCatalog
}

// Request is what the user asks for.
type Request struct {
	// Source is a package's name or a location. Upgrade ignores it.
	Source string
	// Name defaults to that of the package, the chart or the file.
	Name, Namespace string

	Catalogs []string
	Channel  string
	// Version is exact, or a range.
	Version string

	// ValueFiles are layered in order, and then Set.
	ValueFiles []string
	Set        []values.Arg
	// Adopt takes over the Helm release of the same name, with its values.
	Adopt bool
	// Regenerate is the generated values to replace with new ones.
	Regenerate []chart.Regenerate
	// UpdateLock sets a stack's pins aside.
	UpdateLock bool
	Settings
}

// Result is what to install.
type Result struct {
	// Releases lists dependencies first, and the one that was asked for last.
	// It is empty if a finding blocks that no waiver lifts.
	Releases []*release.Release
	Findings finding.List
	// Values returns every layer of a chart's or a stack's values. It is nil for other formats.
	Values func() (*values.Tree, error)
	// Once the Releases are applied, Lock is to be written, if it is not nil, and
	// Helm's records of Adopted archived.
	Lock    *LockFile
	Adopted []release.ID
	// Rules is those that a stack's components name.
	Rules rules.Set

	// ways is where the operators of a stack that is being upgraded are going.
	ways []operatorWay
	// altered is judged once the outermost stack has applied its patches.
	altered []chart.Alteration
}

// job is a Request on its way to becoming Releases.
type job struct {
	Request
	// values is the user's: recorded ones, then files, then flags. It is never nil.
	values *values.Tree
	ledger values.Ledger
	given  given
	// emptyFiles is the ValueFiles that set nothing. In an upgrade, those that gave values before are emptiedFiles instead.
	emptyFiles, emptiedFiles []string
	// files is what Source contains, unless it is a package.
	files *fetch.Files
	place place
	// last is the latest Release of the chart or the stack that is installed, once it is read.
	last *release.Release
	// upgrading means that the job continues from the recorded inputs.
	upgrading bool
	component
}

// id names the install, given the name that its source suggests.
func (j *job) id(suggested string) release.ID {
	if j.Name != "" {
		return release.ID{Namespace: j.Namespace, Name: j.Name}
	}
	return release.ID{Namespace: j.Namespace, Name: installName(suggested)}
}

// Load returns the Releases that make a cluster match a request. Of an earlier
// install it reuses only the catalogs: the request says all that is wanted.
func (l *Loader) Load(ctx context.Context, req Request) (*Result, error) {
	j, err := l.newJob(ctx, req, nil)
	if err != nil {
		return nil, err
	}
	result, err := l.load(ctx, j)
	if err != nil || len(result.Releases) == 0 {
		return result, err
	}
	previous := j.last
	if previous == nil {
		if previous, err = l.previous(ctx, result.Root().ID); err != nil || previous == nil {
			return result, err
		}
	}
	return result, l.guardInputs(ctx, j, previous, result)
}

// Root is the Release that was asked for.
func (r *Result) Root() *release.Release { return r.Releases[len(r.Releases)-1] }

func (l *Loader) load(ctx context.Context, j *job) (*Result, error) {
	isPackage, err := l.NamesPackage(ctx, j.Request)
	if err != nil {
		return nil, err
	}
	if isPackage {
		return l.loadPackage(ctx, j)
	}
	return l.loadLocation(ctx, j)
}

func (l *Loader) loadLocation(ctx context.Context, j *job) (*Result, error) {
	files, err := l.open(ctx, j)
	if err != nil {
		return nil, err
	}
	var f format
	f, j.files = detect(files)
	if f.name == release.FormatManifests {
		if err := checkNoEmptyStack(j); err != nil {
			return nil, err
		}
	}
	result, err := f.render(l, ctx, j)
	if err != nil || len(result.Releases) == 0 {
		return result, err
	}
	origin := &result.Root().Origin
	origin.Format, origin.Location, origin.Digest = f.name, j.files.Location, files.Digest
	if files.Version != "" {
		origin.Range = j.Version
	}
	result.Findings = append(result.Findings, j.ignoredBy(f)...)
	switch f.name { //nolint:exhaustive // The other formats have no such guard.
	case release.FormatChart:
		err = l.acceptRetyped(ctx, j, result)
	case release.FormatManifests, release.FormatKustomize:
		err = l.guardBlankFiles(ctx, j, result)
	}
	if err != nil {
		return nil, err
	}
	err = l.finish(ctx, j, result)
	if j.depth == 0 && j.CRDs != OnlyCRDs {
		result.Findings = append(result.Findings, chart.Dropped(result.altered, result.Root())...)
	}
	return result, err
}

// installed returns what the cluster knows of an install, or the zero Info.
func (l *Loader) installed(id release.ID) (release.Info, bool) {
	if i := slices.IndexFunc(l.Installed, func(info release.Info) bool { return info.ID == id }); i >= 0 {
		return l.Installed[i], true
	}
	return release.Info{}, false
}

// previous returns an install's latest Release, or nil.
func (l *Loader) previous(ctx context.Context, id release.ID) (*release.Release, error) {
	if _, ok := l.installed(id); !ok {
		return nil, nil
	}
	return l.Recorded(ctx, id)
}
