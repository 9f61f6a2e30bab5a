package doctor

import (
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/source"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

func define(code finding.Code, severity finding.Severity, meaning string) finding.Code {
	return finding.Define(finding.Definition{Code: code, Severity: severity, Unwaivable: severity == finding.Blocking, Meaning: "From `doctor`. " + meaning})
}

// What is stuck now.
var (
	APIServiceUnavailable = define("APIServiceUnavailable", finding.Blocking, "An aggregated API has no backend or does not answer, which breaks discovery and keeps namespaces from being deleted.")
	CatalogMissing        = define("CatalogMissing", finding.Blocking, "A Subscription names a CatalogSource that does not exist, or that its namespace cannot see.")
	CatalogUnreachable    = define("CatalogUnreachable", finding.Blocking, "A CatalogSource or ClusterCatalog is not being served.")
	ControllerDown        = define("ControllerDown", finding.Blocking, "A controller of OLM or davit has no pod available.")
	CRDClaimedTwice       = define("CRDClaimedTwice", finding.Blocking, "Two packages, two installers, or two installs that watch the same namespace own one CRD.")
	CSVFailing            = define("CSVFailing", finding.Blocking, "A ClusterServiceVersion has failed, or has been on its way for over five minutes.")
	CSVMissing            = define("CSVMissing", finding.Blocking, "A Subscription waits for a ClusterServiceVersion that has been deleted.")
	CSVOrphaned           = define("CSVOrphaned", finding.Blocking, "A ClusterServiceVersion that no Subscription refers to is in the way of one. A note where it is in nobody's way.")
	CopiedCSVInTheWay     = define("CopiedCSVInTheWay", finding.Blocking, "A copied ClusterServiceVersion keeps a Subscription from installing. A warning for a copy that has outlived its original.")
	ExtensionFailing      = define("ExtensionFailing", finding.Blocking, "A ClusterExtension is blocked, or keeps retrying.")
	ImagePullFailing      = define("ImagePullFailing", finding.Blocking, "An operator, catalog, webhook or install cannot pull an image. A note for any other workload.")
	InstallPlanFailed     = define("InstallPlanFailed", finding.Blocking, "A Subscription's InstallPlan has failed.")
	NamespaceStuck        = define("NamespaceStuck", finding.Blocking, "A namespace is being deleted, and something keeps it from going.")
	NoOperatorGroup       = define("NoOperatorGroup", finding.Blocking, "A namespace has a Subscription or a ClusterServiceVersion, and no OperatorGroup.")
	ScaledToZero          = define("ScaledToZero", finding.Blocking, "The Deployment of a controller, a webhook or an aggregated API has no replicas.")
	SubscriptionFailing   = define("SubscriptionFailing", finding.Blocking, "A Subscription cannot be resolved, unpacked or installed, or no controller has looked at it.")
	TooManyOperatorGroups = define("TooManyOperatorGroups", finding.Blocking, "A namespace has several OperatorGroups, so no operator can run in it.")
	UninstallBlocked      = define("UninstallBlocked", finding.Blocking, "A ClusterServiceVersion or ClusterExtension has been deleted, and its uninstall is refused or has taken over five minutes. Also from `status`, for a refusal.")
	WebhookUnavailable    = define("WebhookUnavailable", finding.Blocking, "An admission webhook has no backend. A warning if its `failurePolicy` is `Ignore`.")
)

// What is at risk, or waits.
var (
	ApprovalAwaited        = define("ApprovalAwaited", finding.Warning, "An InstallPlan waits to be approved.")
	CatalogPollOverdue     = define("CatalogPollOverdue", finding.Warning, "A catalog is served, but its image is not being polled, so updates go unnoticed.")
	CertificateExpiring    = define("CertificateExpiring", finding.Warning, "The certificate or CA of a webhook or an aggregated API is in the last tenth of its life, with under 30 days left. Blocking once it has expired.")
	CRDLeftBehind          = define("CRDLeftBehind", finding.Warning, "A CRD has outlived the operator or install that brought it.")
	GeneratedValueRepeated = define("GeneratedValueRepeated", finding.Warning, "Keys for which a chart generates separate values have the same one, so whoever knows one knows the others.")
	HandEdited             = define("HandEdited", finding.Warning, "An installed object has been changed or deleted by someone other than its installer.")
	InstallUnready         = define("InstallUnready", finding.Warning, "An install has objects that are not ready.")
	ManagedFieldsStale     = define("ManagedFieldsStale", finding.Warning, "Objects' `managedFields` name a version that their CRD no longer has, so every server-side apply to them fails.")
	NotSeen                = define("NotSeen", finding.Warning, "Something could not be read, so the cluster cannot be called healthy.")
	OldStoredVersions      = define("OldStoredVersions", finding.Warning, "Objects of a CRD may be stored in an old version, which therefore cannot be removed.")
	RunFailed              = define("RunFailed", finding.Warning, "The last run on an install failed.")
	RunInterrupted         = define("RunInterrupted", finding.Warning, "A run on an install began, did not finish, and is not running.")
	UpgradeBlocked         = define("UpgradeBlocked", finding.Warning, "A newer version would be refused. Also from `status`, for an install whose Subscription or ClusterExtension says that it gets no further.")
)

// What the preview of a piece of advice meets.
var (
	DependentsAtRisk = finding.Define(finding.Definition{
		Code: "DependentsAtRisk", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "A deletion would take a namespace, a CRD, a volume, a Secret or a workload with it, so `doctor` does not advise it.",
	})
	FinalizersUnserved = finding.Define(finding.Definition{
		Code: "FinalizersUnserved", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "Deleting a CRD, or finishing an uninstall, would leave objects waiting for finalizers that no operator clears, so `doctor` does not advise it.",
	})
)

// What is worth knowing.
var (
	AutomaticUpgrades = define("AutomaticUpgrades", finding.Note, "An operator is upgraded whenever its catalog offers a newer version.")
	RunInProgress     = define("RunInProgress", finding.Note, "A run has an install's lock, so the install was not checked.")
)

// Codes lists every code that doctor raises, causes before their effects.
func Codes() []finding.Code {
	return []finding.Code{
		RunInterrupted, HandEdited, ScaledToZero, ImagePullFailing, ControllerDown, CertificateExpiring,
		APIServiceUnavailable, WebhookUnavailable, guard.Down, guard.Altered, migrate.ConversionFailing,
		CatalogUnreachable, CatalogMissing, CatalogPollOverdue,
		NoOperatorGroup, TooManyOperatorGroups, bundle.WatchUnsupported, CSVOrphaned, CopiedCSVInTheWay, CRDClaimedTwice,
		migrate.CRDTerminating, NamespaceStuck, UninstallBlocked, OldStoredVersions, ManagedFieldsStale, CRDLeftBehind,
		InstallPlanFailed, CSVMissing, ApprovalAwaited, resolve.UpgradeEdgeMissing, UpgradeBlocked,
		olm.HoldRights.Code(), olm.HoldRetry.Code(), olm.HoldRevert.Code(), olm.HoldUpgrade.Code(),
		CSVFailing, SubscriptionFailing, ExtensionFailing, RunFailed, InstallUnready, GeneratedValueRepeated, guard.OnlyWarns,
		record.Unreadable, NotSeen, RunInProgress, source.UpgradesUnknown, AutomaticUpgrades,
	}
}
