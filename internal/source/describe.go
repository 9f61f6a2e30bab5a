package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
	"github.com/davit-k8s/davit/internal/source/values"
)

// ChartUnread is raised by Describe.
var ChartUnread = finding.Define(finding.Definition{
	Code: "HelmChartUnread", Severity: finding.Warning,
	Meaning: "A handover to Helm could not read the chart of an install whose record does not describe it. Helm's record lacks the chart's defaults until the next `helm upgrade`.",
})

// Describe sets the Chart of each component that was recorded without one, by reading the source again.
func (l *Loader) Describe(ctx context.Context, rel *release.Release) (finding.List, error) {
	var lacking []*release.Component
	for i, c := range rel.Components {
		if c.Chart == nil && (rel.Origin.Format == release.FormatChart || rel.Stamps[c.Name] != "") {
			lacking = append(lacking, &rel.Components[i])
		}
	}
	if len(lacking) == 0 {
		return nil, nil
	}
	again, err := l.loadAgain(ctx, rel)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if rel.Origin.Format == release.FormatChart {
		if err == nil && again.Origin.Format == release.FormatChart && again.Package == rel.Package {
			lacking[0].Chart = again.Components[0].Chart
			return nil, nil
		}
		return describeFromRecord(rel, lacking[0], err)
	}
	// A stack's values are in its files, so those must be as they were.
	for _, c := range lacking {
		if err == nil && again.Stamps[c.Name] != rel.Stamps[c.Name] {
			err = fmt.Errorf("component %s has changed since it was installed", c.Name)
		}
		if err != nil {
			return nil, fmt.Errorf("read the stack again, for the values of its charts: %w\nInstall it from where it is now, or as it is now, and then run this again", err)
		}
		c.Chart = again.Components[slices.IndexFunc(again.Components, func(other release.Component) bool { return other.Name == c.Name })].Chart
	}
	return nil, nil
}

// loadAgain renders a recorded Release from its source, in its version and with its inputs.
func (l *Loader) loadAgain(ctx context.Context, rel *release.Release) (*release.Release, error) {
	recorded, err := inputsOf(rel)
	if err != nil {
		return nil, err
	}
	if rel.Origin.Location == "" || rel.Origin.Location == "-" {
		return nil, errors.New("it came from standard input")
	}
	again := *l
	again.HelmRelease, again.Installed = nil, append(slices.Clone(l.Installed), rel.Info)
	again.Recorded = func(ctx context.Context, id release.ID) (*release.Release, error) {
		if id == rel.ID {
			return rel, nil
		}
		return l.Recorded(ctx, id)
	}
	j := &job{values: ledgerOf(rel, recorded.Values).Tree(), Request: Request{
		Source: rel.Origin.Location, Name: rel.Name, Namespace: rel.Namespace, Settings: recorded.Settings, Adopt: true,
	}}
	if rel.Origin.Format == release.FormatChart {
		j.Version = rel.Version
	}
	result, err := again.loadLocation(ctx, j)
	if err != nil {
		return nil, err
	}
	if len(result.Releases) == 0 {
		return nil, &finding.Refusal{Findings: result.Findings}
	}
	return result.Root(), nil
}

// describeFromRecord makes do without the chart, so that losing it does not close the way back to Helm.
func describeFromRecord(rel *release.Release, c *release.Component, cause error) (finding.List, error) {
	given, err := recordedValues(rel)
	if err != nil {
		return nil, err
	}
	revision, _ := strconv.Atoi(rel.Generated["revision"])
	c.Chart = &release.Chart{
		Release: rel.ID, Revision: revision, Values: given.Map(), Notes: rel.Notes, Generates: len(generated.ValuesOf(rel)) > 0,
		Metadata: map[string]any{"apiVersion": "v2", "name": rel.Package, "version": rel.Version},
	}
	for _, object := range c.Objects {
		// Only what is in crds/ is kept without asking to be.
		if object.Keep && object.Manifest.GetAnnotations()["helm.sh/resource-policy"] == "" {
			c.Chart.Static = append(c.Chart.Static, release.RefOf(object.Manifest))
		}
	}
	if cause == nil {
		cause = errors.New("another source is there now")
	}
	return finding.List{ChartUnread.On(rel.String(), "Helm's record gets no defaults, tests or CRDs, because the chart cannot be read again: %v", cause).
		WithFix("The next `helm upgrade` adds them. Give it --reset-then-reuse-values, and not --reuse-values.")}, nil
}

// recordedValues returns all that went over the defaults of a chart that is an install of its own.
func recordedValues(rel *release.Release) (*values.Tree, error) {
	recorded, err := inputsOf(rel)
	given := values.New()
	if adopted := rel.Generated[helmValuesKey]; err == nil && adopted != "" {
		err = json.Unmarshal([]byte(adopted), given)
	}
	if err != nil {
		return nil, err
	}
	return given, given.Overlay(nil, recorded.Values)
}
