package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/davit-k8s/davit/internal/engine/apply"
	"github.com/davit-k8s/davit/internal/engine/observe"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// PlanTests plans to run the tests of an install's latest revision. With logs, each test's are read before it is deleted.
func (e *Engine) PlanTests(ctx context.Context, request Request, id release.ID, filter plan.TestFilter, logs bool) (*Change, error) {
	state, err := e.begin(ctx, id, nil)
	if err != nil {
		return nil, err
	}
	latest := state.Record.Latest()
	if latest == nil {
		return nil, notInstalled(id)
	}
	if latest.Status == record.Uninstalling {
		return nil, remedy.Add(fmt.Errorf("%s is being uninstalled", id), "Finish that with: %s", id.Command("uninstall"))
	}
	rel, err := e.records.Release(ctx, id, latest)
	if err != nil {
		return nil, err
	}
	if err := checkTests(rel, latest, filter); err != nil {
		return nil, err
	}
	target := plan.NewTestTarget(e.mirrors.Release(rel), state.Cluster, filter, logs)
	if err := observe.Read(ctx, e.client, state, target.Places()); err != nil {
		return nil, err
	}
	draft, err := e.informed(ctx, state, func(state plan.State) (*plan.Draft, error) { return plan.NewTests(target, state, request.Options), nil })
	if err != nil {
		return nil, err
	}
	p, err := e.finish(ctx, draft)
	if err != nil {
		return nil, err
	}
	return newChange(request, p), nil
}

// checkTests keeps a run that would leave out a test from passing.
func checkTests(rel *release.Release, latest *record.Revision, filter plan.TestFilter) error {
	names := map[string]bool{}
	for _, c := range rel.Components {
		for _, test := range c.Tests {
			names[test.Manifest.GetName()] = true
		}
	}
	if format := rel.Origin.Format; len(names) == 0 && !latest.TestsRecorded && (format == release.FormatChart || format == release.FormatStack) {
		err := remedy.Add(fmt.Errorf("revision %d of %s was made by a davit that did not record tests", latest.Number, rel.ID), "Record them with: %s", rel.Command("upgrade"))
		if format == release.FormatChart {
			err = remedy.Add(err, "Add %s to take no newer version.", remedy.Version.Is(rel.Version))
		}
		return remedy.Add(err, "If that has nothing to change, there are no tests.")
	}
	for _, name := range filter.Only {
		switch {
		case len(names) == 0:
			return fmt.Errorf("%s has no test named %s, nor any other", rel.ID, name)
		case !names[name]:
			return fmt.Errorf("%s has no test named %s\nIts tests are: %s", rel.ID, name, strings.Join(slices.Sorted(maps.Keys(names)), ", "))
		}
	}
	return nil
}

// TestStatus is how a test ended.
type TestStatus string

// The statuses. A test is skipped when an earlier one of its chart has failed.
const (
	TestPassed  TestStatus = "passed"
	TestFailed  TestStatus = "failed"
	TestSkipped TestStatus = "skipped"
)

// TestResult is what became of one test.
type TestResult struct {
	release.Ref
	Component string     `json:"component"`
	Status    TestStatus `json:"status"`
	// Message and Details say why it failed.
	Message string         `json:"message,omitempty"`
	Details []string       `json:"details,omitempty"`
	Logs    []progress.Log `json:"logs,omitempty"`
}

// Test carries out a Change from PlanTests. It returns a result for each test, and an error unless all have passed.
func (e *Engine) Test(ctx context.Context, change *Change, timeout time.Duration, report func(progress.Event)) ([]TestResult, error) {
	var results []TestResult
	for _, step := range change.Plans[0].Steps {
		if test, ok := step.Do.(plan.AwaitHook); ok {
			results = append(results, TestResult{Ref: test.Ref, Component: step.Component, Status: TestSkipped})
		}
	}
	note := func(component string, ref release.Ref, edit func(*TestResult)) {
		if i := slices.IndexFunc(results, func(r TestResult) bool { return r.Component == component && r.Ref == ref }); i >= 0 {
			edit(&results[i])
		}
	}
	_, err := e.Apply(ctx, change, ApplyOptions{Timeout: timeout, Report: func(event progress.Event) {
		note(event.Component, event.Object, func(r *TestResult) {
			switch event.Kind {
			case progress.HookSucceeded:
				r.Status = TestPassed
			case progress.HookFailed:
				r.Status, r.Message, r.Details = TestFailed, event.Message, event.Details
			case progress.Logged:
				r.Logs = event.Logs
			}
		})
		if report != nil {
			report(event)
		}
	}})
	if stopped, ok := errors.AsType[*apply.StoppedError](err); ok {
		for _, wait := range stopped.Waits {
			note(wait.Component, wait.Object, func(r *TestResult) {
				if r.Status == TestSkipped {
					r.Status, r.Message, r.Details = TestFailed, stopped.Cause.Error()+": "+wait.Message, wait.Details
				}
			})
		}
	}
	return results, err
}
