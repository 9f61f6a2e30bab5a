package plan

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// What `uninstall --to-helm` can raise.
var (
	NotAChart = finding.Define(finding.Definition{
		Code: "NotAChart", Severity: finding.Blocking,
		Meaning: "A handover to Helm was asked for an install, or a component of a stack, that is not a whole Helm chart. Waived, its objects stay with no owner.",
	})
	HelmCannotShare = finding.Define(finding.Definition{
		Code: "HelmCannotShare", Severity: finding.Blocking,
		Meaning: "A handover would give Helm an object that another install or tool has too. Waived, it is left out of the release, and `helm upgrade` refuses while the chart renders it.",
	})
	HelmWouldDelete = finding.Define(finding.Definition{
		Code: "HelmWouldDelete", Severity: finding.Warning,
		Meaning: "After a handover to Helm, `helm uninstall` or a hook's delete policy deletes a CRD, a Namespace or a volume from the chart's templates, which davit would have kept.",
	})
	HelmRendersOtherwise = finding.Define(finding.Definition{
		Code: "HelmRendersOtherwise", Severity: finding.Warning,
		Meaning: "After a handover to Helm, the next `helm upgrade` changes objects although the chart and its values are the same: Helm keeps no generated value, patch or mirror, and mishandles a variable that is set twice.",
	})
)

// Succession is the Helm releases that take an install's place. The zero value has none.
type Succession struct {
	// Revisions has each release's oldest first. Records is for the caller to make of them.
	Revisions []release.HelmRevision
	Records   []*unstructured.Unstructured
	Findings  finding.List
	// successors is the objects that go to Helm, each with its release. One that Helm does not mark has the zero ID.
	successors map[release.Ref]release.ID
}

// NewSuccession makes a Helm release of each chart in an install. working is the revision before
// a latest one that did not finish, and may be nil. As in Helm, it then remains the deployed one.
func NewSuccession(state State, latest, working *release.Release) Succession {
	s := Succession{successors: map[release.Ref]release.ID{}}
	target := NewTarget(latest, state.Cluster, nil)
	var newest []release.HelmRevision
	finished := map[release.ID]bool{}
	for _, c := range latest.Components {
		switch {
		case c.Chart != nil && !latest.OnlyCRDs:
			revision := s.revision(state, target, c, state.Record.Latest())
			revision.Failed = !isInPlace(state, target, c.Name)
			newest, finished[c.Chart.Release] = append(newest, revision), !revision.Failed
			s.Findings = append(s.Findings, rendersOtherwise(latest, c)...)
		case len(c.Objects) > 0 && latest.Origin.Format == release.FormatStack:
			s.Findings = append(s.Findings, NotAChart.On(c.Name, "this component of %s is no chart, so Helm cannot have it", latest.Name).
				WithFix("To leave its objects running with no owner, add %s.", NotAChart.Allow(c.Name)))
		}
	}
	if len(newest) == 0 {
		s.Findings = finding.List{NotAChart.On(latest.String(), "it is no install of a whole chart, so Helm cannot have it").
			WithFix("To leave its objects running with no owner: %s", latest.Command("uninstall").With(remedy.KeepObjects))}
		return s
	}
	if working != nil {
		target = NewTarget(working, state.Cluster, nil)
		for _, c := range working.Components {
			if c.Chart != nil && !finished[c.Chart.Release] {
				s.Revisions = append(s.Revisions, s.revision(state, target, c, state.Record.Working()))
			}
		}
	}
	s.Revisions = append(s.Revisions, newest...)
	return s
}

// revision sorts a component's objects as Helm does, and notes which go to it.
func (s *Succession) revision(state State, target *Target, c release.Component, from *record.Revision) release.HelmRevision {
	id := c.Chart.Release
	revision := release.HelmRevision{Chart: c.Chart, From: fmt.Sprintf("revision %d, %.12s", from.Number, from.Digest)}
	hooks := hooksForHelm(c)
	for _, hook := range hooks {
		if fitted := target.fitOne(hook, id.Namespace, true); fitted != nil {
			s.leaveUnmarked(release.RefOf(fitted))
			s.Findings = append(s.Findings, hookUnderHelm(fitted)...)
		}
	}
	for _, object := range c.Objects {
		// Helm can neither upgrade nor uninstall a release with a kind that is not served.
		fitted := target.fitOne(object.Manifest, id.Namespace, true)
		if fitted == nil {
			continue
		}
		given, ref := release.RefOf(object.Manifest), release.RefOf(fitted)
		switch rival := s.rival(state, target.Given, id, object, ref); {
		case slices.Contains(c.Chart.Static, given) || fitted.GetAnnotations()[helmHookAnnotation] != "":
			s.leaveUnmarked(ref)
		case rival != "" && ref.IsCRD() && c.Chart.Templates[given.String()] == "":
			// It may be from crds/, which Helm does share.
		case rival != "":
			s.Findings = append(s.Findings, HelmCannotShare.On(ref.String(), "%s has it too, and `helm uninstall %s` would delete it", rival, id.Name).
				WithFix("Switch it off in the chart's values first.").Or("Or leave it out of the release with %s.", HelmCannotShare.Allow(ref.String())))
		case ref.IsCRD() && c.Chart.Templates[given.String()] == "":
			// It may be from crds/. If it is not, the mark lets the next upgrade take it.
			s.successors[ref] = id
		default:
			s.successors[ref], revision.Manifests = id, append(revision.Manifests, object.Manifest)
			s.Findings = append(s.Findings, underHelm(id, object.Manifest, fitted)...)
		}
	}
	revision.Manifests = append(revision.Manifests, hooks...)
	return revision
}

