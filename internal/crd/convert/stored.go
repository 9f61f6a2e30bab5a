package convert

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// convertedAnnotation has the version that an object has been converted to, and a checksum of the computed values. Only an object that the rules would change a second time gets it.
const convertedAnnotation = "davit.dev/converted-to"

// Stored is the conversion of the stored objects that goes with one change of a CRD.
type Stored struct {
	Live, Next *versions.CRD
	// Interim is the CRD while the objects are converted.
	Interim *versions.CRD
	route
	// alike is the versions that have the same rules as the one that they were chosen for.
	alike []string
	// again means that the objects have been converted from that version before.
	again bool
}

// KindOf returns the kind of a CRD's objects.
func KindOf(crd *versions.CRD) schema.GroupKind {
	return schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
}

// ForStored returns nil unless some rules take the objects that are stored under live to next's storage version.
func ForStored(set rules.Set, live, next *versions.CRD) (*Stored, error) {
	to, sources := versions.Storage(next), versions.Stored(live)
	if from := versions.ConvertingFrom(live); from != "" {
		sources = []string{from}
	} else if versions.HasWebhook(live) {
		// That brings every object to the storage version first.
		sources = sources[:1]
	} else {
		// With no webhook, an object keeps the form in which it was written, whichever version stores it.
		sources = slices.Concat(sources, versions.Served(live))
	}
	for _, from := range sources {
		if found := set.Find(KindOf(live), from, to); found != nil {
			target, err := check.NewProver(next, to)
			s := &Stored{Live: live, Next: next, Interim: interimOf(live, next, found), route: route{from: from, to: to, rules: found, target: target}}
			s.again = slices.Contains(versions.ConvertedFrom(live), from)
			for _, other := range set {
				if other.GroupKind == found.GroupKind && other.To == to && other.Digest == found.Digest && other.From != to {
					s.alike = append(s.alike, other.From)
				}
			}
			return s, err
		}
	}
	return nil, nil //nolint:nilnil // no rules apply
}

// From returns the version whose form the rules expect.
func (s *Stored) From() string { return s.from }

// Leaves returns the versions whose form no object has afterwards.
func (s *Stored) Leaves() []string {
	if s.from == s.to || !s.rules.HasRules() {
		return nil
	}
	return s.alike
}

// IsLate reports whether an object has been written in the old version since the objects were converted from it.
func (s *Stored) IsLate(object metav1.Object) bool {
	return s.again && objects.MayBeWrittenIn(object, s.alike)
}

// Digest identifies the rules.
func (s *Stored) Digest() string { return s.rules.Digest }

// Misspelt is the function of that name.
func (s *Stored) Misspelt() finding.List {
	both, err := check.NewProver(s.Interim, s.to)
	if err != nil {
		return nil
	}
	return Misspelt(s.rules, both)
}

// Outcome is what the rules do to a stored object.
type Outcome int

// The outcomes.
const (
	// Kept means that nothing changes but its version.
	Kept Outcome = iota
	Changed
	// Marked means that it changes, and that only its history tells the new form from the old.
	Marked
	// TakenForNew is Kept, and TakenForOld is Marked, for values that fit both forms and whose history may mislead.
	TakenForNew
	TakenForOld
)

// Changes reports whether more than the object's version does.
func (o Outcome) Changes() bool { return o != Kept && o != TakenForNew }

