package observe

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

// scans bounds the CRDs that are scanned at once: each holds a page of objects.
const scans = 4

// Ask answers a draft's questions. writer is the identity that would make the writes.
func Ask(ctx context.Context, client, writer *kube.Client, cluster *release.Cluster, q plan.Questions) (plan.Answers, error) {
	answers := plan.Answers{Verdicts: map[release.Ref]plan.Verdict{}, CRDs: map[string]plan.CRDFacts{}}
	var mu sync.Mutex
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(scans + 1)
	group.Go(func() error {
		return kube.EachOf(groupCtx, kube.Burst, q.DryRuns, func(ctx context.Context, run plan.DryRun) error {
			as := writer
			if run.Privileged {
				as = client
			}
			verdict := dryRun(ctx, as, run)
			mu.Lock()
			defer mu.Unlock()
			answers.Verdicts[run.Ref] = verdict
			return ctx.Err()
		})
	})
	askCRD := func(name string, ask func() (plan.CRDFacts, error)) {
		group.Go(func() error {
			facts, err := ask()
			if err != nil {
				return fmt.Errorf("check the objects of CRD %s: %w", name, err)
			}
			mu.Lock()
			defer mu.Unlock()
			answers.CRDs[name] = facts
			return nil
		})
	}
	for _, change := range q.CRDs {
		askCRD(change.Live.Name, func() (plan.CRDFacts, error) { return changeFacts(groupCtx, client, change) })
	}
	for _, leaving := range q.Leaving {
		askCRD(leaving.Name, func() (plan.CRDFacts, error) { return leavingFacts(groupCtx, client, leaving) })
	}
	if err := group.Wait(); err != nil {
		return plan.Answers{}, err
	}

	doomed := slices.Clone(q.Doomed)
	for ref, verdict := range answers.Verdicts {
		if verdict.Immutable {
			doomed = append(doomed, ref)
		}
	}
	var err error
	answers.Volumes, answers.Findings, err = volumesNear(ctx, client, cluster, doomed)
	return answers, err
}
