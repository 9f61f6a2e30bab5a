package engine_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testkit"
)

var adopting = plan.Options{Adopt: func(*unstructured.Unstructured) bool { return true }}

func secret(name, stringData string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {%s}}", name, stringData)
}

// restore makes an object again as a backup tool does, which then owns every field.
func (t target) restore() {
	t.w.t.Helper()
	saved := t.get()
	t.delete()
	t.eventuallyGone()
	saved.SetManagedFields(nil)
	saved.SetResourceVersion("")
	must(t.w.admin.In(t.resource, t.namespace).Create(t.w.t.Context(), saved, metav1.CreateOptions{FieldManager: "restorer"}))(t.w.t)
}

func TestATakeOverRemovesOnlyWhatThePredecessorsManifestHad(t *testing.T) {
	w := newWorld(t)
	w.configMap("c").apply("helm", `{apiVersion: v1, kind: ConfigMap, data: {kept: a, stale: b, edited: c},
  metadata: {name: c, labels: {app.kubernetes.io/managed-by: Helm}, annotations: {meta.helm.sh/release-name: app}}}`)
	w.configMap("c").patch("kubectl-edit", `{"data": {"theirs": "d", "edited": "by hand"}}`)
	w.secret("s").apply("kubectl", secret("s", "master: only-copy"))
	uid := w.configMap("c").field("metadata.uid")
	rel := w.release("1", configMap("c", "kept: a"), secret("s", ""))
	rel.Components[0].Inherited = w.objects(configMap("c", "kept: a, stale: b, edited: c"))
	w.refused(w.plan(rel), plan.NotAdopted, "--adopt")

	change := w.install(rel, adopting)
	w.wantRows(change, "adopt ConfigMap", "adopt Secret")
	const want = "[{data.stale b <nil>} {metadata.annotations.meta.helm.sh/release-name app <nil>} {metadata.labels.app.kubernetes.io/managed-by Helm <nil>}]"
	if got := fmt.Sprint(change.Plans[0].Changes[0].Diff); got != want {
		t.Errorf("diff = %s, want %s", got, want)
	}
	w.configMap("c").want("data", "map[edited:by hand kept:a theirs:d]")
	w.configMap("c").want("metadata.uid", uid)
	w.secret("s").want("data.master", "b25seS1jb3B5")
	w.settled(rel)

	// Prune spares what has lost its mark, and a Secret with others' values.
	w.configMap("c").patch("kubectl-label", `{"metadata": {"labels": null}}`)
	w.wantRows(w.apply(w.planUninstall(w.id())), "keep Secret")
	w.configMap("c").want("metadata.uid", uid)
}

func TestANamespaceLosesNothing(t *testing.T) {
	w := newWorld(t)
	namespace := func(labels string) string {
		return "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-shop, labels: {" + labels + "}}}"
	}
	shop := w.namespace("$NS-shop")
	shop.apply("kubectl", namespace("level: restricted"))
	w.refused(w.plan(w.release("1", namespace("level: privileged"))), plan.NotAdopted, "labels.level")

	first, second := w.release("1", namespace("mesh: enabled")), named(w.release("1", namespace("tier: gold")), "second", "second")
	w.install(first)
	w.install(second)
	w.settled(first)
	w.settled(second)
	w.refused(w.plan(named(w.release("1", namespace("mesh: disabled")), "third", "third")), plan.OwnedByOther, "labels.mesh")
	w.install(named(w.release("2", namespace("tier: gold, mesh: enabled, passing: by")), "second", "second"))
	w.install(w.release("2", namespace("mesh: enabled, own: label")))
	w.install(named(w.release("3", namespace("tier: gold")), "second", "second"))
	shop.want("metadata.labels.passing", "<nil>")
	w.apply(w.planUninstall(first.ID))
	w.apply(w.planUninstall(second.ID))
	w.install(w.release("1", namespace("")))
	w.install(w.release("2", namespace("new: label")))
	for label, value := range map[string]string{"level": "restricted", "mesh": "enabled", "tier": "gold", "new": "label"} {
		shop.want("metadata.labels."+label, value)
	}
}

