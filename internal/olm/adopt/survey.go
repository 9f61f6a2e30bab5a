package adopt

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/engine/rights"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/release"
)

// Operator is one install of upstream's.
type Operator struct {
	release.ID
	// API is v0 or v1.
	API string `json:"api"`
	// Version is empty if upstream has installed nothing for it.
	Version string `json:"version,omitempty"`
	Objects int    `json:"objects"`

	// handle is the object by which a user approves, and notes is the annotations that it and others get.
	handle release.Ref
	notes  map[release.Ref]map[string]string
	// found is nil if there is nothing to record.
	found *release.Release
}

func (o *Operator) note(ref release.Ref, annotations map[string]string) {
	if o.notes == nil {
		o.notes = map[release.Ref]map[string]string{}
	}
	if o.notes[ref] == nil {
		o.notes[ref] = map[string]string{}
	}
	maps.Copy(o.notes[ref], annotations)
}

// hold freezes the install, if there is a cause.
func (o *Operator) hold(h olm.Hold, cause string) {
	if cause == "" {
		return
	}
	o.note(o.handle, nil)
	for ref := range o.notes {
		o.notes[ref][string(h)] = olm.Clip(cause)
	}
}

// survey is one reading of upstream's operators that davit has no record of.
type survey struct {
	store
	engine    *engine.Engine
	operators []*Operator
	findings  finding.List

	entries []entry
	// claimed is the package that has each object.
	claimed map[release.Ref]string
}

func newSurvey(ctx context.Context, cluster *kube.Client) (_ *survey, err error) {
	s := &survey{engine: engine.New(cluster, ""), claimed: map[release.Ref]string{}}
	if s.store, err = newStore(ctx, cluster); err != nil {
		return nil, err
	}
	if s.entries, err = s.installed(ctx); err != nil {
		return nil, err
	}
	if err := s.surveyV0(ctx); err != nil {
		return nil, err
	}
	return s, s.surveyV1(ctx)
}

// all decodes the objects of one of OLM's kinds. Their CRDs accept values that their types do not.
func all[T any](ctx context.Context, s *survey, kind schema.GroupKind, selector string) ([]*T, error) {
	items, err := s.listWhole(ctx, kind, selector)
	var typed []*T
	for i := range items {
		value := new(T)
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(items[i].Object, value); err != nil {
			s.findings = append(s.findings, NotRecorded.On(release.RefOf(&items[i]).String(), "it cannot be read: %v", err).WithFix("Correct it first, or delete it."))
			continue
		}
		typed = append(typed, value)
	}
	return typed, err
}

// recorded is true of an install that an earlier run has adopted, or that davit's controller has made.
func (s *survey) recorded(ctx context.Context, id release.ID) (bool, error) {
	r, err := s.engine.Record(ctx, id)
	if errors.Is(err, engine.ErrNotInstalled) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	latest := r.Latest()
	return latest.Info.Manager != nil && (!latest.Info.AsFound || latest.Status == record.Deployed), nil
}

// gather reads the objects of one install.
func (s *survey) gather(ctx context.Context, id release.ID, belongs func(entry) bool) ([]release.Object, error) {
	var objects []release.Object
	for _, e := range s.entries {
		if e.meta.DeletionTimestamp != nil || !belongs(e) {
			continue
		}
		owner := s.claimed[e.Ref]
		if mark := release.MarkOf(e.meta); len(mark.Owners) > 0 {
			owner = mark.Package
		}
		if owner != "" && owner != id.Name {
			s.findings = append(s.findings, NotRecorded.On(e.String(), "packages %s and %s both have it, and it goes to the first", owner, id.Name).
				WithFix("An upgrade of %s that ships it is refused until the other is gone.", id))
			continue
		}
		live, err := s.get(ctx, e.Ref)
		if err != nil {
			return nil, err
		}
		if live != nil {
			s.claimed[e.Ref] = id.Name
			objects = append(objects, release.Object{Manifest: manifestOf(live), Late: e.IsAdmission() || e.IsAPIService()})
		}
	}
	return objects, nil
}

// judge holds an install whose Deployments are not as wanted, or whose account could not write it. account may be nil.
func (s *survey) judge(ctx context.Context, o *Operator, wanted *release.Release, account *release.ID) error {
	o.hold(olm.HoldRevert, strings.Join(handEdits(wanted.Components[0].Objects, o.found.Components[0].Objects), "; "))
	if account == nil {
		return nil
	}
	missing, err := engine.MissingRights(ctx, s.cluster, *account, rights.ToInstall(wanted, s.facts))
	for _, f := range missing {
		o.hold(olm.HoldRights, "service account "+account.String()+" "+f.Cause)
	}
	return err
}

func (s *survey) guardDeletion(ref release.Ref, dying bool) {
	if dying {
		s.findings = append(s.findings, DeletionPending.On(ref.String(), "is being deleted").WithFix("Let upstream OLM finish that first."))
	}
}

// planRecord plans to mark an operator's objects and record them. Nothing else of them is written.
func (s *survey) planRecord(ctx context.Context, o *Operator) (*engine.Change, error) {
	return s.engine.Plan(ctx, engine.Request{Options: plan.Options{
		ManagerKind: o.found.ManagerKind(), NoWait: true, Adopt: func(*unstructured.Unstructured) bool { return true },
	}}, o.found)
}

// record goes by the operator's record to know that it is done, so that is written last.
func (s *survey) record(ctx context.Context, o *Operator) error {
	if o.handle.GroupKind() == extensionKind {
		if err := s.detach(ctx, o); err != nil {
			return err
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(o.notes), release.Ref.Compare) {
		if err := s.edit(ctx, ref, annotate(o.notes[ref])); err != nil {
			return err
		}
	}
	if o.found == nil {
		return nil
	}
	change, err := s.planRecord(ctx, o)
	if err == nil {
		_, err = s.engine.Apply(ctx, change, engine.ApplyOptions{})
	}
	return err
}
