package plan_test

import (
	"testing"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/release"
)

const guard = "ValidatingWebhookConfiguration/guard"

func TestOrderOfSteps(t *testing.T) {
	// The source lists them in the opposite of the order that they need.
	everything := app(widget, webhook("guard"), web, binding("reader"), role, widgets("v1*", ""), namespace("annex", ""))
	three := app(web).component("after", "main", settings).component("beside", "", base)
	late := func(o *release.Object) { o.Late = true }
	run(t, []scenario{{
		name:    "an install goes by kind",
		install: everything,
		changes: []string{
			"create Namespace/annex", "create " + crd, "create Role/reader", "create RoleBinding/access", "create Deployment/web", "create " + guard, "create Widget/first",
		},
		order: []string{
			"apply Namespace/annex < apply CRD v1* < Await " + crd + " < apply Deployment/web",
			"apply Role/reader < apply RoleBinding/access < apply Deployment/web < apply " + guard + " < apply Widget/first < Await Deployment/web < End main",
		},
		unordered: []string{"apply CRD v1* < apply Role/reader"},
	}, {
		name:      "an uninstall removes webhooks and custom resources while their controllers live",
		given:     []event{installed(everything)},
		uninstall: "app",
		changes: []string{
			"keep Namespace/annex", "keep " + crd, "delete Role/reader", "delete RoleBinding/access", "delete Deployment/web", "delete " + guard, "delete Widget/first",
		},
		order: []string{"remove " + guard + " < remove Widget/first < remove Deployment/web < remove Role/reader < remove " + crd + " < remove Namespace/annex"},
	}, {
		name:      "a component waits for those that it depends on, and for no other",
		install:   three,
		changes:   []string{"create Deployment/web", "create ConfigMap/settings", "create ConfigMap/base"},
		order:     []string{"Await Deployment/web < apply ConfigMap/settings"},
		unordered: []string{"Begin main < apply ConfigMap/base"},
	}, {
		name:      "an uninstall takes the components backwards",
		given:     []event{installed(three)},
		uninstall: "app",
		changes:   []string{"delete Deployment/web", "delete ConfigMap/settings", "delete ConfigMap/base"},
		order:     []string{"remove ConfigMap/settings < remove Deployment/web"},
	}, {
		name:     "a cycle of components blocks",
		install:  app(base).component("a", "b", settings).component("b", "a", web),
		findings: []string{"blocking ComponentCycle app"},
	}, {
		name:      "readiness is not awaited if the user says so",
		install:   app(web),
		options:   plan.Options{NoWait: true},
		changes:   []string{"create Deployment/web"},
		unordered: []string{"Await Deployment/web"},
	}, {
		name:    "a late object waits for readiness even then",
		install: app(webhook("guard"), web).first(late),
		options: plan.Options{NoWait: true},
		changes: []string{"create Deployment/web", "create " + guard},
		order:   []string{"Await Deployment/web < apply " + guard},
	}, {
		name:    "an unchanged workload that is not ready is awaited",
		given:   []event{installed(app(web))},
		install: app(web),
		order:   []string{"Await Deployment/web < End main"},
	}})
}

