package backup

import "github.com/davit-k8s/davit/internal/finding"

// The findings of a backup and of a restore.
var (
	BackupPartial = finding.Define(finding.Definition{
		Code: "BackupPartial", Severity: finding.Blocking,
		Meaning: "A stored version is not served and has fields that no served version shows, so a backup cannot save them. It stops a change that asks for a backup; `crd backup` only warns.",
	})
	ObjectKept = finding.Define(finding.Definition{
		Code: "ObjectKept", Severity: finding.Warning,
		Meaning: "An object exists and differs from its backup. It is left as it is unless the restore may overwrite.",
	})
	OwnerMissing = finding.Define(finding.Definition{
		Code: "OwnerMissing", Severity: finding.Warning,
		Meaning: "A restored object's owner is in neither the backup nor the cluster. The reference is dropped, or the garbage collector would delete the object.",
	})
	RestoredUnconverted = finding.Define(finding.Definition{
		Code: "RestoredUnconverted", Severity: finding.Warning,
		Meaning: "A backup's objects are in a version that the CRD no longer serves, or that rules have converted from since, and are written with their values as they are.",
	})
	ViewNotRestored = finding.Define(finding.Definition{
		Code: "ViewNotRestored", Severity: finding.Note,
		Meaning: "A backup also has its objects in an older stored version, whose own fields the storage version cannot store.",
	})
)
