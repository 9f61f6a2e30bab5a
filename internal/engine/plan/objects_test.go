package plan_test

import (
	"testing"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/release"
)

func TestCreateUpdateOrLeave(t *testing.T) {
	blue := configMap("settings", "colour: blue")
	gadget := object("absent.example.com/v1", "Gadget", "g", "")
	elsewhere := withMetadata(settings, "namespace: annex")
	run(t, []scenario{{
		name:    "a new object is created in the install's namespace",
		install: app(settings),
		changes: []string{"create ConfigMap/settings"},
		then:    map[string]string{"ConfigMap/settings metadata annotations davit.dev/installs": "shop/app"},
	}, {
		name:      "an unchanged object is not written",
		given:     []event{installed(app(settings))},
		install:   app(settings).version("2.0.0"),
		unordered: []string{"apply ConfigMap/settings"},
	}, {
		name:    "only what has changed is updated",
		given:   []event{installed(app(base, settings))},
		install: app(base, blue),
		changes: []string{"update ConfigMap/settings"},
		then:    map[string]string{"ConfigMap/settings data colour": "blue"},
	}, {
		name:    "a deleted object is created again",
		given:   []event{installed(app(settings)), deleted("ConfigMap/settings")},
		install: app(settings),
		changes: []string{"create ConfigMap/settings"},
	}, {
		name:    "an object that has lost its mark is marked again",
		given:   []event{installed(app(settings)), unmarked("ConfigMap/settings")},
		install: app(settings),
		changes: []string{"update ConfigMap/settings"},
	}, {
		name:    "a Job that has cleaned itself up is not run again",
		given:   []event{installed(app(object("batch/v1", "Job", "once", "spec: {ttlSecondsAfterFinished: 0}"))), deleted("Job/once")},
		install: app(object("batch/v1", "Job", "once", "spec: {ttlSecondsAfterFinished: 0}")),
	}, {
		name:     "a kind that is not served blocks",
		install:  app(base, gadget),
		changes:  []string{"create ConfigMap/base"},
		findings: []string{"blocking KindNotServed Gadget/g"},
	}, {
		name:     "an optional kind that is not served is skipped",
		install:  app(gadget, base).first(func(o *release.Object) { o.Optional = true }),
		changes:  []string{"create ConfigMap/base"},
		findings: []string{"warning OptionalKindSkipped Gadget/g"},
	}, {
		name:    "an identical duplicate counts once",
		install: app(settings, settings),
		changes: []string{"create ConfigMap/settings"},
	}, {
		name:     "a duplicate that differs blocks",
		install:  app(settings, blue),
		changes:  []string{"create ConfigMap/settings"},
		findings: []string{"blocking DuplicateObject ConfigMap/settings"},
	}, {
		name:     "a missing namespace blocks",
		install:  app(elsewhere),
		changes:  []string{"create ConfigMap/annex/settings"},
		findings: []string{"blocking NamespaceMissing Namespace/annex"},
	}, {
		name:    "a namespace that the Release asks for is created first",
		install: app(elsewhere).edit(func(r *release.Release) { r.Namespaces = []release.Namespace{{Name: "annex"}} }),
		changes: []string{"create Namespace/annex", "create ConfigMap/annex/settings"},
		order:   []string{"EnsureNamespace annex < apply ConfigMap/annex/settings"},
	}, {
		name:     "a namespace that is being deleted blocks",
		given:    []event{observed("Namespace/shop", "metadata deletionTimestamp", "2020-01-01T00:00:00Z")},
		install:  app(settings),
		changes:  []string{"create ConfigMap/settings"},
		findings: []string{"blocking Terminating Namespace/shop"},
	}, {
		name:     "the server's refusal blocks",
		install:  app(settings),
		verdicts: map[string]plan.Verdict{"ConfigMap/settings": {Refusal: "denied", Warnings: []string{"deprecated"}}},
		changes:  []string{"create ConfigMap/settings"},
		findings: []string{"blocking Rejected ConfigMap/settings", "warning ServerWarning ConfigMap/settings"},
	}, {
		name:     "a dry run with no answer is reported",
		install:  app(settings),
		verdicts: map[string]plan.Verdict{"ConfigMap/settings": {Silence: "timed out"}},
		changes:  []string{"create ConfigMap/settings"},
		findings: []string{"warning NotPreviewed ConfigMap/settings"},
	}})
}