func TestOrderOfPruning(t *testing.T) {
	onHost := func(name string) string {
		return object("apps/v1", "Deployment", name, "spec: {template: {spec: {containers: [{name: main, ports: [{containerPort: 80, protocol: TCP, hostPort: 80}]}]}}}")
	}
	run(t, []scenario{{
		name:    "the new is ready before the old goes",
		given:   []event{installed(app(base, deployment("old", "", ""), settings))},
		install: app(base, web),
		changes: []string{"create Deployment/web", "delete Deployment/old", "delete ConfigMap/settings"},
		order:   []string{"Await Deployment/web < remove Deployment/old < remove ConfigMap/settings"},
	}, {
		name:    "a Service that has the node port goes first",
		given:   []event{installed(app(service("old", "nodePort: 30080")))},
		install: app(service("new", "nodePort: 30080")),
		changes: []string{"create Service/new", "delete Service/old"},
		order:   []string{"remove Service/old < apply Service/new"},
	}, {
		name:    "a Service that gives up the node port is updated first",
		given:   []event{installed(app(service("old", "nodePort: 30080")))},
		install: app(service("new", "nodePort: 30080"), service("old", "nodePort: 30081")),
		changes: []string{"create Service/new", "update Service/old"},
		order:   []string{"apply Service/old < apply Service/new"},
	}, {
		name:    "a workload that has the host port goes first",
		given:   []event{installed(app(base, onHost("old")))},
		install: app(base, onHost("new")),
		changes: []string{"create Deployment/new", "delete Deployment/old"},
		order:   []string{"remove Deployment/old < apply Deployment/new"},
	}, {
		name:    "a webhook with no successor goes first",
		given:   []event{installed(app(base, webhook("guard")))},
		install: app(base, settings),
		changes: []string{"create ConfigMap/settings", "delete " + guard},
		order:   []string{"remove " + guard + " < apply ConfigMap/settings"},
	}, {
		name:    "a webhook stays until its successor is in force",
		given:   []event{installed(app(base, webhook("guard")))},
		install: app(base, webhook("next")),
		changes: []string{"create ValidatingWebhookConfiguration/next", "delete " + guard},
		order:   []string{"apply ValidatingWebhookConfiguration/next < remove " + guard},
	}, {
		name:     "a webhook that refuses a write goes first, although it has a successor",
		given:    []event{installed(app(base, webhook("guard")))},
		install:  app(base, webhook("next"), settings),
		verdicts: map[string]plan.Verdict{"ConfigMap/settings": {Refusal: `admission webhook "guard.example.com" denied the request`}},
		changes:  []string{"create ValidatingWebhookConfiguration/next", "create ConfigMap/settings", "delete " + guard},
		order:    []string{"remove " + guard + " < apply ConfigMap/settings"},
	}})
}

