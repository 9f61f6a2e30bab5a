package cli

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

const (
	istiod         = "Deployment.apps/istio-system/istiod"
	injectorPrefix = "MutatingWebhookConfiguration.admissionregistration.k8s.io/"
	istioValidator = "ValidatingWebhookConfiguration.admissionregistration.k8s.io/istiod-default-validator"
	istioCRD       = "CustomResourceDefinition.apiextensions.k8s.io/serviceentries.networking.istio.io"
)

func replicasOf(object *unstructured.Unstructured) int64 {
	replicas, _, _ := unstructured.NestedInt64(object.Object, "spec", "replicas")
	return replicas
}

func firstWebhook(object *unstructured.Unstructured) string {
	return fmt.Sprint(object.Object["webhooks"].([]any)[0])
}

func TestIstioLayersAndReruns(t *testing.T) {
	onBothIstios(t, func(t *testing.T, m *istioMesh) {
		three := "CHARTS -s profile=demo -f " + m.file("spec: {values: {pilot: {replicaCount: 2}}}") + " -s pilot.replicaCount=3"
		m.run("manifest generate --explain pilot.replicaCount "+three, "= 3\n  set by --set\n  overrides 2 from file", "overrides 1 from")
		m.writesNothing(exitDone, "install --dry-run "+three, "istio-revision-tag-default")
		m.run("install -y " + three)
		live := m.get(istiod)
		if replicasOf(live) != 3 || live.GetLabels()["operator.istio.io/component"] != "Pilot" || live.GetManagedFields()[0].Manager != "istio-operator" {
			t.Errorf("istiod is %v", live)
		}
		if hook := firstWebhook(m.get(injectorPrefix + "istio-sidecar-injector")); !strings.Contains(hook, "never-match") {
			t.Errorf("the tag and the revision both inject: %s", hook)
		}
		m.writesNothing(exitDone, "install "+three)

		m.run("install -y " + three + " -s pilot.autoscaleEnabled=true")
		if got := replicasOf(m.get(istiod)); got != 3 {
			t.Errorf("with replicas no longer set, istiod has %d, want 3", got)
		}

		const bundle = `{"op":"add","path":"/webhooks/0/clientConfig/caBundle","value":"Y2E="}`
		m.patch(istioValidator, "pilot-discovery", `[`+bundle+`,{"op":"add","path":"/webhooks/0/failurePolicy","value":"Fail"}]`)
		m.patch(injectorPrefix+"istio-revision-tag-default", "pilot-discovery", `[`+bundle+`]`)
		m.patch(injectorPrefix+"istio-sidecar-injector", "pilot-discovery", `[`+bundle+`]`)
		m.patch(istiod, "kube-controller-manager", `[{"op":"add","path":"/spec/replicas","value":4}]`, "scale")
		m.writesNothing(exitDone, "install "+three+" -s pilot.autoscaleEnabled=true")
		if hook := firstWebhook(m.get(istioValidator)); replicasOf(m.get(istiod)) != 4 || !strings.Contains(hook, "failurePolicy:Fail") {
			t.Errorf("a rerun undid what other managers set: %s", hook)
		}
		m.purge()
	})
}