func TestWhoseFieldItIs(t *testing.T) {
	both := configMap("settings", "colour: red, shape: round")
	scaler := object("autoscaling/v2", "HorizontalPodAutoscaler", "web", "spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}")
	two := deployment("web", "replicas: 2", "")
	run(t, []scenario{{
		name:    "an edit to the manifest's field is put back",
		given:   []event{installed(app(settings)), edited("kubectl-edit", "ConfigMap/settings", "data colour", "green")},
		install: app(settings),
		changes: []string{"update ConfigMap/settings"},
		then:    map[string]string{"ConfigMap/settings data colour": "red"},
	}, {
		name:    "a field that someone has added causes no write",
		given:   []event{installed(app(settings)), edited("kubectl-edit", "ConfigMap/settings", "data extra", "theirs")},
		install: app(settings),
	}, {
		name:    "a field that leaves the manifest is removed, and others' fields stay",
		given:   []event{installed(app(both)), edited("kubectl-edit", "ConfigMap/settings", "data extra", "theirs")},
		install: app(settings),
		changes: []string{"update ConfigMap/settings"},
		then:    map[string]string{"ConfigMap/settings data shape": absent, "ConfigMap/settings data extra": "theirs"},
	}, {
		name: "a field that leaves the manifest is removed whoever manages it now",
		given: []event{
			installed(app(both)),
			edited("restore", "ConfigMap/settings", "data shape", "square"), edited("restore", "ConfigMap/settings", "data shape", "round"),
		},
		install: app(settings),
		changes: []string{"update ConfigMap/settings"},
		then:    map[string]string{"ConfigMap/settings data shape": absent},
	}, {
		name:     "a field that leaves the manifest stays if someone has changed its value",
		given:    []event{installed(app(both)), edited("kubectl-edit", "ConfigMap/settings", "data shape", "square")},
		install:  app(settings),
		changes:  []string{"update ConfigMap/settings"},
		findings: []string{"note FieldLeftAlone ConfigMap/settings"},
		then:     map[string]string{"ConfigMap/settings data shape": "square"},
	}, {
		name:     "replicas under an autoscaler are left alone",
		given:    []event{installed(app(two)), written("kubectl-create", scaler), edited("kube-controller-manager", "Deployment/web", "spec replicas", int64(5))},
		install:  app(two),
		findings: []string{"note FieldLeftAlone Deployment/web"},
	}, {
		name:    "replicas are put back once the autoscaler has gone",
		given:   []event{installed(app(two)), edited("kube-controller-manager", "Deployment/web", "spec replicas", int64(5))},
		install: app(two),
		changes: []string{"update Deployment/web"},
		then:    map[string]string{"Deployment/web spec replicas": "2"},
	}, {
		name:     "a claim that has grown is left alone",
		given:    []event{installed(app(claim("files", "1Gi"))), edited("kubectl-edit", "PersistentVolumeClaim/files", "spec resources requests storage", "5Gi")},
		install:  app(claim("files", "1Gi")),
		findings: []string{"note FieldLeftAlone PersistentVolumeClaim/files"},
	}, {
		name:    "a filled placeholder is left alone",
		given:   []event{installed(app(secret("login", ""))), edited("operator", "Secret/login", "data password", encoded("filled"))},
		install: app(secret("login", "")),
	}, {
		name:     "someone's value in a Secret is saved before it is overwritten",
		given:    []event{installed(app(secret("login", "ours"))), edited("kubectl-edit", "Secret/login", "data password", encoded("theirs"))},
		install:  app(secret("login", "ours")),
		changes:  []string{"update Secret/login"},
		findings: []string{"warning ValueReplaced Secret/login"},
	}, {
		name:     "an edit to a bundle's ConfigMap stays",
		given:    []event{installed(app(settings).format(release.FormatBundle)), edited("kubectl-edit", "ConfigMap/settings", "data colour", "green")},
		install:  app(both).format(release.FormatBundle),
		changes:  []string{"update ConfigMap/settings"},
		findings: []string{"note FieldLeftAlone ConfigMap/settings"},
		then:     map[string]string{"ConfigMap/settings data colour": "green", "ConfigMap/settings data shape": "round"},
	}, {
		name:     "an edit to a bundle's ConfigMap is saved when the bundle changes that key",
		given:    []event{installed(app(settings).format(release.FormatBundle)), edited("kubectl-edit", "ConfigMap/settings", "data colour", "green")},
		install:  app(configMap("settings", "colour: blue")).format(release.FormatBundle),
		changes:  []string{"update ConfigMap/settings"},
		findings: []string{"warning ValueReplaced ConfigMap/settings"},
		then:     map[string]string{"ConfigMap/settings data colour": "blue"},
	}})
}

func TestRevisions(t *testing.T) {
	first, second := app(settings), app(settings).version("2.0.0")
	type outcome struct {
		operation        record.Operation
		revision         int
		records, resumes bool
	}
	for name, test := range map[string]struct {
		scenario
		want outcome
	}{
		"a first install":       {scenario{install: first}, outcome{record.Install, 1, true, false}},
		"an upgrade":            {scenario{given: []event{installed(first)}, install: second}, outcome{record.Upgrade, 2, true, false}},
		"the same again":        {scenario{given: []event{installed(first)}, install: first}, outcome{record.Upgrade, 1, false, false}},
		"a repair":              {scenario{given: []event{installed(first), deleted("ConfigMap/settings")}, install: first}, outcome{record.Upgrade, 1, false, false}},
		"a killed install":      {scenario{given: []event{interrupted(first)}, install: first}, outcome{record.Install, 1, true, true}},
		"past a killed install": {scenario{given: []event{interrupted(first)}, install: second}, outcome{record.Install, 2, true, false}},
		"a killed upgrade":      {scenario{given: []event{installed(first), interrupted(second)}, install: second}, outcome{record.Upgrade, 2, true, true}},
		"a rollback": {
			scenario{given: []event{installed(first), installed(second)}, install: first, options: plan.Options{RollbackTo: 1}},
			outcome{record.Rollback, 3, true, false},
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newWorld(t, test.given...).plan(test.scenario)
			if got := (outcome{p.Operation, p.Revision, p.Records, p.Resumes}); got != test.want {
				t.Errorf("got %+v, want %+v", got, test.want)
			}
		})
	}
}
