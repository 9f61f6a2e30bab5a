package plan_test

import (
	"testing"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/release"
)

const installs = " metadata annotations davit.dev/installs"

// claimedByFlux puts another tool's mark on an object.
func claimedByFlux(name string) event {
	return edited("kustomize-controller", name, "metadata labels kustomize.toolkit.fluxcd.io/name", "apps")
}

func TestAdoption(t *testing.T) {
	theirs := configMap("settings", "colour: green, shape: round")
	files := claim("files", "1Gi")
	run(t, []scenario{{
		name:     "an object that davit did not install blocks",
		given:    []event{written("kubectl-create", settings)},
		install:  app(settings),
		changes:  []string{"adopt ConfigMap/settings"},
		findings: []string{"blocking NotAdopted ConfigMap/settings"},
	}, {
		name:    "adopting sets the manifest's fields, and all else stays",
		given:   []event{written("kubectl-create", configMap("settings", "shape: round"))},
		install: app(settings),
		options: adopting,
		changes: []string{"adopt ConfigMap/settings"},
		then:    map[string]string{"ConfigMap/settings data colour": "red", "ConfigMap/settings data shape": "round", "ConfigMap/settings" + installs: "shop/app"},
	}, {
		name:    "adopting removes only what the predecessor's own manifest had",
		given:   []event{written("helm", theirs), edited("kubectl-edit", "ConfigMap/settings", "data extra", "theirs")},
		install: app(settings).inheriting(theirs),
		options: adopting,
		changes: []string{"adopt ConfigMap/settings"},
		then:    map[string]string{"ConfigMap/settings data shape": absent, "ConfigMap/settings data extra": "theirs"},
	}, {
		name:    "a Namespace is added to unasked, and loses nothing",
		given:   []event{written("helm", namespace("annex", "team: blue"))},
		install: app(namespace("annex", "tier: web")).inheriting(namespace("annex", "team: blue")),
		changes: []string{"adopt Namespace/annex"},
		then:    map[string]string{"Namespace/annex metadata labels team": "blue", "Namespace/annex metadata labels tier": "web"},
	}, {
		name:     "changing a Namespace's label needs adoption",
		given:    []event{written("kubectl-create", namespace("annex", "team: blue"))},
		install:  app(namespace("annex", "team: red")),
		changes:  []string{"adopt Namespace/annex"},
		findings: []string{"blocking NotAdopted Namespace/annex"},
	}, {
		name:    "a package takes back the claim that it left",
		given:   []event{installed(app(files)), uninstalled("app")},
		install: app(files),
		changes: []string{"adopt PersistentVolumeClaim/files"},
	}, {
		name:     "a claim that another package left blocks",
		given:    []event{installed(other(files)), uninstalled("other")},
		install:  app(files),
		changes:  []string{"adopt PersistentVolumeClaim/files"},
		findings: []string{"blocking NotAdopted PersistentVolumeClaim/files"},
	}, {
		name:    "a CRD that another package left is taken",
		given:   []event{installed(other(widgets("v1*", ""))), uninstalled("other")},
		install: app(widgets("v1*", "")),
		changes: []string{"adopt " + crd},
	}, {
		name:     "an object that another tool has claimed since blocks",
		given:    []event{installed(app(settings)), claimedByFlux("ConfigMap/settings")},
		install:  app(settings),
		changes:  []string{"adopt ConfigMap/settings"},
		findings: []string{"blocking NotAdopted ConfigMap/settings"},
	}, {
		name:    "adopting takes the other tool's mark off",
		given:   []event{installed(app(settings)), claimedByFlux("ConfigMap/settings")},
		install: app(settings),
		options: adopting,
		changes: []string{"adopt ConfigMap/settings"},
		then:    map[string]string{"ConfigMap/settings metadata labels kustomize.toolkit.fluxcd.io/name": absent},
	}})
}

