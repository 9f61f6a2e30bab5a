package ops

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/helmrecord"
)

// guardHelm has a request refuse to take objects from a Helm release that would live on, unless it is among the adopted.
func (c *Cluster) guardHelm(request engine.Request, o Options, adopted []release.ID) engine.Request {
	request.Check = func(ctx context.Context, plans []*plan.Plan) (finding.List, error) {
		var found finding.List
		asked := slices.Clone(adopted)
		for _, p := range plans {
			for _, change := range p.Changes {
				live := p.Live[change.Ref]
				if change.Action != plan.Adopt || live == nil || !o.Adopt {
					continue
				}
				if id, deletes := helmrecord.Owner(live); deletes && !slices.Contains(asked, id) {
					asked = append(asked, id)
					remains, err := helmrecord.Remains(ctx, c.kube, id, change.Ref)
					if err != nil {
						return nil, err
					}
					found = append(found, remains...)
				}
			}
		}
		return found, nil
	}
	return request
}

// holdsBackPruning reports whether a run that did not wait has held back the deletion of an object that only Helm's record lists.
func holdsBackPruning(change *engine.Change, held finding.List) bool {
	for _, p := range change.Plans {
		for _, row := range p.Changes {
			live := p.Live[row.Ref]
			if row.Action == plan.Delete && live != nil && !release.MarkOf(live).OwnedBy(p.Install) &&
				slices.ContainsFunc(held, func(f finding.Finding) bool { return f.Object == row.String() }) {
				return true
			}
		}
	}
	return false
}

// archiveHelmAfter has Helm forget the releases that a plan adopts, once their objects are the install's.
func (c *Cluster) archiveHelmAfter(p *Plan, adopted []release.ID) {
	p.after(func(ctx context.Context, result *Result) error {
		if holdsBackPruning(p.change, result.Findings) {
			// Only Helm's records say what is still to be pruned.
			return nil
		}
		for _, id := range adopted {
			archived, err := helmrecord.Archive(ctx, c.kube, id)
			if err != nil {
				return remedy.Add(err, "Until this command is run again, `helm uninstall` would still delete the objects")
			}
			if archived > 0 {
				c.notify("Archived Helm's records of %s; Helm no longer knows the release.", id)
			}
		}
		return nil
	})
}

// toHelm is how the engine makes Helm releases of the charts of an install in a namespace.
func (c *Cluster) toHelm(namespace string) *engine.Helm {
	return &engine.Helm{
		Describe: func(ctx context.Context, rel *release.Release) (finding.List, error) {
			l, err := c.loader(ctx, namespace)
			if err != nil {
				return nil, err
			}
			return l.Describe(ctx, rel)
		},
		Records: func(ctx context.Context, revisions []release.HelmRevision) ([]*unstructured.Unstructured, finding.List, error) {
			return helmrecord.Records(ctx, c.kube, revisions)
		},
	}
}