// Convert returns an object in the new version. Converting the result again changes nothing.
func (s *Stored) Convert(ctx context.Context, stored *unstructured.Unstructured) (*unstructured.Unstructured, Outcome, error) {
	apiVersion, outcome := versions.APIVersion(s.Next, s.to), Changed
	same := stored.DeepCopy()
	same.SetAPIVersion(apiVersion)
	history, _ := rules.Path{"metadata", "managedFields"}.In(stored.Object)
	mark, tracked := stored.GetAnnotations()[convertedAnnotation], history != nil
	if s.again && tracked && !s.IsLate(stored) || s.from != s.to && mark != "" && mark == s.markOf(ctx, same) {
		return same, Kept, nil
	}
	result, err := s.runPastNewDefaults(ctx, same)
	if err != nil || manifest.Equal(same.Object, result.Object) {
		return same, Kept, err
	}
	converted := &unstructured.Unstructured{Object: result.Object}
	isOld, err := s.isInOldForm(same, converted)
	// Until a first conversion, kubectl writes through the new version whatever form its user means.
	mayMislead := !s.again && mark == "" && versions.Serves(s.Live, s.to) && versions.ConvertingFrom(s.Live) == ""
	switch settled := s.settled(ctx, result.Object, false); {
	case !isOld && (!settled || err == nil && (s.again || s.fits(ctx, same.Object))):
		if mayMislead && len(objects.VersionsOfChanges(stored.GetManagedFields(), same.Object, result.Object, s.alike)) > 0 {
			return same, TakenForNew, err
		}
		return same, Kept, err
	case !settled:
		if outcome = Marked; mayMislead && !tracked || s.again && mark != "" && !s.isApplied(stored) {
			outcome = TakenForOld
		}
		_ = unstructured.SetNestedField(converted.Object, s.markOf(ctx, converted), "metadata", "annotations", convertedAnnotation) // A stored object has metadata.
	}
	s.convertLastApplied(ctx, converted.Object, apiVersion)
	return converted, outcome, nil
}

// Undoes returns how applying a manifest would undo the conversion of its object, or "".
func (s *Stored) Undoes(manifest *unstructured.Unstructured) string {
	switch gvk := manifest.GroupVersionKind(); {
	case gvk.GroupKind() != KindOf(s.Next):
	case slices.Contains(s.alike, gvk.Version) && s.rules.HasRules():
		return "has it in version " + gvk.Version
	case gvk.Version == s.to:
		if _, lacking := s.target.Stored(manifest.Object); len(lacking) > 0 {
			return "gives it " + prose.Some(lacking, 3)
		}
	}
	return ""
}

// Doubt returns the finding for the objects that have such an outcome. who is those, in words.
func (s *Stored) Doubt(outcome Outcome, who string) finding.Finding {
	object := release.CRDRef(s.Live.Name).String()
	if outcome == TakenForOld {
		return FormInDoubt.On(object, "%s: they have no managedFields, or were converted and then edited through %s, and would be converted from that", who, s.from).
			Discreetly("the history of some objects does not tell their form").
			WithFix("Apply each with kubectl apply --server-side, in the version whose form it has.").Or("Or, if all have the form of %s, add %s.", s.from, FormInDoubt.Allow(s.Live.Name))
	}
	f := FormInDoubt.On(object, "%s: the values that the rules convert were last written through %s, so they would stay as they are", who, s.to).
		Discreetly("values that the rules convert were last written through %s", s.to).
		WithFix("Before you go ahead, apply those that have the old form in %s, with kubectl apply --server-side --force-conflicts.", s.from)
	if versions.Storage(s.Live) == s.to {
		return f.As(finding.Warning)
	}
	return f.Or("For those that have the new form, add %s.", FormInDoubt.Allow(s.Live.Name))
}

// Rewriters returns the field managers that have written an object's spec in the old form, through a version that stays served.
func (s *Stored) Rewriters(object metav1.Object) (managers []string) {
	for _, entry := range object.GetManagedFields() {
		written := objects.VersionsWritten([]metav1.ManagedFieldsEntry{entry}, false)
		if len(written) > 0 && (written[0] == s.from || s.isAlike(written[0])) && versions.Serves(s.Next, written[0]) {
			managers = append(managers, entry.Manager)
		}
	}
	return managers
}

// OtherRules returns the finding for rules that are not those which have converted a CRD's objects from their version.
func OtherRules(live *versions.CRD, given *rules.Conversion) finding.List {
	if used := versions.RulesOf(live, given.From, given.To); used == "" || used == given.Digest {
		return nil
	}
	return finding.List{RulesChanged.On(release.CRDRef(live.Name).String(), "other rules have converted its objects from %s, and what differs in these would not reach them", given.From).
		WithFix("Give the same rules as then. Run a forgotten one afterwards, from %s to itself.", given.To).
		Or("Or, if the difference matters to none of those objects, add %s.", RulesChanged.Allow(live.Name))}
}

// OtherRules is the function of that name, if some objects may have been converted already.
func (s *Stored) OtherRules() finding.List {
	if !s.again && versions.ConvertingFrom(s.Live) == "" {
		return nil
	}
	return OtherRules(s.Live, s.rules)
}
