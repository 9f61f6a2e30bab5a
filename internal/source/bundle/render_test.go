package bundle

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testkit"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func mustRender(t *testing.T, b *Bundle, options Options) (*release.Release, finding.List) {
	t.Helper()
	rendered, findings, err := Render(b, options)
	if err != nil {
		t.Fatal(err)
	}
	return rendered, findings
}

func manifestsOf(rendered *release.Release) []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	for _, object := range rendered.Components[0].Objects {
		objects = append(objects, object.Manifest)
	}
	return objects
}

// allOf returns the objects of a kind, typed.
func allOf[T any](t *testing.T, objects []*unstructured.Unstructured, kinds ...string) []T {
	t.Helper()
	var found []T
	for _, object := range objects {
		if slices.Contains(kinds, object.GetKind()) {
			var typed T
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed); err != nil {
				t.Fatal(err)
			}
			found = append(found, typed)
		}
	}
	return found
}

func asYAML(t *testing.T, value any) string {
	t.Helper()
	text, err := manifest.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestGolden(t *testing.T) {
	for name, options := range map[string]Options{
		"shop-all-namespaces": {},
		"shop-two-namespaces": {Watch: []string{"west", "east"}},
		"ledger-davit":        {},
		"ledger-cert-manager": {Certificates: IssuerCertManager},
		"ledger-v0":           {V0: &V0{Group: "global"}},
	} {
		t.Run(name, func(t *testing.T) {
			source, _, _ := strings.Cut(name, "-")
			b := mustLoad(t, files(t, source))
			options.Namespace = "ops"
			rendered, findings := mustRender(t, b, options)
			got := []byte(asYAML(t, map[string]any{"findings": findings, "release": rendered}))
			golden := "testdata/golden/" + name + ".yaml"
			if *update {
				if err := os.WriteFile(golden, got, 0o600); err != nil {
					t.Fatal(err)
				}
			}
			if want, err := os.ReadFile(golden); err != nil || !bytes.Equal(got, want) {
				t.Errorf("differs from %s (%v); run with -update and read the diff", golden, err)
			}
			if !reflect.DeepEqual(b, mustLoad(t, files(t, source))) {
				t.Error("rendering changed the bundle")
			}
		})
	}
}

func TestWatch(t *testing.T) {
	for _, tt := range []struct{ unsupported, watch, want, refusal string }{
		{watch: "", want: ""},
		{watch: "*", want: ""},
		{watch: "b ops a b", want: "a b ops"},
		{unsupported: "All", watch: "", want: "ops"},
		{unsupported: "Own", watch: "a b", want: "a b"},
		{unsupported: "All", watch: "*", refusal: "supports only OwnNamespace, SingleNamespace, MultiNamespace"},
		{unsupported: "Own", watch: "ops", refusal: "needs the install mode OwnNamespace"},
		{unsupported: "Own", watch: "ops a", refusal: "needs the install mode OwnNamespace"},
		{unsupported: "Single Multi", watch: "a", refusal: "Use --watch '*' for all namespaces, or --watch ops for its own."},
		{unsupported: "Multi", watch: "a b", refusal: "needs the install mode MultiNamespace"},
		{unsupported: "All Own Multi", watch: "", refusal: "Use --watch NS for one other."},
	} {
		t.Run(fmt.Sprintf("%s without %s", tt.watch, tt.unsupported), func(t *testing.T) {
			b := mustLoad(t, files(t, "shop"))
			for i, mode := range b.CSV.Spec.InstallModes {
				stem, _, _ := strings.Cut(string(mode.Type), "Namespace")
				b.CSV.Spec.InstallModes[i].Supported = !strings.Contains(tt.unsupported, stem)
			}
			rendered, findings := mustRender(t, b, Options{Namespace: "ops", Watch: strings.Fields(tt.watch)})
			switch err := findings.Err(); {
			case tt.refusal == "" && (err != nil || strings.Join(rendered.Watch, " ") != tt.want):
				t.Errorf("watches %q, with %v", rendered.Watch, err)
			case tt.refusal != "" && (!findings.Has(WatchUnsupported) || !strings.Contains(testkit.Said(err), tt.refusal)):
				t.Errorf("got %v, want %s", err, tt.refusal)
			}
		})
	}
}

func TestMalformedOptions(t *testing.T) {
	b := mustLoad(t, files(t, "shop"))
	for _, options := range []Options{
		{},
		{Namespace: "ops", Watch: []string{"Not_A_Name"}},
		{Namespace: "ops", Watch: []string{"*", "a"}},
		{Namespace: "ops", Certificates: "vault"},
	} {
		if _, _, err := Render(b, options); err == nil {
			t.Errorf("%+v was accepted", options)
		}
	}
}

func TestFindings(t *testing.T) {
	const native = "  nativeAPIs: [{group: route.openshift.io, version: v1, kind: Route}]\n  displayName:"
	cluster := func(version string) *release.Cluster { return &release.Cluster{Version: version} }
	for _, tt := range []struct {
		name    string
		fsys    fs.FS
		options Options
		want    finding.Code
		blocks  bool
	}{
		{"v1beta1 CRD", files(t, "ledger", crdAPIVersion, crdAPIVersion+"beta1"), Options{}, CRDFormatRemoved, true},
		{"owned CRD not shipped", with(files(t, "shop"), "manifests/carts.crd.yaml", ""), Options{}, CRDMissing, true},
		{"owned version not shipped", files(t, "shop", "version: v1, kind: Cart", "version: v2, kind: Cart"), Options{}, CRDMissing, false},
		{"unsupported kind", files(t, "shop", "kind: ServiceMonitor", "kind: Probe"), Options{}, KindUnsupported, true},
		{"supported kind of another group", files(t, "shop", "kind: ServiceMonitor", "kind: Service"), Options{}, KindUnsupported, true},
		{"sample", with(files(t, "shop"), "manifests/z.yaml", "{apiVersion: shop.example.com/v1, kind: Cart, metadata: {name: a}}"), Options{}, SampleSkipped, false},
		{"object twice", with(files(t, "shop"), "manifests/z.yaml", "{kind: ClusterRole, metadata: {name: shop-metrics}}"), Options{}, ObjectRepeated, false},
		{"unknown strategy", files(t, "shop", "strategy: deployment", "strategy: helm"), Options{}, BundleInvalid, true},
		{"webhook with no Deployment", files(t, "shop", "deploymentName: shop", "deploymentName: gone"), Options{}, BundleInvalid, true},
		{"conversion of another's CRD", files(t, "ledger", "conversionCRDs: [", "conversionCRDs: [other"), Options{}, BundleInvalid, true},
		{"webhook on extensions", files(t, "shop", "[shop.example.com], apiVersions", `[olm.operatorframework.io], apiVersions`), Options{}, WebhookTooBroad, true},
		{"webhook on everything", files(t, "shop", "[shop.example.com], apiVersions", `["*"], apiVersions`), Options{}, WebhookTooBroad, true},
		{"conversion for one namespace", files(t, "ledger"), Options{Watch: []string{"ops"}}, ServesWholeCluster, true},
		{
			"conversion that the CSV lacks",
			files(t, "ledger", "conversionCRDs: [accounts.ledger.example.com]", "", "  scope:", "  conversion: {strategy: Webhook}\n  scope:"),
			Options{}, ConversionUnmanaged, false,
		},
		{"old cluster", files(t, "shop"), Options{Cluster: cluster("v1.29.9")}, KubernetesTooOld, true},
		{"cluster with a suffix", files(t, "shop"), Options{Cluster: cluster("v1.30.0-gke.1")}, "", false},
		{"native API", files(t, "shop", "  displayName:", native), Options{Cluster: cluster("v1.34.0")}, NativeAPIMissing, true},
		{"native API, no deps", files(t, "shop", "  displayName:", native), Options{Cluster: cluster("v1.34.0"), NoDeps: true}, NativeAPIMissing, false},
		{"annotation that loses", files(t, "shop"), Options{Config: Config{Annotations: map[string]string{"capabilities": "x"}}}, ConfigIgnored, false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			tt.options.Namespace = "ops"
			_, findings := mustRender(t, mustLoad(t, tt.fsys), tt.options)
			got := slices.Compact(append(codes(findings), tt.want))
			if len(got) != 1 || tt.want != "" && !findings.Has(tt.want) || (findings.Err() != nil) != tt.blocks {
				t.Errorf("got %v", findings)
			}
		})
	}
}

