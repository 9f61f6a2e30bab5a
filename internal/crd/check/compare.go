package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// change is one difference between two CRDs that could harm some object.
type change struct {
	code                finding.Code
	version, path, what string
}

func (c change) String() string {
	return strings.Join(slices.DeleteFunc([]string{c.version, c.path, c.what}, func(s string) bool { return s == "" }), " ")
}

// Compare returns what a change could do to objects that the old CRD accepts.
// A warning is certain to harm some such object; a note may.
func Compare(old, next *versions.CRD) finding.List {
	object := release.CRDRef(next.Name).String()
	found := slices.Concat(identityChanges(old, next), Uncarried(old, next))
	for _, c := range changesOf(old, next) {
		found = append(found, c.code.On(object, "%s", c).WithRemedy(adviceFor(c.code)))
	}
	return found.Sorted()
}

// CompareAll is Compare for two releases, each given as its CRDs by name.
func CompareAll(old, next map[string]*versions.CRD) finding.List {
	var found finding.List
	for name, crd := range next {
		if old[name] == nil {
			found = append(found, Uncarried(nil, crd)...)
		} else {
			found = append(found, Compare(old[name], crd)...)
		}
	}
	for name := range old {
		if next[name] == nil {
			found = append(found, CRDRemoved.On(release.CRDRef(name).String(), "the new release lacks this CRD").
				WithFix("davit leaves it in place; an installer that prunes would delete it with all its objects."))
		}
	}
	return found.Sorted()
}

func adviceFor(code finding.Code) remedy.Remedy {
	switch code {
	case FieldRemoved:
		return remedy.Say("Keep the field until no object sets it, or remove it in a new version with a conversion webhook.")
	case RuleTightened:
		return remedy.Say("Check the clusters that will get this change with: %s", remedy.Davit("crd", "check", "SOURCE"))
	case VersionRemoved:
		return remedy.Say("Serve the version as deprecated for a release before it goes.")
	default:
		return nil
	}
}

// summarise gives one note for each kind of change. Those about fields and rules start with lead.
func summarise(object, lead string, changes []change) finding.List {
	byCode := map[finding.Code][]string{}
	for _, c := range changes {
		byCode[c.code] = append(byCode[c.code], c.String())
	}
	var notes finding.List
	for code, texts := range byCode {
		cause := prose.Some(texts, 5)
		if code != VersionRemoved && code != DefaultChanged && code != MergeChanged {
			cause = lead + cause
		}
		notes = append(notes, code.On(object, "%s", cause).As(finding.Note))
	}
	return notes
}

func identityChanges(old, next *versions.CRD) finding.List {
	object := release.CRDRef(next.Name).String()
	fix := remedy.Say("Give the new CRD another name, or remove the old one with: %s", remedy.Davit("crd", "delete", old.Name, remedy.Backup.Is("FILE")))
	var found finding.List
	if old.Spec.Scope != next.Spec.Scope {
		found = append(found, ScopeChanged.On(object, "scope changes from %s to %s", old.Spec.Scope, next.Spec.Scope).WithRemedy(fix))
	}
	if old.Spec.Names.Kind != next.Spec.Names.Kind {
		found = append(found, KindChanged.On(object, "kind changes from %s to %s", old.Spec.Names.Kind, next.Spec.Names.Kind).WithRemedy(fix))
	}
	return found
}

