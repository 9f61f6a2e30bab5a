package chart

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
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
	// Generated and Applied, the manifests of objects and hooks, are from the last Result, if there is one.
	Generated map[string]string
	Applied   []*unstructured.Unstructured
	// Earlier is the last Result's Chart, if the record has it.
	Earlier *release.Chart
	// EarlierValues is what the last Result was made with, if the record has no Earlier and is known to have had these.
	EarlierValues *values.Tree
	// GeneratedValues is the generated values of the last Release, which may have other charts too.
	GeneratedValues []release.GeneratedValue
	// Unfinished means that no run has yet installed the chart to the end.
	Unfinished bool
	// Owner is the install that the chart is, or is a part of.
	Owner      release.ID
	Regenerate []Regenerate
	// Adopting is the Helm release that this install takes over.
	Adopting *HelmRelease
}

// Result is a chart's part of a Release.
type Result struct {
	Component       release.Component
	Generated       map[string]string
	GeneratedValues []release.GeneratedValue
	// Rerun means that the chart and its values are the last Result's.
	Rerun bool
	// Fingerprint identifies the objects apart from the values that were just
	// generated. It is empty if there are none.
	Fingerprint string
	// Stamp changes when the chart or its values do.
	Stamp    string
	Notes    string
	Findings finding.List
	// Chart is for the Component's field of that name.
	Chart *release.Chart

	kept []release.GeneratedValue
}

// The keys of Generated that say which run it is from.
const (
	inputsKey   = "inputs"
	chartKey    = "chart"
	revisionKey = generated.RevisionKey
	adoptedKey  = "adopted"
	dataKey     = generated.DataKey
)

// The values of adoptedKey.
const (
	adoptedAsItWas  = "as it was"
	adoptedUpgraded = "upgraded"
)

// Build renders a chart for an install. Given its own Result back with the same
// chart, values and cluster, it returns the same objects again.
func (c *Chart) Build(ctx context.Context, in Install) (*Result, error) {
	if err := c.checkComplete(); err != nil {
		return nil, err
	}
	in.Values = cmp.Or(in.Values, &values.Tree{})
	in.GeneratedValues = c.recall(ctx, in)
	state, rerun := c.stamp(in)
	revision, _ := strconv.Atoi(state[revisionKey])
	asked := newLookups(in)
	if rerun {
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
	result, fingerprint := &settled{}, ""
	if in.Lookup == nil {
		// With no cluster, no place has a value to keep.
		result.rendering, err = j.render(ctx, nil)
	} else {
		result, fingerprint, err = j.generate(ctx, in, asked, state, rerun)
	}
	if err == nil {
		err = checkMetadata(result.Documents, in.NoHooks)
	}
	if err != nil {
		// Bad values are the likely cause, and the clearer message.
		return nil, cmp.Or(found.Err(), err)
	}
	recordBrought(in.Cluster, result.Documents, state)

	nameHooks(result.Documents, in.Namespace+"/"+in.Name)
	component, skipped := sortOut(result.Documents, in.NoHooks)
	component.Name, component.Namespace = in.Name, in.Namespace
	if adopted := state[adoptedKey]; adopted != "" {
		component.Hooks = afterAdoption(component.Hooks, adopted == adoptedUpgraded, func(hook *unstructured.Unstructured) bool {
			return in.hasGeneratedValues(hook, result.generated)
		})
	}
	found = slices.Concat(found, skipped, result.findings)
	if in.Adopting != nil {
		found = append(found, in.Adopting.Findings()...)
		in.Adopting.Bequeath(&component)
	}
	stamp, _ := StampOf(state)
	return &Result{
		Component: component, Generated: state, GeneratedValues: result.generated, Rerun: rerun, Fingerprint: fingerprint,
		Stamp: stamp, Notes: result.Notes, Findings: found.Sorted(),
		Chart: j.describe(result.Output), kept: result.kept,
	}, nil
}

// StampOf returns the Stamp of the Result that had some Generated, and whether that was a first install.
func StampOf(state map[string]string) (stamp string, first bool) {
	return fmt.Sprintf("%.16s.%s", state[inputsKey], state[revisionKey]), state[revisionKey] == "1"
}

// stamp starts this run's Generated. The revision that templates see moves only
// when the chart or the values do.
func (c *Chart) stamp(in Install) (state map[string]string, rerun bool) {
	digest := c.digest()
	inputs := hashOf(digest, in.Name, in.Namespace, in.Values.Map())
	revision, _ := strconv.Atoi(in.Generated[revisionKey])
	state = map[string]string{inputsKey: inputs, chartKey: hashOf(digest)[:16]}
	rerun = in.Generated[inputsKey] == inputs
	switch {
	case in.Adopting != nil && in.Adopting.equals(c, in.Values):
		if revision, state[adoptedKey] = in.Adopting.renderedAs(), adoptedAsItWas; revision < in.Adopting.Revision {
			state[generated.HighestKey] = strconv.Itoa(in.Adopting.Revision)
		}
	case in.Adopting != nil && rerun:
		// A run that stopped may have archived the later revisions.
		revision, state[adoptedKey] = max(revision, in.Adopting.nextRevision()), adoptedUpgraded
	case in.Adopting != nil:
		revision, state[adoptedKey] = in.Adopting.nextRevision(), adoptedUpgraded
	case in.Unfinished && in.Generated[adoptedKey] == "":
		revision = 1
	case !rerun:
		revision = generated.HighestRevision(in.Generated, "") + 1
	case in.Generated[adoptedKey] != "":
		state[adoptedKey] = in.Generated[adoptedKey]
	}
	state[revisionKey] = strconv.Itoa(revision)
	if highest := in.Generated[generated.HighestKey]; rerun && highest != "" {
		state[generated.HighestKey] = highest
	}
	return state, rerun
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

func hashOf(parts ...any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(parts) // Values and objects always have a form in JSON.
	return fmt.Sprintf("%x", hash.Sum(nil))
}
