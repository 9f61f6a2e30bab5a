package source

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/resolve"
	"github.com/davit-k8s/davit/internal/source/stack"
)

// operatorProperty is the type of the properties in which a stack remembers its
// operators, so that the next run knows where each stands in its catalog.
const operatorProperty = "davit.stack.operator"

// operatorWay is the way forward for one operator of a stack.
type operatorWay struct {
	name string
	*Upgrade
}

// operatorsOf returns the properties that a part adds to its stack.
func operatorsOf(part *release.Release) ([]release.Property, error) {
	if part.Origin.Format == release.FormatStack {
		return part.Properties, nil
	}
	if part.Origin.Catalog == "" {
		return nil, nil
	}
	value, err := json.Marshal(release.Info{
		ID: part.ID, Package: part.Package, Version: part.Version, Watch: part.Watch, OnlyCRDs: part.OnlyCRDs,
		Origin: release.Origin{Format: release.FormatBundle, Bundle: part.Origin.Bundle, Catalog: part.Origin.Catalog, Channel: part.Origin.Channel},
	})
	return []release.Property{{Type: operatorProperty, Value: value}}, err
}

// runningOperator returns a component's operator as the stack last ran it.
func (j *job) runningOperator() (release.Info, bool) {
	for _, property := range j.outermost.Properties {
		var was release.Info
		if property.Type == operatorProperty && json.Unmarshal(property.Value, &was) == nil &&
			was.ID == j.id(j.Source) && was.Package == j.Source && was.OnlyCRDs == (j.CRDs == OnlyCRDs) {
			return was, true
		}
	}
	return release.Info{}, false
}

// loadOperator treats a package as install and upgrade treat one that stands
// alone. In an upgrade it returns the first hop.
func (r *stackRun) loadOperator(ctx context.Context, j *job) (result *Result, err error) {
	was, running := j.runningOperator()
	if !running {
		return r.loader.loadPackage(ctx, j)
	}
	loader := new(*r.loader)
	loader.Installed = slices.DeleteFunc(slices.Clone(loader.Installed), func(info release.Info) bool { return info.ID == was.ID })
	loader.Installed = append(loader.Installed, was)
	if j.upgrading {
		result, err = loader.firstHop(ctx, j, was)
	} else {
		result, err = loader.loadPackage(ctx, j)
	}
	if err == nil {
		fixInStack(result.Findings, j.outermost.ID)
	}
	return result, err
}

func (l *Loader) firstHop(ctx context.Context, j *job, was release.Info) (*Result, error) {
	way, err := l.upgradePackage(ctx, j, &release.Release{Info: was})
	if err != nil {
		return nil, err
	}
	if len(way.Hops) == 0 {
		return &Result{Findings: way.Findings}, nil
	}
	result, err := way.Hops[0].Load(ctx)
	if err != nil {
		return nil, err
	}
	result.Findings = slices.Concat(way.Findings, result.Findings)
	if way.Hops[0].Version != way.From {
		result.ways = []operatorWay{{was.Name, way}}
	}
	return result, nil
}

// fixInStack replaces advice that would name the component as an install.
func fixInStack(findings finding.List, id release.ID) {
	for i, f := range findings {
		switch f.Code {
		case resolve.UpgradeEdgeBypassed:
			findings[i] = f.WithFix("To follow the publisher's edges, run: %s", id.Command("upgrade"))
		case resolve.UpgradeEdgeMissing:
			findings[i] = f.WithFix("To cross the gap, set the component's version in the stack file and add %s.", f.Code.Allow(""))
		case resolve.NewerVersionExcluded:
			findings[i] = f.WithFix("To move on, change the component's version or channel in the stack file.")
		}
	}
}

// upgradeStack has as many hops as the operator with the longest way. In each,
// every operator that has one left takes it.
func (l *Loader) upgradeStack(ctx context.Context, j *job) (*Upgrade, error) {
	first, err := l.loadLocation(ctx, j)
	if err != nil {
		return nil, err
	}
	upgrade := &Upgrade{
		From: describeWays(first.ways, func(w operatorWay) string { return w.From }),
		Hops: []Hop{{
			Version: describeWays(first.ways, func(w operatorWay) string { return w.Hops[0].Version }),
			Load:    func(context.Context) (*Result, error) { return first, nil },
		}},
	}
	for n := 1; ; n++ {
		moving := slices.DeleteFunc(slices.Clone(first.ways), func(w operatorWay) bool { return len(w.Hops) <= n })
		if len(moving) == 0 {
			return upgrade, nil
		}
		upgrade.Hops = append(upgrade.Hops, Hop{
			Version: describeWays(moving, func(w operatorWay) string { return w.Hops[n].Version }),
			Load:    func(ctx context.Context) (*Result, error) { return previewWays(ctx, moving, n) },
		})
	}
}

func describeWays(ways []operatorWay, version func(operatorWay) string) string {
	var all []string
	for _, w := range ways {
		all = append(all, w.name+" "+version(w))
	}
	return strings.Join(all, ", ")
}

func previewWays(ctx context.Context, ways []operatorWay, hop int) (*Result, error) {
	all := &Result{}
	for _, w := range ways {
		result, err := w.Hops[hop].Load(ctx)
		if err != nil {
			return nil, fmt.Errorf("component %s: %w", w.name, err)
		}
		all.Releases, all.Findings = append(all.Releases, result.Releases...), append(all.Findings, result.Findings...)
	}
	return all, nil
}

// pinDependencies locks the installs that an operator needs, directly or not,
// and that no component provides. Pins that are in force stay as they are.
func (r *stackRun) pinDependencies(c *stack.Component, j *job, result *Result) {
	pins := stack.Pins{}
	for _, installed := range result.Releases[:len(result.Releases)-1] {
		r.result.Findings = append(r.result.Findings, j.dependencies[installed.Package].Verify(installed.Package, installed.Origin.Digest)...)
	}
	for waiting := slices.Clone(result.Root().DependsOn); len(waiting) > 0; waiting = waiting[1:] {
		info, _ := r.loader.installed(waiting[0])
		if _, seen := pins[info.Package]; !seen && info.Origin.Catalog != "" && r.providerOf(waiting[0], c) == nil {
			pins[info.Package] = stack.Pin{Source: info.Package, Version: info.Version, Digest: info.Origin.Digest}
			waiting = append(waiting, info.DependsOn...)
		}
	}
	maps.Copy(pins, j.dependencies)
	r.pins.SetDependencies(c, pins)
}
