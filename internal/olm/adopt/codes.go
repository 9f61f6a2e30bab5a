package adopt

import "github.com/davit-k8s/davit/internal/finding"

// What an adoption reports, beside the holds and the engine's findings.
var (
	PlatformManaged = finding.Define(finding.Definition{
		Code: "PlatformManaged", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "The cluster is OpenShift, whose platform runs OLM and would put it back.",
	})
	UpstreamRunning = finding.Define(finding.Definition{
		Code: "UpstreamRunning", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "A controller of upstream OLM runs in the cluster, and would fight davit's over every operator.",
	})
	AdoptionUnfinished = finding.Define(finding.Definition{
		Code: "AdoptionUnfinished", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "An adoption of OLM, or its undoing, was stopped part-way.",
	})
	DeletionPending = finding.Define(finding.Definition{
		Code: "DeletionPending", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "Upstream OLM is removing an operator. Taking its finalizer away would set off the garbage collector.",
	})
	UpgradeUnderWay = finding.Define(finding.Definition{
		Code: "UpgradeUnderWay", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "Upstream OLM v0 has two versions of an operator installed, and only one could be recorded.",
	})
	UpstreamUnsupported = finding.Define(finding.Definition{
		Code: "UpstreamUnsupported", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "Upstream OLM v1 runs with the experimental ClusterObjectSets, which own the operators' objects.",
	})
	CatalogsNotGlobal = finding.Define(finding.Definition{
		Code: "CatalogsNotGlobal", Severity: finding.Blocking,
		Meaning: "Upstream OLM v0 runs in another namespace than `olm`, so other namespaces would no longer see its catalogs.",
	})
	NotRecorded = finding.Define(finding.Definition{
		Code: "NotRecorded", Severity: finding.Warning,
		Meaning: "An object cannot be read, or two packages claim it, so an adoption leaves it out of an operator's record.",
	})
	UpgradesUnchecked = finding.Define(finding.Definition{
		Code: "UpgradesUnchecked", Severity: finding.Note,
		Meaning: "The controller has yet to look for an adopted operator's upgrade. Any that it finds is held.",
	})
	UpstreamGone = finding.Define(finding.Definition{
		Code: "UpstreamGone", Severity: finding.Blocking,
		Meaning: "A Deployment of upstream OLM has been deleted since the adoption, so undoing the adoption cannot start it.",
	})
	ChangedSinceAdoption = finding.Define(finding.Definition{
		Code: "ChangedSinceAdoption", Severity: finding.Blocking,
		Meaning: "davit has installed or changed an operator since the adoption, so upstream OLM would not find it as it left it.",
	})
)
