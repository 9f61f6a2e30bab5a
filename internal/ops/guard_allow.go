package ops

import (
	"context"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/consent"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// ActionAllow gives a CRD a consent.
const ActionAllow Action = "allow"

// PlanConsent plans to let the changes that the waivers name past the guard, once the CRDs' objects are saved.
func (c *Cluster) PlanConsent(ctx context.Context, names []string, o Options) (*Plan, error) {
	return c.start(ctx, func(ctx context.Context) (*Plan, error) {
		if _, err := guard.Inspect(ctx, c.kube); err != nil {
			return nil, err
		}
		crds, err := c.liveCRDs(ctx, names)
		if err != nil {
			return nil, err
		}
		work, codes := procedure{crds: crds}, map[string][]finding.Code{}
		var identity []any
		for _, crd := range crds {
			if codes[crd.Name], err = consentedCodes(crd, o.Waivers); err != nil {
				return nil, err
			}
			change := row(ActionAllow, release.CRDRef(crd.Name), prose.Some(codes[crd.Name], len(guard.Codes())))
			if count, err := objects.Count(ctx, c.kube, crd); err == nil {
				change.Objects = &count
			}
			if o.Backup == "" && guard.NeedsBackup(codes[crd.Name]) && (change.Objects == nil || *change.Objects > 0) {
				missing := finding.BackupRequired.On(change.String(), "a consent can lose stored data").WithFix("Add %s.", remedy.Backup.Is("FILE"))
				if change.Objects == nil {
					missing = missing.Or("If the objects cannot be read, give them up with %s.", check.ObjectsUnreadable.Allow(""))
				}
				work.findings = append(work.findings, missing)
			}
			work.changes, identity = append(work.changes, change), append(identity, crd.UID, change)
		}
		work.identity, work.run = identity, func(ctx context.Context, _ *backup.Saved) (finding.List, error) {
			return nil, kube.Each(ctx, crds, func(ctx context.Context, crd *versions.CRD) error {
				return consent.Give(ctx, c.kube, consent.New(crd, consent.Lifetime, codes[crd.Name]...))
			})
		}
		// Those waivers are for the guard's findings, and not for this plan's.
		own := o
		own.Waivers = slices.DeleteFunc(slices.Clone(o.Waivers), func(w finding.Waiver) bool { return slices.Contains(guard.Codes(), w.Code) })
		return c.planProcedure(work, own), nil
	})
}

func consentedCodes(crd *versions.CRD, waivers finding.Waivers) ([]finding.Code, error) {
	codes := slices.DeleteFunc(guard.Codes(), func(code finding.Code) bool { return !waivers.Cover(code.On(release.CRDRef(crd.Name).String(), "")) })
	if len(codes) == 0 {
		return nil, RequestError{remedy.Add(fmt.Errorf("nothing is allowed for %s", crd.Name),
			"Give %s the code of the guard's refusal, which is one of %s.", remedy.Allow, prose.Some(guard.Codes(), len(guard.Codes())))}
	}
	return codes, nil
}