func changesOf(old, next *versions.CRD) []change {
	var changes []change
	for _, v := range old.Spec.Versions {
		switch {
		case versions.Find(next, v.Name) == nil && v.Storage:
			changes = append(changes, change{code: VersionRemoved, version: v.Name, what: "was the storage version and is removed"})
		case v.Served && !versions.Serves(next, v.Name):
			changes = append(changes, change{code: VersionRemoved, version: v.Name, what: "is no longer served"})
		case v.Served && separatesStatus(&v) && !separatesStatus(versions.Find(next, v.Name)):
			changes = append(changes, change{code: MergeChanged, version: v.Name, path: ".status", what: "is no longer a subresource, so replacing an object erases it"})
		}
	}
	if was, now := versions.Find(old, versions.Preferred(old)), versions.Find(next, versions.Preferred(next)); was != nil && now != nil && was.Name != now.Name && separatesStatus(was) && !separatesStatus(now) {
		changes = append(changes, change{code: MergeChanged, version: now.Name, path: ".status", what: "is no subresource, so replacing an object erases it"})
	}
	for _, t := range trialsOf(old, next) {
		if t.exposes {
			// Uncarried reports these.
			continue
		}
		if t.unserves {
			for _, path := range t.dropped(old, t.from, next) {
				changes = append(changes, change{code: FieldRemoved, version: t.from, path: path.String(), what: "is in no version that stays served"})
			}
			continue
		}
		d := differ{version: t.to}
		if t.from != t.to {
			d.version = t.from + " to " + t.to
		}
		d.node(schemaOf(old, t.from), schemaOf(next, t.to), "")
		if gainsScale(old, t.from, next, t.to) {
			d.add(RuleChanged, scaleOf(next, t.to).SpecReplicasPath, "is read by a new scale subresource")
		}
		changes = append(changes, d.changes...)
	}
	return changes
}

func separatesStatus(v *versions.Version) bool {
	return v.Subresources != nil && v.Subresources.Status != nil
}

// Uncarried returns the fields that next's versions cannot carry between them
// for want of a conversion webhook, less those that old could not either. On a
// first install old is nil.
func Uncarried(old, next *versions.CRD) finding.List {
	var found finding.List
	for _, from := range versions.Served(next) {
		for _, to := range versions.Names(next) {
			if to == from || (!versions.Serves(next, to) && to != versions.Storage(next)) {
				continue
			}
			missing := Gap(next, from, to)
			if len(missing) > 0 && old != nil && versions.Serves(old, from) && (versions.Serves(old, to) || to == versions.Storage(old)) {
				known := Gap(old, from, to)
				missing = slices.DeleteFunc(missing, func(path string) bool { return slices.Contains(known, path) })
			}
			if len(missing) == 0 {
				continue
			}
			effect := fmt.Sprintf("a write through %s erases", to)
			if to == versions.Storage(next) {
				effect = fmt.Sprintf("storage in %s cannot keep", to)
			}
			found = append(found, FieldNotCarried.On(release.CRDRef(next.Name).String(),
				"with no conversion webhook, %s these fields of %s: %s", effect, from, prose.Some(missing, 5)).
				WithFix("Give both versions the same fields, or add a conversion webhook."))
		}
	}
	return found
}

// Gap returns the fields of one version that are lost on the way to another.
func Gap(crd *versions.CRD, from, to string) []string {
	if versions.HasWebhook(crd) || crd.Spec.PreserveUnknownFields {
		return nil
	}
	return missingFields(schemaOf(crd, from), schemaOf(crd, to))
}

// TakesWritesBeyond reports whether clients can move off some versions now: another is served, and storage keeps all that is written through it.
func TakesWritesBeyond(crd *versions.CRD, leaving ...string) bool {
	return slices.ContainsFunc(versions.Served(crd), func(name string) bool {
		return !slices.Contains(leaving, name) && len(Gap(crd, name, versions.Storage(crd))) == 0
	})
}

// missingFields returns the paths that one schema keeps and another prunes.
func missingFields(from, to *props) []string {
	var d differ
	d.node(from, to, "")
	var paths []string
	for _, c := range d.changes {
		if c.code == FieldRemoved {
			paths = append(paths, c.path)
		}
	}
	return paths
}

// Unlisted returns a warning for each version that loses fields while it is neither served nor in storedVersions.
// Nothing shows whether objects are still stored in it, as they are if that list was trimmed with no migration.
func Unlisted(live, next *versions.CRD) finding.List {
	var found finding.List
	for _, name := range versions.Names(live) {
		if versions.Find(next, name) == nil || slices.Contains(versions.Stored(live), name) || versions.Serves(live, name) && versions.Serves(next, name) {
			continue
		}
		if missing := missingFields(schemaOf(live, name), schemaOf(next, name)); len(missing) > 0 {
			slices.Sort(missing)
			found = append(found, FieldRemoved.On(release.CRDRef(next.Name).String(), "any object that is still stored in %s loses %s", name, prose.Some(missing, 3)).
				WithFix("If %s left storedVersions with no migration, put the fields back before the objects are next written.", name))
		}
	}
	return found
}
