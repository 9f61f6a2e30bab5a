package olmv1

import "github.com/davit-k8s/davit/internal/finding"

func final(code finding.Code, meaning string) finding.Code {
	return finding.Define(finding.Definition{Code: code, Severity: finding.Blocking, Unwaivable: true, Meaning: meaning})
}

// What the controller reports beside the engine's and the resolver's findings.
var (
	// AccountMissing means that the extension's service account does not exist.
	AccountMissing = final("AccountMissing", "A ClusterExtension names a service account that does not exist.")
	// CatalogUnreadable means that a catalog which may have the package is not serving.
	CatalogUnreadable = final("CatalogUnreadable", "A ClusterCatalog that has, or may have, a ClusterExtension's package is not serving.")
	// InstalledElsewhere means that another install has the package for some of the same namespaces.
	InstalledElsewhere = final("InstalledElsewhere", "Another ClusterExtension, a Subscription or the command line has the package, for some of the same namespaces.")
)