func TestHooks(t *testing.T) {
	a, b, c := job("a", ""), job("b", ""), job("c", "")
	lifecycle := app(base)
	for _, event := range []release.HookEvent{
		release.PreInstall, release.PostInstall, release.PreUpgrade, release.PostUpgrade, release.PreRollback, release.PostRollback, release.PreDelete, release.PostDelete,
	} {
		lifecycle = lifecycle.hook(event, 0, job(string(event), ""))
	}
	upgrading := func(hook string, policy ...release.HookDeletion) []event {
		return []event{installed(app(base)), installed(app(base).hook(release.PreUpgrade, 0, hook, policy...))}
	}
	resumed := app(base).hook(release.PreInstall, 0, a).hook(release.PostInstall, 0, b)
	run(t, []scenario{{
		name:    "an install runs its hooks around the objects",
		install: lifecycle,
		changes: []string{"hook Job/pre-install", "create ConfigMap/base", "hook Job/post-install"},
		order:   []string{"AwaitHook Job/pre-install < HooksDone main/pre-install < apply ConfigMap/base < apply Job/post-install < AwaitHook Job/post-install < End main"},
	}, {
		name:    "an upgrade runs only its own",
		given:   []event{installed(lifecycle)},
		install: lifecycle.version("2.0.0"),
		changes: []string{"hook Job/pre-upgrade", "hook Job/post-upgrade"},
	}, {
		name:    "a rollback runs only its own",
		given:   []event{installed(lifecycle), installed(lifecycle.version("2.0.0"))},
		install: lifecycle,
		options: plan.Options{RollbackTo: 1},
		changes: []string{"hook Job/pre-rollback", "hook Job/post-rollback"},
	}, {
		name:      "an uninstall runs its own, and leaves what hooks have made",
		given:     []event{installed(lifecycle)},
		uninstall: "app",
		changes:   []string{"hook Job/pre-delete", "delete ConfigMap/base", "hook Job/post-delete", "keep Job/pre-install", "keep Job/post-install"},
		order:     []string{"AwaitHook Job/pre-delete < remove ConfigMap/base < apply Job/post-delete"},
	}, {
		name:    "a repair runs none",
		given:   []event{installed(lifecycle), deleted("ConfigMap/base")},
		install: lifecycle,
		changes: []string{"create ConfigMap/base"},
	}, {
		name:    "none runs if the user says so",
		install: lifecycle,
		options: plan.Options{NoHooks: true},
		changes: []string{"create ConfigMap/base"},
	}, {
		name:    "they run one at a time, by weight and then by name",
		install: app().hook(release.PreInstall, 1, b).hook(release.PreInstall, 1, a).hook(release.PreInstall, -1, c),
		changes: []string{"hook Job/a", "hook Job/b", "hook Job/c"},
		order:   []string{"AwaitHook Job/c < apply Job/a < AwaitHook Job/a < apply Job/b"},
	}, {
		name:    "CRDs come before them",
		install: app(widgets("v1*", "")).hook(release.PreInstall, 0, a),
		changes: []string{"create " + crd, "hook Job/a"},
		order:   []string{"Await " + crd + " < apply Job/a"},
	}, {
		name:    "one that is deleted on success stays until the last of its event has ended",
		install: app().hook(release.PreInstall, 0, account, release.OnSuccess).hook(release.PreInstall, 1, a),
		changes: []string{"hook ServiceAccount/runner", "hook Job/a"},
		order:   []string{"AwaitHook Job/a < remove ServiceAccount/runner"},
	}, {
		name:      "a claim is not deleted by a hook's policy",
		install:   app().hook(release.PreInstall, 0, claim("files", "1Gi"), release.OnSuccess),
		changes:   []string{"hook PersistentVolumeClaim/files"},
		unordered: []string{"remove PersistentVolumeClaim/files"},
	}, {
		name:    "a Job that has run is made again",
		given:   append(upgrading(a), finished("Job/a", "Complete"), observed("Job/a", "status succeeded", int64(1))),
		install: app(base).hook(release.PreUpgrade, 0, a).version("2.0.0"),
		changes: []string{"hook Job/a"},
		order:   []string{"Remake Job/a < apply Job/a"},
		then:    map[string]string{"Job/a status succeeded": absent},
	}, {
		name:     "a Job that its policy keeps is reported as not run",
		given:    append(upgrading(a, release.OnFailure), finished("Job/a", "Complete")),
		install:  app(base).hook(release.PreUpgrade, 0, a, release.OnFailure).version("2.0.0"),
		changes:  []string{"hook Job/a"},
		findings: []string{"warning HookNotRun Job/a"},
	}, {
		name:     "making a Job again blocks if a claim would go with it",
		given:    append(upgrading(a), finished("Job/a", "Complete"), written("script", claim("files", "1Gi")), ownedBy("PersistentVolumeClaim/files", "Job/a")),
		install:  app(base).hook(release.PreUpgrade, 0, a).version("2.0.0"),
		changes:  []string{"hook Job/a"},
		findings: []string{"blocking VolumesLost Job/a"},
	}, {
		name:    "one that is unchanged and runs nothing is not made again",
		given:   append(upgrading(settings), edited("script", "ConfigMap/settings", "data state", "kept")),
		install: app(base).hook(release.PreUpgrade, 0, settings).version("2.0.0"),
		then:    map[string]string{"ConfigMap/settings data state": "kept"},
	}, {
		name:    "one that leaves the chart is not pruned",
		given:   upgrading(settings),
		install: app(base).version("2.0.0"),
	}, {
		name:    "a resumed run skips the events that it got past",
		given:   []event{interrupted(resumed, "main/pre-install")},
		install: resumed,
		changes: []string{"create ConfigMap/base", "hook Job/b"},
	}, {
		name:      "a post-hook need not wait for workloads, which may be waiting for it",
		install:   app(web).hook(release.PostInstall, 0, a),
		changes:   []string{"create Deployment/web", "hook Job/a"},
		order:     []string{"apply Deployment/web < HookDue Job/a < apply Job/a", "Await Deployment/web < End main"},
		unordered: []string{"Await Deployment/web < apply Job/a"},
	}, {
		name:    "a post-hook that pods name is created before them",
		install: app(deployment("web", "", "serviceAccountName: runner")).hook(release.PostInstall, 0, account),
		changes: []string{"create Deployment/web", "hook ServiceAccount/runner"},
		order:   []string{"apply ServiceAccount/runner < apply Deployment/web"},
	}})
}