func TestAFieldThatLeavesTheManifestGoesWhoeverManagesIt(t *testing.T) {
	w := newWorld(t)
	const extras = "securityContext: {privileged: true}, readinessProbe: {httpGet: {port: 80}}, env: [{name: DEBUG, value: x}, {name: TUNED, value: x}, "
	w.install(w.release("1", configMap("c", "level: info, anonymous: allowed, tuned: x"), strings.Replace(deployment("web:1", "replicas: 1,"), "env: [", extras, 1)))
	w.configMap("c").restore()
	w.deployment().restore()
	w.configMap("c").patch("kubectl-edit", `{"data": {"tuned": "mine"}}`)
	w.deployment().patch("kubectl-set", `[{"op": "replace", "path": "/spec/template/spec/containers/0/env/1/value", "value": "mine"}]`)

	next := w.release("2", configMap("c", "level: info"), deployment("web:2", "replicas: 2,"))
	generation := w.deployment().get().GetGeneration()
	w.install(next)
	w.configMap("c").want("data", "map[level:info tuned:mine]")
	w.deployment().want("spec.replicas", "2")
	got := w.deployment().field("spec.template.spec.containers")
	if strings.Contains(got, "privileged") || strings.Contains(got, "Probe") || strings.Contains(got, "DEBUG") || !strings.Contains(got, "name:TUNED value:mine") {
		t.Errorf("containers = %s", got)
	}
	// One change of the spec, and one of the marks: the pods roll once.
	if steps := w.deployment().get().GetGeneration() - generation; steps > 2 {
		t.Errorf("the Deployment changed %d times", steps)
	}
	w.settled(next)
}

func TestAFilledPlaceholderAndAGrownClaimStay(t *testing.T) {
	w := newWorld(t)
	w.provision("data")
	at := func(version string) *release.Release {
		return w.release(version, secret("s", "key: '', v: v"+version), configMap("c", "state: null, v: v"+version),
			strings.Replace(claim("data"), "spec: {", "spec: {storageClassName: $NS, ", 1))
	}
	w.install(at("1"))
	w.claim("data").eventually("status.phase", "Bound")
	w.secret("s").patch("operator", `{"stringData": {"key": "generated"}}`)
	w.configMap("c").patch("operator", `{"data": {"state": "42"}}`)
	w.claim("data").patch("resizer", `{"spec": {"resources": {"requests": {"storage": "5Gi"}}}}`)
	w.settled(at("1"))
	w.install(at("2"))
	w.secret("s").want("data.key", "Z2VuZXJhdGVk")
	w.configMap("c").want("data", "map[state:42 v:v2]")
	w.claim("data").want("spec.resources.requests.storage", "5Gi")

	w.apply(w.planUninstall(w.id()))
	w.install(at("3"))
	w.secret("s").want("data.key", "Z2VuZXJhdGVk")
}

