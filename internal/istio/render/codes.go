package render

import "github.com/davit-k8s/davit/internal/finding"

// The findings of rendering.
var (
	PatchUnused = finding.Define(finding.Definition{
		Code: "IstioPatchUnused", Severity: finding.Warning,
		Meaning: "A `k8s` setting or an overlay of an IstioOperator matched no object, or its path led nowhere. It was left out.",
	})
	ChartWarning = finding.Define(finding.Definition{
		Code: "IstioChartWarning", Severity: finding.Warning,
		Meaning: "One of Istio's charts printed a warning, usually about a deprecated value.",
	})
	TestingImages = finding.Define(finding.Definition{
		Code: "IstioTestingImages", Severity: finding.Warning,
		Meaning: "The charts come from Istio's source tree and would run its development builds.",
	})
)
