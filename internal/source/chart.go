package source

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/Masterminds/semver/v3"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/chart"
	"github.com/davit-k8s/davit/internal/source/values"
)

// helmValuesKey stores, in Generated, the values of the Helm release that was adopted.
const helmValuesKey = "helmValues"

func (l *Loader) loadChart(ctx context.Context, j *job) (*Result, error) {
	load := chart.Load
	// A folder of a larger archive is a chart's source, as one on disk is.
	if j.files.Digest != "" && j.place.tree == nil {
		load = chart.LoadPackaged
	}
	c, err := load(j.files.FS)
	if err != nil {
		return nil, fmt.Errorf("in %s: %w", displayName(j.Source, j.files), err)
	}
	if j.files.Version == "" && !allows(j.Version, c.Version()) {
		return nil, fmt.Errorf("%s is version %s, not %s\nFor a choice of versions, install REPOSITORY_URL/%s, or an oci:// reference",
			displayName(j.Source, j.files), c.Version(), j.Version, c.Name())
	}
	id := j.id(c.Name())
	meant := *j
	meant.values, meant.global = c.Interpret(nil, j.values), c.Interpret(values.Keys("global"), j.global)
	in, findings, err := l.chartInstall(ctx, &meant, c, id)
	if j.last = meant.last; err != nil {
		return nil, err
	}
	if in.Adopting != nil && in.Adopting.Chart != c.Name() {
		findings = append(findings, chart.HelmChartDiffers.On(id.String(), "Helm installed it from the chart %s, not %s", in.Adopting.Chart, c.Name()).
			WithFix("Check SOURCE and %s.", remedy.Name))
	}
	if j.Adopt && in.helmValues != "" {
		findings = append(findings, chart.DamagedValues(in.Values)...)
	}
	built, err := c.Build(ctx, in.Install)
	if err != nil {
		return nil, err
	}
	altered, err := c.Alterations(ctx, in.Install, built)
	if err != nil {
		return nil, err
	}
	built.Component.Chart, built.Chart.Generates = built.Chart, len(built.GeneratedValues) > 0
	result := &Result{
		Releases: []*release.Release{{
			Info:       release.Info{ID: id, Package: c.Name(), Version: c.Version()},
			Namespaces: []release.Namespace{{Name: id.Namespace}},
			Components: []release.Component{built.Component},
			Generated:  built.Generated, GeneratedValues: built.GeneratedValues, Fingerprint: built.Fingerprint, Notes: built.Notes,
		}},
		Findings: append(findings, built.Findings...),
		altered:  altered,
		Values: func() (*values.Tree, error) {
			all, err := c.Defaults()
			if err != nil {
				return nil, err
			}
			return all, all.Overlay(nil, in.Values)
		},
	}
	if built.Rerun {
		result.Root().Repeats = j.last
	}
	if j.depth > 0 && j.CRDs != OnlyCRDs {
		result.Root().Stamps = map[string]string{built.Component.Name: built.Stamp}
	}
	if in.helmValues != "" {
		built.Generated[helmValuesKey] = in.helmValues
		result.Adopted = []release.ID{id}
	}
	return result, nil
}

func allows(wanted, version string) bool {
	if wanted == "" || wanted == version {
		return true
	}
	constraint, err := semver.NewConstraint(wanted)
	parsed, parseErr := semver.NewVersion(version)
	return err == nil && parseErr == nil && constraint.Check(parsed)
}

// chartInstall is a chart.Install, with the JSON of the values that came from Helm.
type chartInstall struct {
	chart.Install
	helmValues string
}

func (l *Loader) chartInstall(ctx context.Context, j *job, c *chart.Chart, id release.ID) (chartInstall, finding.List, error) {
	in := chartInstall{Install: chart.Install{
		Name: id.Name, Namespace: id.Namespace, Values: values.New(),
		Cluster: l.Cluster, Coming: j.coming, Lookup: l.Lookup, NoHooks: j.NoHooks,
	}}
	last, err := l.last(ctx, j, id)
	if err != nil {
		return in, nil, err
	}
	in.Generated, in.GeneratedValues, in.Regenerate = last.Generated, generated.ValuesOf(last), j.Regenerate
	in.Applied = slices.Collect(maps.Values(generated.Objects(last)))
	if len(last.Components) == 1 {
		in.Earlier = last.Components[0].Chart
	}
	if in.Earlier == nil && j.part == nil && last.Origin.Format == release.FormatChart {
		if in.EarlierValues, err = recordedValues(last); err != nil {
			return in, nil, err
		}
	}
	in.Owner, in.Unfinished = cmp.Or(j.owner, id), l.unfinished(j, id, last)
	// An upgrade finishes an adoption that was stopped.
	j.Adopt = j.Adopt || j.upgrading && in.Unfinished && last.Generated[helmValuesKey] != ""
	if in.Adopting, err = l.helmRelease(ctx, j, id); err != nil {
		return in, nil, err
	}

	var findings finding.List
	switch recorded := last.Generated[helmValuesKey]; {
	case in.Adopting != nil:
		c.TypeNumbers(ctx, in.Install)
		in.Values.Add(in.Adopting.Layer())
		// What the user gives too is theirs from now on, and goes when they take it out.
		untyped := in.Adopting.Layer()
		untyped.Values = without(untyped.Values, j.values.Map())
		data, err := json.Marshal(values.New(untyped))
		if err != nil {
			return in, nil, err
		}
		in.helmValues = string(data)
	case recorded == "{}", recorded != "" && (j.Adopt || j.upgrading):
		in.helmValues, err = recorded, json.Unmarshal([]byte(recorded), in.Values)
	case recorded != "":
		findings = append(findings, InputsDropped.On(id.String(), "it has values from the Helm release that it took over, which this command leaves out").
			WithFix("Keep them with %s, or with davit upgrade.", remedy.Adopt))
	}
	if !j.global.Empty() {
		err = cmp.Or(err, in.Values.Overlay(values.Keys("global"), j.global))
	}
	return in, findings, cmp.Or(err, in.Values.Overlay(nil, j.values))
}

// without returns the values that others do not set. A list counts as one value.
func without(all, others map[string]any) map[string]any {
	rest := map[string]any{}
	for key, value := range all {
		other, set := others[key]
		inner, isMap := value.(map[string]any)
		otherInner, otherIsMap := other.(map[string]any)
		if !set {
			rest[key] = value
		} else if inner = without(inner, otherInner); isMap && otherIsMap && len(inner) > 0 {
			rest[key] = inner
		}
	}
	return rest
}

// last returns what the previous run made of this job. It is never nil.
func (l *Loader) last(ctx context.Context, j *job, id release.ID) (*release.Release, error) {
	if j.part != nil {
		return j.part, nil
	}
	previous, err := l.previous(ctx, id)
	j.last = previous
	return cmp.Or(previous, &release.Release{}), err
}

// unfinished reports whether no run has yet got to the end of a chart's first install.
func (l *Loader) unfinished(j *job, id release.ID, last *release.Release) bool {
	if l.Unfinished[cmp.Or(j.owner, id)] {
		return true
	}
	stamp, first := chart.StampOf(last.Generated)
	return j.depth > 0 && first && !slices.Contains(slices.Collect(maps.Values(j.outermost.Stamps)), stamp)
}

// helmRelease returns the Helm release that a job is to adopt, if there is one.
func (l *Loader) helmRelease(ctx context.Context, j *job, id release.ID) (*chart.HelmRelease, error) {
	if !j.Adopt || l.HelmRelease == nil {
		return nil, nil
	}
	return l.HelmRelease(ctx, id)
}
