package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/ready"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// Departure is the step that takes an install out of one object.
type Departure struct {
	Place
	By *Claimant
	// Keep leaves the object in the cluster, as is done with all that contains data.
	Keep bool
	// Named means that the user asked for it to go although it contains data.
	Named bool
	// Unmarked lets it go although it is not yet the install's.
	Unmarked bool
	// MarksLeftover has an unmarked object that stays marked as left by the install, which will want it back.
	MarksLeftover bool
	// Hook means that a hook's delete policy asks for it, which outranks a resource policy, as in Helm.
	Hook bool
	// Successor, if set, creates it again, so other owners lose nothing.
	Successor *Claim
	// SavesEdits has the keys that others wrote in a ConfigMap copied first.
	SavesEdits bool
	// Saves is the Secrets and ConfigMaps with generated values that are applied first.
	Saves []*unstructured.Unstructured
	// Orphans leaves what it owns to the successor.
	Orphans bool
}

// Against decides what to write, given the live object or nil.
func (d *Departure) Against(live *unstructured.Unstructured) Write {
	if live == nil {
		return Write{}
	}
	mark := release.MarkOf(live)
	others := slices.DeleteFunc(mark.Others(d.By.ID), func(id release.ID) bool { return slices.Contains(d.By.Options.Preceding, id) })
	owned := mark.OwnedBy(d.By.ID)
	switch {
	case d.Successor != nil, d.Hook && len(others) > 0 && ready.HasEnded(live):
		return Write{Action: Delete}
	case !owned && (!d.Unmarked || len(others) > 0):
		return Write{}
	}
	owners := d.Owners(live)
	// What stays must not follow the object that drove the install.
	w := Write{Action: Keep, Mark: &mark, strays: ownersAmong(live, d.By.managers())}
	switch tool, foreign := owners.ClaimedBy(), secretValues(live, owners); {
	case len(others) > 0:
		mark.Owners, w.Note = others, "still used by "+names(others)
		return w
	case owned && tool != "" && !d.IsNamespace():
		mark, w.Note = release.Mark{}, "claimed since by "+tool
		return w
	case d.Named:
		return Write{Action: Delete}
	case d.Keep || d.IsDataKind() || keptByPolicy(live) && !d.Hook:
	case len(foreign) > 0:
		w.Note, w.Lack.Priors = "contains values that others wrote: "+prose.Some(foreign, 3), d.By.Priors == nil
	default:
		return d.deletion(live, owners)
	}
	if !owned && !d.MarksLeftover {
		return Write{}
	}
	w.fromHelm = !owned
	mark.Package, mark.Owners, mark.LeftBy = cmp.Or(mark.Package, d.By.Package), nil, d.By.String()
	return w
}

func (d *Departure) deletion(live *unstructured.Unstructured, owners fields.Owners) Write {
	w := Write{Action: Delete}
	edited := owners.ForeignValues()
	if len(edited) > 0 && !d.SavesEdits {
		w.Note, w.Lack.Priors = "with values that others wrote: "+prose.Some(keyNames(edited), 3), d.By.Priors == nil
	} else if len(edited) > 0 {
		w.Lack.Priors = d.By.Priors == nil
		w.Copy = copyOf(live, edited)
		w.Findings = finding.List{ValueReplaced.On(d.String(), "it has left the install, and someone has edited it; the edits are saved in %s %s", d.Kind, w.Copy.GetName()).
			WithFix("Move them to where the new version wants them. Then delete the copy.")}
	} else if owners.EditedByHand() && !generated.HasKeys(d.Ref) {
		if paths := owners.Overwritten(&unstructured.Unstructured{}); len(paths) > 0 {
			w.Note = "with values that others wrote: " + prose.Some(paths, 3)
		}
	}
	return w
}

// Owners returns the managers of a live object, as the install sees them.
func (d *Departure) Owners(live *unstructured.Unstructured) fields.Owners {
	history := fields.History{Priors: slices.Concat(d.By.Priors[d.Ref], d.By.inherited[d.Ref])}
	if release.MarkOf(live).Hash == "" {
		history.Predecessors = d.By.Origin.Format.Predecessors()
	}
	return fields.OwnersOf(live, d.By.FieldManager, history)
}

// secretValues returns the keys of a Secret that others wrote. It may be their only copy.
func secretValues(live *unstructured.Unstructured, owners fields.Owners) []string {
	if !release.RefOf(live).IsCore("Secret") {
		return nil
	}
	return keyNames(owners.ForeignValues())
}

func keyNames(keys []fields.Key) []string {
	var names []string
	for _, key := range keys {
		names = append(names, key.Name)
	}
	return names
}

// keptByPolicy reads the live object, so that annotating it just before an uninstall works as it does with Helm.
func keptByPolicy(u *unstructured.Unstructured) bool {
	return u.GetAnnotations()["helm.sh/resource-policy"] == "keep"
}
