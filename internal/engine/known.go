package engine

import (
	"context"
	"errors"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/engine/observe"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/release"
)

// informed makes a draft again until it lacks nothing. Most lack nothing the first time.
func (e *Engine) informed(ctx context.Context, state plan.State, build func(plan.State) (*plan.Draft, error)) (*plan.Draft, error) {
	for {
		draft, err := build(state)
		if err != nil || !draft.Lacks().Any() {
			return draft, err
		}
		if state.Known, err = e.recall(ctx, state.Record, state.Known, draft.Lacks()); err != nil {
			return nil, err
		}
	}
}

// recall returns what is known, with what was lacking.
func (e *Engine) recall(ctx context.Context, own *record.Record, known plan.Known, lack plan.Lack) (plan.Known, error) {
	var err error
	if lack.Priors {
		if known.Priors, err = e.applied(ctx, own, own.InForce()); err != nil {
			return known, err
		}
	}
	if lack.History {
		if known.History, err = e.applied(ctx, own, own.Revisions); err != nil {
			return known, err
		}
	}
	if lack.Inventories {
		if known.Inventories, err = e.inventories(ctx, own.Install); err != nil {
			return known, err
		}
	}
	if lack.ValueStores {
		if known.ValueStores, err = e.valueStores(ctx, own); err != nil {
			return known, err
		}
	}
	if known.Claims, err = observe.ListClaims(ctx, e.client, known.Claims, lack.Claims); err != nil {
		return known, err
	}
	sharers := map[release.ID]plan.Sharer{}
	maps.Copy(sharers, known.Sharers)
	for _, id := range lack.Sharers {
		_, again := sharers[id]
		if sharers[id], err = e.sharer(ctx, id, again); err != nil {
			return known, err
		}
	}
	autoscalers := map[string]plan.Autoscalers{}
	maps.Copy(autoscalers, known.Autoscalers)
	for _, namespace := range lack.Autoscalers {
		if autoscalers[namespace], err = observe.Autoscalers(ctx, e.client, namespace); err != nil {
			return known, err
		}
	}
	users := map[plan.UserScope]plan.Users{}
	maps.Copy(users, known.Users)
	for _, scope := range lack.Users {
		if users[scope], err = observe.Users(ctx, e.client, scope); err != nil {
			return known, err
		}
	}
	known.Sharers, known.Autoscalers, known.Users = sharers, autoscalers, users
	return known, nil
}

// applied leaves out what was recorded as it was found, which has others' fields too and is no manifest.
func (e *Engine) applied(ctx context.Context, own *record.Record, revisions []record.Revision) (plan.Manifests, error) {
	return e.manifests(ctx, own.Install, slices.DeleteFunc(slices.Clone(revisions), func(rev record.Revision) bool { return rev.Info.AsFound })...)
}

// inventories returns the installs that list each object, apart from one.
func (e *Engine) inventories(ctx context.Context, but release.ID) (map[release.Ref][]release.ID, error) {
	records, _, err := e.records.List(ctx)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	listed := map[release.Ref][]release.ID{}
	for _, r := range records {
		if latest := r.Latest(); r.Install == but || latest == nil || latest.Status == record.Uninstalling {
			continue
		}
		for _, entry := range r.Inventory {
			if !entry.Hook {
				listed[entry.Ref] = append(listed[entry.Ref], r.Install)
			}
		}
	}
	return listed, nil
}

func (e *Engine) sharer(ctx context.Context, id release.ID, withManifests bool) (plan.Sharer, error) {
	sharer := plan.Sharer{Read: withManifests}
	r, err := e.records.Get(ctx, id)
	switch {
	case apierrors.IsForbidden(err) || errors.Is(err, record.ErrDamaged) || err == nil && r.Latest() == nil:
		return sharer, nil
	case err != nil:
		return sharer, err
	}
	if sharer.Info = &r.Latest().Info; withManifests {
		if sharer.Manifests, err = e.manifests(ctx, id, *r.Latest()); len(sharer.Manifests) == 0 {
			sharer.Manifests = nil
		}
	}
	return sharer, err
}

// manifests passes over a revision that is damaged, since installing again is what repairs a record.
func (e *Engine) manifests(ctx context.Context, id release.ID, revisions ...record.Revision) (plan.Manifests, error) {
	var releases []*release.Release
	for _, revision := range revisions {
		switch rel, err := e.records.Release(ctx, id, &revision); {
		case err == nil:
			releases = append(releases, rel)
		case !errors.Is(err, record.ErrDamaged):
			return nil, err
		}
	}
	cluster, err := e.client.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	return plan.ManifestsOf(cluster, releases...), nil
}
