package engine

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/crd/dependents"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/release"
)

// Dependents is dependents.Find, with the installs whose latest revision has objects of the CRDs.
func (e *Engine) Dependents(ctx context.Context, crds ...*versions.CRD) (*dependents.Found, error) {
	found, err := dependents.Find(ctx, e.client, crds...)
	if err != nil {
		return nil, err
	}
	records, _, err := e.records.List(ctx)
	if apierrors.IsForbidden(err) {
		found.Unseen = append(found.Unseen, "installs")
	} else if err != nil {
		return nil, err
	}
	for _, r := range records {
		has := func(entry record.Entry) bool {
			return found.Has(schema.GroupKind{Group: entry.Group, Kind: entry.Kind})
		}
		if r.Latest().Status == record.Uninstalling || !slices.ContainsFunc(r.Inventory, has) {
			continue
		}
		manifests, err := e.manifests(ctx, r.Install, *r.Latest())
		if err != nil {
			return nil, err
		}
		for _, wanted := range manifests {
			found.Add(dependents.Install, release.Ref{Namespace: r.Install.Namespace, Name: r.Install.Name}, wanted[0].GroupVersionKind())
		}
	}
	return found, nil
}

func (e *Engine) judgeDependents(ctx context.Context, q *plan.Dependents) (facts plan.DependentFacts, _ error) {
	if q == nil {
		return facts, nil
	}
	var crds []*versions.CRD
	for _, change := range q.Changes {
		crds = append(crds, change.Next)
	}
	for _, conversion := range q.Converted {
		crds = append(crds, conversion.Next)
	}
	found, err := e.Dependents(ctx, crds...)
	if err != nil {
		return facts, err
	}
	found.List = slices.DeleteFunc(found.List, q.Own)
	for _, change := range q.Changes {
		findings, repairs := found.Judge(ctx, change, q.Consent)
		facts.Findings, facts.Repairs = append(facts.Findings, findings...), append(facts.Repairs, repairs...)
	}
	for _, conversion := range q.Converted {
		facts.Findings = append(facts.Findings, found.OldForm(conversion)...)
	}
	return facts, nil
}
