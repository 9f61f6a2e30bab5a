package plan

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// Many packages list a Namespace that they only need to exist, so each has just the labels and annotations that it sets.

// joinNamespace adds to a Namespace unasked. Changing a value that is there, such as a pod security level, needs --adopt.
func (c *Claim) joinNamespace(live *unstructured.Unstructured, was release.Mark) terms {
	changes := fields.Diff(live, c.Owners(live).Merge(c.Manifest, c.Policy).Object)
	var overwritten []string
	for _, change := range changes {
		if change.From != nil && change.To != nil {
			overwritten = append(overwritten, change.Path)
		}
	}
	if len(was.Others(c.By.ID)) > 0 {
		return c.shareNamespace(was, len(changes) > 0, overwritten)
	}
	t := terms{Write: Write{Action: Adopt}}
	if len(overwritten) > 0 && (was.LeftBy == "" || was.Package != c.By.Package) {
		t = c.adopt(live, "exists with another value in "+prose.Some(overwritten, 3))
	}
	if was.LeftBy != "" {
		t.Note = "left by " + was.LeftBy
	}
	return t
}

func (c *Claim) shareNamespace(was release.Mark, changes bool, overwritten []string) terms {
	t := terms{sharers: was.Others(c.By.ID), defers: !changes}
	owned := was.OwnedBy(c.By.ID)
	if !owned && (len(c.Manifest.GetLabels())+len(c.Manifest.GetAnnotations()) > 0 || was.Package == c.By.Package) {
		t.Action, t.Note = Share, "with "+names(t.sharers)
	}
	mayRemove := owned && c.By.Revised
	if was.Hash == c.hash || len(overwritten) == 0 && !mayRemove {
		return t
	}
	t.Lack.Priors = mayRemove && c.By.Priors == nil
	for _, id := range t.sharers {
		other, known := c.By.Sharers[id]
		if !known || other.Info != nil && !other.Read {
			t.Lack.Sharers = append(t.Lack.Sharers, id)
			continue
		}
		disputed, pkg := overwritten, was.Package
		if theirs := other.Manifests[c.Ref]; len(theirs) > 0 {
			disputed, pkg = nil, other.Info.Package
			for _, difference := range fields.Diff(c.Manifest, theirs[0]) {
				if difference.From != nil && difference.To != nil {
					disputed = append(disputed, difference.Path)
				}
			}
		}
		if len(disputed) > 0 {
			t.Findings = append(t.Findings, c.differs(id, pkg, disputed))
		}
	}
	return t
}

// namespaceHistory lets a label leave a shared Namespace only if no other install is known to want it.
func (c *Claim) namespaceHistory(mark release.Mark) fields.History {
	history := fields.History{Foreign: true}
	others := mark.Others(c.By.ID)
	if !mark.OwnedBy(c.By.ID) || slices.ContainsFunc(others, func(id release.ID) bool { return c.By.Sharers[id].Manifests == nil }) {
		return history
	}
	for _, prior := range c.By.Priors[c.Ref] {
		labels, annotations := prior.GetLabels(), prior.GetAnnotations()
		for _, id := range others {
			for _, theirs := range c.By.Sharers[id].Manifests[c.Ref] {
				maps.DeleteFunc(labels, func(key, value string) bool { return theirs.GetLabels()[key] == value })
				maps.DeleteFunc(annotations, func(key, value string) bool { return theirs.GetAnnotations()[key] == value })
			}
		}
		own := &unstructured.Unstructured{}
		own.SetLabels(labels)
		own.SetAnnotations(annotations)
		history.Priors = append(history.Priors, own)
	}
	return history
}

// asCreated returns a namespace with the labels that it is created with. A chart's gets the label
// "name", as from Helm's --create-namespace, because network policies and webhooks select by it.
// The label is no part of the Release, whose digest would otherwise differ from those in older records.
func asCreated(namespace release.Namespace, rel *release.Release) release.Namespace {
	if slices.ContainsFunc(rel.Components, func(c release.Component) bool {
		return c.Chart != nil && c.Chart.Release.Namespace == namespace.Name
	}) {
		labels := map[string]string{"name": namespace.Name}
		maps.Copy(labels, namespace.Labels)
		namespace.Labels = labels
	}
	return namespace
}
