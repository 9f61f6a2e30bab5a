// Package convert takes manifests and stored objects to another version of their CRD, by rules, and proves that they lose nothing.
// It does no I/O.
package convert

import (
	"errors"

	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/finding"
)

// The findings of a conversion.
var (
	Refused = finding.Define(finding.Definition{
		Code: "ConversionRefused", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "A conversion rule refuses an object, fails on it, or would overwrite one of its values.",
	})
	Unfinished = finding.Define(finding.Definition{
		Code: "ConversionUnfinished", Severity: finding.Blocking, LosesData: true,
		Meaning: "A run with rules has begun to convert a CRD's objects and has not finished, so they are in two forms.",
	})
	NotUndone = finding.Define(finding.Definition{
		Code: "ConversionNotUndone", Severity: finding.Blocking,
		Meaning: "Rules have converted a CRD's objects, and a change takes the CRD back to its old form with no rules.",
	})
	OldFormWritten = finding.Define(finding.Definition{
		Code: "OldFormWritten", Severity: finding.Blocking,
		Meaning: "Objects have been written through a version since rules converted the others from it, and a change ends that version with no rules.",
	})
	OldFormApplied = finding.Define(finding.Definition{
		Code: "OldFormApplied", Severity: finding.Warning,
		Meaning: "Objects are converted by rules, and a Helm release, an install, a GitOps tool or another client has manifests from which it may write the old form back.",
	})
	FormInDoubt = finding.Define(finding.Definition{
		Code: "FormInDoubt", Severity: finding.Blocking,
		Meaning: "Objects' values fit both the old form and the new, and their history does not show which is meant. A warning if the new version is the storage version already.",
	})
	RulesChanged = finding.Define(finding.Definition{
		Code: "RulesChanged", Severity: finding.Blocking,
		Meaning: "Some of a CRD's objects have been converted from a version by other rules than those that would convert the rest, or Helm's records.",
	})
	BuildChanges = finding.Define(finding.Definition{
		Code: "BuildChanges", Severity: finding.Blocking,
		Meaning: "From the converted files, a kustomization would build other values than it does now, or nothing.",
	})
	NotConverted = finding.Define(finding.Definition{
		Code: "NotConverted", Severity: finding.Warning,
		Meaning: "A file names an old version in a place that `crd convert` cannot rewrite safely, such as a template.",
	})
	RulesUnused = finding.Define(finding.Definition{
		Code: "RulesUnused", Severity: finding.Warning,
		Meaning: "Conversion rules were given, and none of them is for a kind and a version that the run converts; or a rule names a path that no schema has.",
	})
)

// errNotIdempotent is for a conversion within one version, where nothing tells a converted object from the rest.
var errNotIdempotent = errors.New("the rules would change it again each time that they run, and its version stays the same")

// RefusalOf returns the finding for an error of a conversion. who is the objects, in words, or empty.
func RefusalOf(object, who string, err error) finding.Finding {
	if who != "" {
		who += " "
	}
	f := Refused.On(object, "%scannot be converted: %v", who, err)
	if refusal, byRule := errors.AsType[*rules.RefusalError](err); byRule && refusal.Stated {
		return f.WithFix("Change the object as the rule says, and run again.")
	} else if byRule {
		return f.WithFix("Correct the object, or give the rule a condition under when.")
	}
	if errors.Is(err, errTwoForms) {
		return f.WithFix("Apply those values in the old version and its form, with kubectl apply --server-side --force-conflicts.").
			Or("If they were written in a version with the same form, add that to the rules' from.")
	}
	return f.WithFix("Give each rule that computes a value a condition, under when, that only the old form meets.")
}