func TestIstioPrunesOnlyItsOwn(t *testing.T) {
	onBothIstios(t, func(t *testing.T, m *istioMesh) {
		edge := m.file("{metadata: {name: edge}, spec: {profile: empty, components: {ingressGateways: [{name: edge}]}}}")
		m.run("install -y CHARTS -s profile=minimal")
		m.run("install -y CHARTS -s profile=minimal -r canary")
		m.run("install -y CHARTS -s profile=minimal -r other -i other-mesh")
		m.run("install -y CHARTS -f " + edge)
		fresh := m.objects()

		writes := m.writesOf(func() {
			m.run("install -y CHARTS -s profile=demo -s global.networkPolicy.enabled=true")
			if !slices.Contains(m.objects(), "NetworkPolicy/istio-system/istiod") {
				t.Errorf("no NetworkPolicy among %v", m.objects())
			}
			m.run("install -y CHARTS -s profile=minimal")
		})
		if diff := cmp.Diff(fresh, m.objects()); diff != "" {
			t.Errorf("(-fresh +after demo):\n%s", diff)
		}
		for _, write := range writes {
			if write.Namespace == "other-mesh" || strings.Contains(write.Name, "other") || strings.Contains(write.Name, "canary") || strings.HasPrefix(write.Name, "edge") {
				t.Errorf("another install was touched: %s", write)
			}
		}
		m.writesNothing(exitFindings, "install -y CHARTS -s profile=minimal -r canary -i other-mesh", "IstioInjectorsOverlap")

		// The named IstioOperator's gateway needs this control plane, and goes alone when asked.
		m.writesNothing(exitFindings, "install -y CHARTS -s profile=empty", "IstioRevisionInUse", "istio-system/edge-")
		m.run("uninstall -y -f "+edge, "IstioGatewayRemoved")
		m.run("uninstall -y -f " + m.file("spec: {revision: canary}"))
		gone := func(name string) bool { return strings.Contains(name, "canary") || strings.Contains(name, "/edge") }
		if diff := cmp.Diff(slices.DeleteFunc(fresh, gone), m.objects()); diff != "" {
			t.Errorf("(-want +after two uninstalls):\n%s", diff)
		}
		m.purge()
	})
}

func TestIstioCanaryUpgrade(t *testing.T) {
	onBothIstios(t, func(t *testing.T, m *istioMesh) {
		if m.oldCharts == "" {
			t.Skip("ISTIO_OLD_MANIFESTS is not set to the manifests folder of Istio 1.29")
		}
		const gateway = "Service/istio-system/istio-ingressgateway"
		pointsAt := func(revision string) {
			t.Helper()
			m.run("tag list -o json", `"tag": "default"`, `"revision": "`+revision+`"`)
			for _, name := range []string{injectorPrefix + "istio-revision-tag-default", istioValidator} {
				if hook := firstWebhook(m.get(name)); !strings.Contains(hook, "name:istiod-"+revision) {
					t.Errorf("%s does not lead to %s: %s", name, revision, hook)
				}
			}
		}
		m.run("install -y OLD -r 1-29")
		uid := m.get(gateway).GetUID()
		m.run("install -y CHARTS -r 1-30", "taken over from istio-system/istio-rev-1-29")
		m.davit(exitDone, "status istio-rev-1-29", "istio-ingressgateway: taken over by istio-system/istio-rev-1-30")
		pointsAt("1-29")
		m.writesNothing(exitFindings, "uninstall -y -r 1-29", "IstioRevisionTagged")
		m.writesNothing(exitFindings, "tag set default -r 1-30 -y", "--overwrite")
		m.patch(injectorPrefix+"istio-sidecar-injector-1-30", "pilot-discovery", `[{"op":"add","path":"/webhooks/0/clientConfig/caBundle","value":"Y2E="}]`)
		m.run("tag generate prod -r 1-30", "name: istio-revision-tag-prod", "caBundle: Y2E=")
		for _, revision := range []string{"1-30", "1-29", "1-30"} {
			m.run("tag set default -y --overwrite -r " + revision)
			pointsAt(revision)
		}
		m.writesNothing(exitDone, "tag set default -r 1-30")
		m.writesNothing(exitDone, "install CHARTS -r 1-30")

		namespace := m.cluster.Namespace(t)
		m.apply("test", fmt.Sprintf(`{apiVersion: v1, kind: Pod, spec: {containers: [{name: app, image: app}]},
  metadata: {name: app, namespace: %s, annotations: {sidecar.istio.io/status: '{"revision":"1-29"}'}}}`, namespace), nil)
		m.writesNothing(exitFindings, "uninstall -y -r 1-29", "IstioRevisionInUse", namespace+"/app")
		m.davit(exitFindings, "uninstall istio-rev-1-29 -y", "IstioRevisionInUse")
		m.delete("Pod/" + namespace + "/app")
		m.run("uninstall -y -r 1-29")
		pointsAt("1-30")
		if left := slices.DeleteFunc(m.objects(), func(name string) bool { return !strings.Contains(name, "1-29") }); len(left) > 0 {
			t.Errorf("1-29 left %v", left)
		}
		if got := m.get(gateway).GetUID(); got != uid {
			t.Errorf("the gateway's Service went from UID %s to %s", uid, got)
		}
		m.exits(exitFailed, "uninstall -y -r 1-29", "The cluster has: 1-30 in istio-system")

		// The last revision takes its tags along, and leaves the CRDs.
		m.run("uninstall -y -r 1-30")
		if left := slices.DeleteFunc(m.objects(), func(name string) bool { return strings.HasPrefix(name, "CustomResourceDefinition/") }); len(left) > 0 {
			t.Errorf("1-30 left %v", left)
		}
		m.get(istioCRD)
		m.purge()
	})
}