// leaveUnmarked gives Helm the fields of an object that it puts no mark on, unless a release has it too.
func (s *Succession) leaveUnmarked(ref release.Ref) {
	if _, has := s.successors[ref]; !has {
		s.successors[ref] = release.ID{}
	}
}

// hooksForHelm returns the hooks that the install runs, and those of the chart that it leaves out.
// Two hooks may have one name, for different events.
func hooksForHelm(c release.Component) []*unstructured.Unstructured {
	rendered := slices.Clone(c.Chart.Hooks)
	var recorded []*unstructured.Unstructured
	for _, hook := range slices.Concat(c.Hooks, c.Tests) {
		same := func(other *unstructured.Unstructured) bool {
			return release.RefOf(other) == release.RefOf(hook.Manifest) &&
				other.GetAnnotations()[helmHookAnnotation] == hook.Manifest.GetAnnotations()[helmHookAnnotation]
		}
		if rendered = slices.DeleteFunc(rendered, same); !slices.ContainsFunc(recorded, same) {
			recorded = append(recorded, hook.Manifest)
		}
	}
	return append(recorded, rendered...)
}

// hookUnderHelm warns of a hook with data that Helm deletes on an upgrade or a rollback. Its default policy does, before the hook runs again.
func hookUnderHelm(hook *unstructured.Unstructured) finding.List {
	ref, events, policy := release.RefOf(hook), hook.GetAnnotations()[helmHookAnnotation], hook.GetAnnotations()["helm.sh/hook-delete-policy"]
	if !ref.IsDataKind() || ref.IsCRD() || strings.TrimSpace(policy) == string(release.OnFailure) || !strings.Contains(events, "upgrade") && !strings.Contains(events, "rollback") {
		return nil
	}
	return finding.List{HelmWouldDelete.On(ref.String(), "it is a hook, and Helm will delete it with all that it contains when that next runs").
		WithFix("To prevent that, have the chart make it an ordinary object first.")}
}

// underHelm says what Helm does to an object that davit would not.
func underHelm(id release.ID, given, fitted *unstructured.Unstructured) finding.List {
	switch ref := release.RefOf(fitted); {
	case ref.IsDataKind() && fitted.GetAnnotations()[helmPolicyAnnotation] == "":
		return finding.List{HelmWouldDelete.On(ref.String(), "`helm uninstall %s` will delete it, with all that it contains", id.Name).
			WithFix("To prevent that, have the chart annotate it with %s: keep.", helmPolicyAnnotation)}
	case ref.IsWorkload() && !reflect.DeepEqual(given.Object["spec"], fitted.Object["spec"]):
		return finding.List{HelmRendersOtherwise.On(ref.String(), "its pods have a variable or a port twice, and `helm upgrade` may keep the first of the two, or neither").
			WithFix("Have the chart set it once.")}
	}
	return nil
}

// rival names whoever else has an object that a Helm release is to get, or is empty.
func (s *Succession) rival(state State, rel *release.Release, id release.ID, object release.Object, ref release.Ref) string {
	live := state.Live[ref]
	switch successor := s.successors[ref]; {
	case successor.Name != "" && successor != id:
		return "Helm release " + successor.Name
	case object.External:
		return "whoever installs the skipped CRDs"
	case live == nil:
		return ""
	}
	if others := release.MarkOf(live).Others(rel.ID); len(others) > 0 {
		return names(others)
	}
	if release.HelmReleaseOf(live) == id {
		return ""
	}
	return fields.OwnersOf(live, cmp.Or(rel.FieldManager, "davit"), fields.History{}).ClaimedBy()
}

// isInPlace reports whether a component is as the latest revision has it. A run that did not wait has not failed.
func isInPlace(state State, target *Target, component string) bool {
	latest, working := state.Record.Latest(), state.Record.Working()
	stamp := latest.Info.Stamps[component]
	switch {
	case latest.Status == record.Deployed, latest.Status != record.Uninstalling && working != nil && stamp != "" && stamp == working.Info.Stamps[component]:
		return true
	case latest.Status != record.Pending:
		return false
	}
	hashes := map[release.Ref]string{}
	for _, c := range target.Fitted.Components {
		for _, object := range c.Objects {
			hashes[release.RefOf(object.Manifest)] = hashOf(object.Manifest)
		}
	}
	return !slices.ContainsFunc(state.Record.Inventory, func(entry record.Entry) bool {
		live := state.Live[entry.Ref]
		switch {
		case entry.Component != component || entry.Hook:
			return false
		case live == nil:
			return hashes[entry.Ref] != ""
		}
		// A CRD may be newer on purpose.
		mark := release.MarkOf(live)
		return !entry.IsCRD() && mark.OwnedBy(state.Record.Install) && mark.Hash != hashes[entry.Ref]
	})
}

func rendersOtherwise(rel *release.Release, c release.Component) finding.List {
	var found finding.List
	id := c.Chart.Release.String()
	if c.Chart.Generates {
		found = append(found, HelmRendersOtherwise.On(id, "the chart generates values, which every `helm upgrade` generates again unless the chart looks them up; if it then leaves their Secret out, Helm deletes that").
			WithFix("Give such a password or key as a value, or see first what changes with `helm upgrade --dry-run=server`."))
	}
	if c.Chart.Patched {
		found = append(found, HelmRendersOtherwise.On(id, "the stack patches its objects, and the next `helm upgrade` undoes that").
			WithFix("Move the patches to the chart's values, or to a post-renderer."))
	}
	if rel.Mirrored {
		found = append(found, HelmRendersOtherwise.On(id, "its images are pulled from a mirror, and the next `helm upgrade` undoes that").
			WithFix("Name the mirror in the chart's values."))
	}
	return found
}
