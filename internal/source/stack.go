package source

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/chart"
	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/source/resolve"
	"github.com/davit-k8s/davit/internal/source/stack"
	"github.com/davit-k8s/davit/internal/source/values"
)

// maxStackDepth bounds stacks inside stacks.
const maxStackDepth = 3

// component is what a stack adds to the job of one of its components.
type component struct {
	// part is the component's share of the stack's last Release.
	part *release.Release
	// pinned is the version in the lock file.
	pinned string
	// dependencies is the lock file's pins of what it depends on.
	dependencies stack.Pins
	// outermost is the install that contains it, as its last revision that worked.
	outermost release.Info
	owner     release.ID
	global    *values.Tree
	// coming is the APIs that the components before it bring.
	coming []schema.GroupVersionKind
	// besideStack means that the source is the stack author's own files, which need no pin.
	besideStack bool
	isPackage   bool
	depth       int
}

// stackFile returns the name of the stack among files, if there is one.
func stackFile(files *fetch.Files) string {
	names := []string{"stack.yaml", "stack.yml"}
	if files.File != "" {
		names = []string{files.File}
	}
	for _, name := range names {
		if data, err := manifest.ReadBytes(files.FS, name); err == nil && stack.Is(data) {
			return name
		}
	}
	return ""
}

// stackRun is a stack on its way to becoming a Release.
type stackRun struct {
	// loader sees the stack's operators as installed, and the stack itself as not.
	loader *Loader
	served func(schema.GroupVersionKind) bool
	lookup chart.Lookup
	job    *job
	home   *stackHome
	stack  *stack.Stack
	values stack.Values
	last   *release.Release
	lock   stack.Lock

	parts     map[string]*release.Release
	pins      stack.Pins
	layers    map[string]func() (*values.Tree, error)
	needs     []release.ID
	operators []release.Property
	result    Result
}

func (l *Loader) loadStack(ctx context.Context, j *job) (*Result, error) {
	if j.depth >= maxStackDepth {
		return nil, fmt.Errorf("stacks are nested more than %d deep; does one list itself?", maxStackDepth)
	}
	r, id, err := l.newStackRun(ctx, j)
	if err != nil {
		return nil, err
	}
	for _, c := range r.stack.Components() {
		if pin, ok := r.lock.Find(c); ok {
			r.pins[c.Name] = pin
			r.pins.SetDependencies(c, r.lock.Components.Dependencies(c))
		}
		if !r.values.Enabled(c) {
			continue
		}
		if err := r.load(ctx, c); err != nil {
			return nil, fmt.Errorf("component %s (%s:%d): %w", c.Name, r.home.display, r.stack.Line(c), err)
		}
		if r.parts[c.Name] == nil {
			return &Result{Findings: r.result.Findings}, nil
		}
	}
	whole, unmatched, err := r.stack.Join(id, r.parts, r.last)
	if err != nil {
		return nil, err
	}
	// Each chart's stamp shows whether it has changed.
	whole.DependsOn, whole.Properties, whole.Repeats = r.needs, r.operators, j.last
	for _, location := range j.Catalogs {
		whole.Origin.Catalogs = append(whole.Origin.Catalogs, fetch.Canonical(location))
	}
	r.result.Releases = append(r.result.Releases, whole)
	r.result.Findings = append(r.result.Findings, unmatched...)
	r.result.Values = r.explain
	r.result.Lock, err = r.home.lockFile(r.lock, r.pins)
	return &r.result, err
}

func (l *Loader) newStackRun(ctx context.Context, j *job) (*stackRun, release.ID, error) {
	r := &stackRun{
		job: j, served: l.Served, lookup: l.Lookup, parts: map[string]*release.Release{}, pins: stack.Pins{},
		layers: map[string]func() (*values.Tree, error){},
	}
	var err error
	if r.home, err = l.homeOf(ctx, j); err != nil {
		return nil, release.ID{}, err
	}
	if r.stack, r.lock, err = r.home.read(); err != nil {
		return nil, release.ID{}, err
	}
	id := j.id(r.stack.Metadata.Name)
	if r.last, err = l.last(ctx, j, id); err != nil {
		return nil, id, err
	}
	if len(j.Catalogs) == 0 {
		j.Catalogs = r.last.Origin.Catalogs
	}
	if j.depth == 0 {
		j.outermost, _ = l.installed(id)
		j.owner = id
	}
	r.loader = new(*l)
	r.loader.Installed = slices.DeleteFunc(slices.Clone(l.Installed), func(info release.Info) bool { return info.ID == id })
	r.values, err = r.stack.Layer(j.Profile, l.Cluster, j.values)
	return r, id, err
}

// load renders one component. It leaves no part if a finding rules that out.
func (r *stackRun) load(ctx context.Context, c *stack.Component) error {
	j, pin := r.jobFor(c)
	if err := r.home.locate(j, c); err != nil {
		return err
	}
	r.loader.Served = func(gvk schema.GroupVersionKind) bool {
		return slices.Contains(j.coming, gvk) || r.served != nil && r.served(gvk)
	}
	r.loader.Lookup = r.lookupFor(c)
	load := r.loader.loadLocation
	if j.isPackage {
		load, j.Version = r.loadOperator, cmp.Or(pin.Version, j.Version)
		if len(j.Catalogs) == 0 {
			j.Catalogs = r.job.Catalogs
		}
		j.Certs = r.job.Certs
	}
	result, err := load(ctx, j)
	if err != nil {
		return err
	}
	r.result.Findings = append(r.result.Findings, r.placed(c, result.Findings)...)
	if len(result.Releases) == 0 {
		return nil
	}
	part := result.Root()
	r.parts[c.Name], r.layers[c.Name] = part, result.Values
	r.result.Adopted = append(r.result.Adopted, result.Adopted...)
	own, err := r.home.readRules(c)
	if err != nil {
		return err
	}
	r.result.Rules = r.result.Rules.Join(result.Rules).Join(own)
	r.result.altered = append(r.result.altered, result.altered...)
	r.result.ways = append(r.result.ways, result.ways...)
	operators, err := operatorsOf(part)
	if err != nil {
		return err
	}
	r.operators = append(r.operators, operators...)
	if err := r.takeDependencies(c, result); err != nil {
		return err
	}
	r.pin(c, j, pin, result)
	return nil
}