func TestEditsToABundlesConfigurationStayUntilItChangesThatKey(t *testing.T) {
	w := newWorld(t)
	at := func(version, data string) *release.Release {
		rel := w.release(version, configMap("c", data), secret("login", "word: placeholder"))
		rel.Origin.Format = release.FormatBundle
		return rel
	}
	w.secret("login").apply("kubectl", secret("login", "word: mine"))
	w.install(at("1", "level: info, format: text"), adopting)
	w.configMap("c").patch("kubectl-edit", `{"data": {"level": "debug", "format": "json"}}`)
	w.settled(at("1", "level: info, format: text"))

	change := w.install(at("2", "level: info, format: logfmt"))
	w.configMap("c").want("data", "map[format:logfmt level:debug]")
	w.secret("login").want("data.word", "bWluZQ==")
	events := must(w.admin.Typed.CoreV1().Events(w.ns).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=ValueReplaced"}))(t).Items
	if len(events) != 1 || !change.Findings.Has(plan.ValueReplaced) {
		t.Fatalf("events = %v, findings = %v", events, change.Findings)
	}
	w.apply(w.planUninstall(w.id()))
	words := strings.Fields(events[0].Message)
	w.configMap(words[len(words)-1]).want("data", "map[format:json]")
	w.secret("login").want("data.word", "bWluZQ==")
}

func TestWhatAnotherToolHasClaimedSinceIsItsOwn(t *testing.T) {
	w := newWorld(t)
	rel := w.release("1", configMap("c", "a: b"))
	w.install(rel)
	claim := func() {
		w.configMap("c").patch("helm", `{"metadata": {"annotations": {"meta.helm.sh/release-name": "lent"}}}`)
	}
	claim()
	w.refused(w.plan(rel), plan.NotAdopted, "Helm release lent")
	w.install(rel, adopting)
	w.settled(rel)

	claim()
	w.wantRows(w.apply(w.planUninstall(w.id())), "keep ConfigMap")
	w.configMap("c").want("metadata.annotations", "map[meta.helm.sh/release-name:lent]")
}

func TestAConversionWebhookGoesWithItsInjectedCA(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", crd("conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: $NS, name: web}}}},", version("v1", true))))
	w.crd().patch("injector", `{"spec": {"conversion": {"webhook": {"clientConfig": {"service": {"path": "/convert"}}}}}}`)
	plain := w.release("2", crd("", version("v1", true)))
	w.install(plain)
	w.crd().want("spec.conversion", "map[strategy:None]")
	w.settled(plain)
}

func TestWhoScalesIsAskedOfTheAutoscalers(t *testing.T) {
	w := newWorld(t)
	at := func(replicas string) *release.Release {
		return w.release("1", deployment("web:1", "replicas: "+replicas+","))
	}
	w.install(at("1"))
	autoscaler := w.at("autoscaling/v1/horizontalpodautoscalers", "web")
	autoscaler.apply("admin", `{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: web},
  spec: {minReplicas: 1, maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`)
	w.deployment().patch("kubectl", `{"spec": {"replicas": 3}}`, "scale")
	w.settled(at("1"))
	w.deployment().want("spec.replicas", "3")

	// Zero stops it even so.
	w.install(at("0"))
	w.deployment().want("spec.replicas", "0")

	autoscaler.delete()
	w.deployment().patch("kube-controller-manager", `{"spec": {"replicas": 3}}`, "scale")
	w.install(at("2"))
	w.deployment().want("spec.replicas", "2")

	// So does a run with no new revision.
	w.deployment().patch("kube-controller-manager", `{"spec": {"replicas": 3}}`, "scale")
	w.install(at("2"))
	w.deployment().want("spec.replicas", "2")
}

func TestAReviewedPlanCannotStopMorePods(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", deployment("web:1", "replicas: 2,")))
	fewer := w.release("2", deployment("web:1", "replicas: 1,"))
	reviewed := plan.Digest(w.plan(fewer).Plans)
	w.deployment().patch("kubectl", `{"spec": {"replicas": 3}}`, "scale")
	if plan.Digest(w.plan(fewer).Plans) == reviewed {
		t.Error("the digest is the same")
	}
}

func TestAnObjectThatWasRestoredOrReplacedIsStillTheInstalls(t *testing.T) {
	w := newWorld(t)
	rel := w.release("1", deployment("web:1", ""), configMap("c", "a: b, old: x"))
	w.install(rel)
	w.deployment().restore()
	if status := must(w.engine.Status(t.Context(), w.id()))(t); status.Drifted() {
		t.Errorf("drift = %v", status.Objects[0].Drift)
	}
	w.configMap("c").patch("kubectl-replace", `{"metadata": {"labels": null, "annotations": null}}`)
	w.install(w.release("2", deployment("web:1", ""), configMap("c", "a: c")))
	w.configMap("c").want("data", "map[a:c]")
}

