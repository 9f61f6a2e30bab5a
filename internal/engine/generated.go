package engine

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/observe"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// keepGenerated gives the Release of a rollback the generated values that are in use now.
func (e *Engine) keepGenerated(ctx context.Context, r *record.Record, number int, rel *release.Release) (finding.List, error) {
	if !rel.Origin.Format.HasCharts() {
		return nil, nil
	}
	hasStores := len(generated.Stores(rel)) > 0
	// A value that was replaced since may be in no place now.
	for _, revision := range r.Revisions[:len(r.Revisions)-1] {
		if revision.Number <= number || revision.Status == record.Failed || !hasStores {
			continue
		}
		if between, err := e.records.Release(ctx, r.Install, &revision); err == nil {
			generated.Restore(rel, between, false, nil)
		} else if !errors.Is(err, record.ErrDamaged) {
			return nil, err
		}
	}
	latest, err := e.records.Release(ctx, r.Install, r.Latest())
	if errors.Is(err, record.ErrDamaged) {
		latest = rel
	} else if err != nil {
		return nil, err
	}
	live, err := e.placesOf(ctx, rel)
	if err != nil {
		return nil, err
	}
	if number == r.Latest().Number && !generated.Edited(rel, live) {
		return nil, nil
	}
	failed := r.Latest().Status != record.Deployed
	var found finding.List
	if outdated := generated.Outdated(latest, live); len(outdated) > 0 && !failed {
		var paths []string
		for _, at := range outdated {
			paths = append(paths, at.Path)
		}
		found = append(found, plan.GeneratedValueOutdated.On(outdated[0].Object.String(), "someone has edited a generated value, and a rollback cannot make %s from it again", prose.Some(slices.Compact(paths), 5)).
			WithFix("Afterwards, run: %s", r.Install.Command("upgrade")))
	}
	generated.Restore(rel, latest, failed, live)
	// An object that has left the install may have been edited since. Only the earlier revision says where its values stand.
	if generated.Edited(&release.Release{GeneratedValues: generated.Departed(rel, latest)}, live) {
		recorded, err := e.records.Release(ctx, r.Install, r.Revision(number))
		if err != nil {
			return nil, err
		}
		recorded.GeneratedValues = generated.Departed(recorded, latest)
		generated.KeepEdits(rel, recorded, live)
	}
	for _, gen := range rel.GeneratedValues {
		for _, at := range gen.Places {
			if at.Stale {
				found = append(found, plan.GeneratedHashStale.On(at.Object.String(), "%s is made from a generated value that has changed since revision %d, and from settings that go back", at.Path, number).
					WithFix("Go back with davit install, and that revision's source and values.").Or("Or add %s, and then run that.", plan.GeneratedHashStale.Allow(at.Object.String())))
			}
		}
	}
	rel.Concealed = generated.Exposed(latest, rel)
	return found, nil
}

// placesOf reads the objects that store a Release's generated values, by the names that are recorded with those values.
func (e *Engine) placesOf(ctx context.Context, rel *release.Release) (map[release.Ref]*unstructured.Unstructured, error) {
	cluster, err := e.client.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	named := map[release.Ref]release.Ref{}
	var refs []release.Ref
	for _, gen := range generated.ValuesOf(rel) {
		for _, place := range gen.Places {
			ref := place.Object
			if api, served := cluster.Find(ref.GroupKind()); served && !api.Namespaced {
				ref.Namespace = ""
			}
			if named[place.Object] = ref; !slices.Contains(refs, ref) {
				refs = append(refs, ref)
			}
		}
	}
	state := plan.State{Cluster: cluster, Record: &record.Record{}, Live: map[release.Ref]*unstructured.Unstructured{}}
	if err := observe.Read(ctx, e.client, state, plan.Locate(cluster, refs...)); err != nil {
		return nil, err
	}
	live := map[release.Ref]*unstructured.Unstructured{}
	for name, ref := range named {
		live[name] = state.Live[ref]
	}
	return live, nil
}

// valueStores returns the Secrets and ConfigMaps in which the revisions that may be in force have generated values.
func (e *Engine) valueStores(ctx context.Context, r *record.Record) (*plan.ValueStores, error) {
	stores := &plan.ValueStores{Unknown: r.Latest() == nil}
	for _, revision := range r.InForce() {
		switch rel, err := e.records.Release(ctx, r.Install, &revision); {
		case errors.Is(err, record.ErrDamaged):
			stores.Unknown = true
		case err != nil:
			return nil, err
		default:
			stores.Refs, stores.GeneratedValues = append(stores.Refs, generated.Stores(rel)...), generated.ValuesOf(rel)
			stores.Manifests = generated.Objects(rel)
		}
	}
	return stores, nil
}

// RepeatedValues returns each group of an install's generated keys that should differ and have the same value.
func (e *Engine) RepeatedValues(ctx context.Context, r *record.Record) ([][]release.Place, error) {
	if !r.Latest().Info.Origin.Format.HasCharts() {
		return nil, nil
	}
	latest, err := e.records.Release(ctx, r.Install, r.Latest())
	if err != nil || len(generated.Stores(latest)) == 0 {
		return nil, err
	}
	var history []*release.Release
	// A record of format 1 does not say which places share a generated value. Its history does.
	for i := 0; len(latest.GeneratedValues) == 0 && i < len(r.Revisions)-1; i++ {
		if rel, err := e.records.Release(ctx, r.Install, &r.Revisions[i]); err == nil {
			history = append(history, rel)
		} else if !errors.Is(err, record.ErrDamaged) {
			return nil, err
		}
	}
	live, err := e.placesOf(ctx, latest)
	if err != nil {
		return nil, err
	}
	return generated.Repeats(append(history, latest), live), nil
}
