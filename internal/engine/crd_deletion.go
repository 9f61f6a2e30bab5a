package engine

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/apply"
	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/observe"
	"github.com/davit-k8s/davit/internal/finding"
)

// CRDDeletion is what goes with some CRDs, besides their own objects.
type CRDDeletion struct {
	Effects  map[string]effect.Effect
	Findings finding.List
	// AtStake is what a backup must contain.
	AtStake []backup.Object
}

// CRDDeletionRequest is what the user has decided about a deletion of CRDs that is no install's.
type CRDDeletionRequest struct {
	Waivers finding.Waivers
	BacksUp bool
}

// JudgeCRDDeletion works out the effect of deleting CRDs, for a plan.
func (e *Engine) JudgeCRDDeletion(ctx context.Context, request CRDDeletionRequest, crds ...*versions.CRD) (CRDDeletion, error) {
	return e.judgeCRDs(ctx, request, effect.Everything, crds)
}

// CRDGate returns what must be called before each write of that deletion. It judges the effect
// again, and adds what goes along to the backup, which may be nil.
func (e *Engine) CRDGate(request CRDDeletionRequest, saved *backup.Saved, crds ...*versions.CRD) func(context.Context) error {
	return func(ctx context.Context) error {
		deletion, err := e.judgeCRDs(ctx, request, effect.Data, crds)
		if err != nil {
			return err
		}
		if blocking := deletion.Findings.Waive(request.Waivers, saved != nil).Blocking(); len(blocking) > 0 {
			return &apply.ChangedError{Findings: blocking}
		}
		if saved == nil || len(deletion.AtStake) == 0 {
			return nil
		}
		return saved.Include(ctx, e.client, deletion.AtStake...)
	}
}

func (e *Engine) judgeCRDs(ctx context.Context, request CRDDeletionRequest, breadth effect.Breadth, crds []*versions.CRD) (CRDDeletion, error) {
	if request.BacksUp {
		breadth = effect.Saved
	}
	deletion := CRDDeletion{Effects: map[string]effect.Effect{}}
	// The objects of a terminating CRD are past saving.
	crds = slices.DeleteFunc(slices.Clone(crds), versions.IsTerminating)
	if len(crds) == 0 {
		return deletion, nil
	}
	graph, err := observe.Graph(ctx, e.client, effect.Scope{Breadth: breadth})
	if err != nil {
		return deletion, err
	}
	var doomed []types.UID
	for _, crd := range crds {
		doomed = append(doomed, crd.UID)
	}
	for _, crd := range crds {
		live, err := versions.ToUnstructured(crd)
		if err != nil {
			return deletion, err
		}
		along := effect.Of(effect.Write{Live: live, Deletes: true}, graph, doomed)
		deletion.Effects[crd.Name], deletion.Findings = along, append(deletion.Findings, along.Findings()...)
		for _, object := range along.Unique() {
			deletion.AtStake = append(deletion.AtStake, backup.Object{Resource: object.Resource, Namespace: object.Namespace, Name: object.Name})
		}
	}
	return deletion, nil
}
