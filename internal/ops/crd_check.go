package ops

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/crd/dependents"
	"github.com/davit-k8s/davit/internal/crd/fence"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// CRDCheckRequest asks what the CRDs of a source would do to stored objects.
type CRDCheckRequest struct {
	Source
	// From, if it is set, is an older source to compare with in place of the cluster, and FromVersion its version.
	From, FromVersion string
	Waivers           finding.Waivers
	// Rules convert the stored objects first, as an upgrade with them would.
	Rules Rules
}

// CRDCheck is the verdict on some CRDs.
type CRDCheck struct {
	CRDs     []string     `json:"crds"`
	Findings finding.List `json:"findings"`
	// Conversions has a row for each CRD whose objects the rules would convert.
	Conversions []Change `json:"conversions,omitempty"`
	Problems    bool     `json:"-"`
}

// CheckCRDs writes nothing.
func (c *Client) CheckCRDs(ctx context.Context, r CRDCheckRequest) (*CRDCheck, error) {
	next, err := c.crdsOf(ctx, r.Source)
	if err != nil {
		return nil, err
	}
	verdict := &CRDCheck{CRDs: orEmpty(slices.Sorted(maps.Keys(next)))}
	var findings finding.List
	if older := r.Source; r.From == "" {
		findings, verdict.Conversions, err = c.checkAgainstCluster(ctx, next, r.Rules)
	} else {
		older.Location, older.Version = r.From, r.FromVersion
		var old map[string]*versions.CRD
		old, err = c.crdsOf(ctx, older)
		findings = check.CompareAll(old, next)
	}
	if err != nil {
		return nil, err
	}
	for i, f := range findings {
		if f.Code == check.ValueDropped {
			findings[i] = f.WithRemedy(f.Remedy.Without(remedy.Allow)).Or("Or accept the loss with %s. The upgrade itself will then ask for a backup.", f.Code.Allow(path.Base(f.Object)))
		}
	}
	verdict.Findings, verdict.Problems = excuse(findings, r.Waivers)
	return verdict, nil
}

// crdsOf returns the CRDs of a source, by name.
func (c *Client) crdsOf(ctx context.Context, s Source) (map[string]*versions.CRD, error) {
	s.NoDeps, s.OnlyCRDs, s.SkipCRDs = true, false, false
	result, err := c.load(ctx, s)
	if err != nil {
		return nil, err
	}
	// What would stop an install matters here only if it leaves nothing to check.
	if len(result.Releases) == 0 {
		return nil, &finding.Refusal{Findings: result.Findings}
	}
	crds := map[string]*versions.CRD{}
	for _, component := range result.Root().Components {
		for _, object := range component.Objects {
			if !release.RefOf(object.Manifest).IsCRD() {
				continue
			}
			crd, err := versions.FromUnstructured(object.Manifest)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", s.Location, err)
			}
			crds[crd.Name] = crd
		}
	}
	if len(crds) == 0 {
		c.notify("%s has no CRDs.", s.Location)
	}
	return crds, nil
}

func (c *Client) checkAgainstCluster(ctx context.Context, crds map[string]*versions.CRD, set Rules) (findings finding.List, conversions []Change, _ error) {
	cluster, err := c.Cluster()
	if err != nil {
		return nil, nil, remedy.Add(err, "To compare two releases with no cluster, pass %s.", remedy.From.Is("OLD"))
	}
	var mu sync.Mutex
	var leaving []dependents.Change
	err = kube.EachOf(ctx, objects.MaxSweeps, slices.Collect(maps.Values(crds)), func(ctx context.Context, next *versions.CRD) error {
		live, err := migrate.Get(ctx, cluster.kube, next.Name)
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		next, overridden := versions.ApplyOverrides(live, next)
		verdict, converted, err := cluster.checkOne(ctx, live, next, set)
		mu.Lock()
		defer mu.Unlock()
		findings, conversions = slices.Concat(findings, overridden, verdict), append(conversions, converted...)
		if live != nil {
			gone := slices.DeleteFunc(versions.Served(live), func(v string) bool { return versions.Serves(next, v) })
			leaving = append(leaving, dependents.Change{Live: live, Next: next, Leaving: gone, Abrupt: !check.TakesWritesBeyond(live, gone...)})
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	slices.SortFunc(conversions, func(a, b Change) int { return a.Compare(b.Ref) })
	for _, unused := range unusedRules(set, conversions) {
		findings = append(findings, unused.As(finding.Note))
	}
	notes, err := cluster.noteDependents(ctx, slices.DeleteFunc(leaving, func(change dependents.Change) bool { return len(change.Leaving) == 0 }))
	return append(findings, notes...), conversions, err
}

// checkOne returns the verdict on one CRD, which the cluster may lack, and the row of its conversion if rules apply.
func (c *Cluster) checkOne(ctx context.Context, live, next *versions.CRD, set Rules) (finding.List, []Change, error) {
	var conversion *convert.Stored
	var err error
	if live != nil && (!versions.HasWebhook(live) || versions.RouteOf(live, next) != versions.ByLiveWebhook) {
		if conversion, err = convert.ForStored(set, fence.Without(live), next); err != nil {
			return nil, nil, err
		}
	}
	scanner := migrate.Scanner{Client: c.kube, Converts: conversion != nil}
	plain, err := scanner.Scan(ctx, live, next)
	if err != nil || conversion == nil || plain.Has(check.ObjectsUnreadable) {
		return plain, nil, err
	}
	preview, err := scanner.Preview(ctx, conversion)
	if err != nil || preview.Objects == 0 || preview.Unneeded(conversion, plain) {
		return plain, nil, err
	}
	for i, f := range preview.Findings {
		// Like what else names a version, it is no fault of the change.
		if f.Code == convert.OldFormApplied {
			preview.Findings[i] = f.As(finding.Note)
		}
	}
	return preview.Findings, []Change{{Change: plan.ConversionRow(conversion, preview)}}, nil
}

// noteDependents gives notes, since no stored value is at stake and the check cannot know what the same sync replaces.
func (c *Cluster) noteDependents(ctx context.Context, changes []dependents.Change) (notes finding.List, _ error) {
	var crds []*versions.CRD
	for _, change := range changes {
		crds = append(crds, change.Next)
	}
	if len(crds) == 0 {
		return nil, nil
	}
	found, err := c.engine.Dependents(ctx, crds...)
	if err != nil {
		return nil, err
	}
	for _, change := range changes {
		findings, _ := found.Judge(ctx, change, dependents.Consent{})
		for _, f := range findings {
			notes = append(notes, f.As(finding.Note).WithRemedy(f.Remedy.Without(remedy.Allow).Without(remedy.Repair)))
		}
	}
	return notes, nil
}