func TestTwoInstallsWantOneObject(t *testing.T) {
	blue := configMap("settings", "colour: blue")
	declaring := func(version string) string {
		return withMetadata(widgets("v1*", "preserveUnknownFields: false"), "annotations: {example.com/bundle-version: "+version+"}")
	}
	const declared = crd + " metadata annotations example.com/bundle-version"
	run(t, []scenario{{
		name:    "identical content is shared across packages",
		given:   []event{installed(other(settings))},
		install: app(settings),
		changes: []string{"share ConfigMap/settings"},
		then:    map[string]string{"ConfigMap/settings" + installs: "shop/app,shop/other"},
	}, {
		name:     "another package's other content blocks, even when adopting",
		given:    []event{installed(other(blue))},
		install:  app(settings),
		options:  adopting,
		changes:  []string{"adopt ConfigMap/settings"},
		findings: []string{"blocking OwnedByOther ConfigMap/settings", "warning ValueReplaced ConfigMap/settings"},
	}, {
		name:     "versions of a chart are not ordered",
		given:    []event{installed(twin(blue))},
		install:  app(settings).version("2.0.0"),
		changes:  []string{"share ConfigMap/settings"},
		findings: []string{"blocking SharedObjectDiffers ConfigMap/settings"},
	}, {
		name:     "a shared object cannot be changed by one install",
		given:    []event{installed(twin(settings)), installed(app(settings))},
		install:  app(blue),
		changes:  []string{"update ConfigMap/settings"},
		findings: []string{"blocking SharedObjectDiffers ConfigMap/settings"},
	}, {
		name:    "a newer bundle wins",
		given:   []event{installed(twin(blue).format(release.FormatBundle))},
		install: app(settings).format(release.FormatBundle).version("2.0.0"),
		changes: []string{"share ConfigMap/settings"},
		then:    map[string]string{"ConfigMap/settings data colour": "red"},
	}, {
		name:     "an older bundle leaves the content",
		given:    []event{installed(twin(blue).format(release.FormatBundle).version("2.0.0"))},
		install:  app(settings).format(release.FormatBundle),
		changes:  []string{"share ConfigMap/settings"},
		findings: []string{"note SharedObjectKept ConfigMap/settings"},
		then:     map[string]string{"ConfigMap/settings data colour": "blue", "ConfigMap/settings" + installs: "shop/app,shop/twin"},
	}, {
		name:    "a third project's newer CRD wins",
		given:   []event{installed(other(declaring("v1.0.0")))},
		install: app(declaring("v1.1.0")),
		changes: []string{"share " + crd},
		then:    map[string]string{declared: "v1.1.0"},
	}, {
		name:     "a third project's older CRD leaves the content",
		given:    []event{installed(other(declaring("v1.1.0")))},
		install:  app(declaring("v1.0.0")),
		changes:  []string{"share " + crd},
		findings: []string{"note SharedObjectKept " + crd},
		then:     map[string]string{declared: "v1.1.0"},
	}, {
		name:    "a repair keeps the other install's share",
		given:   []event{installed(other(settings)), installed(app(settings)), deleted("ConfigMap/settings")},
		install: app(settings),
		changes: []string{"create ConfigMap/settings"},
		then:    map[string]string{"ConfigMap/settings" + installs: "shop/app,shop/other"},
	}, {
		name:    "an exclusive object moves between installs of one package",
		given:   []event{installed(twin(settings))},
		install: app(settings).first(func(o *release.Object) { o.Exclusive = true }),
		changes: []string{"adopt ConfigMap/settings"},
		then:    map[string]string{"ConfigMap/settings" + installs: "shop/app"},
	}, {
		name:    "each install has its own labels on a Namespace",
		given:   []event{installed(other(namespace("annex", "team: blue")))},
		install: app(namespace("annex", "tier: web")),
		changes: []string{"share Namespace/annex"},
		then:    map[string]string{"Namespace/annex metadata labels team": "blue", "Namespace/annex metadata labels tier": "web"},
	}, {
		name:     "two values for one label of a Namespace block",
		given:    []event{installed(other(namespace("annex", "team: blue")))},
		install:  app(namespace("annex", "team: red")),
		changes:  []string{"share Namespace/annex"},
		findings: []string{"blocking OwnedByOther Namespace/annex"},
	}, {
		name:      "the first one out leaves it",
		given:     []event{installed(other(settings)), installed(app(settings))},
		uninstall: "app",
		changes:   []string{"keep ConfigMap/settings"},
		then:      map[string]string{"ConfigMap/settings" + installs: "shop/other"},
	}, {
		name:      "the last one out removes it",
		given:     []event{installed(other(settings)), installed(app(settings)), uninstalled("other")},
		uninstall: "app",
		changes:   []string{"delete ConfigMap/settings"},
	}, {
		name:      "one that the same run removes first does not count",
		given:     []event{installed(other(settings)), installed(app(settings))},
		uninstall: "app",
		options:   plan.Options{Preceding: []release.ID{{Namespace: home, Name: "other"}}},
		changes:   []string{"delete ConfigMap/settings"},
	}})
}

func TestSuspectSources(t *testing.T) {
	run(t, []scenario{{
		name:     "an empty render blocks",
		install:  app(),
		findings: []string{"blocking SourceSuspect shop/app"},
	}, {
		name:     "a render that keeps nothing of the last blocks",
		given:    []event{installed(app(settings))},
		install:  app(base),
		changes:  []string{"create ConfigMap/base", "delete ConfigMap/settings"},
		findings: []string{"blocking SourceSuspect shop/app"},
	}, {
		name:     "a Namespace in common is not enough",
		given:    []event{installed(app(namespace("annex", ""), settings))},
		install:  app(namespace("annex", ""), base),
		changes:  []string{"create ConfigMap/base", "delete ConfigMap/settings"},
		findings: []string{"blocking SourceSuspect shop/app"},
	}, {
		name:    "a bundle may rename everything",
		given:   []event{installed(app(settings).format(release.FormatBundle))},
		install: app(base).format(release.FormatBundle),
		changes: []string{"create ConfigMap/base", "delete ConfigMap/settings"},
	}, {
		name:    "a rollback is not suspect",
		given:   []event{installed(app(base)), installed(app(base, settings)), installed(app(settings))},
		install: app(base),
		options: plan.Options{RollbackTo: 1},
		changes: []string{"create ConfigMap/base", "delete ConfigMap/settings"},
	}, {
		name:     "another package under the same name blocks",
		given:    []event{installed(app(settings))},
		install:  app(base).edit(func(r *release.Release) { r.Package = "other" }),
		changes:  []string{"create ConfigMap/base", "delete ConfigMap/settings"},
		findings: []string{"blocking NameTaken shop/app"},
	}, {
		name:     "a second install of a stack over the first one's objects blocks",
		given:    []event{installed(twin(settings).format(release.FormatStack))},
		install:  app(settings).format(release.FormatStack),
		changes:  []string{"share ConfigMap/settings"},
		findings: []string{"blocking InstalledTwice shop/app"},
	}, {
		name:    "two installs of a stack may share a CRD",
		given:   []event{installed(twin(widgets("v1*", ""), base).format(release.FormatStack))},
		install: app(widgets("v1*", ""), settings).format(release.FormatStack),
		changes: []string{"share " + crd, "create ConfigMap/settings"},
	}})
}