func TestTwoInstallsShareOnlyEqualObjects(t *testing.T) {
	b := mustLoad(t, files(t, "shop"))
	east, _ := mustRender(t, b, Options{Namespace: "east", Watch: []string{"east", "both"}})
	west, _ := mustRender(t, b, Options{Namespace: "west", Watch: []string{"west", "both"}})
	var shared []string
	for _, one := range manifestsOf(east) {
		for _, other := range manifestsOf(west) {
			if release.RefOf(one) != release.RefOf(other) {
				continue
			}
			if shared = append(shared, one.GetName()); !reflect.DeepEqual(one, other) {
				t.Errorf("%s differs between the installs", release.RefOf(one))
			}
		}
	}
	if want := []string{"carts.shop.example.com", "davit:shop:admin", "davit:shop:edit", "davit:shop:view", "shop-metrics"}; !slices.Equal(shared, want) {
		t.Errorf("shared = %q", shared)
	}
}

func TestAnUpgradeKeepsEveryName(t *testing.T) {
	before, _ := mustRender(t, mustLoad(t, files(t, "shop")), Options{Namespace: "ops"})
	after, _ := mustRender(t, mustLoad(t, files(t, "shop", "1.2.0", "1.3.0", "[nodes]", "[nodes, pods]", "/validate", "/check")), Options{Namespace: "ops"})
	if !slices.EqualFunc(manifestsOf(before), manifestsOf(after), func(a, b *unstructured.Unstructured) bool { return release.RefOf(a) == release.RefOf(b) }) {
		t.Error("the two versions name their objects differently")
	}
}