// placed points what was not found in a catalog at the field that asked for it.
func (r *stackRun) placed(c *stack.Component, findings finding.List) finding.List {
	fields := map[finding.Code]string{resolve.PackageNotFound: "source", resolve.ChannelNotFound: "channel", resolve.VersionNotFound: "version"}
	for i, f := range findings {
		if field := fields[f.Code]; field != "" && f.File == "" {
			findings[i] = f.At(r.home.display, r.stack.Line(c, field))
		}
	}
	return findings
}

// pin checks what was loaded against the lock, and notes what the lock should say.
func (r *stackRun) pin(c *stack.Component, j *job, old stack.Pin, result *Result) {
	if j.besideStack {
		delete(r.pins, c.Name)
		return
	}
	part := result.Root()
	version := part.Version
	if !j.isPackage {
		version = j.files.Version
	}
	// A hop on the way to the pinned version has another digest.
	if !j.isPackage || version == old.Version {
		r.result.Findings = append(r.result.Findings, old.Verify(c.Name, part.Origin.Digest)...)
	}
	r.pins[c.Name] = stack.PinOf(c, version, part.Origin.Digest)
	r.pinDependencies(c, j, result)
}

func (r *stackRun) jobFor(c *stack.Component) (*job, stack.Pin) {
	whole := r.job
	var pin stack.Pin
	var dependencies stack.Pins
	// A lock that davit cannot write again is never set aside.
	if refresh := whole.UpdateLock || whole.upgrading; !refresh || r.home.dir == "" {
		pin, _ = r.lock.Find(c)
		r.result.Findings = append(r.result.Findings, r.lock.Lapsed(c)...)
		dependencies = r.pins.Dependencies(c)
	}
	j := &job{
		Request: Request{
			Source: c.Source, Name: cmp.Or(c.ReleaseName, c.Name), Namespace: cmp.Or(c.Namespace, whole.Namespace),
			Channel: c.Channel, Version: c.Version, Adopt: whole.Adopt, Regenerate: whole.Regenerate,
			Settings: Settings{Watch: c.Watch, NoDeps: whole.NoDeps, CRDs: CRDMode(c.CRDs), NoHooks: c.NoHooks || whole.NoHooks},
		},
		values:    r.values.Of(c),
		upgrading: whole.upgrading,
		component: component{
			pinned: pin.Version, dependencies: dependencies, global: r.values.Global(),
			outermost: whole.outermost, owner: whole.owner, coming: slices.Clone(whole.coming), depth: whole.depth + 1,
		},
	}
	j.part = r.stack.Part(r.last, c, j.id(""))
	for _, name := range r.stack.Ancestors(c) {
		for _, earlier := range cmp.Or(r.parts[name], &release.Release{}).Components {
			for _, object := range earlier.Objects {
				j.coming = append(j.coming, chart.ServedKinds(object.Manifest)...)
			}
		}
	}
	return j, pin
}

// takeDependencies makes what an operator needs into installs ahead of the
// stack, unless another component provides it.
func (r *stackRun) takeDependencies(c *stack.Component, result *Result) error {
	part := result.Root()
	for _, earlier := range r.result.Releases {
		if part.Origin.Format == release.FormatBundle && earlier.Package == part.Package {
			return fmt.Errorf("an earlier component needs %s too\nAdd %s to its dependsOn", part.Package, c.Name)
		}
	}
	for _, dependency := range result.Releases[:len(result.Releases)-1] {
		r.result.Releases = append(r.result.Releases, dependency)
		r.loader.Installed = append(r.loader.Installed, dependency.Info)
	}
	for _, id := range part.DependsOn {
		provider := r.providerOf(id, c)
		if provider != nil && !slices.Contains(c.DependsOn, provider.Name) {
			c.DependsOn = append(c.DependsOn, provider.Name)
		} else if provider == nil && !slices.Contains(r.needs, id) {
			r.needs = append(r.needs, id)
		}
	}
	if part.Origin.Format == release.FormatBundle && !part.OnlyCRDs {
		r.loader.Installed = append(r.loader.Installed, part.Info)
	}
	return nil
}

// providerOf returns the other component that is the operator id, or nil.
func (r *stackRun) providerOf(id release.ID, dependent *stack.Component) *stack.Component {
	for _, c := range r.stack.Components() {
		if part := r.parts[c.Name]; c != dependent && part != nil && part.ID == id && part.Origin.Format == release.FormatBundle && len(part.Properties) > 0 {
			return c
		}
	}
	return nil
}

// explain lays each component's own account, with its chart's defaults, over the stack's.
func (r *stackRun) explain() (*values.Tree, error) {
	all := r.values.Under(nil)
	for name, layers := range r.layers {
		if layers == nil {
			continue
		}
		own, err := layers()
		if err != nil {
			return nil, err
		}
		if err := all.Overlay(values.Keys(name), own); err != nil {
			return nil, err
		}
	}
	return all, nil
}
