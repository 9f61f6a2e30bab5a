package resolve

import "github.com/davit-k8s/davit/internal/finding"

func final(code finding.Code, meaning string) finding.Code {
	return finding.Define(finding.Definition{Code: code, Severity: finding.Blocking, Unwaivable: true, Meaning: meaning})
}

func define(code finding.Code, severity finding.Severity, meaning string) finding.Code {
	return finding.Define(finding.Definition{Code: code, Severity: severity, Meaning: meaning})
}

// The findings of resolution.
var (
	PackageNotFound = final("PackageNotFound", "No catalog has the package.")
	ChannelNotFound = final("ChannelNotFound", "The package has no such channel.")
	VersionNotFound = final("VersionNotFound", "No bundle of the package has the version, or lies in the range.")
	ChannelInvalid  = final("ChannelInvalid",
		"A Subscription's channel has no head, several heads or a cycle, so its bundles have no order.")
	CatalogsTied = final("CatalogsTied", "Several catalogs of the same priority offer a ClusterExtension's package.")

	BundleUnusable = final("BundleUnusable",
		"The publisher has withdrawn the bundle (`olm.deprecated`), or its dependencies cannot be read.")
	DependencyMissing  = final("DependencyMissing", "Nothing installed or in a catalog meets a dependency.")
	DependencyConflict = final("DependencyConflict",
		"The bundles needed cannot be installed together: two versions of a package, or two providers of an API.")
	DependencyMismatch = final("DependencyMismatch", "A dependency is installed, at a version outside the range that is needed.")
	ResolutionTooHard  = final("ResolutionTooHard", "The search for a consistent set of bundles reached its limit of effort.")

	BreaksDependent = define("BreaksDependent", finding.Blocking,
		"The version would no longer meet what another install needs. A warning when an upgrade stops short for this reason.")
	UpgradeEdgeMissing = define("UpgradeEdgeMissing", finding.Blocking,
		"No `replaces`, `skips` or `skipRange` leads to a newer version. A warning unless that version was asked for.")

	DependencySkipped  = define("DependencySkipped", finding.Warning, "A dependency is unmet, and the run leaves dependencies out.")
	OlderVersionChosen = define("OlderVersionChosen", finding.Warning,
		"The preferred version cannot be installed, so another was chosen.")
	Deprecated    = define("Deprecated", finding.Warning, "The publisher has deprecated the package, the channel or the bundle.")
	ScopesOverlap = define("ScopesOverlap", finding.Warning,
		"Another install of the same package already watches the namespace. It blocks if the controller manages that one.")
	UpgradeEdgeBypassed = define("UpgradeEdgeBypassed", finding.Blocking,
		"`install` would change an install to a version that no single edge leads to, and skip the migrations between. `upgrade` follows the edges. A warning if that exact version is asked for.")
	NewerVersionExcluded = define("NewerVersionExcluded", finding.Note,
		"A newer version exists outside the install's version range or channel.")
)