func position(writes []testcluster.Request, resource, name string) int {
	return slices.IndexFunc(writes, func(w testcluster.Request) bool { return w.Resource == resource && w.Name == name })
}

// interruptOnce runs an install that cannot finish until it has written some
// Deployments or DaemonSets, given as RESOURCE/NAME.
func (m *istioMesh) interruptOnce(line string, written ...string) {
	ctx, interrupt := context.WithCancel(m.t.Context())
	var running sync.WaitGroup
	running.Go(func() { Run(ctx, m.arguments(line), Streams{Out: io.Discard, Err: io.Discard}) })
	defer running.Wait()
	defer interrupt()
	for _, object := range written {
		testkit.Eventually(m.t, func() error {
			resource, name, _ := strings.Cut(object, "/")
			_, err := m.client.In(appsv1.SchemeGroupVersion.WithResource(resource), "istio-system").Get(ctx, name, metav1.GetOptions{})
			return err
		})
	}
}

func TestIstioFollowsTheGraph(t *testing.T) {
	onBothIstios(t, func(t *testing.T, m *istioMesh) {
		const everything = "install -y CHARTS -s profile=demo -s components.cni.tag=fine -s components.ztunnel.tag=fine -s tag=never-ready"
		m.interruptOnce(everything, "deployments/istiod")
		for _, write := range m.cluster.Writes(t) {
			if strings.Contains(write.Name, "gateway") && write.Resource == "deployments" || write.Resource == "daemonsets" {
				t.Errorf("before istiod was ready: %s", write)
			}
		}
		// Neither gateway ever becomes ready, so no sibling can have waited for another.
		m.interruptOnce(everything+" -s components.pilot.tag=fine",
			"deployments/istio-ingressgateway", "deployments/istio-egressgateway", "daemonsets/ztunnel")
		writes := m.cluster.Writes(t)
		order := []int{
			position(writes, "customresourcedefinitions", "serviceentries.networking.istio.io"),
			position(writes, "deployments", "istiod"),
			position(writes, "mutatingwebhookconfigurations", "istio-revision-tag-default"),
			position(writes, "daemonsets", "istio-cni-node"),
			position(writes, "daemonsets", "ztunnel"),
		}
		if order[0] < 0 || !slices.IsSorted(order) {
			t.Errorf("the CRD, istiod, the tag, CNI and ztunnel were written at %v", order)
		}
		for _, gateway := range []string{"istio-ingressgateway", "istio-egressgateway"} {
			if at := position(writes, "deployments", gateway); at < order[2] {
				t.Errorf("%s was written at %d, and the tag at %d", gateway, at, order[2])
			}
		}
		m.purge()
	})
}

