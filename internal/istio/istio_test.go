package istio

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/istio/iop"
	"github.com/davit-k8s/davit/internal/istio/render"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testkit"
)

func TestInstallNamesAreValidAndDistinct(t *testing.T) {
	named := func(revision, name string) identity {
		return identity{Target: iop.Target{Revision: revision, Name: name}}
	}
	seen := map[string]bool{}
	for i, want := range map[identity]string{
		named("default", ""):                     "istio",
		named("canary", ""):                      "istio-rev-canary",
		named("canary", "edge"):                  "istio-rev-canary-edge",
		named("default", "canary"):               "istio-canary",
		{Tag: "prod"}:                            "istio-tag-prod",
		named("default", "tag-prod"):             "",
		named("default", "a.b"):                  "",
		named("default", "a-b"):                  "istio-a-b",
		named("canary", strings.Repeat("x", 90)): "",
	} {
		got := i.id().Name
		if want != "" && got != want || seen[got] || validation.IsDNS1123Label(got) != nil {
			t.Errorf("%+v is named %s", i, got)
		}
		seen[got] = true
	}
}

func fixes(findings finding.List) string {
	var all []string
	for _, f := range findings {
		all = append(all, string(f.Severity)+" "+f.Fix)
	}
	return strings.Join(all, "\n")
}

func TestCheckVersions(t *testing.T) {
	for _, tc := range []struct{ kubernetes, running, wanted, want string }{
		{"v1.32.0-gke.1", "1.30.3", "1.30.3", ""},
		{"v1.31.4", "", "1.29.6", ""},
		{"v1.31.4", "", "1.30.3", "warning Upgrade the cluster"},
		{"v1.34.0", "1.30.1", "1.30.3", "note Afterwards"},
		{"v1.34.0", "1.29.6", "1.30.3", "warning Read its upgrade notes"},
		{"v1.34.0", "1.30.3", "1.30.1", "warning This is a downgrade"},
	} {
		if got := fixes(checkVersions(tc.kubernetes, tc.running, tc.wanted).Worded(testkit.Flags())); !strings.HasPrefix(got, tc.want) || tc.want == "" && got != "" {
			t.Errorf("%+v: got %q", tc, got)
		}
	}
}

func TestNetworkPlugins(t *testing.T) {
	mesh := func(objects int) *release.Release {
		return &release.Release{Components: []release.Component{
			{Name: render.CNI, Objects: make([]release.Object, objects)},
			{Name: render.Ztunnel, Objects: make([]release.Object, objects)},
		}}
	}
	sidecars, ambient := mesh(0), mesh(1)
	cilium := func(settings ...string) networkPlugins {
		n := networkPlugins{cilium: map[string]string{}}
		for _, key := range settings {
			n.cilium[key] = "true"
		}
		return n
	}
	calico := func(mode string) networkPlugins {
		return networkPlugins{calico: map[string]any{"bpfConnectTimeLoadBalancing": mode}}
	}
	for _, tc := range []struct {
		plugins networkPlugins
		rel     *release.Release
		want    string
	}{
		{networkPlugins{}, ambient, ""},
		{calico("Disabled"), sidecars, ""},
		{calico("TCP"), sidecars, "warning Set bpfConnectTimeLoadBalancing=Disabled there."},
		{cilium("cni-exclusive", "enable-bpf-masquerade"), sidecars, ""},
		{cilium("cni-exclusive"), ambient, "warning Set cni-exclusive=false there."},
		{cilium("enable-bpf-masquerade"), ambient, "warning Set enable-bpf-masquerade=false there."},
		{cilium("bpf-lb-sock"), sidecars, "warning Set bpf-lb-sock-hostns-only=true there."},
		{cilium("bpf-lb-sock", "bpf-lb-sock-hostns-only"), sidecars, ""},
	} {
		if got := fixes(tc.plugins.check(tc.rel)); got != tc.want {
			t.Errorf("%+v: got %q, want %q", tc.plugins, got, tc.want)
		}
	}
}
