package plan

import "github.com/davit-k8s/davit/internal/finding"

// Findings about a Release itself.
var (
	ComponentCycle = finding.Define(finding.Definition{
		Code: "ComponentCycle", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "Components depend on each other in a circle, or on one that does not exist.",
	})
	DuplicateObject = finding.Define(finding.Definition{
		Code: "DuplicateObject", Severity: finding.Blocking,
		Meaning: "A source has two different manifests for one object. Waived, the later one is used.",
	})
	ObjectMalformed = finding.Define(finding.Definition{
		Code: "ObjectMalformed", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "A manifest or a readiness rule cannot be used as it is written.",
	})
	KindNotServed = finding.Define(finding.Definition{
		Code: "KindNotServed", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "The cluster has no API for an object, and nothing in the plan adds one.",
	})
	OptionalKindSkipped = finding.Define(finding.Definition{
		Code: "OptionalKindSkipped", Severity: finding.Warning,
		Meaning: "An optional object, such as a ServiceMonitor, is left out because the cluster lacks its API.",
	})
)

// Findings about ownership.
var (
	OwnedByOther = finding.Define(finding.Definition{
		Code: "OwnedByOther", Severity: finding.Blocking,
		Meaning: "An object belongs to another package, which wants other content in it. Waived, it is taken from that package's installs.",
	})
	SharedObjectDiffers = finding.Define(finding.Definition{
		Code: "SharedObjectDiffers", Severity: finding.Blocking,
		Meaning: "Another install of the same package has an object too, and wants other content in it: often a sign of a wrong `-n`. Waived, the object is changed for both.",
	})
	SourceSuspect = finding.Define(finding.Definition{
		Code: "SourceSuspect", Severity: finding.Blocking,
		Meaning: "The source gives no object, or none of those that the install has, so it is probably the wrong one.",
	})
	InstalledTwice = finding.Define(finding.Definition{
		Code: "InstalledTwice", Severity: finding.Blocking,
		Meaning: "A stack would be installed a second time over the same objects, usually because `-n` differs. Neither install could then prune them.",
	})
	ValueReplaced = finding.Define(finding.Definition{
		Code: "ValueReplaced", Severity: finding.Warning,
		Meaning: "The source sets a key of a Secret, or of a bundle's ConfigMap, in which someone else has written another value, or it empties a Secret's key or replaces a generated value. That value is first saved in a copy beside the object.",
	})
	NotAdopted = finding.Define(finding.Definition{
		Code: "NotAdopted", Severity: finding.Blocking,
		Meaning: "An object exists and davit did not install it, or another tool has claimed it since. Adopting takes it over.",
	})
	NameTaken = finding.Define(finding.Definition{
		Code: "NameTaken", Severity: finding.Blocking,
		Meaning: "An install of that name and namespace is of another package. Waived, it is replaced.",
	})
	DrivenElsewhere = finding.Define(finding.Definition{
		Code: "DrivenElsewhere", Severity: finding.Blocking,
		Meaning: "The install is managed by something else: a Subscription, a ClusterExtension or the command line. Waived, it is handed over to this one.",
	})
	SharedObjectKept = finding.Define(finding.Definition{
		Code: "SharedObjectKept", Severity: finding.Note,
		Meaning: "An object is left as another install has it, because that one is newer or wrote it last.",
	})
	FieldLeftAlone = finding.Define(finding.Definition{
		Code: "FieldLeftAlone", Severity: finding.Note,
		Meaning: "A field differs from the manifest and is left to the controller that runs it, or to whoever has changed it.",
	})
	RecordRebuilt = finding.Define(finding.Definition{
		Code: "RecordRebuilt", Severity: finding.Warning,
		Meaning: "An install's record is gone. Its inventory is rebuilt from the marks on its objects; its history is lost.",
	})
	StillNeeded = finding.Define(finding.Definition{
		Code: "StillNeeded", Severity: finding.Blocking,
		Meaning: "Another install depends on the one being removed.",
	})
)

