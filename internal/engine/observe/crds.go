package observe

import (
	"context"
	"errors"
	"time"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/usage"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
)

func changeFacts(ctx context.Context, scanner migrate.Scanner, change plan.CRDChange) (facts plan.CRDFacts, err error) {
	client := scanner.Client
	live, next := change.Live, change.Next
	facts.Objects, scanner.Converts = -1, change.Rules != nil
	if facts.Findings, err = scan(ctx, scanner, live, next); err != nil {
		return facts, err
	}
	dropped := versions.Dropped(live, next)
	if change.Rules != nil && !facts.Findings.Has(check.ObjectsUnreadable) {
		if facts.Preview, err = scanner.Preview(ctx, change.Rules); err != nil {
			return facts, err
		}
	}
	if !change.MustMigrate() && !change.MovesStorage() && len(dropped) == 0 && facts.Preview.Changed == 0 {
		return facts, nil
	}
	facts.Objects = count(ctx, client, live)
	if versions.HasWebhook(live) && facts.Objects != 0 {
		_, err := objects.Probe(ctx, client, live, versions.Served(live)...)
		if _, failing := errors.AsType[*objects.ConversionError](err); err != nil && !failing {
			return facts, err
		}
		facts.Converts = err == nil
	}
	if change.MustMigrate() && (versions.HasWebhook(live) || versions.HasWebhook(next)) {
		relabelled := change.Relabelled()
		if facts.Relabelled, err = scan(ctx, scanner, relabelled.Live, relabelled.Next); err != nil {
			return facts, err
		}
	}
	if facts.Objects <= 0 {
		return facts, nil
	}
	if change.MustMigrate() || facts.Preview.Changed > 0 {
		if facts.Migration, err = migrate.Sample(ctx, client, live, versions.Readable(live)); err != nil {
			return facts, err
		}
	}
	if len(dropped) > 0 {
		writers, err := usage.Writers(ctx, client, live)
		if err != nil {
			return facts, err
		}
		// The old operator is one of them, and is about to be replaced.
		for _, f := range usage.RecentWriters(live, writers, time.Now().Add(-usage.DefaultSince), dropped...) {
			facts.Migration = append(facts.Migration, f.As(finding.Warning).WithFix("Afterwards, move that client to %s.", versions.Storage(next)))
		}
	}
	return facts, nil
}

// scan is migrate.Scan for a run, which itself stores the defaults that change.
func scan(ctx context.Context, scanner migrate.Scanner, live, next *versions.CRD) (finding.List, error) {
	found, err := scanner.Scan(ctx, live, next)
	for i, f := range found {
		if f.Code == migrate.DefaultNotStored {
			found[i] = f.As(finding.Note).WithFix("This run does that. To give an object the new default, remove the field from it afterwards.")
		}
	}
	return found, err
}

func leavingFacts(ctx context.Context, client *kube.Client, leaving plan.LeavingCRD) (plan.CRDFacts, error) {
	facts := plan.CRDFacts{Objects: count(ctx, client, leaving.CRD)}
	if !leaving.Detaching {
		return facts, ctx.Err()
	}
	detachment, err := (&migrate.Migrator{Client: client}).PlanDetach(ctx, leaving.CRD)
	if err != nil {
		return facts, err
	}
	facts.Findings, facts.Detachable = detachment.Findings, len(detachment.Steps) > 0
	return facts, nil
}

// count returns -1 where a dead webhook or a missing right hides the objects.
func count(ctx context.Context, client *kube.Client, crd *versions.CRD) int {
	n, err := objects.Count(ctx, client, crd)
	if err != nil {
		return -1
	}
	return n
}
