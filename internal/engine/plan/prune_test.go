package plan_test

import (
	"slices"
	"testing"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/release"
)

// Each case is planned twice, since an object that leaves the source and one that is uninstalled follow the same rules.
func TestWhatGoesAndWhatStays(t *testing.T) {
	var both []scenario
	for _, test := range []struct {
		name              string
		objects           []string
		since             []event
		changes, findings []string
	}{{
		name:    "an object goes with what others have set on it",
		objects: []string{settings},
		since:   []event{edited("kubectl-edit", "ConfigMap/settings", "data extra", "theirs")},
		changes: []string{"delete ConfigMap/settings"},
	}, {
		name:    "CRDs, Namespaces and claims stay",
		objects: []string{widgets("v1*", ""), namespace("annex", ""), claim("files", "1Gi")},
		changes: []string{"keep " + crd, "keep Namespace/annex", "keep PersistentVolumeClaim/files"},
	}, {
		name:    "a Secret stays only if others wrote values in it",
		objects: []string{secret("plain", "x"), secret("filled", "x")},
		since:   []event{edited("operator", "Secret/filled", "data token", encoded("theirs"))},
		changes: []string{"delete Secret/plain", "keep Secret/filled"},
	}, {
		name:    "a resource policy on the live object keeps it",
		objects: []string{settings},
		since:   []event{edited("kubectl-annotate", "ConfigMap/settings", "metadata annotations helm.sh/resource-policy", "keep")},
		changes: []string{"keep ConfigMap/settings"},
	}, {
		name:    "what another tool has claimed since stays",
		objects: []string{settings},
		since:   []event{claimedByFlux("ConfigMap/settings")},
		changes: []string{"keep ConfigMap/settings"},
	}, {
		name:     "what has lost its mark stays, with a warning",
		objects:  []string{settings},
		since:    []event{unmarked("ConfigMap/settings")},
		findings: []string{"warning NotRemoved ConfigMap/settings"},
	}, {
		name:    "what is gone already needs nothing",
		objects: []string{settings},
		since:   []event{deleted("ConfigMap/settings")},
	}, {
		name:    "what a kept workload refers to stays",
		objects: []string{withMetadata(deployment("web", "", "serviceAccountName: runner"), "annotations: {helm.sh/resource-policy: keep}"), account},
		changes: []string{"keep Deployment/web", "keep ServiceAccount/runner"},
	}, {
		name:    "generated values stay with a StatefulSet's claims",
		objects: []string{database("data", size("1Gi"), ""), secret("generated", "x"), secret("plain", "x")},
		since:   []event{written("kube-controller-manager", claim("data-db-0", "1Gi"))},
		changes: []string{"delete StatefulSet/db", "keep PersistentVolumeClaim/data-db-0", "keep Secret/generated", "delete Secret/plain"},
	}, {
		name:    "generated values go if no volume is left",
		objects: []string{database("data", size("1Gi"), ""), secret("generated", "x")},
		changes: []string{"delete StatefulSet/db", "delete Secret/generated"},
	}, {
		name:     "a deletion that reaches a claim through a chain of owners blocks",
		objects:  []string{widget},
		since:    []event{written("operator", settings, claim("files", "1Gi")), ownedBy("ConfigMap/settings", "Widget/first"), ownedBy("PersistentVolumeClaim/files", "ConfigMap/settings")},
		changes:  []string{"delete Widget/first"},
		findings: []string{"blocking VolumesLost Widget/first"},
	}, {
		name:     "a deletion that reaches a Namespace blocks",
		objects:  []string{webhook("guard")},
		since:    []event{written("operator", namespace("annex", "")), ownedBy("Namespace/annex", "ValidatingWebhookConfiguration/guard")},
		changes:  []string{"delete ValidatingWebhookConfiguration/guard"},
		findings: []string{"blocking DependentsLost ValidatingWebhookConfiguration/guard"},
	}, {
		name:     "a deletion that reaches an object which the plan keeps blocks",
		objects:  []string{widget, withMetadata(settings, "annotations: {helm.sh/resource-policy: keep}")},
		since:    []event{ownedBy("ConfigMap/settings", "Widget/first")},
		changes:  []string{"delete Widget/first", "keep ConfigMap/settings"},
		findings: []string{"blocking DependentsLost Widget/first"},
	}, {
		name:     "a retention policy that deletes claims blocks",
		objects:  []string{database("data", size("1Gi"), "replicas: 1, persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}")},
		since:    []event{written("kube-controller-manager", claim("data-db-0", "1Gi"))},
		changes:  []string{"delete StatefulSet/db"},
		findings: []string{"blocking VolumesLost StatefulSet/db"},
	}} {
		given := slices.Concat([]event{installed(app(append(test.objects, base)...))}, test.since)
		both = append(both,
			scenario{name: "prune/" + test.name, given: given, install: app(base), changes: test.changes, findings: test.findings},
			scenario{name: "uninstall/" + test.name, given: given, uninstall: "app", changes: append(test.changes, "delete ConfigMap/base"), findings: test.findings})
	}
	run(t, both)
}

