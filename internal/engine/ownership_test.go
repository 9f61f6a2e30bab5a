package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/release"
)

func named(rel *release.Release, name, pkg string) *release.Release {
	rel.Name, rel.Package = name, pkg
	return rel
}

func TestAnObjectHasOnePackage(t *testing.T) {
	w := newWorld(t)
	late := w.plan(named(w.release("1", configMap("c", "by: late")), "late", "late"))
	w.install(w.release("1", configMap("c", "by: app")))
	rival := named(w.release("1", configMap("c", "by: rival")), "rival", "rival")
	w.refused(w.plan(rival), plan.OwnedByOther, "ConfigMap/$NS/c", "package app")
	w.refused(w.plan(named(w.release("1"), "app", "rival")), plan.NameTaken, "package app")

	// This plan was made when the object was free.
	_, err := w.engine.Apply(t.Context(), late, engine.ApplyOptions{})
	w.says(err, "changed since the plan", "package app")
	w.configMap("c").want("data.by", "app")

	w.install(rival, allow(plan.OwnedByOther))
	w.apply(w.planUninstall(w.id()))
	w.configMap("c").want("data.by", "rival")
}

func TestOfTwoVersionsOfABundleTheNewerWins(t *testing.T) {
	w := newWorld(t)
	at := func(name, v string) *release.Release {
		rel := named(w.release(v, configMap("shared", "version: v"+v), configMap("gateway", "by: "+name)), name, "app")
		rel.Origin.Format, rel.Components[0].Objects[1].Exclusive = release.FormatBundle, true
		return rel
	}
	older, newer := at("older", "1.0.0"), at("newer", "2.0.0")
	w.install(older)
	w.wantRows(w.install(newer), "share ConfigMap", "adopt ConfigMap")
	w.configMap("shared").want("data.version", "v2.0.0")
	w.settled(newer)

	patched := named(w.release("1.0.1", configMap("shared", "version: v1.0.1")), "older", "app")
	patched.Origin.Format = release.FormatBundle
	if change := w.install(patched); !change.Findings.Has(plan.SharedObjectKept) || len(rows(change)) > 0 {
		t.Errorf("the older install's upgrade: %v, %v", rows(change), change.Findings)
	}
	w.configMap("gateway").want("data.by", "newer")
	w.wantRows(w.apply(w.planUninstall(older.ID)), "keep ConfigMap")
	w.configMap("shared").want("data.version", "v2.0.0")
	w.settled(newer)
	w.apply(w.planUninstall(newer.ID))
	w.configMap("shared").wantGone()
}

func TestHandEditsArePutBack(t *testing.T) {
	w := newWorld(t)
	rel := w.release("1", deployment("web:1", "replicas: 2,"),
		`{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: opensesame}}`)
	w.install(rel)
	const container = "/spec/template/spec/containers/0"
	for edit, field := range map[string]string{
		`[{"op": "replace", "path": "` + container + `/image", "value": "web:9"}]`:      "containers[web].image",
		`[{"op": "remove", "path": "` + container + `/env"}]`:                           "containers[web].env",
		`[{"op": "remove", "path": "` + container + `/ports/1"}]`:                       "containers[web].ports[1]",
		`{"spec": {"template": {"spec": {"nodeSelector": {"kubernetes.io/os": "x"}}}}}`: "os",
		`{"spec": {"replicas": 0}}`:                                                     "spec.replicas",
	} {
		want := w.deployment().field("spec")
		w.deployment().patch("kubectl-edit", edit)
		status := must(w.engine.Status(t.Context(), w.id()))(t)
		if drift := fmt.Sprint(status.Objects[0].Drift); !strings.HasSuffix(drift, field+"]") || len(status.Objects[0].Drift) != 1 {
			t.Errorf("after %s, drift = %s, want %s", edit, drift, field)
		}
		w.wantRows(w.install(rel), "update Deployment")
		w.deployment().want("spec", want)
	}

	w.at("/v1/secrets", "s").patch("kubectl-edit", `{"data": {"password": "Z3Vlc3M="}}`)
	change := w.install(rel)
	if got, want := fmt.Sprint(change.Plans[0].Changes[0].Diff), "[{data.password (hidden) (hidden)}]"; got != want {
		t.Errorf("diff = %s, want %s", got, want)
	}
	w.deployment().patch("kubectl-rollout", `{"spec": {"template": {"metadata": {"annotations": {"restarted": "now"}}}}}`)
	w.settled(rel)
	w.wantHistory("1 install 1 deployed")
}

