package versions

import "github.com/davit-k8s/davit/internal/finding"

// The findings of ApplyOverrides.
var (
	OverrideKept = finding.Define(finding.Definition{
		Code: "OverrideKept", Severity: finding.Note,
		Meaning: "A CRD is applied with the changes that `crd migrate` or `crd retire` made to it.",
	})
	OverrideIgnored = finding.Define(finding.Definition{
		Code: "OverrideIgnored", Severity: finding.Warning,
		Meaning: "A change made by `crd migrate` or `crd retire` cannot be kept, because the CRD being applied needs that version or the record of the change is unreadable.",
	})
)
