package check

import "github.com/davit-k8s/davit/internal/finding"

// Findings about the objects that are stored.
var (
	ValueDropped = finding.Define(finding.Definition{
		Code: "ValueDropped", Severity: finding.Blocking, LosesData: true,
		Meaning: "Stored objects have a value in a field that the new CRD does not keep. It would vanish from reads at once, and from storage at the next write.",
	})
	ObjectInvalid = finding.Define(finding.Definition{
		Code: "ObjectInvalid", Severity: finding.Blocking,
		Meaning: "Stored objects break a rule of the new CRD that they did not break before. The finding says whether ratcheting keeps them writable.",
	})
	ObjectsUnreadable = finding.Define(finding.Definition{
		Code: "ObjectsUnreadable", Severity: finding.Blocking, LosesData: true,
		Meaning: "A change could drop stored values, and no served version shows whether any object has them.",
	})
	KindsUnlisted = finding.Define(finding.Definition{
		Code: "KindsUnlisted", Severity: finding.Warning,
		Meaning: "Some kinds cannot be listed, so it is not known whether their objects name a version that goes, or are owned by a CRD that goes.",
	})
	DefaultFlips = finding.Define(finding.Definition{
		Code: "DefaultFlips", Severity: finding.Blocking,
		Meaning: "A default is changed or removed, and an object that may not store the old one cannot be rewritten to keep it. In `crd convert`, a manifest leaves out a field whose default differs in the new version.",
	})
	ConversionUnchecked = finding.Define(finding.Definition{
		Code: "ConversionUnchecked", Severity: finding.Note,
		Meaning: "Storage moves to a version that only a conversion webhook can produce, so its result cannot be judged beforehand. The guard warns of any change whose effect depends on such a webhook.",
	})
	StoredVersionDropped = finding.Define(finding.Definition{
		Code: "StoredVersionDropped", Severity: finding.Note,
		Meaning: "The new CRD lacks a version in which objects may be stored. davit migrates them first; the API server refuses a plain apply.",
	})
)

// Findings about the definitions alone.
var (
	ScopeChanged = finding.Define(finding.Definition{
		Code: "ScopeChanged", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "A CRD changes between namespaced and cluster-wide, which the API server refuses.",
	})
	KindChanged = finding.Define(finding.Definition{
		Code: "KindChanged", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "A CRD changes its kind, which the API server refuses.",
	})
	FieldRemoved = finding.Define(finding.Definition{
		Code: "FieldRemoved", Severity: finding.Warning,
		Meaning: "A schema no longer has a field, so any value in it is dropped. A note where the stored objects were checked.",
	})
	MergeChanged = finding.Define(finding.Definition{
		Code: "MergeChanged", Severity: finding.Note,
		Meaning: "A list or a map becomes atomic, or the status stops being a subresource, so one client's write replaces what others have written.",
	})
	RuleTightened = finding.Define(finding.Definition{
		Code: "RuleTightened", Severity: finding.Warning,
		Meaning: "A schema rejects values that it accepted. A note where the stored objects were checked.",
	})
	VersionRemoved = finding.Define(finding.Definition{
		Code: "VersionRemoved", Severity: finding.Warning,
		Meaning: "A version that was served, or was the storage version, is removed or no longer served. A note where the stored objects were checked.",
	})
	CRDRemoved = finding.Define(finding.Definition{
		Code: "CRDRemoved", Severity: finding.Warning,
		Meaning: "A release lacks a CRD that the one before had.",
	})
	RuleChanged = finding.Define(finding.Definition{
		Code: "RuleChanged", Severity: finding.Note,
		Meaning: "A pattern, format or CEL rule was edited, and only real objects can show whether it is stricter.",
	})
	DefaultChanged = finding.Define(finding.Definition{
		Code: "DefaultChanged", Severity: finding.Note,
		Meaning: "A field's default was added, changed or removed. Objects that do not store the field read differently, unless they are rewritten first.",
	})
	FieldNotCarried = finding.Define(finding.Definition{
		Code: "FieldNotCarried", Severity: finding.Note,
		Meaning: "Two versions differ in their fields and no webhook converts between them, so a write through one erases what only the other has. It blocks if that would be a stored value, and the version becomes the one that kubectl uses.",
	})
)
