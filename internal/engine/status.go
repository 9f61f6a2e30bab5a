package engine

import (
	"context"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/observe"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/ready"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// Status is how an install's latest revision stands in the cluster.
type Status struct {
	Record  *record.Record
	Release *release.Release
	plan.Standing
}

// Status compares an install with the cluster. It needs only the right to read.
func (e *Engine) Status(ctx context.Context, id release.ID) (*Status, error) {
	state, err := e.begin(ctx, id, nil)
	if err != nil {
		return nil, err
	}
	latest := state.Record.Latest()
	if latest == nil {
		return nil, notInstalled(id)
	}
	rel, err := e.records.Release(ctx, id, latest)
	if err != nil {
		return nil, err
	}
	target := plan.NewTarget(rel, state.Cluster, nil)
	if err := observe.Read(ctx, e.client, state, target.Places()); err != nil {
		return nil, err
	}
	survey, err := e.informed(ctx, state, func(state plan.State) (*plan.Draft, error) { return plan.NewSurvey(target, state) })
	if err != nil {
		return nil, err
	}
	standing := survey.Standing()
	for _, o := range standing.Objects {
		if err := e.checkPods(ctx, o, state.Live[o.Ref]); err != nil {
			return nil, err
		}
		if o.Ready && o.Pods != nil {
			missing, err := e.missingInputs(ctx, state, o.Ref)
			if err != nil {
				return nil, err
			}
			standing.Findings = append(standing.Findings, missing...)
		}
	}
	unready := slices.DeleteFunc(slices.Clone(standing.Objects), func(o *plan.ObjectStanding) bool { return o.Ready })
	passwords := sync.OnceValue(func() []string { return slices.Concat(fields.SecretValues(state.Live), generated.Exposed(rel)) })
	err = kube.Each(ctx, unready, func(ctx context.Context, o *plan.ObjectStanding) error {
		hide := fields.Quoting(state.Live[o.Ref], passwords())
		o.Message = hide(o.Message)
		for _, line := range observe.Diagnose(ctx, e.client, state.Live[o.Ref]).Details {
			o.Details = append(o.Details, hide(line))
		}
		return ctx.Err()
	})
	return &Status{Record: state.Record, Release: rel, Standing: standing}, err
}

// checkPods adds to an object's standing what only its pods can show.
func (e *Engine) checkPods(ctx context.Context, o *plan.ObjectStanding, live *unstructured.Unstructured) (err error) {
	switch {
	case o.Rerouted && o.Ready:
		var none bool
		if none, err = observe.SelectsNoPod(ctx, e.client, live); none {
			o.Ready, o.Message = false, "selects no pod, since someone has added to its selector"
		}
	case o.Pods != nil && (o.Kind == "ReplicaSet" || o.Kind == "ReplicationController"):
		o.Pods.Outdated, err = observe.OutdatedPods(ctx, e.client, live)
	}
	return err
}

// missingInputs reports the first thing that a workload's next pod would lack. It passes over what the user may not read.
func (e *Engine) missingInputs(ctx context.Context, state plan.State, workload release.Ref) (finding.List, error) {
	for _, input := range ready.InputsOf(state.Live[workload]) {
		switch err := observe.Read(ctx, e.client, state, plan.Locate(state.Cluster, input.Ref)); {
		case apierrors.IsForbidden(err):
		case err != nil:
			return nil, err
		default:
			if missing := input.Check(workload, state.Live[input.Ref]); len(missing) > 0 {
				return missing, nil
			}
		}
	}
	return nil, nil
}
