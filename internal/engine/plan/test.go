package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/release"
)

// TestFilter chooses tests by name.
type TestFilter struct {
	// Only, if it has any name, leaves out the other Jobs and Pods. The objects that run nothing stay, since a test may need them.
	Only   []string
	Except []string
}

// of returns the tests of one component that are chosen.
func (f TestFilter) of(tests []release.Hook) []release.Hook {
	asked := func(test release.Hook) bool {
		return len(f.Only) == 0 || slices.Contains(f.Only, test.Manifest.GetName())
	}
	tests = slices.DeleteFunc(slices.Clone(tests), func(test release.Hook) bool {
		return slices.Contains(f.Except, test.Manifest.GetName()) || !asked(test) && release.RefOf(test.Manifest).RunsToCompletion()
	})
	if !slices.ContainsFunc(tests, asked) {
		return nil
	}
	return tests
}

// NewTestTarget fits to a cluster a Release whose only hooks are the chosen tests. With logs, each shows what it has printed.
func NewTestTarget(rel *release.Release, cluster *release.Cluster, filter TestFilter, logs bool) *Target {
	tests := *rel
	tests.Components, tests.Namespaces = slices.Clone(rel.Components), nil
	for i := range tests.Components {
		c := &tests.Components[i]
		c.Hooks, c.Certificates = filter.of(c.Tests), nil
		// Of the ordinary objects, only those matter that a test would overwrite.
		c.Objects = slices.DeleteFunc(slices.Clone(c.Objects), func(o release.Object) bool {
			return !slices.ContainsFunc(c.Hooks, func(test release.Hook) bool {
				return test.Manifest.GetKind() == o.Manifest.GetKind() && test.Manifest.GetName() == o.Manifest.GetName()
			})
		})
		for j := range c.Hooks {
			test := &c.Hooks[j]
			test.LogOnSuccess, test.LogOnFailure = test.LogOnSuccess || logs, test.LogOnFailure || logs
		}
	}
	return NewTarget(&tests, cluster, nil)
}

// NewTests decides how to run the tests of a target from NewTestTarget. The run makes no revision.
func NewTests(target *Target, state State, options Options) *Draft {
	d := newDraft(state, options)
	d.target, d.by = target, claimant(target.Given, state, options, true)
	latest := state.Record.Latest()
	d.plan.Operation, d.plan.Package, d.plan.From, d.plan.Revision = record.Test, latest.Info.Package, latest.Info.Version, latest.Number
	d.note(target.Findings...)
	var entries []record.Entry
	for _, given := range target.Fitted.Components {
		c := &component{Component: given, hooks: d.draftHooks(given, given.Hooks)}
		for _, h := range c.hooks {
			entries = append(entries, record.Entry{Ref: h.Ref, Component: c.Name, Hook: true})
			d.checkMetadata(h)
		}
		if len(c.hooks) > 0 {
			d.components = append(d.components, c)
			d.plan.Components = append(d.plan.Components, Node{Name: c.Name, Objects: len(c.hooks)})
		}
	}
	d.plan.Inventory = record.Merge(entries, state.Record.Inventory)
	return d
}

// checkMetadata is done for other objects when they are rendered. A fault in a test must not stop an install.
func (d *Draft) checkMetadata(h *hook) {
	for _, field := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedNullCoercingStringMap(h.Manifest.Object, "metadata", field); err != nil {
			d.note(ObjectMalformed.On(h.String(), "one of its %s is not text", field).WithFix("Quote it in the template or in your values, and upgrade."))
		}
	}
}

// scheduleTests runs the components' tests side by side.
func (d *Draft) scheduleTests() {
	start := d.backUpAll(lane{plan: d.plan})
	for _, c := range d.components {
		l := lane{plan: d.plan, component: c.Name}
		l.step(d.runHooks(l, c, release.Test, l.step(start, Begin{})), End{})
	}
}