// Findings about what the cluster would make of a change.
var (
	Rejected = finding.Define(finding.Definition{
		Code: "Rejected", Severity: finding.Blocking,
		Meaning: "The API server, or an admission policy, refused a dry run of an object.",
	})
	NotPreviewed = finding.Define(finding.Definition{
		Code: "NotPreviewed", Severity: finding.Warning,
		Meaning: "A dry run got no answer, usually because a webhook is down. The write is still judged for what it would destroy.",
	})
	ServerWarning = finding.Define(finding.Definition{
		Code: "ServerWarning", Severity: finding.Warning,
		Meaning: "The API server accepted a dry run with a warning, such as a deprecation or a pod security violation.",
	})
	ImmutableField = finding.Define(finding.Definition{
		Code: "ImmutableField", Severity: finding.Blocking,
		Meaning: "An object can change only by being deleted and created again, which may stop pods or traffic, or have a controller destroy what it made. Waived, it is replaced, and keeps what others have set on it.",
	})
	ClaimTemplateChanged = finding.Define(finding.Definition{
		Code: "ClaimTemplateChanged", Severity: finding.Blocking,
		Meaning: "A StatefulSet's volume claim template is added, renamed or removed, or changes in a way that its claims cannot follow; or a workload becomes another kind, with other claims. Waived, the claims stay as they are.",
	})
	ChangeIgnored = finding.Define(finding.Definition{
		Code: "ChangeIgnored", Severity: finding.Warning,
		Meaning: "The API server accepts a manifest, and drops one of its fields or keeps the old value.",
	})
	NamespaceMissing = finding.Define(finding.Definition{
		Code: "NamespaceMissing", Severity: finding.Blocking,
		Meaning: "Objects go in a namespace that does not exist and that the plan does not create.",
	})
	HookNamespaceGone = finding.Define(finding.Definition{
		Code: "HookNamespaceGone", Severity: finding.Warning,
		Meaning: "An uninstall cannot run a hook, because its namespace has been deleted.",
	})
	HookNotRun = finding.Define(finding.Definition{
		Code: "HookNotRun", Severity: finding.Warning,
		Meaning: "A hook has no effect: its finished Job is there and its delete policy keeps it, the chart has an ordinary object of the same name, the run does not reach one whose object has changed, or it is a delete hook of an install with no hooks.",
	})
	NotRemoved = finding.Define(finding.Definition{
		Code: "NotRemoved", Severity: finding.Blocking,
		Meaning: "An object cannot be pruned or uninstalled, because the aggregated API that serves it is down, or a run stopped while making it again. A warning where it has only lost its mark.",
	})
	ChangedMeanwhile = finding.Define(finding.Definition{
		Code: "ChangedMeanwhile", Severity: finding.Blocking,
		Meaning: "Someone edited, undid or deleted an object of the install after the plan was made. The run does not overwrite that, and exits with status 1. A controller's edit is a warning.",
	})
	GeneratedHashStale = finding.Define(finding.Definition{
		Code: "GeneratedHashStale", Severity: finding.Blocking,
		Meaning: "A rollback keeps a generated value, and needs a hash of it with earlier settings, such as a salt. No revision has that hash, and a rollback does not render.",
	})
	GeneratedValueOutdated = finding.Define(finding.Definition{
		Code: "GeneratedValueOutdated", Severity: finding.Warning,
		Meaning: "A generated value was edited after the last run. A rollback keeps it, and does not render, so what the chart makes of it may be stale until the next upgrade.",
	})
	HeldBack = finding.Define(finding.Definition{
		Code: "HeldBack", Severity: finding.Warning,
		Meaning: "A step is safe only once a server is ready, and this run does not wait for it. The next run does the step.",
	})
)

// Findings about CRDs that only a plan can raise.
var (
	CRDMissing = finding.Define(finding.Definition{
		Code: "CRDMissing", Severity: finding.Warning,
		Meaning: "The run skips CRDs, and one is not there yet, or lacks fields that this release knows. The run waits for a missing one.",
	})
	VersionNotServed = finding.Define(finding.Definition{
		Code: "VersionNotServed", Severity: finding.Blocking,
		Meaning: "The run skips CRDs, and the installed one does not serve a version that this release needs.",
	})
	CRDNameTaken = finding.Define(finding.Definition{
		Code: "CRDNameTaken", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "A CRD wants a kind, a plural or a short name that another CRD of its group has, so the API server would not serve it.",
	})
	ConversionElsewhere = finding.Define(finding.Definition{
		Code: "ConversionElsewhere", Severity: finding.Warning,
		Meaning: "The run skips CRDs, and the installed one sends conversions to another server than the one that this install runs.",
	})
	VersionShared = finding.Define(finding.Definition{
		Code: "VersionShared", Severity: finding.Blocking,
		Meaning: "A CRD stops serving a version while an older install of the package, which may use it, shares the CRD.",
	})
	SharedWebhookLost = finding.Define(finding.Definition{
		Code: "SharedWebhookLost", Severity: finding.Blocking,
		Meaning: "The install being removed runs the conversion webhook of a CRD that another install shares, or that was installed apart from it.",
	})
	BackupUnneeded = finding.Define(finding.Definition{
		Code: "BackupUnneeded", Severity: finding.Note,
		Meaning: "A backup was asked for and the plan changes no CRD and takes nothing along, so no file is written.",
	})
	NewerCRDKept = finding.Define(finding.Definition{
		Code: "NewerCRDKept", Severity: finding.Warning,
		Meaning: "A rollback, or a run whose source has not changed the CRD, keeps a newer one, because the older one would harm stored objects.",
	})
)
