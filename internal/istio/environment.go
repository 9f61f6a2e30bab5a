package istio

import (
	"context"

	"github.com/Masterminds/semver/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/istio/render"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// networkPlugins is the settings of Calico and Cilium, where a cluster has them.
type networkPlugins struct {
	calico map[string]any
	cilium map[string]string
}

// readNetworkPlugins passes over what it cannot read: all that follows from it is advice.
func (m *Mesh) readNetworkPlugins(ctx context.Context) networkPlugins {
	var n networkPlugins
	for _, group := range []string{"projectcalico.org", "crd.projectcalico.org"} {
		if api, served := m.cluster.Find(schema.GroupKind{Group: group, Kind: "FelixConfiguration"}); served && n.calico == nil {
			if felix, _ := m.client.Get(ctx, api.Resource, "", "default"); felix != nil {
				n.calico, _ = felix.Object["spec"].(map[string]any)
			}
		}
	}
	if config, err := m.client.Typed.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "cilium-config", metav1.GetOptions{}); err == nil {
		n.cilium = config.Data
	}
	return n
}

func (n networkPlugins) check(rel *release.Release) finding.List {
	const calico, cilium = "FelixConfiguration/default", "ConfigMap/kube-system/cilium-config"
	has := func(component string) bool { return len(componentOf(rel, component).Objects) > 0 }
	connectTime := n.calico["bpfConnectTimeLoadBalancing"]
	socketBalancing := n.cilium["bpf-lb-sock"] == "true" || n.cilium["kube-proxy-replacement"] == "strict"
	var findings finding.List
	for _, c := range []struct {
		applies            bool
		object, cause, fix string
	}{
		{
			connectTime != nil && connectTime != "Disabled", calico,
			"Calico balances at connect time, so proxies never see a Service's address", "bpfConnectTimeLoadBalancing=Disabled",
		},
		{
			n.calico["bpfConnectTimeLoadBalancingEnabled"] == true, calico,
			"Calico balances at connect time, so proxies never see a Service's address", "bpfConnectTimeLoadBalancingEnabled=false",
		},
		{
			has(render.CNI) && n.cilium["cni-exclusive"] == "true", cilium,
			"Cilium will keep removing Istio's CNI configuration", "cni-exclusive=false",
		},
		{
			has(render.Ztunnel) && n.cilium["enable-bpf-masquerade"] == "true", cilium,
			"Cilium's BPF masquerading breaks the health checks of pods in ambient mode", "enable-bpf-masquerade=false",
		},
		{
			socketBalancing && n.cilium["bpf-lb-sock-hostns-only"] != "true", cilium,
			"Cilium balances in the sockets of pods, so proxies never see a Service's address", "bpf-lb-sock-hostns-only=true",
		},
	} {
		if c.applies {
			findings = append(findings, ClusterUnsuited.On(c.object, "%s", c.cause).WithFix("Set %s there.", c.fix))
		}
	}
	return findings
}

func checkVersions(kubernetes, running, wanted string) finding.List {
	next, err := semver.NewVersion(wanted)
	if err != nil {
		return nil
	}
	var findings finding.List
	// Istio 1.30 supports Kubernetes from 1.32, and both move on at about one pace.
	oldest := next.Minor() + 2
	if server, err := semver.NewVersion(kubernetes); err == nil && server.Minor() < oldest {
		findings = append(findings, ClusterUnsuited.On("Kubernetes", "%s may be too old for Istio %s, which expects 1.%d or later", kubernetes, wanted, oldest).
			WithFix("Upgrade the cluster, or choose an older Istio with %s.", remedy.Version))
	}
	current, err := semver.NewVersion(running)
	if err != nil || current.Equal(next) {
		return findings
	}
	f := VersionChanges.On(packageName, "the running control plane goes from %s to %s", running, wanted)
	switch {
	case next.Minor() == current.Minor() && !next.LessThan(current):
		f = f.As(finding.Note).WithFix("Afterwards, restart workloads to give them the new proxy.")
	case next.LessThan(current):
		f = f.WithFix("This is a downgrade. To stay, leave out %s and %s.", remedy.Version, remedy.Manifests)
	default:
		f = f.WithFix("Read its upgrade notes, and go one minor version at a time. With %s, both can run side by side.", remedy.Revision)
	}
	return append(findings, f)
}
