package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/release"
)

// PlanUninstall plans to remove installs, one after the other. If a record is
// lost, the objects are found by their marks. Leftovers and DeleteCRDs are the
// last one's to deal with, so that each CRD is judged and backed up once.
func (e *Engine) PlanUninstall(ctx context.Context, request Request, ids ...release.ID) (*Change, error) {
	plans := make([]*plan.Plan, len(ids))
	for i, id := range ids {
		options := request.Options
		if options.Preceding = ids[:i]; i < len(ids)-1 {
			options.Leftovers, options.DeleteCRDs, options.Backup = nil, false, ""
		}
		var err error
		if plans[i], err = e.planRemoval(ctx, options, id); err != nil {
			return nil, err
		}
	}
	return newChange(request, plans...), nil
}

func (e *Engine) planRemoval(ctx context.Context, options plan.Options, id release.ID) (*plan.Plan, error) {
	state, err := e.begin(ctx, id, nil)
	if err != nil {
		return nil, err
	}
	if options.Account, err = e.ifPresent(ctx, options.Account); err != nil {
		return nil, err
	}
	var target *plan.Target
	var places []plan.Place
	if latest := state.Record.Latest(); latest == nil {
		if err := e.rebuild(ctx, &state); err != nil {
			return nil, err
		}
		// A run killed after it removed the record leaves only its lock.
		if len(state.Found) == 0 && len(options.Leftovers) == 0 && !e.Locked(ctx, id) {
			return nil, notInstalled(id)
		}
	} else if rel, err := e.records.Release(ctx, id, latest); err == nil {
		target = plan.NewTarget(rel, state.Cluster, nil)
		places = target.Places()
	} else if !errors.Is(err, record.ErrDamaged) {
		return nil, err
	}
	if err := e.read(ctx, &state, places, options.Leftovers); err != nil {
		return nil, err
	}
	all, _, err := e.records.List(ctx)
	if err != nil {
		return nil, err
	}
	state.Others = slices.DeleteFunc(all, func(r *record.Record) bool { return r.Install == id || slices.Contains(options.Preceding, r.Install) })
	draft, err := e.informed(ctx, state, func(state plan.State) (*plan.Draft, error) { return plan.NewUninstall(target, state, options), nil })
	if err != nil {
		return nil, err
	}
	return e.finish(ctx, draft)
}
