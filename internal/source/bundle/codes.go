package bundle

import "github.com/davit-k8s/davit/internal/finding"

// What loading reports.
var (
	BundleFileSkipped = finding.Define(finding.Definition{
		Code: "BundleFileSkipped", Severity: finding.Warning,
		Meaning: "A file, folder or document in a bundle is not a manifest, and is left out.",
	})
	DependenciesUnreadable = finding.Define(finding.Definition{
		Code: "BundleDependenciesUnreadable", Severity: finding.Warning,
		Meaning: "A bundle's dependencies or properties are malformed. It can be installed only by a run that leaves dependencies out.",
	})
)

// What rendering reports.
var (
	WatchUnsupported = finding.Define(finding.Definition{
		Code: "WatchUnsupported", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "The operator cannot watch that set of namespaces. The finding names the scopes that it supports.",
	})
	BundleInvalid = finding.Define(finding.Definition{
		Code: "BundleInvalid", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "A bundle contradicts itself, as when a webhook names a Deployment that it lacks. Only its publisher can fix it.",
	})
	CRDFormatRemoved = finding.Define(finding.Definition{
		Code: "BundleCRDFormatRemoved", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "A bundle has a CRD in `apiextensions.k8s.io/v1beta1`, which Kubernetes 1.22 removed.",
	})
	CRDMissing = finding.Define(finding.Definition{
		Code: "BundleCRDMissing", Severity: finding.Blocking,
		Meaning: "A bundle owns a CRD, or a version of one, that neither it nor the cluster has.",
	})
	KindUnsupported = finding.Define(finding.Definition{
		Code: "BundleKindUnsupported", Severity: finding.Blocking,
		Meaning: "A bundle ships a kind that bundles may not contain. If this is waived, the object is applied as it is.",
	})
	KubernetesTooOld = finding.Define(finding.Definition{
		Code: "BundleNeedsNewerKubernetes", Severity: finding.Blocking,
		Meaning: "The cluster is older than the bundle's `minKubeVersion`.",
	})
	NativeAPIMissing = finding.Define(finding.Definition{
		Code: "BundleNativeAPIMissing", Severity: finding.Blocking,
		Meaning: "The cluster does not serve one of the bundle's `nativeAPIs`. This is a warning if the run leaves dependencies out.",
	})
	WebhookTooBroad = finding.Define(finding.Definition{
		Code: "WebhookTooBroad", Severity: finding.Blocking,
		Meaning: "A bundle's admission webhook intercepts every API group, OLM v1's, or webhook configurations. While it is down it can block its own repair.",
	})
	ServesWholeCluster = finding.Define(finding.Definition{
		Code: "ServesWholeCluster", Severity: finding.Blocking,
		Meaning: "An install that watches only some namespaces would convert a CRD for the whole cluster. For an APIService this is a warning.",
	})
	ConversionUnmanaged = finding.Define(finding.Definition{
		Code: "ConversionUnmanaged", Severity: finding.Warning,
		Meaning: "A bundle's CRD names a conversion webhook that its CSV does not define, so davit gives it no Service and no certificate.",
	})
	ObjectRepeated = finding.Define(finding.Definition{
		Code: "BundleObjectRepeated", Severity: finding.Warning,
		Meaning: "A bundle defines one object twice, differently. The last one is used.",
	})
	SampleSkipped = finding.Define(finding.Definition{
		Code: "BundleSampleSkipped", Severity: finding.Warning,
		Meaning: "A bundle ships a custom resource of its own API. It is left out, since creating it would set the operator to work unasked.",
	})
	ConfigIgnored = finding.Define(finding.Definition{
		Code: "ConfigIgnored", Severity: finding.Warning,
		Meaning: "A part of an operator's configuration has no effect.",
	})
	SubjectMoved = finding.Define(finding.Definition{
		Code: "BindingSubjectMoved", Severity: finding.Note,
		Meaning: "A bundle's binding names one of its own service accounts in a fixed namespace. The install's namespace is used instead.",
	})
)