func TestConfig(t *testing.T) {
	const (
		onNode  = "nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {}}]}"
		apart   = "podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}"
		account = "              serviceAccountName: shop\n"
		own     = account + "              affinity: {" + onNode + ", " + apart + "}\n" +
			"              tolerations: [{key: a}]\n              nodeSelector: {disk: ssd}\n              initContainers: [{name: first}]\n"
	)
	b := mustLoad(t, files(t, "shop", account, own))
	for _, tt := range []struct {
		config string
		at     []any
		want   string
	}{
		{"env: [{name: NEW, value: 1}, {name: LEVEL, value: warn}]", []any{"containers", 0, "env"}, "[{name: LEVEL, value: warn}, {name: CURRENCY, value: EUR}, {name: NEW, value: '1'}]"},
		{"env: [{name: NEW}]", []any{"initContainers", 0, "env"}, "null"},
		{"resources: {limits: {cpu: 2}}", []any{"containers", 0, "resources"}, "{limits: {cpu: '2'}}"},
		{"tolerations: [{key: a}, {key: b}]", []any{"tolerations"}, "[{key: a}, {key: b}]"},
		{"nodeSelector: {zone: a}", []any{"nodeSelector"}, "{zone: a}"},
		{"nodeSelector: {}", []any{"nodeSelector"}, "null"},
		{"volumes: [{name: webhook-cert, emptyDir: {}}]", []any{"volumes", 1}, "{name: webhook-cert, emptyDir: {}}"},
		{"volumeMounts: [{name: ca, mountPath: /a}, {name: ca, mountPath: /b}]", []any{"containers", 0, "volumeMounts", 3}, "{name: ca, mountPath: /b}"},
		{"affinity: {}", []any{"affinity"}, "null"},
		{"affinity: {podAntiAffinity: {}}", []any{"affinity"}, "{" + onNode + "}"},
		{"affinity: {nodeAffinity: {}}", []any{"affinity"}, "{" + apart + "}"},
	} {
		t.Run(tt.config, func(t *testing.T) {
			var values map[string]any
			var pod, got, want any
			if err := manifest.Unmarshal("values", []byte(tt.config), &values); err != nil {
				t.Fatal(err)
			}
			config, err := ConfigOf("values", values)
			if err != nil {
				t.Fatal(err)
			}
			rendered, _ := mustRender(t, b, Options{Namespace: "ops", Config: config})
			spec := allOf[appsv1.Deployment](t, manifestsOf(rendered), "Deployment")[0].Spec.Template.Spec
			for _, err := range []error{
				manifest.Unmarshal("pod", []byte(asYAML(t, spec)), &pod),
				manifest.FromValue("pod", pod, manifest.Strict).DecodeAt(&got, tt.at...),
				manifest.Unmarshal("want", []byte(tt.want), &want),
			} {
				if err != nil {
					t.Fatal(err)
				}
			}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

func TestConfigIsStrict(t *testing.T) {
	_, err := ConfigOf("--set", map[string]any{"toleration": []any{}})
	if err == nil || err.Error() != `--set: unknown field toleration. Did you mean "tolerations"?` {
		t.Errorf("got %v", err)
	}
}
