package chart

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/values"
	"github.com/davit-k8s/davit/internal/source/watchdog"
)

// Install is one use of a chart.
type Install struct {
	Name, Namespace string
	// Values go over the chart's defaults.
	Values *values.Tree
	// Cluster, Coming and Lookup are as in Options.
	Cluster *release.Cluster
	Coming  []schema.GroupVersionKind
	Lookup  Lookup
	NoHooks bool
	// Generated and Applied are from the last Result, if there is one.
	Generated map[string]string
	Applied   []release.Object
	// Adopting is the Helm release that this install takes over.
	Adopting *HelmRelease
}

// Result is a chart's part of a Release.
type Result struct {
	Component release.Component
	Generated map[string]string
	// Fingerprint identifies the objects apart from their random values. It is
	// empty if they have none.
	Fingerprint string
	// Stamp changes when the chart or its values do.
	Stamp    string
	Notes    string
	Findings finding.List
	// Chart is for the Component's field of that name.
	Chart *release.Chart
}

// The keys of Generated that say which run it is from.
const (
	inputsKey   = "inputs"
	revisionKey = "revision"
	adoptedKey  = "adopted"
)

// The values of adoptedKey.
const (
	adoptedAsItWas  = "as it was"
	adoptedUpgraded = "upgraded"
)

// Build renders a chart for an install. Given its own Result back with the same
// chart and values, it returns that Result again.
func (c *Chart) Build(ctx context.Context, in Install) (*Result, error) {
	if err := c.checkComplete(); err != nil {
		return nil, err
	}
	in.Values = cmp.Or(in.Values, &values.Tree{})
	generated, rerun := c.stamp(in)
	revision, _ := strconv.Atoi(generated[revisionKey])
	asked := &lookups{live: in.Lookup, applied: in.Applied, answers: map[Query]map[string]any{}}
	if rerun {
		asked.last, asked.fresh = in.Generated, revision == 1 && generated[adoptedKey] == ""
		in.Cluster = beforeInstall(in.Cluster, in.Generated)
	}
	j, err := c.prepare(Options{
		Name: in.Name, Namespace: in.Namespace, Values: in.Values.Map(),
		Cluster: in.Cluster, Coming: in.Coming, Lookup: asked.lookup, Revision: revision,
	})
	if err != nil {
		return nil, err
	}
	found, err := watchdog.Run(ctx, schemaWatch, func(context.Context) (finding.List, error) { return c.check(j, in.Values), nil })
	if err != nil {
		return nil, fmt.Errorf("chart %s: %w", c.Name(), err)
	}
	result, err := j.settle(ctx, in, generated, rerun)
	if err == nil {
		err = checkMetadata(result.Documents, in.NoHooks)
	}
	if err != nil {
		// Bad values are the likely cause, and the clearer message.
		return nil, cmp.Or(found.Err(), err)
	}
	asked.record(result.Documents, generated)
	recordBrought(in.Cluster, result.Documents, generated)

	nameHooks(result.Documents, in.Namespace+"/"+in.Name)
	component, skipped := sortOut(result.Documents, in.NoHooks)
	component.Name, component.Namespace = in.Name, in.Namespace
	if adopted := generated[adoptedKey]; adopted != "" {
		component.Hooks = afterAdoption(component.Hooks, adopted == adoptedUpgraded)
	}
	found = append(found, skipped...)
	if in.Adopting != nil {
		found = append(found, in.Adopting.Findings()...)
		in.Adopting.Bequeath(&component)
	}
	return &Result{
		Component: component, Generated: generated, Fingerprint: result.fingerprint,
		Stamp: generated[inputsKey][:16] + "." + generated[revisionKey], Notes: result.Notes, Findings: found.Sorted(),
		Chart: j.describe(result.Output),
	}, nil
}

// stamp starts this run's Generated. The revision that templates see moves only
// when the chart or the values do.
func (c *Chart) stamp(in Install) (generated map[string]string, rerun bool) {
	inputs := hashOf(c.digest(), in.Name, in.Namespace, in.Values.Map())
	revision, _ := strconv.Atoi(in.Generated[revisionKey])
	generated = map[string]string{inputsKey: inputs}
	rerun = in.Generated[inputsKey] == inputs
	switch {
	case in.Adopting != nil && in.Adopting.equals(c, in.Values):
		revision, generated[adoptedKey] = in.Adopting.Revision, adoptedAsItWas
	case in.Adopting != nil && rerun:
		// A run that stopped may have archived the later revisions.
		revision, generated[adoptedKey] = max(revision, in.Adopting.nextRevision()), adoptedUpgraded
	case in.Adopting != nil:
		revision, generated[adoptedKey] = in.Adopting.nextRevision(), adoptedUpgraded
	case !rerun:
		revision++
	case in.Generated[adoptedKey] != "":
		generated[adoptedKey] = in.Generated[adoptedKey]
	}
	generated[revisionKey] = strconv.Itoa(revision)
	return generated, rerun
}

func (c *Chart) check(j *job, user *values.Tree) finding.List {
	found := append(checkSchemas(j.chart, nil, j.coalesced, user), c.unknownValues(user)...)
	version := j.capabilities.KubeVersion
	if wanted := c.helm.Metadata.KubeVersion; wanted != "" && !chartutil.IsCompatibleRange(wanted, version.String()) {
		found = append(found, KubeVersionUnsupported.On(c.Name(), "version %s needs Kubernetes %s, and this is %s", c.Version(), wanted, version.Version).
			WithFix("Choose another version of the chart."))
	}
	if c.helm.Metadata.Deprecated {
		found = append(found, Deprecated.On(c.Name(), "the chart is deprecated").WithFix("See its README for what replaces it."))
	}
	return found
}

// settled is an Output whose random values are those of earlier runs.
type settled struct {
	*Output
	fingerprint string
}

// settle renders, and adds what the next run must replay to generated.
func (j *job) settle(ctx context.Context, in Install, generated map[string]string, rerun bool) (*settled, error) {
	last := maps.Clone(in.Generated)
	if !rerun {
		maps.DeleteFunc(last, func(text, _ string) bool {
			key, ok := parseDrawKey(text)
			return ok && key.tellsTime()
		})
	}
	d := &draws{last: last, next: map[string]string{}}
	out, err := j.run(ctx, d)
	if err == nil && in.Adopting != nil && in.Adopting.recoverDraws(out.Documents, d.next) {
		d = &draws{last: d.next, next: map[string]string{}}
		out, err = j.run(ctx, d)
	}
	if err != nil {
		return nil, err
	}
	result, blank := &settled{Output: out}, out
	if len(d.next) > 0 {
		// A chart that chokes on stand-ins is known by its inputs alone.
		result.fingerprint = generated[inputsKey]
		if blank, err = j.run(ctx, &draws{blank: true}); err == nil {
			result.fingerprint = hashOf(result.fingerprint, blank.Documents)
		} else {
			blank = &Output{}
		}
	}
	d.keepUnused()
	maps.Copy(generated, d.next)

	held := readPins(in.Generated)
	if in.Adopting != nil {
		held = in.Adopting.pins(out.Documents, blank.Documents, generated[adoptedKey] == adoptedAsItWas)
	}
	held.apply(out.Documents, in.Adopting == nil).write(generated)
	return result, context.Cause(ctx)
}

func hashOf(parts ...any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(parts) // Values and objects always have a form in JSON.
	return fmt.Sprintf("%x", hash.Sum(nil))
}
