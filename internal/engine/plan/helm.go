package plan

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// HelmLeftover is raised by a run that takes over from Helm.
var HelmLeftover = finding.Define(finding.Definition{
	Code: "HelmLeftover", Severity: finding.Warning,
	Meaning: "An object of the Helm release being adopted is not in the new render, and is not pruned: it contains data, asks to be kept, or lacks the release's annotations. It stays in the cluster with no owner.",
})

const (
	helmHookAnnotation   = "helm.sh/hook"
	helmPolicyAnnotation = "helm.sh/resource-policy"
)

// supersede notes what Helm had, whether or not the cluster still serves the version that Helm wrote it in.
func (t *Target) supersede(component *release.Component) {
	for _, object := range component.Superseded {
		ref := release.RefOf(object)
		api, served := t.cluster.Find(ref.GroupKind())
		if !served || ref.Name == "" {
			continue
		}
		if !api.Namespaced {
			ref.Namespace = ""
		}
		if t.superseded == nil {
			t.superseded = map[release.Ref]release.ID{}
		}
		t.superseded[ref] = release.HelmReleaseOf(object)
	}
}

func (t *Target) supersededPlaces() []Place {
	unwanted := maps.Clone(t.superseded)
	for _, component := range t.Fitted.Components {
		for _, object := range component.Objects {
			delete(unwanted, release.RefOf(object.Manifest))
		}
	}
	return Locate(t.cluster, slices.Collect(maps.Keys(unwanted))...)
}

// helmLeftovers returns the objects that `helm upgrade` would prune and that are still the release's.
// An install of nothing but CRDs does not stand for the whole chart.
func (d *Draft) helmLeftovers(wanted map[release.Ref]bool) []release.Ref {
	var leftovers []release.Ref
	for ref, id := range d.target.superseded {
		if live := d.state.Live[ref]; live != nil && !wanted[ref] && !d.by.OnlyCRDs && release.HelmReleaseOf(live) == id {
			leftovers = append(leftovers, ref)
		}
	}
	return leftovers
}

// noteHelmLeftovers names the objects that nobody will have once Helm's release is retired.
func (d *Draft) noteHelmLeftovers(wanted map[release.Ref]bool) {
	for ref, id := range d.target.superseded {
		live := d.state.Live[ref]
		if live == nil || wanted[ref] || d.plan.departures[ref] != nil || len(release.MarkOf(live).Owners) > 0 {
			continue
		}
		if owner := release.HelmReleaseOf(live); owner == id || owner.Name == "" {
			d.note(HelmLeftover.On(ref.String(), "Helm release %s has it and the source does not; it stays, with no owner", id.Name).
				WithFix("If nothing needs it, delete it afterwards."))
		}
	}
}

// isHelmsHook is true where a hook meets the object that Helm made
// of the same hook. Helm marks no hook's object with its release, and replaces it unasked.
func (c *Claim) isHelmsHook(live *unstructured.Unstructured) bool {
	mark, owner := release.MarkOf(live), release.HelmReleaseOf(live)
	return len(mark.Owners) == 0 && mark.LeftBy == "" && (owner.Name == "" || owner == c.By.ID) && !c.IsCRD() &&
		c.Manifest.GetAnnotations()[helmHookAnnotation] != "" && live.GetAnnotations()[helmHookAnnotation] != ""
}
