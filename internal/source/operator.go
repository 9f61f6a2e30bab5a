package source

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/source/parallel"
	"github.com/davit-k8s/davit/internal/source/resolve"
	"github.com/davit-k8s/davit/internal/source/values"
)

// NamesPackage reports whether a request's Source is a package. A bare word that is
// also a file's name is the file, unless a catalog given with --catalog has that package.
func (l *Loader) NamesPackage(ctx context.Context, req Request) (bool, error) {
	if kind := fetch.KindOf(req.Source); kind != fetch.Path || req.Source != installName(req.Source) {
		return kind == fetch.Name, nil
	}
	for _, c := range l.catalogsAt(req.Catalogs, "") {
		if _, err := c.Package(ctx, req.Source); !errors.Is(err, catalog.ErrNoPackage) {
			return err == nil, err
		}
	}
	return false, nil
}

// Choice is a bundle that a resolution took from a catalog.
type Choice struct {
	// Location is the catalog's.
	Location string
	Catalog  catalog.Catalog
	Entry    *catalog.Bundle
	Bundle   *bundle.Bundle
}

// resolution is a job for an operator, with the catalogs to search.
type resolution struct {
	loader   *Loader
	job      *job
	catalogs catalogList
	request  resolve.Request
}

func (l *Loader) newResolution(ctx context.Context, j *job, id release.ID, packageName string) (*resolution, error) {
	current, _ := l.installed(id)
	catalogs, err := l.chooseCatalogs(ctx, j.Catalogs, current.Origin.Catalogs)
	if err != nil {
		return nil, err
	}
	request := resolve.Request{
		ID:        id,
		Package:   packageName,
		Version:   j.Version,
		Catalogs:  catalogs.forResolver(),
		Installed: slices.DeleteFunc(slices.Clone(l.Installed), func(i release.Info) bool { return i.OnlyCRDs && i.ID != id }),
		Served:    l.Served,
		Pinned:    map[string]string{},
		NoDeps:    j.NoDeps || j.CRDs == OnlyCRDs,
	}
	for name, pin := range j.dependencies {
		request.Pinned[name] = pin.Version
	}
	if j.Channel != "" {
		request.Channels = []string{j.Channel}
	}
	return &resolution{loader: l, job: j, catalogs: catalogs, request: request}, nil
}

func (l *Loader) loadPackage(ctx context.Context, j *job) (*Result, error) {
	r, err := l.newResolution(ctx, j, j.id(j.Source), j.Source)
	if err != nil {
		return nil, err
	}
	if len(r.catalogs) == 0 {
		return nil, fmt.Errorf("there is no file %s, and nowhere to look for a package: %w", j.Source, ErrNoCatalog)
	}
	resolved, err := resolve.Resolve(ctx, r.request)
	if err != nil {
		return nil, err
	}
	result, err := r.render(ctx, resolved, nil)
	if err == nil {
		result.Findings = append(result.Findings, j.ignoredBy(format{
			name:  release.FormatBundle,
			takes: []remedy.Option{remedy.Values, remedy.Catalog, remedy.Channel, remedy.Version, remedy.Watch, remedy.Certs},
		})...)
	}
	return result, err
}

func (l *Loader) loadBundle(ctx context.Context, j *job) (*Result, error) {
	b, err := bundle.Load(j.files.FS)
	if err != nil {
		return nil, fmt.Errorf("read the bundle %s: %w", displayName(j.Source, j.files), err)
	}
	entry := &catalog.Bundle{Name: b.Name, Package: b.Package, Version: b.CSV.Spec.Version.Version, Properties: b.Properties()}
	if b.DependencyErr != nil {
		entry.Unresolvable = b.DependencyErr.Error()
	}
	r, err := l.newResolution(ctx, j, j.id(b.Package), b.Package)
	if err != nil {
		return nil, err
	}
	// Offline, nothing says which needs are met already, and no catalog was asked for.
	unresolved := l.Cluster == nil && len(j.Catalogs) == 0 && !r.request.NoDeps
	r.request.NoDeps = r.request.NoDeps || unresolved
	resolved, err := resolve.Dependencies(ctx, r.request, entry)
	if err != nil {
		return nil, err
	}
	for i, f := range resolved.Findings {
		if unresolved && f.Code == resolve.DependencySkipped {
			resolved.Findings[i] = f.WithFix("Pass %s to render it too.", remedy.Catalog)
		}
	}
	result, err := r.render(ctx, resolved, b)
	if err != nil || len(result.Releases) == 0 {
		return result, err
	}
	// Default catalogs are not recorded: they may never have been read.
	if current, _ := l.installed(r.request.ID); len(j.Catalogs)+len(current.Origin.Catalogs) > 0 {
		result.Root().Origin.Catalogs = r.catalogs.locations()
	}
	return result, nil
}

