package render

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/davit-k8s/davit/internal/istio/iop"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/values"
)

// The components, named as in the label operator.istio.io/component.
const (
	Base    = "Base"
	Pilot   = "Pilot"
	Ingress = "IngressGateways"
	Egress  = "EgressGateways"
	CNI     = "Cni"
	Ztunnel = "Ztunnel"
)

// part is what is fixed about a component.
type part struct {
	name string
	// after is the component that must be ready first.
	after string
	// section is its key under spec.components.
	section string
	chart   string
	// subtree is its own part of spec.values.
	subtree     []string
	onByDefault bool
	// workloadKind, workload and container are where k8s settings go.
	workloadKind, workload, container string
}

func parts() []part {
	return []part{
		{name: Base, section: "base", chart: iop.BaseChart, subtree: []string{"global"}, onByDefault: true},
		{
			name: Pilot, after: Base, section: "pilot", chart: iop.PilotChart, subtree: []string{"pilot"}, onByDefault: true,
			workloadKind: "Deployment", workload: "istiod", container: "discovery",
		},
		{
			name: Ingress, after: Pilot, section: "ingressGateways", chart: iop.IngressChart,
			subtree: []string{"gateways", "istio-ingressgateway"}, onByDefault: true,
			workloadKind: "Deployment", workload: "istio-ingressgateway", container: "istio-proxy",
		},
		{
			name: Egress, after: Pilot, section: "egressGateways", chart: iop.EgressChart,
			subtree:      []string{"gateways", "istio-egressgateway"},
			workloadKind: "Deployment", workload: "istio-egressgateway", container: "istio-proxy",
		},
		{
			name: CNI, after: Pilot, section: "cni", chart: iop.CNIChart, subtree: []string{"cni"},
			workloadKind: "DaemonSet", workload: "istio-cni-node", container: "install-cni",
		},
		{
			name: Ztunnel, after: CNI, section: "ztunnel", chart: iop.ZtunnelChart, subtree: []string{"ztunnel"},
			workloadKind: "DaemonSet", workload: "ztunnel", container: "istio-proxy",
		},
	}
}

// IsGateway reports whether a component is a list of gateways.
func IsGateway(component string) bool { return component == Ingress || component == Egress }

// SectionOf returns a component's key under spec.components, or "".
func SectionOf(component string) string {
	for _, p := range parts() {
		if p.name == component {
			return p.section
		}
	}
	return ""
}

// instance is one rendering of a part: the only one, or one gateway of a list.
type instance struct {
	part
	iop.Gateway
	// at is its section of the spec.
	at values.Path
}

// instances returns what is enabled of a part. A section that is absent leaves
// the default; one that is present is on unless it says otherwise.
func (p part) instances(c *iop.Config) []instance {
	at := values.Keys("components", p.section)
	forced := IsGateway(p.name) && c.IsTrue(values.Keys("values").Join(values.Keys(p.subtree...)...).Join(values.Step{Name: "enabled"}))
	sections := p.sections(c.Spec.Components)
	if _, present := c.Get(at); !present || !IsGateway(p.name) && sections == nil {
		if !p.onByDefault && !forced {
			return nil
		}
		sections = []iop.Gateway{{}}
	}
	var enabled []instance
	for i, section := range sections {
		if section.Enabled != nil && !*section.Enabled && !forced {
			continue
		}
		in := instance{part: p, Gateway: section, at: at}
		if IsGateway(p.name) {
			in.at = at.Join(values.Step{Kind: values.Index, Index: i})
		}
		in.Namespace = cmp.Or(in.Namespace, c.Namespace())
		enabled = append(enabled, in)
	}
	return enabled
}

func (p part) sections(all iop.Components) []iop.Gateway {
	var single *iop.Component
	switch p.name {
	case Ingress:
		return all.IngressGateways
	case Egress:
		return all.EgressGateways
	case Base:
		if all.Base != nil {
			single = &iop.Component{Enabled: all.Base.Enabled, K8s: all.Base.K8s}
		}
	case Pilot:
		single = all.Pilot
	case CNI:
		single = all.CNI
	case Ztunnel:
		single = all.Ztunnel
	}
	if single == nil {
		return nil
	}
	return []iop.Gateway{{Component: *single}}
}

// values returns the instance's own copy of spec.values.
func (in instance) values(c *iop.Config) (map[string]any, error) {
	own := map[string]any{}
	if IsGateway(in.name) {
		labels := map[string]any{}
		for key, value := range in.Label {
			labels[key] = value
		}
		own["name"], own["labels"] = in.Name, labels
		if ports := in.K8s.ServicePorts(); len(ports) > 0 {
			var list []any
			if err := manifest.Recode(ports, &list); err != nil {
				return nil, fmt.Errorf("%s: k8s.service.ports: %w", in.at, err)
			}
			own["ports"] = list
		}
	}
	if in.Hub != "" {
		own["hub"] = in.Hub
	}
	if tag := c.Text(in.at.Join(values.Step{Name: "tag"})); tag != "" {
		// istiod's ConfigMaps show the type, so a number stays one where it reads the same.
		own["tag"] = tag
		if typed := values.Istio.Type(tag); fmt.Sprint(typed) == tag {
			own["tag"] = typed
		}
	}
	all := c.Values()
	if len(own) > 0 {
		maps.Copy(descend(all, in.subtree), own)
	}
	if in.name == Ztunnel {
		all = flatten(all, "ztunnel")
	}
	return values.ForCharts(all), nil
}

// descend returns the map at a path, creating what is missing. Below an explicit
// null it returns one that is attached to nothing.
func descend(fields map[string]any, keys []string) map[string]any {
	for _, key := range keys {
		child, exists := fields[key]
		next, isMap := child.(map[string]any)
		if !isMap {
			if next = map[string]any{}; !exists {
				fields[key] = next
			}
		}
		fields = next
	}
	return fields
}

// flatten lifts a subtree to the top, for a chart that expects it there.
func flatten(all map[string]any, subtree string) map[string]any {
	own, isMap := all[subtree].(map[string]any)
	if !isMap {
		return all
	}
	flat := map[string]any{"global": all["global"]}
	for key, value := range all {
		if _, isMap := value.(map[string]any); !isMap {
			flat[key] = value
		}
	}
	maps.Copy(flat, own)
	return flat
}
