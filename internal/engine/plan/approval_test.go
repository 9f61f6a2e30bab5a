package plan_test

import (
	"testing"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

func TestWaivers(t *testing.T) {
	handMade := []event{written("kubectl-create", base, settings)}
	owning := []event{installed(app(widget)), written("operator", claim("files", "1Gi")), ownedBy("PersistentVolumeClaim/files", "Widget/first")}
	run(t, []scenario{{
		name:     "a code alone covers every object",
		given:    handMade,
		install:  app(base, settings),
		options:  allowing(plan.NotAdopted, ""),
		changes:  []string{"adopt ConfigMap/base", "adopt ConfigMap/settings"},
		findings: []string{"waived NotAdopted ConfigMap/base", "waived NotAdopted ConfigMap/settings"},
	}, {
		name:     "a code with an object covers that one",
		given:    handMade,
		install:  app(base, settings),
		options:  plan.Options{Waivers: finding.Waivers{{Code: plan.NotAdopted, Object: "ConfigMap/shop/base"}}},
		changes:  []string{"adopt ConfigMap/base", "adopt ConfigMap/settings"},
		findings: []string{"waived NotAdopted ConfigMap/base", "blocking NotAdopted ConfigMap/settings"},
	}, {
		name:     "another code covers nothing",
		given:    handMade,
		install:  app(base),
		options:  allowing(plan.OwnedByOther, ""),
		changes:  []string{"adopt ConfigMap/base"},
		findings: []string{"blocking NotAdopted ConfigMap/base"},
	}, {
		name:     "a waived write still gets its dry run",
		given:    handMade,
		install:  app(base),
		options:  allowing(plan.NotAdopted, ""),
		verdicts: map[string]plan.Verdict{"ConfigMap/base": {Refusal: "denied"}},
		changes:  []string{"adopt ConfigMap/base"},
		findings: []string{"waived NotAdopted ConfigMap/base", "blocking Rejected ConfigMap/base"},
	}, {
		name:     "what no waiver can make work stays blocking",
		install:  app(base, object("absent.example.com/v1", "Gadget", "g", "")),
		options:  allowing(plan.KindNotServed, ""),
		changes:  []string{"create ConfigMap/base"},
		findings: []string{"blocking KindNotServed Gadget/g"},
	}, {
		name:     "a waived duplicate has the later content",
		install:  app(settings, configMap("settings", "colour: blue")),
		options:  allowing(plan.DuplicateObject, ""),
		changes:  []string{"create ConfigMap/settings"},
		findings: []string{"waived DuplicateObject ConfigMap/settings"},
		then:     map[string]string{"ConfigMap/settings data colour": "blue"},
	}, {
		name:      "a loss of data needs a backup too",
		given:     owning,
		uninstall: "app",
		options:   allowing(effect.VolumesLost, ""),
		changes:   []string{"delete Widget/first"},
		findings:  []string{"blocking VolumesLost Widget/first", "blocking BackupRequired Widget/first"},
	}, {
		name:      "what a deletion takes along is backed up first, with its owner",
		given:     owning,
		uninstall: "app",
		options:   allowing(effect.VolumesLost, "backup.jsonl"),
		changes:   []string{"backup PersistentVolumeClaim/files", "backup Widget/first", "delete Widget/first"},
		findings:  []string{"waived VolumesLost Widget/first"},
		order:     []string{"BackUpObjects < remove Widget/first"},
	}, {
		name:     "a CRD's objects are backed up before a harmful change",
		given:    []event{installed(app(widgets("v1*", ""))), stored("v1")},
		install:  app(widgets("v1* v2", "")),
		options:  allowing(check.ValueDropped, "backup.jsonl"),
		crd:      plan.CRDFacts{Objects: 2, Findings: harm},
		changes:  []string{"backup " + crd, "update " + crd},
		findings: []string{"waived ValueDropped " + crd},
		order:    []string{"Export < apply CRD v1* v2"},
	}})
}

func TestDigest(t *testing.T) {
	both := configMap("settings", "colour: red, shape: round")
	past := installed(app(both, web, widget))
	next := func(password string) source { return app(both, secret("login", password), role, binding("reader")) }
	drawn := func(password, fingerprint string) scenario {
		return scenario{install: next(password).edit(func(r *release.Release) { r.Fingerprint = fingerprint })}
	}
	answered := func(verdict plan.Verdict) scenario {
		return scenario{install: next("a"), verdicts: map[string]plan.Verdict{"Secret/login": verdict}}
	}
	since := func(events ...event) scenario { return scenario{given: events, install: next("a")} }
	edit := func(key, value string) event { return edited("kubectl-edit", "ConfigMap/settings", "data "+key, value) }
	for name, test := range map[string]struct {
		a, b scenario
		same bool
	}{
		"the same run":                    {since(), since(), true},
		"other random values":             {drawn("a", "inputs"), drawn("b", "inputs"), true},
		"a status that has moved on":      {since(), since(observed("Deployment/web", "status observedGeneration", int64(7))), true},
		"a warning":                       {since(), answered(plan.Verdict{Warnings: []string{"deprecated"}}), true},
		"other content":                   {since(), scenario{install: next("b")}, false},
		"other inputs":                    {drawn("a", "inputs"), drawn("a", "others"), false},
		"one deletion fewer":              {since(), since(deleted("Widget/first")), false},
		"another field to put back":       {since(edit("colour", "green")), since(edit("shape", "square")), false},
		"another edit to overwrite":       {since(edit("colour", "green")), since(edit("colour", "blue")), false},
		"a key that a prune would delete": {scenario{install: app(web, widget)}, scenario{given: []event{edit("note", "mine")}, install: app(web, widget)}, false},
		"an object that would go along":   {since(), since(written("operator", secret("key", "x")), ownedBy("Secret/key", "Widget/first")), false},
	} {
		t.Run(name, func(t *testing.T) {
			digest := func(s scenario) string {
				return plan.Digest([]*plan.Plan{newWorld(t, append([]event{past}, s.given...)...).plan(s)})
			}
			// Several times over, because an order that comes from a map differs only now and then.
			a := digest(test.a)
			for range 5 {
				if b := digest(test.b); (a == b) != test.same {
					t.Fatalf("the digests are %s and %s; want them the same: %t", a, b, test.same)
				}
			}
		})
	}
}
