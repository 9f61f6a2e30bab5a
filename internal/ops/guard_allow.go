package ops

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/consent"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/removal"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine"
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
		var deleted []*versions.CRD
		for _, crd := range crds {
			if codes[crd.Name], err = consentedCodes(crd, o.Waivers); err != nil {
				return nil, err
			}
			change := row(ActionAllow, release.CRDRef(crd.Name), prose.Some(codes[crd.Name], len(guard.Codes())))
			if count, err := objects.Count(ctx, c.kube, crd); err == nil {
				change.Objects = &count
			}
			if slices.Contains(codes[crd.Name], removal.CRDHasObjects) && change.Objects != nil {
				deleted = append(deleted, crd)
			}
			if o.Backup == "" && needsBackup(ctx, c.kube, crd, codes[crd.Name], change.Objects) {
				missing := finding.BackupRequired.On(change.String(), "a consent can lose stored data").WithFix("Add %s.", remedy.Backup.Is("FILE"))
				if change.Objects == nil {
					missing = missing.Or("If the objects cannot be read, give them up with %s.", check.ObjectsUnreadable.Allow(""))
				}
				work.findings = append(work.findings, missing)
			}
			work.changes, identity = append(work.changes, change), append(identity, crd.UID, change)
		}
		// Those waivers are for the guard's findings, and not for this plan's.
		o.Waivers = slices.DeleteFunc(slices.Clone(o.Waivers), func(w finding.Waiver) bool { return slices.Contains(guard.Codes(), w.Code) })
		work.identity, work.run = identity, func(ctx context.Context, _ *backup.Saved) (finding.List, error) {
			return nil, kube.Each(ctx, crds, func(ctx context.Context, crd *versions.CRD) error {
				return consent.Give(ctx, c.kube, consent.New(crd, consent.Lifetime, codes[crd.Name]...))
			})
		}
		if work, err = c.withWhatGoesAlong(ctx, work, deleted, o); err != nil {
			return nil, err
		}
		return c.planProcedure(work, o), nil
	})
}

// withWhatGoesAlong has a consent judge and save what the deletion of some CRDs would take with it.
func (c *Cluster) withWhatGoesAlong(ctx context.Context, work procedure, deleted []*versions.CRD, o Options) (procedure, error) {
	request := engine.CRDDeletionRequest{Waivers: o.Waivers, BacksUp: o.Backup != ""}
	along, err := c.engine.JudgeCRDDeletion(ctx, request, deleted...)
	if work.findings = append(work.findings, along.Findings...); o.Backup == "" && len(along.AtStake) > 0 && !work.findings.Has(finding.BackupRequired) {
		work.findings = append(work.findings, finding.BackupRequired.On("", "the deletion would take other objects along").WithFix("Add %s.", remedy.Backup.Is("FILE")))
	}
	for i, change := range work.changes {
		work.changes[i].Note = strings.Join(append([]string{change.Note}, along.Effects[change.Name].Notes()...), "; ")
	}
	give := work.run
	work.run = func(ctx context.Context, saved *backup.Saved) (finding.List, error) {
		if err := c.engine.CRDGate(request, saved, deleted...)(ctx); err != nil {
			return nil, err
		}
		if len(along.AtStake) > 0 {
			c.notify("Saved %s that would go along.", prose.Count(len(along.AtStake), "more object"))
		}
		return give(ctx, saved)
	}
	return work, err
}

// needsBackup is false of a CRD with no objects, and of one whose objects are given up because some served version cannot show them.
func needsBackup(ctx context.Context, c *kube.Client, crd *versions.CRD, codes []finding.Code, count *int) bool {
	switch {
	case count == nil:
		return guard.NeedsBackup(codes)
	case *count == 0 || guard.NeedsBackup(codes):
		return *count > 0
	}
	_, err := objects.Probe(ctx, c, crd, versions.Served(crd)...)
	return err == nil && !slices.ContainsFunc(versions.Stored(crd), func(name string) bool { return !versions.Serves(crd, name) })
}

func consentedCodes(crd *versions.CRD, waivers finding.Waivers) ([]finding.Code, error) {
	codes := slices.DeleteFunc(guard.Codes(), func(code finding.Code) bool { return !waivers.Cover(code.On(release.CRDRef(crd.Name).String(), "")) })
	if len(codes) == 0 {
		return nil, RequestError{remedy.Add(fmt.Errorf("nothing is allowed for %s", crd.Name),
			"Give %s the code of the guard's refusal, which is one of %s. Any object after it must be the CRD.", remedy.Allow, prose.Some(guard.Codes(), len(guard.Codes())))}
	}
	return codes, nil
}
