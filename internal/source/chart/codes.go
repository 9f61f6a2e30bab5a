package chart

import "github.com/davit-k8s/davit/internal/finding"

// What charts can raise.
var (
	ValuesInvalid = finding.Define(finding.Definition{
		Code: "ChartValuesInvalid", Severity: finding.Blocking,
		Meaning: "The values break the chart's `values.schema.json`.",
	})
	SchemaIncomplete = finding.Define(finding.Definition{
		Code: "ChartSchemaIncomplete", Severity: finding.Note,
		Meaning: "A chart's values schema refers to a schema elsewhere. It is not fetched, so those values are not checked.",
	})
	KubeVersionUnsupported = finding.Define(finding.Definition{
		Code: "ChartKubeVersion", Severity: finding.Blocking,
		Meaning: "The chart's `kubeVersion` leaves out this cluster's version.",
	})
	Deprecated = finding.Define(finding.Definition{
		Code: "ChartDeprecated", Severity: finding.Warning,
		Meaning: "The chart's authors have marked it as deprecated.",
	})
	ValueUnknown = finding.Define(finding.Definition{
		Code: "ChartValueUnknown", Severity: finding.Warning,
		Meaning: "A value is set under a top-level key that appears nowhere in the chart, so it is likely misspelt.",
	})
	GeneratedValueConflict = finding.Define(finding.Definition{
		Code: "GeneratedValueConflict", Severity: finding.Blocking,
		Meaning: "A chart's generated values cannot all stay as they are in the cluster: one value lands in places that now differ, or a text's values cannot be told apart.",
	})
	GeneratedValueDropped = finding.Define(finding.Definition{
		Code: "GeneratedValueDropped", Severity: finding.Warning,
		Meaning: "A chart loses one generated value and gains another, which may be the same password under a new name or in another object. Or it gives a value in place of a generated one.",
	})
	GeneratedValueKept = finding.Define(finding.Definition{
		Code: "GeneratedValueKept", Severity: finding.Warning,
		Meaning: "A chart now generates a value that was given before, puts a few characters around one, leaves its key empty, or gives a key that an index names to another user. It stays as it is, since it may be a password that is in use.",
	})
	HookSkipped = finding.Define(finding.Definition{
		Code: "HookSkipped", Severity: finding.Note,
		Meaning: "A chart's hook is left out: its event is unknown, or hooks were turned off.",
	})
	HelmChartDiffers = finding.Define(finding.Definition{
		Code: "HelmChartDiffers", Severity: finding.Blocking,
		Meaning: "The Helm release that would be adopted was installed from a chart of another name.",
	})
	HelmChangesDropped = finding.Define(finding.Definition{
		Code: "HelmChangesDropped", Severity: finding.Blocking,
		Meaning: "Helm applied what the chart does not render from the release's values, as after a post-renderer or `--reuse-values`, and adopting it would undo that.",
	})
	HelmRevisionFailed = finding.Define(finding.Definition{
		Code: "HelmRevisionFailed", Severity: finding.Warning,
		Meaning: "The newest revision of the Helm release being adopted has failed. The last one that was deployed is taken over.",
	})
	HelmValueDamaged = finding.Define(finding.Definition{
		Code: "HelmValueDamaged", Severity: finding.Blocking,
		Meaning: "A value of the Helm release being adopted was binary, which Helm's record cannot store. Applying it would damage the object that has it.",
	})
)
