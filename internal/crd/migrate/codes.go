package migrate

import "github.com/davit-k8s/davit/internal/finding"

// The findings of this package's plans.
var (
	CRDTerminating = finding.Define(finding.Definition{
		Code: "CRDTerminating", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "A CRD is being deleted, which cannot be undone. Nothing can be installed onto it, restored into it or migrated.",
	})
	VersionUnusable = finding.Define(finding.Definition{
		Code: "VersionUnusable", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "A version cannot be migrated to or retired: the CRD lacks it, does not serve it, or has no other.",
	})
	ConversionFailing = finding.Define(finding.Definition{
		Code: "ConversionFailing", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "A CRD's conversion webhook is down or refuses, so its objects cannot be read in every version.",
	})
	RewriteDenied = finding.Define(finding.Definition{
		Code: "RewriteDenied", Severity: finding.Blocking,
		Meaning: "The API server refused a dry run of rewriting an object unchanged, so a migration could not finish.",
	})
	CRDManagedElsewhere = finding.Define(finding.Definition{
		Code: "CRDManagedElsewhere", Severity: finding.Warning,
		Meaning: "Another tool applies this CRD, and may undo a change to its versions.",
	})
	WebhookStillNeeded = finding.Define(finding.Definition{
		Code: "WebhookStillNeeded", Severity: finding.Warning,
		Meaning: "A CRD that stays behind may have objects in several versions, and loses its conversion webhook. It blocks while that webhook still works.",
	})
)