func TestPrune(t *testing.T) {
	mounting := func(optional string) string {
		return deployment("web", "", "volumes: [{name: login, secret: {secretName: login, optional: "+optional+"}}]")
	}
	run(t, []scenario{{
		name:    "what the Release asks to keep is marked as left behind",
		given:   []event{installed(app(settings, base).first(func(o *release.Object) { o.Keep = true }))},
		install: app(base),
		changes: []string{"keep ConfigMap/settings"},
		then:    map[string]string{"ConfigMap/settings" + installs: absent, "ConfigMap/settings metadata annotations davit.dev/left-by": "shop/app"},
	}, {
		name:    "a Secret that a workload still needs stays",
		given:   []event{installed(app(mounting("false"), secret("login", "x")))},
		install: app(mounting("false")),
		changes: []string{"keep Secret/login"},
	}, {
		name:    "a Secret that is optional to the workload goes",
		given:   []event{installed(app(mounting("true"), secret("login", "x")))},
		install: app(mounting("true")),
		changes: []string{"delete Secret/login"},
	}, {
		name:    "an object that moves to another component is not pruned",
		given:   []event{installed(app(base, settings))},
		install: app(base).component("second", "", settings),
	}, {
		name:    "an earlier installer's leftover is pruned",
		given:   []event{written("istioctl", settings)},
		install: app(base),
		options: plan.Options{Leftovers: []release.Ref{{Kind: "ConfigMap", Namespace: home, Name: "settings"}}},
		changes: []string{"create ConfigMap/base", "delete ConfigMap/settings"},
	}, {
		name:     "edits to a ConfigMap that a bundle drops are saved",
		given:    []event{installed(app(base, settings).format(release.FormatBundle)), edited("kubectl-edit", "ConfigMap/settings", "data colour", "green")},
		install:  app(base).format(release.FormatBundle),
		changes:  []string{"delete ConfigMap/settings"},
		findings: []string{"warning ValueReplaced ConfigMap/settings"},
	}, {
		name:       "what cannot be seen is not taken to be safe",
		given:      []event{installed(app(base, widget))},
		install:    app(base),
		cannotList: true,
		changes:    []string{"delete Widget/first"},
		findings:   []string{"blocking EffectUnknown Widget/first"},
	}})
}

func TestUninstall(t *testing.T) {
	definition := widgets("v1*", "")
	run(t, []scenario{{
		name: "an install that another depends on blocks",
		given: []event{
			installed(app(base)),
			installed(other(settings).edit(func(r *release.Release) { r.DependsOn = []release.ID{{Namespace: home, Name: "app"}} })),
		},
		uninstall: "app",
		changes:   []string{"delete ConfigMap/base"},
		findings:  []string{"blocking StillNeeded shop/app"},
	}, {
		name:      "a CRD that is asked for by name is emptied while its operator lives, and deleted last",
		given:     []event{installed(app(definition, web))},
		uninstall: "app",
		options:   plan.Options{DeleteCRDs: true},
		changes:   []string{"delete " + crd, "delete Deployment/web"},
		order:     []string{"EmptyCRD < remove Deployment/web < SealCRD < remove " + crd},
	}, {
		name:      "deleting a CRD that has objects blocks",
		given:     []event{installed(app(definition))},
		uninstall: "app",
		options:   plan.Options{DeleteCRDs: true},
		crd:       plan.CRDFacts{Objects: 2},
		changes:   []string{"delete " + crd},
		findings:  []string{"blocking CRDHasObjects " + crd},
	}, {
		name:      "deleting the CRD of another install's object blocks",
		given:     []event{installed(app(definition)), installed(other(widget))},
		uninstall: "app",
		options:   plan.Options{DeleteCRDs: true},
		changes:   []string{"delete " + crd},
		findings:  []string{"blocking StillNeeded shop/app"},
	}, {
		name:      "a CRD that stays is detached while its conversion webhook lives",
		given:     []event{installed(app(widgets("v1* v2", converted), service("converter", ""), web))},
		uninstall: "app",
		crd:       plan.CRDFacts{Detachable: true},
		changes:   []string{"detach " + crd, "keep " + crd, "delete Service/converter", "delete Deployment/web"},
		order:     []string{"DetachCRD < remove Deployment/web < remove Service/converter"},
	}, {
		name:      "a CRD whose conversion webhook is someone else's is not detached",
		given:     []event{installed(app(widgets("v1* v2", converted)))},
		uninstall: "app",
		crd:       plan.CRDFacts{Detachable: true},
		changes:   []string{"keep " + crd},
	}})
}