// render makes a Release of each step. given is the root's bundle, if it comes from no catalog.
func (r *resolution) render(ctx context.Context, resolved resolve.Result, given *bundle.Bundle) (*Result, error) {
	steps := slices.DeleteFunc(slices.Clone(resolved.Steps), func(step resolve.Step) bool {
		return step.Catalog < 0 && step.ID != r.request.ID
	})
	parts, err := parallel.Map(ctx, 4, steps, func(ctx context.Context, step resolve.Step) (*Result, error) {
		return r.renderStep(ctx, step, given)
	})
	if err != nil {
		return nil, err
	}
	result := &Result{Findings: slices.Clone(resolved.Findings)}
	for _, part := range parts {
		result.Releases, result.Findings = append(result.Releases, part.Root()), append(result.Findings, part.Findings...)
	}
	if r.job.CRDs == OnlyCRDs {
		result.Findings = slices.DeleteFunc(result.Findings, func(f finding.Finding) bool {
			return f.Code == resolve.DependencySkipped || f.Code == resolve.ScopesOverlap || f.Code == bundle.WatchUnsupported
		})
	}
	return result, nil
}

func (r *resolution) renderStep(ctx context.Context, step resolve.Step, given *bundle.Bundle) (*Result, error) {
	b, origin := given, release.Origin{Format: release.FormatBundle, Bundle: step.Bundle.Name}
	if step.Catalog >= 0 {
		from := r.catalogs[step.Catalog]
		var err error
		if b, origin.Digest, err = from.bundle(ctx, step.Bundle); err != nil {
			return nil, fmt.Errorf("read %s from %s: %w", step.Bundle.Name, from.Name(), err)
		}
		if r.loader.Chose != nil {
			r.loader.Chose(Choice{Location: from.location(), Catalog: from.catalog, Entry: step.Bundle, Bundle: b})
		}
		origin.Catalogs, origin.Catalog, origin.Channel = r.catalogs.locations(), from.location(), step.Channel
	}
	if b == nil {
		return nil, fmt.Errorf("%s is no longer in its catalog", step.Bundle.Name)
	}

	j := r.job
	if step.ID != r.request.ID {
		j = j.forDependency()
	} else if step.Catalog >= 0 {
		origin.Range = j.Version
	}
	rel, findings, err := r.renderBundle(b, step.ID, j)
	if err == nil && j != r.job && len(j.Watch) > 0 && findings.Has(bundle.WatchUnsupported) {
		j.Watch = nil
		rel, findings, err = r.renderBundle(b, step.ID, j)
	}
	if err != nil {
		return nil, err
	}
	// Where the catalog and the bundle disagree, later resolutions must see what this one saw.
	rel.Origin, rel.DependsOn = origin, step.DependsOn
	rel.Version, rel.Properties = step.Bundle.Version.String(), step.Bundle.Properties
	result := &Result{Releases: []*release.Release{rel}, Findings: findings}
	if step.Catalog >= 0 {
		err = r.loader.finish(ctx, j, result)
	}
	return result, err
}

// forDependency keeps what should apply to a whole run. Values are the root's alone.
func (j *job) forDependency() *job {
	return &job{Request: Request{Settings: Settings{Watch: j.Watch, Certs: j.Certs, CRDs: j.CRDs}}, values: values.New()}
}

func (r *resolution) renderBundle(b *bundle.Bundle, id release.ID, j *job) (*release.Release, finding.List, error) {
	config, err := bundle.ConfigOf("the values", j.values.Map())
	if err != nil {
		return nil, nil, j.values.Locate(err)
	}
	return bundle.Render(b, bundle.Options{
		Name:         id.Name,
		Namespace:    id.Namespace,
		Watch:        r.watch(b, id, j),
		Config:       config,
		Certificates: bundle.Issuer(j.Certs),
		Cluster:      r.loader.Cluster,
		NoDeps:       r.request.NoDeps,
	})
}

// watch returns the namespaces to serve. The default follows the bundle's install
// modes, so an install that took it keeps its scope when a new version has others.
func (r *resolution) watch(b *bundle.Bundle, id release.ID, j *job) []string {
	current, installed := r.loader.installed(id)
	switch {
	case len(j.Watch) > 0 || !installed || current.OnlyCRDs || j.CRDs == OnlyCRDs || current.Package != b.Package:
		return j.Watch
	case len(current.Watch) == 0:
		return []string{bundle.AllNamespaces}
	case slices.Equal(current.Watch, []string{id.Namespace}):
		return current.Watch
	default:
		return nil
	}
}