// asIstioctl lays an installation out as istioctl leaves it.
func (m *istioMesh) asIstioctl(flags, version string) {
	m.check(m.client.EnsureNamespace(m.t.Context(), "istio-system", nil))
	labels := map[string]string{
		"operator.istio.io/managed": "Reconcile", "operator.istio.io/version": version, "istio.io/rev": "default",
		"install.operator.istio.io/owning-resource-namespace": "istio-system",
	}
	applied := ""
	for _, step := range []struct{ component, flags string }{
		{"Base", "-s profile=empty -s components.base.enabled=true"},
		{"Pilot", "-s profile=minimal -s components.base.enabled=false"},
		{"IngressGateways", "-s profile=default -s components.base.enabled=false -s components.pilot.enabled=false"},
		{"EgressGateways", "-s profile=demo -s components.base.enabled=false -s components.pilot.enabled=false"},
	} {
		labels["operator.istio.io/component"] = step.component
		for document := range strings.SplitSeq(m.run("manifest generate CHARTS "+flags+" "+step.flags), "\n---\n") {
			if step.component != "EgressGateways" || strings.Contains(document, "name: istio-egressgateway") {
				applied += document + "\n---\n"
			}
		}
		m.apply("istio-operator", applied, labels)
		applied = ""
	}
	tag := maps.Clone(labels)
	tag["operator.istio.io/component"], tag["install.operator.istio.io/owning-resource-not-pruned"] = "Pilot", "true"
	m.apply("istio-operator", m.run("tag generate default -r default CHARTS"), tag)
	const never = `{"matchLabels":{"istio.io/deactivated":"never-match"}}`
	for i := range m.get(injectorPrefix + "istio-sidecar-injector").Object["webhooks"].([]any) {
		m.patch(injectorPrefix+"istio-sidecar-injector", "istioctl", fmt.Sprintf(`[
			{"op":"add","path":"/webhooks/%[1]d/namespaceSelector","value":%[2]s},
			{"op":"add","path":"/webhooks/%[1]d/objectSelector","value":%[2]s}]`, i, never))
	}
}

func TestIstioTakesOverFromIstioctl(t *testing.T) {
	onBothIstios(t, func(t *testing.T, m *istioMesh) {
		// The egress gateway and the NetworkPolicies are what istioctl failed to prune.
		m.asIstioctl("-s global.networkPolicy.enabled=true", "1.29.2")
		m.exits(exitFailed, "install -y", "fetch Istio 1.29.2")
		before := map[string]*unstructured.Unstructured{}
		for _, name := range []string{istiod, "Deployment.apps/istio-system/istio-ingressgateway"} {
			before[name] = m.get(name)
		}
		m.writesNothing(exitFindings, "install -y CHARTS", "InputsDropped", "istio-egressgateway")
		m.run("install -y CHARTS --allow InputsDropped", "adopt", "goes from 1.29.2")
		for name, old := range before {
			if now := m.get(name); now.GetUID() != old.GetUID() || !cmp.Equal(now.Object["spec"], old.Object["spec"]) {
				t.Errorf("%s changed:\n%s", name, cmp.Diff(old.Object["spec"], now.Object["spec"]))
			}
		}
		for _, name := range m.objects() {
			if strings.Contains(name, "egress") || strings.HasPrefix(name, "NetworkPolicy/") {
				t.Errorf("%s was not pruned", name)
			}
		}
		m.writesNothing(exitDone, "install CHARTS")

		m.run("tag remove default -y")
		if tags := m.run("tag list -o json"); strings.TrimSpace(tags) != "[]" {
			t.Errorf("the tags are %s", tags)
		}
		m.purge()
	})
}

func TestIstioRemovesWhatIstioctlMade(t *testing.T) {
	m := newIstioMesh(t, smallIstio)
	m.asIstioctl("", "1.30.3")
	m.writesNothing(exitFindings, "tag set default -r default -y CHARTS --expect-plan sha256:0")
	m.run("tag set prod -r default -y CHARTS")
	m.apply("test", "{apiVersion: v1, kind: Namespace, metadata: {name: tagged, labels: {istio.io/rev: prod}}}", nil)
	m.run("tag list", "tagged")
	m.davit(exitFindings, "uninstall istio-tag-prod -y", "IstioTagInUse")
	m.writesNothing(exitFindings, "tag remove prod -y", "IstioTagInUse")
	m.follow("IstioTagInUse")
	m.exits(exitFailed, "tag remove prod -y", "there is no tag prod")

	m.exits(exitUsage, "uninstall -y")
	m.run("uninstall -y -r default")
	want := []string{"CustomResourceDefinition/serviceentries.networking.istio.io", "ServiceAccount/istio-system/istio-reader-service-account"}
	if diff := cmp.Diff(want, m.objects()); diff != "" {
		t.Errorf("(-Base +left):\n%s", diff)
	}

	// A purge counts the configuration that it would destroy, however many revisions share the CRD.
	m.run("install -y CHARTS -s profile=minimal -r one")
	m.run("install -y CHARTS -s profile=minimal -r two")
	m.apply("test", "{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {name: db, namespace: istio-system}}", nil)
	m.writesNothing(exitFindings, "uninstall --purge -y", "CRDHasObjects")
	m.run("uninstall --purge -y --backup " + m.file("") + ".backup")
	m.writesNothing(exitDone, "uninstall --purge")
	m.purge()
}