func TestWhatKubectlAcceptsNeedsNoWaiver(t *testing.T) {
	w := newWorld(t)
	w.crd().apply("someone", crd("", `{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`))
	w.eventuallyServed(widget("v1", ""))
	policy := func(rules string) string {
		return "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: p}, spec: {podSelector: {}, " + rules + "}}"
	}
	twice := strings.Replace(deployment("web:1", ""), "value: fast}", "value: fast}, {name: MODE, value: $(MODE)er}", 1)
	w.install(w.release("1", twice, widget("v1", "selfSigned: {crl: x}"), policy("egress: [{}]")))
	if got := w.deployment().field("spec.template.spec.containers"); !strings.Contains(got, "env:[map[name:MODE value:faster]]") {
		t.Errorf("containers = %s", got)
	}
	w.install(w.release("2", twice, widget("v1", "selfSigned: {}"), policy("")))
	w.widget("v1").want("spec", "map[selfSigned:map[]]")
	policies := w.at("networking.k8s.io/v1/networkpolicies", "p")
	policies.namespace = w.ns
	policies.want("spec.policyTypes", "[Ingress]")
}

func TestEditsToAConfigMapThatABundleDropsAreSaved(t *testing.T) {
	w := newWorld(t)
	first, second := w.release("1", anchor, configMap("c", "level: info, format: text")), w.release("2", anchor)
	first.Origin.Format, second.Origin.Format = release.FormatBundle, release.FormatBundle
	w.install(first)
	w.configMap("c").patch("kubectl-edit", `{"data": {"level": "debug"}}`)
	words := strings.Fields(w.install(second).Findings[0].Cause)
	w.configMap("c").wantGone()
	w.configMap(words[len(words)-1]).want("data", "map[level:debug]")
}

func TestAZeroThatLeavesTheSourceStartsThePods(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", deployment("web:1", "")))
	w.install(w.release("2", deployment("web:1", "replicas: 0,")))
	w.apply(w.planRollback())
	w.deployment().want("status.readyReplicas", "1")
}

func TestEditsUnderAnEmptyMapAndOfOrderArePutBack(t *testing.T) {
	w := newWorld(t)
	const pod = `volumes: [{name: v, emptyDir: {}}], initContainers: [{name: b, image: "i:1", volumeMounts: [{name: v, mountPath: /v}]}, {name: a, image: "i:1"}], `
	rel := w.release("1", strings.Replace(deployment("web:1", ""), "containers:", pod+"affinity: {}, overhead: {}, containers:", 1),
		"{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all}, spec: {maxUnavailable: 1, selector: {}}}")
	w.install(rel)
	w.settled(rel)
	budget := w.at("policy/v1/poddisruptionbudgets", "all")
	budget.patch("kubectl-edit", `{"spec": {"selector": {"matchLabels": {"x": "none"}}}}`)
	w.wantRows(w.install(rel), "update PodDisruptionBudget")
	budget.want("spec.selector", "map[]")
	for _, edit := range []string{
		`[{"op": "replace", "path": "/spec/template/spec/volumes/0", "value": {"name": "v", "hostPath": {"path": "/"}}}]`,
		`[{"op": "move", "from": "/spec/template/spec/initContainers/1", "path": "/spec/template/spec/initContainers/0"}]`,
	} {
		want := w.deployment().field("spec")
		w.deployment().patch("kubectl-edit", edit)
		w.wantRows(w.install(rel), "update Deployment")
		w.deployment().want("spec", want)
	}
	if must(w.engine.Status(t.Context(), w.id()))(t).Drifted() {
		t.Error("it is still called drifted")
	}
}

