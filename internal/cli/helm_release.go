package cli

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/helmrecord"
)

// checkInstallName allows dots, as Helm does in the name of a release.
func checkInstallName(name string) error {
	if len(name) > validation.DNS1123LabelMaxLength || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return usagef("%q is not a valid name for an install\nUse at most 63 lower-case letters, digits, and inner hyphens and dots.", name)
	}
	return nil
}

// mindingHelm has a request refuse to take objects from a Helm release that would live on, unless it is among the adopted.
func (c *changer) mindingHelm(request engine.Request, adopted []release.ID) engine.Request {
	request.Check = func(ctx context.Context, plans []*plan.Plan) (finding.List, error) {
		var found finding.List
		asked := slices.Clone(adopted)
		for _, p := range plans {
			for _, change := range p.Changes {
				live := p.Live[change.Ref]
				if change.Action != plan.Adopt || live == nil || !c.flags.adopt {
					continue
				}
				if id, deletes := helmrecord.Owner(live); deletes && !slices.Contains(asked, id) {
					asked = append(asked, id)
					remains, err := helmrecord.Remains(ctx, c.client, id, change.Ref)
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

// holdsPruning reports whether --no-wait has held back the deletion of an object that only Helm's record lists.
func holdsPruning(change *engine.Change, held finding.List) bool {
	for _, p := range change.Plans {
		for _, row := range p.Changes {
			live := p.Live[row.Ref]
			if row.Action == plan.Delete && live != nil && !release.MarkOf(live).HeldBy(p.Install) &&
				slices.ContainsFunc(held, func(f finding.Finding) bool { return f.Object == row.String() }) {
				return true
			}
		}
	}
	return false
}
