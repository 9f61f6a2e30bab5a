package engine_test

import (
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/release"
)

func TestAKeyAddedToASelectorOutlivesChangesToTheRest(t *testing.T) {
	w := newWorld(t)
	on := func(version, selector string) *release.Release {
		return w.release(version, strings.Replace(deployment("web:"+version, ""), "nodeSelector: {kubernetes.io/os: linux},", selector, 1))
	}
	const selector = "spec.template.spec.nodeSelector"
	first := on("1", "nodeSelector: {kubernetes.io/os: linux},")
	w.install(first)
	w.deployment().patch("kubectl-patch", `{"spec": {"template": {"spec": {"nodeSelector": {"pool": "pci"}}}}}`)
	w.settled(first)
	for i, step := range [][2]string{
		{"nodeSelector: {zone: a},", "map[pool:pci zone:a]"},
		{"nodeSelector: {zone: b},", "map[pool:pci zone:b]"},
		{"", "map[pool:pci]"},
		{"", "map[pool:pci]"},
	} {
		next := on(string(rune('2'+i)), step[0])
		w.install(next)
		w.deployment().want(selector, step[1])
		w.settled(next)
	}
}

func TestARepairKeepsAnotherInstallsShare(t *testing.T) {
	for name, harm := range map[string]func(target){
		"deleted":  target.delete,
		"replaced": func(o target) { o.patch("kubectl-replace", `{"metadata": {"labels": null, "annotations": null}}`) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			of := func(name string) *release.Release {
				return named(w.release("1", configMap("shared", "for: all")), name, name)
			}
			w.install(of("app"))
			w.install(of("other"))
			harm(w.configMap("shared"))
			w.install(of("app"))
			w.apply(w.planUninstall(of("app").ID))
			w.configMap("shared").want("data.for", "all")
			w.apply(w.planUninstall(of("other").ID))
			w.configMap("shared").wantGone()
		})
	}
}

func TestAKeptObjectComesBackWithoutWhatHasLeftTheSource(t *testing.T) {
	w := newWorld(t)
	kept := func(data string) *release.Release {
		rel := w.release("1", configMap("kept", data))
		rel.Components[0].Objects[0].Keep = true
		return rel
	}
	w.install(kept("a: b, open: wide"))
	w.configMap("kept").patch("kubectl-edit", `{"data": {"theirs": "stays"}}`)
	w.apply(w.planUninstall(w.id()))
	change := w.install(kept("a: b"))
	w.configMap("kept").want("data", "map[a:b theirs:stays]")
	if len(change.Findings) != 1 {
		t.Fatalf("findings = %v", change.Findings)
	}
	words := strings.Fields(change.Findings[0].Cause)
	w.configMap(words[len(words)-1]).want("data", "map[open:wide]")
}

func TestAnAutoscalerGoesBackToV1WithoutItsBehavior(t *testing.T) {
	w := newWorld(t)
	scaler := func(version, spec string) *release.Release {
		return w.release(version, `{apiVersion: autoscaling/v`+version+`, kind: HorizontalPodAutoscaler, metadata: {name: web},
  spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, `+spec+`}}`)
	}
	w.install(scaler("1", "targetCPUUtilizationPercentage: 50"))
	w.install(scaler("2", "behavior: {scaleUp: {selectPolicy: Disabled}}, metrics: [{type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 70}}}]"))
	w.apply(w.planRollback())
	if spec := w.at("autoscaling/v2/horizontalpodautoscalers", "web").field("spec"); strings.Contains(spec, "Disabled") || strings.Contains(spec, "memory") {
		t.Errorf("spec = %s", spec)
	}
}

func TestARotatedPasswordIsSavedAlthoughTheSourceHasRepeatedIt(t *testing.T) {
	w := newWorld(t)
	with := func(version, password string) *release.Release {
		return w.release(version, `{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {password: `+password+`}}`)
	}
	w.install(with("1", "b2xk"))
	w.at("/v1/secrets", "db").patch("kubectl-patch", `{"data": {"password": "bmV3"}}`)
	w.install(with("2", "bmV3"))
	w.wantRows(w.planUninstall(w.id()), "keep Secret")
	change := w.apply(w.planRollback())
	if len(change.Findings) != 1 {
		t.Fatalf("findings = %v", change.Findings)
	}
	words := strings.Fields(change.Findings[0].Cause)
	w.at("/v1/secrets", words[len(words)-1]).want("data.password", "bmV3")
}

func TestATargetLeavesAnAutoscalerThatChangesItsVersion(t *testing.T) {
	for _, tt := range [][3]string{
		{"1", "targetCPUUtilizationPercentage: 20", "2"},
		{"2", "metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 20}}}]", "1"},
	} {
		t.Run("from v"+tt[0], func(t *testing.T) {
			w := newWorld(t)
			scaler := func(version, spec string) *release.Release {
				return w.release(version, `{apiVersion: autoscaling/v`+version+`, kind: HorizontalPodAutoscaler, metadata: {name: web},
  spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, `+spec+`}}`)
			}
			w.install(scaler(tt[0], tt[1]))
			w.install(scaler(tt[2], ""))
			if spec := w.at("autoscaling/v2/horizontalpodautoscalers", "web").field("spec"); strings.Contains(spec, "20") {
				t.Errorf("spec = %s", spec)
			}
		})
	}
}

func TestAKeyThatAnInstallLeftBehindIsEmptiedWhenItComesBack(t *testing.T) {
	w := newWorld(t)
	with := func(token string) *release.Release {
		return w.release("1", `{apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {helm.sh/resource-policy: keep}}, stringData: {token: "`+token+`", filled: ""}}`)
	}
	w.install(with("old"))
	w.secret("s").patch("admin", `{"stringData": {"filled": "mine"}}`)
	w.apply(w.planUninstall(w.id()))
	if change := w.install(with("")); !change.Findings.Has(plan.ValueReplaced) {
		t.Errorf("the old value is not saved: %v", change.Findings)
	}
	w.secret("s").want("data", "map[filled:bWluZQ== token:]")
}

func TestAnEditIsNamedHoweverTheInstallComesByTheObject(t *testing.T) {
	w := newWorld(t)
	with := func(level string) *release.Release {
		return w.release("1", "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, annotations: {helm.sh/resource-policy: keep}}, data: {level: "+level+"}}")
	}
	w.install(with("info"))
	w.configMap("c").patch("kubectl-edit", `{"data": {"level": "mine"}}`)
	second := with("info")
	second.Name = "second"
	w.wantNotes(w.plan(second), "puts back data.level")
	w.apply(w.planUninstall(w.id()))
	w.wantNotes(w.install(with("info")), "data.level")

	w.configMap("c").patch("kubectl-edit", `{"data": {"level": "mine"}, "metadata": {"managedFields": [{}]}}`)
	w.wantNotes(w.plan(with("debug")), "overwrites edits to data.level")
}