func TestOtherControllersKeepTheirFields(t *testing.T) {
	w := newWorld(t)
	webhook := func(timeout int) string {
		return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS},
  webhooks: [{name: check.$NS.test, failurePolicy: Ignore, sideEffects: None, timeoutSeconds: %d, admissionReviewVersions: [v1],
    clientConfig: {caBundle: "", service: {namespace: $NS, name: web}}}]}`, timeout)
	}
	hook := w.at("admissionregistration.k8s.io/v1/validatingwebhookconfigurations", "$NS")
	first := w.release("1", deployment("web:1", "replicas: 2,"), webhook(5))
	w.install(first)
	w.deployment().patch("autoscaler", `{"spec": {"replicas": 3}}`, "scale")
	hook.patch("server", `[{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Fail"},
		{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "Y2E="}]`)
	w.settled(first)

	if change := w.install(w.release("2", deployment("web:2", "replicas: 2,"), webhook(6))); !change.Findings.Has(plan.FieldLeftAlone) {
		t.Errorf("findings = %v", change.Findings)
	}
	w.deployment().want("spec.replicas", "3")
	for _, want := range []string{"failurePolicy:Fail", "caBundle:Y2E=", "timeoutSeconds:6"} {
		if got := hook.field("webhooks"); !strings.Contains(got, want) {
			t.Errorf("%s is not in %s", want, got)
		}
	}
}

func TestReplicasDoNotFallWhenNoLongerSet(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", deployment("web:1", "replicas: 2,")))
	second := w.release("2", deployment("web:1", ""))
	w.install(second)
	w.deployment().want("spec.replicas", "2")
	w.settled(second)
}

func TestAnAggregatedRoleGoesBeforeItsSources(t *testing.T) {
	w := newWorld(t)
	const role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, "
	rel := w.release("1",
		role+"metadata: {name: $NS-part, labels: {feeds: $NS}}, rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]}",
		role+"metadata: {name: $NS-whole}, rules: [], aggregationRule: {clusterRoleSelectors: [{matchLabels: {feeds: $NS}}]}}")
	w.install(rel)
	w.settled(rel)
	before := len(w.cluster.Writes(t))
	w.apply(w.planUninstall(w.id()))
	if got := w.writesSince(before); !slices.Equal(got, []string{"delete " + w.ns + "-whole", "delete " + w.ns + "-part"}) {
		t.Errorf("writes = %q", got)
	}
}

func TestWhatTheClusterWouldRefuse(t *testing.T) {
	w := newWorld(t)
	elsewhere := func(document string) *release.Release {
		rel := w.release("1", configMap("fine", ""), document)
		rel.Namespace += "-new"
		rel.Namespaces = []release.Namespace{{Name: rel.Namespace}}
		return rel
	}
	w.refused(w.plan(elsewhere(deployment("web:1", "replicas: -1,"))), plan.Rejected, "spec.replicas")
	w.refused(w.plan(elsewhere(deployment("web:1", "replcias: 1,"))), plan.Rejected, "replcias")
	w.refused(w.plan(elsewhere(widget("v1", ""))), plan.KindNotServed, "Widget")
	w.refused(w.plan(elsewhere(configMap("fine", "a: b"))), plan.DuplicateObject, "fine")
	w.refused(w.plan(elsewhere(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: $NS-nowhere}}`)), plan.NamespaceMissing)

	for _, content := range []string{"data: {pin: 86753091}", "data: [86753091]", "data: {a: {pin: 86753091}}", "stringData: x86753091", "stringData: [{pin: 86753091}]"} {
		leaky := w.plan(w.release("1", "{apiVersion: v1, kind: Secret, metadata: {name: s}, "+content+"}"))
		if text := fmt.Sprint(leaky.Findings); leaky.Findings.Err() == nil || strings.Contains(text, "86753091") {
			t.Errorf("findings = %s, want a refusal without the value", text)
		}
	}

	optional := elsewhere(widget("v1", ""))
	optional.Components[0].Objects[1].Optional = true
	change := w.install(optional)
	w.wantRows(change, "create Namespace", "create ConfigMap")
	if !change.Findings.Has(plan.OptionalKindSkipped) {
		t.Errorf("findings = %v", change.Findings)
	}
	w.settled(optional)
}

func TestWebhooksAreSwitchedOnWhenTheirServerIsReady(t *testing.T) {
	w := newWorld(t)
	hook := w.at("admissionregistration.k8s.io/v1/validatingwebhookconfigurations", "$NS")
	serving := func(image string) *release.Release {
		rel := w.release("1", deployment(image, ""), `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS},
  webhooks: [{name: check.$NS.test, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: $NS, name: web}}}]}`)
		c := &rel.Components[0]
		c.Objects[1].Late = true
		c.Certificates = []release.Certificate{{
			Secret: release.Ref{Kind: "Secret", Namespace: w.ns, Name: "cert"}, DNSNames: []string{"web." + w.ns + ".svc"},
			Trusting: []release.Ref{release.RefOf(c.Objects[1].Manifest)},
			Serving:  []release.Ref{{Group: "apps", Kind: "Deployment", Namespace: w.ns, Name: "web"}},
		}}
		return rel
	}
	if a, b := w.plan(serving("web:1")), w.plan(serving("web:1")); plan.Digest(a.Plans) != plan.Digest(b.Plans) || plan.Digest(a.Plans) == plan.Digest(w.plan(serving("web:2")).Plans) {
		t.Error("a plan's digest must follow its inputs, and not the keys that it would generate")
	}
	held := must(w.engine.Apply(t.Context(), w.plan(serving("web:never-ready"), plan.Options{NoWait: true}), engine.ApplyOptions{}))(t)
	if !held.Has(plan.HeldBack) {
		t.Errorf("held back: %v", held)
	}
	hook.wantGone()

	rel := serving("web:1")
	w.install(rel)
	secret := w.at("/v1/secrets", "cert")
	trusted := func() {
		t.Helper()
		ca, _, _ := unstructured.NestedString(secret.get().Object, "data", "ca.crt")
		if got := hook.field("webhooks"); ca == "" || !strings.Contains(got, "caBundle:"+ca) {
			t.Errorf("the webhook does not trust the Secret's CA: %s", got)
		}
	}
	trusted()
	w.settled(rel)

	secret.delete()
	w.wantRows(w.install(rel), "create Secret", "update Deployment", "update ValidatingWebhookConfiguration")
	trusted()
	w.settled(rel)
}

func TestARollbackSuggestsAFlagThatItHas(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", anchor, configMap("old", "by: app")))
	w.install(w.release("2", anchor, configMap("new", "by: app")))
	w.configMap("old").apply("someone", configMap("old", "by: someone"))
	w.refused(w.planRollback(), plan.NotAdopted, "add --allow NotAdopted:ConfigMap/$NS/old.")
	w.apply(must(w.engine.PlanRollback(t.Context(), engine.Request{Options: allow(plan.NotAdopted)}, w.id(), 0))(t))
	w.configMap("old").want("data.by", "app")
}
