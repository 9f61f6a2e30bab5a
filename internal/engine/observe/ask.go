package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

// scans bounds the CRDs and the namespaces that are scanned at once: each keeps a page of objects in memory.
const scans = 4

// Ask answers a draft's questions. writer is the identity that would make the writes.
func Ask(ctx context.Context, client, writer *kube.Client, q plan.Questions) (plan.Answers, error) {
	answers := plan.Answers{
		Verdicts: map[release.Ref]plan.Verdict{}, CRDs: map[string]plan.CRDFacts{}, Hidden: map[release.Ref]plan.Hidden{},
		Graphs: map[string]effect.Graph{}, Claims: map[release.Ref][]plan.ClaimFacts{}, Orphans: map[plan.Orphans][]metav1.PartialObjectMetadata{},
	}
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(scans + 1)
	group.Go(func() error {
		return kube.EachOf(ctx, kube.Burst, q.DryRuns, func(ctx context.Context, run plan.DryRun) error {
			as := writer
			if run.Privileged {
				as = client
			}
			return store(&mu, answers.Verdicts, run.Ref, dryRun(ctx, as, run), ctx.Err())
		})
	})
	askCRD := func(name string, ask func() (plan.CRDFacts, error)) {
		group.Go(func() error {
			facts, err := ask()
			if err != nil {
				return fmt.Errorf("check the objects of CRD %s: %w", name, err)
			}
			return store(&mu, answers.CRDs, name, facts, nil)
		})
	}
	for _, change := range q.CRDs {
		askCRD(change.Live.Name, func() (plan.CRDFacts, error) {
			return changeFacts(ctx, migrate.Scanner{Client: client, Outcome: q.Outcome}, change)
		})
	}
	for _, leaving := range q.Leaving {
		askCRD(leaving.Name, func() (plan.CRDFacts, error) { return leavingFacts(ctx, client, leaving) })
	}
	for _, view := range q.Views {
		group.Go(func() error {
			hidden, err := Hidden(ctx, client, view)
			return store(&mu, answers.Hidden, view.Ref, hidden, err)
		})
	}
	for _, namespace := range slices.Sorted(maps.Keys(q.Scopes)) {
		group.Go(func() error {
			graph, err := Graph(ctx, client, q.Scopes[namespace])
			return store(&mu, answers.Graphs, namespace, graph, err)
		})
	}
	for _, remade := range q.Remade {
		group.Go(func() error {
			claims, err := claimsOf(ctx, client, writer, remade)
			return store(&mu, answers.Claims, release.RefOf(remade.Live), claims, err)
		})
	}
	for _, question := range q.Orphans {
		group.Go(func() error {
			found, err := orphans(ctx, client, question)
			return store(&mu, answers.Orphans, question, found, err)
		})
	}
	return answers, group.Wait()
}

// store files an answer, and hands its error on.
func store[K comparable, V any](mu *sync.Mutex, answers map[K]V, key K, answer V, err error) error {
	mu.Lock()
	defer mu.Unlock()
	answers[key] = answer
	return err
}
