package convert

import "github.com/davit-k8s/davit/internal/finding"

// What a conversion reports.
var (
	NotExpressible = finding.Define(finding.Definition{
		Code: "NotExpressible", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "The other version of OLM has no way to say what an object says, and leaving it out would change the install.",
	})
	ApprovalLost = finding.Define(finding.Definition{
		Code: "ApprovalLost", Severity: finding.Blocking,
		Meaning: "A Subscription has Manual approval and no version to pin its ClusterExtension to. Waived, it upgrades by itself.",
	})
	GroupUnknown = finding.Define(finding.Definition{
		Code: "GroupUnknown", Severity: finding.Blocking,
		Meaning: "A Subscription's OperatorGroup is not among the files. Waived, it is taken to watch all namespaces, with no account.",
	})
	NoEquivalent = finding.Define(finding.Definition{
		Code: "NoEquivalent", Severity: finding.Warning,
		Meaning: "A field has no equivalent in the other version of OLM, and is left out.",
	})
	MeaningWidened = finding.Define(finding.Definition{
		Code: "MeaningWidened", Severity: finding.Warning,
		Meaning: "A converted object allows more than the original: any channel, or a catalog for the whole cluster.",
	})
	LeftUnconverted = finding.Define(finding.Definition{
		Code: "LeftUnconverted", Severity: finding.Warning,
		Meaning: "An object of OLM v0 is passed on as it is, or one that the result needs is not among the files.",
	})
)
