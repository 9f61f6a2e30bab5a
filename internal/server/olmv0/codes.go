package olmv0

import "github.com/davit-k8s/davit/internal/finding"

// What the controller reports beside the engine's and the resolver's findings.
var (
	// BeyondAccount refuses to give an operator rights that its group's service account lacks.
	BeyondAccount = finding.Define(finding.Definition{
		Code: "BeyondAccount", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "An operator would get, in the namespaces that it watches, rights that its OperatorGroup's service account lacks there.",
	})
	// CRDNotTenants refuses a CRD that a tenant may not create or change.
	CRDNotTenants = finding.Define(finding.Definition{
		Code: "CRDNotTenants", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "Under a scoped service account, a bundle ships a CRD for an API that Kubernetes serves, or a namespace's own catalog would change another namespace's CRD.",
	})
	// BundleUnknown refuses a CSV whose claim to come from a bundle cannot be verified.
	BundleUnknown = finding.Define(finding.Definition{
		Code: "BundleUnknown", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "A ClusterServiceVersion says that it came with a bundle, and no record, Subscription or catalog bears that out.",
	})
)