func TestIstioRollbackKeepsWhatPodsUse(t *testing.T) {
	m := newIstioMesh(t, smallIstio)
	m.run("install -y CHARTS")
	m.run("install -y CHARTS --set profile=ambient")
	namespace := m.cluster.Namespace(t)
	m.apply("test", fmt.Sprintf(`{apiVersion: v1, kind: Pod, spec: {containers: [{name: app, image: app}]},
  metadata: {name: app, namespace: %s, annotations: {ambient.istio.io/redirection: enabled}}}`, namespace), nil)
	m.davit(exitFindings, "rollback istio -y", "IstioRevisionInUse", namespace+"/app")
	m.follow("IstioRevisionInUse")
	m.purge()
}

func TestIstioRefusesForgottenInputs(t *testing.T) {
	m := newIstioMesh(t, smallIstio)
	const egress = "Deployment/istio-system/istio-egressgateway"
	demo, overlay := m.file("spec: {profile: demo}"), m.file("spec: {values: {pilot: {replicaCount: 2}}}")
	m.writesNothing(exitFindings, "install -y CHARTS -f "+m.file(""), "InputEmpty")
	m.run("install -y CHARTS -f " + demo + " -f " + overlay)
	m.writesNothing(exitFindings, "install -y CHARTS", "InputsDropped", "profile demo")
	m.writesNothing(exitFindings, "install -y CHARTS -r canary", "InputsDropped", "profile demo")
	for _, text := range []string{"", "# nothing\n", "---\n", "{}"} {
		empty := m.file(text)
		m.writesNothing(exitFindings, "install -y CHARTS --force -f "+empty, "InputEmpty")
		m.writesNothing(exitFindings, "install -y CHARTS -f "+demo+" -f "+empty, "InputEmpty")
		m.writesNothing(exitFailed, "uninstall -y -f "+empty, "is empty")
	}
	m.writesNothing(exitDone, "install CHARTS -f "+demo+" -f "+overlay+" -f "+m.file(""))
	if !slices.Contains(m.objects(), egress) {
		t.Errorf("no egress gateway among %v", m.objects())
	}
	m.run("install -y CHARTS -s profile=default")
	if slices.Contains(m.objects(), egress) {
		t.Error("the default profile kept the egress gateway")
	}
	m.purge()

	m.run("install -y CHARTS -r stable")
	m.writesNothing(exitFindings, "install -y CHARTS", "InputsDropped", "no revision is named")
	m.run("install -y CHARTS -r default", "IstioDefaultMoves")
	m.purge()
}

func TestIstioTagFixes(t *testing.T) {
	m := newIstioMesh(t, smallIstio)
	m.run("install -y CHARTS -s profile=minimal -r one")
	m.run("install -y CHARTS -s profile=minimal -r two")
	m.exits(exitFindings, "tag set default -r two --dry-run")
	m.follow("IstioTagTaken")
	m.exits(exitFindings, "uninstall -y -r one")
	m.follow("IstioRevisionTagged")
	m.purge()
}

func TestIstioRollbackLeavesNoTagWithoutItsRevision(t *testing.T) {
	m := newIstioMesh(t, smallIstio)
	m.run("install -y CHARTS -s profile=minimal -r one")
	m.run("install -y CHARTS -s profile=minimal -r two")
	m.run("tag set stable -r one -y CHARTS")
	m.run("tag set stable -r two --overwrite -y CHARTS")
	m.run("uninstall -y -r one --allow IstioRevisionTagged")
	m.davit(exitFailed, "rollback istio-tag-stable -y", "revision one, which is not installed")
	m.purge()
}
