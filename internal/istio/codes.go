package istio

import "github.com/davit-k8s/davit/internal/finding"

// The findings about an Istio installation in its cluster.
var (
	RevisionInUse = finding.Define(finding.Definition{
		Code: "IstioRevisionInUse", Severity: finding.Blocking,
		Meaning: "Pods still depend on the Istio revision, or the ztunnel, that would be removed.",
	})
	RevisionTagged = finding.Define(finding.Definition{
		Code: "IstioRevisionTagged", Severity: finding.Blocking,
		Meaning: "A tag points at the Istio revision that would be removed, and another revision remains to move it to.",
	})
	InjectorsOverlap = finding.Define(finding.Definition{
		Code: "IstioInjectorsOverlap", Severity: finding.Blocking,
		Meaning: "Two injection webhooks would match the same pods and inject them twice. A forced run goes on regardless.",
	})
	TagTaken = finding.Define(finding.Definition{
		Code: "IstioTagTaken", Severity: finding.Blocking,
		Meaning: "The tag points at another revision, or a revision has its name. A run that may overwrite goes on regardless.",
	})
	TagMoves = finding.Define(finding.Definition{
		Code: "IstioDefaultMoves", Severity: finding.Warning,
		Meaning: "The run makes another revision the one that injects and validates by default.",
	})
	TagInUse = finding.Define(finding.Definition{
		Code: "IstioTagInUse", Severity: finding.Blocking,
		Meaning: "Namespaces use the tag that would be removed, so their new pods would start with no sidecar, outside the mesh's policies.",
	})
	GatewayRemoved = finding.Define(finding.Definition{
		Code: "IstioGatewayRemoved", Severity: finding.Warning,
		Meaning: "The uninstall removes a gateway, and with it the traffic that passes through.",
	})
	VersionChanges = finding.Define(finding.Definition{
		Code: "IstioVersionChanges", Severity: finding.Warning,
		Meaning: "The run changes the version of Istio that a revision runs.",
	})
	ClusterUnsuited = finding.Define(finding.Definition{
		Code: "IstioClusterUnsuited", Severity: finding.Warning,
		Meaning: "Kubernetes is older than this Istio supports, or Calico or Cilium is set up in a way that defeats Istio.",
	})
)
