package mirror

import "github.com/davit-k8s/davit/internal/finding"

// What a mirror run can find.
var (
	MirrorEdgeMissing = finding.Define(finding.Definition{
		Code: "MirrorEdgeMissing", Severity: finding.Warning,
		Meaning: "The publisher's edges lead the chosen versions of a channel to no common version, so the mirrored channel has several heads. `mirror` invents no edge.",
	})
	MirrorStrands = finding.Define(finding.Definition{
		Code: "MirrorStrands", Severity: finding.Blocking,
		Meaning: "The catalog that `mirror` would replace has a package or a channel's head that the new one neither contains nor upgrades from.",
	})
)
