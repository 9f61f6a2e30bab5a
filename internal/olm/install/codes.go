package install

import "github.com/davit-k8s/davit/internal/finding"

// The findings of installing and removing the controller.
var (
	OperatorLeftRunning = finding.Define(finding.Definition{
		Code: "OperatorLeftRunning", Severity: finding.Note,
		Meaning: "`olm uninstall` leaves the operators that the controller installed as they are.",
	})
	OperatorsRemain = finding.Define(finding.Definition{
		Code: "OperatorsRemain", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "Deleting OLM's CRDs would uninstall every operator that the controller runs, and no plan would show what each one takes along.",
	})
	CertificateNotRenewed = finding.Define(finding.Definition{
		Code: "CertificateNotRenewed", Severity: finding.Warning,
		Meaning: "An operator's serving certificate was renewed by the controller, which is being removed.",
	})
	FinalizerCleared = finding.Define(finding.Definition{
		Code: "FinalizerCleared", Severity: finding.Note,
		Meaning: "`olm uninstall` takes davit's finalizer off a ClusterServiceVersion or a ClusterExtension, so that it can be deleted with no controller.",
	})
)
