package iop

import "github.com/davit-k8s/davit/internal/finding"

// The findings about an IstioOperator.
var (
	Invalid = finding.Define(finding.Definition{
		Code: "IstioConfigInvalid", Severity: finding.Blocking,
		Meaning: "An IstioOperator has an unknown field or a value that Istio cannot use. A forced run goes on regardless.",
	})
	Doubtful = finding.Define(finding.Definition{
		Code: "IstioConfigDoubtful", Severity: finding.Warning,
		Meaning: "A setting of an IstioOperator is deprecated, has no effect or works against another.",
	})
	Unchecked = finding.Define(finding.Definition{
		Code: "IstioValueUnchecked", Severity: finding.Warning,
		Meaning: "A key under `values` is outside Istio 1.30's schema, but the charts in use know it. It is passed on unchecked.",
	})
	DiffersFromIstioctl = finding.Define(finding.Definition{
		Code: "DiffersFromIstioctl", Severity: finding.Warning,
		Meaning: "davit honours a setting that istioctl discards, so the same input renders differently.",
	})
)
