package lint

import "github.com/davit-k8s/davit/internal/finding"

func define(code finding.Code, severity finding.Severity, meaning string) finding.Code {
	return finding.Define(finding.Definition{Code: code, Severity: severity, Meaning: meaning})
}

// What opm refuses too.
var (
	FileInvalid = define("CatalogFileInvalid", finding.Blocking,
		"A file of a catalog is not a stream of blobs, or a blob lacks its schema or has a value of the wrong type.")
	PackageInvalid = define("CatalogPackageInvalid", finding.Blocking,
		"A package is defined twice or not at all, is badly named, or lacks its default channel.")
	ChannelInvalid = define("CatalogChannelInvalid", finding.Blocking,
		"A channel is empty or repeated, has a bad entry, or its edges do not lead to exactly one head.")
	BundleInvalid = define("CatalogBundleInvalid", finding.Blocking,
		"A bundle of a catalog cannot be read, is repeated or in no channel, has a bad version, image or property, or lacks a CRD that it owns.")
	DeprecationInvalid = define("CatalogDeprecationInvalid", finding.Blocking,
		"A deprecation is repeated, has no message, or refers to something that the package lacks.")
)

// What opm lets through.
var (
	BundleIncomplete = define("CatalogBundleIncomplete", finding.Warning,
		"A bundle lacks its install modes, or (a note) an annotation that `catalog build` adds when it pushes. `opm render` accepts it, and `opm bundle validate` does not.")
	VersionStranded = define("VersionStranded", finding.Warning,
		"No edges lead from a version to the head of its channel, so its installs stay where they are.")
	VersionIsolated = define("VersionIsolated", finding.Warning,
		"Nothing upgrades to or from a version, in any channel. Most often a `replaces` was forgotten.")
	UpgradeLost = define("UpgradeLost", finding.Warning,
		"A version that the old catalog leads to the head of its channel is stranded in the new one.")
	DependencyUnsatisfiable = define("DependencyUnsatisfiable", finding.Warning,
		"No bundle of the catalog meets a dependency, or the dependency cannot be read.")
	CRDOwnedTwice = define("CRDOwnedTwice", finding.Warning,
		"Several packages provide one kind, so they cannot share a cluster. A note where only older versions do.")
	CRDsNotCompared = define("CRDsNotCompared", finding.Note,
		"The CRDs' fields were not compared along some edges, because the manifests are in images or cannot be read.")
)
