package plan_test

import (
	"testing"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// harm is what a scan says of a change that would lose stored values.
var harm = finding.List{check.ValueDropped.On(crd, "2 objects have spec.size")}

func stored(versions ...any) event { return observed(crd, "status storedVersions", versions) }

func TestCRDTransitions(t *testing.T) {
	nextWeb := deployment("web", "", "hostname: next")
	old := []event{installed(app(widgets("v1*", ""), web)), stored("v1")}
	converting := []event{installed(app(widgets("v1* v2", converted), web)), stored("v1")}
	upgraded := func(versions, spec string) []event {
		return []event{installed(app(widgets("v1*", ""))), installed(app(widgets(versions, spec)).version("2.0.0")), stored("v1")}
	}
	run(t, []scenario{{
		name:      "a harmless change is one apply, before the rollout",
		given:     old,
		install:   app(widgets("v1* v2", ""), nextWeb),
		crd:       plan.CRDFacts{Objects: 2},
		changes:   []string{"update " + crd, "update Deployment/web"},
		order:     []string{"apply CRD v1* v2 < Await " + crd + " < apply Deployment/web"},
		unordered: []string{"RepairFields"},
	}, {
		name:     "a change that harms stored objects blocks",
		given:    old,
		install:  app(widgets("v1* v2", ""), web),
		crd:      plan.CRDFacts{Objects: 2, Findings: harm},
		changes:  []string{"update " + crd},
		findings: []string{"blocking ValueDropped " + crd},
	}, {
		name:    "storage moves only after the new webhook has been seen to convert",
		given:   old,
		install: app(widgets("v1 v2*", converted), nextWeb),
		crd:     plan.CRDFacts{Objects: 2},
		changes: []string{"update " + crd, "update Deployment/web", "probe " + crd},
		order:   []string{"apply CRD v1* v2 < apply Deployment/web < Await Deployment/web < Drain Deployment/web < ProbeConversion < apply CRD v1 v2*"},
	}, {
		name:    "the rollout before a probe is awaited whatever the user says",
		given:   old,
		install: app(widgets("v1 v2*", converted), nextWeb),
		options: plan.Options{NoWait: true},
		crd:     plan.CRDFacts{Objects: 2},
		changes: []string{"update " + crd, "update Deployment/web", "probe " + crd},
		order:   []string{"Await Deployment/web < ProbeConversion"},
	}, {
		name:      "storage stays if nothing in the install runs the webhook",
		given:     []event{installed(app(widgets("v1*", ""))), stored("v1")},
		install:   app(widgets("v1 v2*", converted)),
		crd:       plan.CRDFacts{Objects: 2},
		changes:   []string{"update " + crd},
		findings:  []string{"warning HeldBack " + crd},
		order:     []string{"apply CRD v1* v2"},
		unordered: []string{"apply CRD v1 v2*"},
	}, {
		name:    "a stored version is dropped under the running webhook if that converts",
		given:   converting,
		install: app(widgets("v2*", ""), nextWeb),
		crd:     plan.CRDFacts{Objects: 2, Converts: true},
		changes: []string{"migrate " + crd, "update " + crd, "update Deployment/web"},
		order:   []string{"ReviseCRD v2 < MigrateStorage < RepairFields < apply CRD v2* < RepairFields < apply Deployment/web"},
	}, {
		name:    "a stored version is dropped with the operator stopped if no webhook is needed",
		given:   []event{installed(app(widgets("v1*", ""), web, webhook("guard"))), stored("v1")},
		install: app(widgets("v2*", ""), web, webhook("guard")),
		crd:     plan.CRDFacts{Objects: 2},
		changes: []string{"stop Deployment/web", "stop " + guard, "migrate " + crd, "update " + crd, "update Deployment/web", "update " + guard},
		order: []string{
			"StopWorkload Deployment/web < Recheck < apply CRD v1 v2* < MigrateStorage < RepairFields < apply CRD v2* < apply Deployment/web",
			"OpenGate " + guard + " < MigrateStorage < apply " + guard,
		},
	}, {
		name:    "the operator is not stopped for a CRD with no objects",
		given:   old,
		install: app(widgets("v2*", ""), web),
		changes: []string{"migrate " + crd, "update " + crd},
	}, {
		name:    "a stored version is dropped after the rollout if only the new webhook can convert",
		given:   old,
		install: app(widgets("v2*", converted), nextWeb),
		crd:     plan.CRDFacts{Objects: 2, Relabelled: harm},
		changes: []string{"update " + crd, "update Deployment/web", "probe " + crd, "migrate " + crd},
		order:   []string{"apply CRD v1* v2 < Await Deployment/web < ProbeConversion < apply CRD v1 v2* < MigrateStorage < apply CRD v2*"},
	}, {
		name:     "dropping a stored version blocks if nothing can convert it",
		given:    converting,
		install:  app(widgets("v2*", ""), web),
		crd:      plan.CRDFacts{Objects: 2, Relabelled: harm},
		changes:  []string{"stop Deployment/web", "migrate " + crd, "update " + crd, "update Deployment/web"},
		findings: []string{"blocking ValueDropped " + crd},
	}, {
		name:     "unserving a version that another install may use blocks",
		given:    []event{installed(twin(widgets("v1 v2*", ""))), installed(app(widgets("v1 v2*", ""))), stored("v2")},
		install:  app(widgets("v2*", "")).version("2.0.0"),
		changes:  []string{"update " + crd},
		findings: []string{"blocking VersionShared " + crd},
	}, {
		name:     "a rollback that would do harm keeps the newer CRD",
		given:    upgraded("v1* v2", ""),
		install:  app(widgets("v1*", "")),
		options:  plan.Options{RollbackTo: 1},
		crd:      plan.CRDFacts{Objects: 2, Findings: harm},
		findings: []string{"warning NewerCRDKept " + crd},
	}, {
		name:     "a rollback that would do harm blocks if the newer CRD needs its webhook",
		given:    upgraded("v1* v2", converted),
		install:  app(widgets("v1*", "")),
		options:  plan.Options{RollbackTo: 1},
		crd:      plan.CRDFacts{Objects: 2, Findings: harm},
		changes:  []string{"update " + crd},
		findings: []string{"blocking ValueDropped " + crd},
	}, {
		name:      "a CRD that someone else should install is awaited",
		install:   app(widgets("v1*", ""), base).first(func(o *release.Object) { o.External = true }),
		changes:   []string{"create ConfigMap/base"},
		findings:  []string{"warning CRDMissing " + crd},
		order:     []string{"Await " + crd + " < End main"},
		unordered: []string{"apply CRD v1*"},
	}})
}

func TestACheckThatFailsMidRunRestores(t *testing.T) {
	for name, test := range map[string]struct {
		next string
		// want is what each step does if it fails.
		want map[string][]string
	}{
		"a probe": {widgets("v1 v2*", converted), map[string][]string{"ProbeConversion": {"ReviseCRD v1", "RollBack"}}},
		"a migration with the operator stopped": {widgets("v2*", ""), map[string][]string{
			"StopWorkload Deployment/web": {"RollBack"}, "Recheck": {"RollBack"}, "apply CRD v1 v2*": {"RollBack"}, "MigrateStorage": {"RollBack"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, installed(app(widgets("v1*", ""), web)), stored("v1"))
			got := map[string][]string{}
			for _, step := range w.plan(scenario{install: app(test.next, web), crd: plan.CRDFacts{Objects: 2}}).Steps {
				for _, op := range step.OnFailure {
					got[nameOf(step)] = append(got[nameOf(step)], nameOf(plan.Step{Do: op}))
				}
			}
			for step, want := range test.want {
				same(t, "on failure of "+step, want, got[step])
			}
		})
	}
}
