package plan

import (
	"slices"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// suspectSource blocks a run whose source is probably the wrong one, or was given the wrong name.
// A rollback and a controller have theirs from a record or a catalog.
func (d *Draft) suspectSource() {
	if !d.by.Revised || d.plan.Operation == record.Rollback || d.by.Manager != nil || d.target.Findings.Err() != nil {
		return
	}
	id := d.plan.Install.String()
	switch going := d.unrelatedPast(); {
	case d.by.OnlyCRDs && d.by.Origin.Format == release.FormatBundle && len(d.by.had) > 0:
		// An operator may give up its last CRD, which then stays.
	case !slices.ContainsFunc(d.target.Given.Components, func(c release.Component) bool { return len(c.Objects)+len(c.Hooks) > 0 }):
		d.note(SourceSuspect.On(id, "the source gives no object").
			WithFix("Check the source and its values. To remove an install, uninstall it.").Or("If this is meant, add %s.", SourceSuspect.Allow("")))
	case len(going) > 0:
		d.note(SourceSuspect.On(id, "the source keeps nothing of what is installed under this name, so all of it would go: %s", prose.Some(going, 3)).
			WithFix("If it is another product, give it a name of its own with %s.", remedy.Name).Or("If it does replace all that, add %s.", SourceSuspect.Allow("")))
	}
	if twins := d.twins(); len(twins) > 0 {
		d.note(InstalledTwice.On(id, "this stack is installed already as %s, with the same objects", names(twins)).
			WithFix("To change that install, add: %s %s", remedy.Namespace.Is(twins[0].Namespace), remedy.Name.Is(twins[0].Name)))
	}
}

// unrelatedPast returns the objects that leave, if the new render has nothing in common with the last.
// A bundle, Istio and the guard are known by their package.
func (d *Draft) unrelatedPast() []string {
	if slices.Contains([]release.Format{release.FormatBundle, release.FormatIstio, release.FormatGuard}, d.by.Origin.Format) || d.plan.Findings.Has(NameTaken) {
		return nil
	}
	for _, entry := range record.Merge(d.state.Record.Inventory, d.state.Found) {
		if !entry.IsNamespace() && !entry.Hook && d.find(entry.Ref) != nil {
			return nil
		}
	}
	var going []string
	for _, l := range d.leaving {
		if l.early {
			// It hands its port or its volume to a successor.
			return nil
		}
		if !l.IsNamespace() && !l.Unmarked {
			going = append(going, l.String())
		}
	}
	return going
}

// twins returns the installs of the same stack whose objects this run would newly share: any in a namespace, or all.
func (d *Draft) twins() []release.ID {
	if d.by.Origin.Format != release.FormatStack {
		return nil
	}
	var twins []release.ID
	namespaced, own := false, false
	for o := range d.objects {
		switch {
		case o.IsNamespace() || o.IsCRD():
		case o.write.Action == Share && release.MarkOf(o.live).Package == d.by.Package:
			twins, namespaced = release.MarkOf(o.live).Owners, namespaced || o.Namespace != ""
		default:
			own = true
		}
	}
	if own && !namespaced {
		return nil
	}
	return twins
}