func TestWhatARolloutUndoBringsBackGoesAgain(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", strings.Replace(deployment("web:1", ""), "env: [", "env: [{name: BAD, value: x}, ", 1)))
	first := w.deployment().get()
	rel := w.release("2", deployment("web:1", ""))
	w.install(rel)
	undo := must(json.Marshal(map[string]any{"metadata": map[string]any{"annotations": first.GetAnnotations()}, "spec": first.Object["spec"]}))(t)
	w.deployment().patch("kubectl-rollout", string(undo))
	w.install(rel)
	if got := w.deployment().field("spec.template.spec.containers"); strings.Contains(got, "BAD") {
		t.Errorf("containers = %s", got)
	}
}

func TestUndoingAFailedRunKeepsWhatItAdopted(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", anchor))
	w.configMap("c").apply("kubectl", configMap("c", "mine: x"))
	failing := w.release("2", anchor, configMap("c", "a: b"), configMap("new", ""))
	failing.Components[0].Hooks = []release.Hook{w.hook(job("check", "job:always-fails"), release.PostUpgrade, 0)}
	_, err := w.engine.Apply(t.Context(), w.plan(failing, adopting), engine.ApplyOptions{Timeout: testkit.Timeout, RollbackOnFailure: true})
	w.says(err, "rolled back to revision 1")
	w.configMap("new").wantGone()
	w.configMap("c").want("data.mine", "x")
}

func TestAMapThatLeavesTheSourceKeepsWhatOthersPutInIt(t *testing.T) {
	w := newWorld(t)
	w.crd().apply("someone", crd("", `{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`))
	w.eventuallyServed(widget("v1", ""))
	w.install(w.release("1", widget("v1", "size: a, db: {host: h}")))
	w.widget("v1").patch("kubectl-patch", `{"spec": {"db": {"pass": "mine"}}}`)
	w.install(w.release("2", widget("v1", "size: a")))
	w.widget("v1").want("spec", "map[db:map[pass:mine] size:a]")
}

func TestAnAutoscalerGoesBackToAnEarlierVersionWhole(t *testing.T) {
	w := newWorld(t)
	at := func(version, spec string) *release.Release {
		return w.release(version, "{apiVersion: autoscaling/"+version+", kind: HorizontalPodAutoscaler, metadata: {name: web},\n"+
			"  spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, "+spec+"}}")
	}
	w.install(at("v1", "targetCPUUtilizationPercentage: 50"))
	w.install(at("v2", "metrics: [{type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 70}}}]"))
	w.apply(w.planRollback())
	if got := w.at("autoscaling/v2/horizontalpodautoscalers", "web").field("spec.metrics"); strings.Contains(got, "memory") || !strings.Contains(got, "cpu") {
		t.Errorf("metrics = %s", got)
	}
}

func TestAJobThatWasCleanedUpIsNotRunAgain(t *testing.T) {
	w := newWorld(t)
	rel := w.release("1", strings.Replace(job("seed", "job:1"), "spec: {", "spec: {ttlSecondsAfterFinished: 3600, ", 1))
	w.install(rel)
	seed := w.at("batch/v1/jobs", "seed")
	seed.patch("clock", `{"spec": {"ttlSecondsAfterFinished": 0}}`)
	seed.eventuallyGone()
	w.settled(rel)
	if status := must(w.engine.Status(t.Context(), w.id()))(t); !status.Ready() || status.Drifted() {
		t.Errorf("status = %+v", status.Objects[0])
	}
}

func TestAnUpgradeSaysWhichEditsItOverwrites(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", configMap("c", "a: one, b: one, gone: one")))
	w.configMap("c").patch("kubectl-edit", `{"data": {"a": "mine", "gone": "mine"}}`)
	if note := w.install(w.release("2", configMap("c", "a: one, b: two"))).Plans[0].Changes[0].Note; note != "overwrites edits to data.a" {
		t.Errorf("note = %q", note)
	}
}
