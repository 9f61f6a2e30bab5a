package source

import "github.com/davit-k8s/davit/internal/finding"

// What loading a source reports.
var (
	FieldDoubtful = finding.Define(finding.Definition{
		Code: "FieldDoubtful", Severity: finding.Warning,
		Meaning: "A manifest of a built-in kind has a field that is misspelt or of the wrong type, unless the cluster is newer than davit.",
	})
	FlagIgnored = finding.Define(finding.Definition{
		Code: "FlagIgnored", Severity: finding.Warning,
		Meaning: "A flag has no meaning for the format of this source.",
	})
	InputsDropped = finding.Define(finding.Definition{
		Code: "InputsDropped", Severity: finding.Blocking,
		Meaning: "The install was made with a profile, values or settings that this `install` leaves out, so it would lose objects or go back to the defaults. " +
			"`upgrade` keeps them. Waived, they are dropped.",
	})
	InputEmpty = finding.Define(finding.Definition{
		Code: "InputEmpty", Severity: finding.Blocking,
		Meaning: "A values file, a manifest or an IstioOperator is empty, as after a failed step of a pipeline, and the run would remove objects or apply the defaults.",
	})
	OnlyCRDsRemovesRest = finding.Define(finding.Definition{
		Code: "OnlyCRDsRemovesRest", Severity: finding.Blocking,
		Meaning: "Only the CRDs were asked for, in an install that has more than CRDs, all of which would be deleted.",
	})
	NoCRDs = finding.Define(finding.Definition{
		Code: "NoCRDs", Severity: finding.Warning,
		Meaning: "Only the CRDs were asked for, from a source that has no CRD.",
	})
	UserRolesSkipped = finding.Define(finding.Definition{
		Code: "UserRolesSkipped", Severity: finding.Warning,
		Meaning: "In a run that skips CRDs, a user who may not write ClusterRoles does without those that open an operator's APIs to a namespace's admin, edit and view roles.",
	})
	ConversionSplit = finding.Define(finding.Definition{
		Code: "ConversionSplit", Severity: finding.Warning,
		Meaning: "Installing only the CRDs parts one from its conversion webhook. Conversion works once the operator is installed in the same namespace.",
	})
	UpgradesUnknown = finding.Define(finding.Definition{
		Code: "UpgradesUnknown", Severity: finding.Note,
		Meaning: "`status` could not read the install's catalogs, so it cannot tell whether there is a newer version.",
	})
)
