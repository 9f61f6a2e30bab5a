// Package adopt takes a cluster over from upstream OLM, v0 or v1, and hands it back. It stops
// upstream's controllers, has the engine record each operator as it is, and holds whatever
// davit's rules would change. Every step can be repeated, so the next run finishes a killed one.
package adopt

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/install"
	"github.com/davit-k8s/davit/internal/olm/steps"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// Plan is an adoption or its undoing.
type Plan struct {
	// Operators is those that change hands.
	Operators []*Operator  `json:"operators"`
	Steps     steps.List   `json:"steps"`
	Findings  finding.List `json:"-"`

	store
	engine  *engine.Engine
	journal *journal
}

func newPlan(ctx context.Context, cluster *kube.Client) (_ *Plan, err error) {
	p := &Plan{Operators: []*Operator{}, Steps: steps.List{}, engine: engine.New(cluster, "")}
	if p.store, err = newStore(ctx, cluster); err != nil {
		return nil, err
	}
	p.journal, err = readJournal(ctx, cluster)
	return p, err
}

// Run takes the steps in order, and tells of each before it begins.
func (p *Plan) Run(ctx context.Context, begin func(steps.Step)) error {
	if err := p.Steps.Run(ctx, begin); err != nil {
		return fmt.Errorf("%w\nThe operators run on. Fix the cause, then run the same command again to carry on", err)
	}
	return nil
}

var (
	journalRef     = release.Ref{Kind: "Secret", Namespace: kube.SystemNamespace, Name: journalName}
	ownRef         = release.Ref{Kind: "Install", Namespace: install.ID().Namespace, Name: install.ID().Name}
	packagesAPIRef = release.Ref{Group: "apiregistration.k8s.io", Kind: "APIService", Name: olm.PackagesAPIService}
)

// New plans an adoption. It asks for own, the Release of davit's OLM, unless that is installed.
func New(ctx context.Context, cluster *kube.Client, own func() (*release.Release, error), waivers finding.Waivers) (*Plan, error) {
	p, err := newPlan(ctx, cluster)
	if err != nil {
		return nil, err
	}
	if p.Findings, err = guardPlatform(ctx, cluster); err != nil || p.Findings != nil {
		return p, err
	}
	upstream, err := findControllers(ctx, cluster)
	switch {
	case err != nil:
		return nil, err
	case p.journal.Stage == undoing:
		p.Findings = finding.List{p.journal.unfinished()}
		return p, nil
	case p.journal.Stage == "" && len(upstream) == 0:
		return nil, remedy.Add(errors.New("upstream OLM is not in this cluster: none of its Deployments is in namespace olm, operator-lifecycle-manager or olmv1-system"), "To start afresh: %s", remedy.Davit("olm", "install"))
	case p.journal.Stage != adopted:
		err = p.takeOver(ctx, upstream)
	case slices.ContainsFunc(upstream, running):
		p.Findings = runningAgainst(upstream, p.journal)
		return p, nil
	default:
		p.Findings, err = Held(ctx, cluster)
	}
	if err != nil {
		return nil, err
	}
	r, err := p.engine.Record(ctx, install.ID())
	if err == nil && r.Latest().Status == record.Deployed || err != nil && !errors.Is(err, engine.ErrNotInstalled) {
		return p, err
	}
	rel, err := own()
	if err != nil {
		return nil, err
	}
	return p, p.installOwn(ctx, rel, waivers)
}

func (p *Plan) takeOver(ctx context.Context, upstream []*unstructured.Unstructured) error {
	p.Steps.Add("write", journalRef, "what handing the cluster back needs", func(ctx context.Context) error { return p.journal.write(ctx, p.cluster, adopting) })
	for _, deployment := range upstream {
		p.stop(deployment)
		if deployment.GetName() == olmOperator && deployment.GetNamespace() != install.Namespace {
			p.Findings = append(p.Findings, CatalogsNotGlobal.On(release.NamespaceRef(deployment.GetNamespace()).String(), "davit's global namespace is %s", install.Namespace).
				WithFix("Allow this, then move the CatalogSources there and correct each Subscription's sourceNamespace."))
		}
	}
	for _, part := range []func(context.Context) error{p.guardRevisions, p.retirePackageServer, p.retireAdmission, p.retireCatalogs, p.withdrawPlans} {
		if err := part(ctx); err != nil {
			return err
		}
	}
	s, err := newSurvey(ctx, p.cluster)
	if err != nil {
		return err
	}
	p.Operators, p.Findings = append(p.Operators, s.operators...), append(p.Findings, s.findings...)
	for _, o := range s.operators {
		p.Findings = append(p.Findings, olm.Held(o.handle, o.notes[o.handle])...)
		if o.found != nil {
			change, err := s.planRecord(ctx, o)
			if err != nil {
				return err
			}
			p.Findings = append(p.Findings, change.Findings...)
		}
	}
	p.Steps.Add("record", release.Ref{Kind: "Install", Name: "*"}, "marks their objects, and holds their changes", p.recordAll)
	return nil
}

// recordAll looks again, because upstream was at work until it was stopped.
func (p *Plan) recordAll(ctx context.Context) error {
	p.cluster.Forget()
	s, err := newSurvey(ctx, p.cluster)
	if err != nil {
		return err
	}
	if blocking := s.findings.Blocking(); len(blocking) > 0 {
		return remedy.Add(finding.MidRun(blocking.Err()), "To let upstream OLM run again: %s", undoCommand())
	}
	for _, o := range s.operators {
		if err := s.record(ctx, o); err != nil {
			return fmt.Errorf("%s: %w", o.ID, err)
		}
	}
	return p.journal.write(ctx, p.cluster, adopted)
}

// installOwn leaves the cluster's catalogs and groups to their owners, so own must have no defaults but the OLMConfig.
func (p *Plan) installOwn(ctx context.Context, own *release.Release, waivers finding.Waivers) error {
	request := engine.Request{Options: plan.Options{Waivers: waivers, Adopt: func(*unstructured.Unstructured) bool { return true }}}
	change, err := p.engine.Plan(ctx, request, own)
	if err != nil {
		return err
	}
	p.Findings = append(p.Findings, change.Findings.Blocking()...)
	for _, c := range change.Plans[0].Changes {
		if c.Action == plan.Adopt && c.Kind == "ClusterRole" {
			p.journal.save(change.Plans[0].Live[c.Ref])
		}
	}
	p.Steps.Add("install", ownRef, fmt.Sprintf("as davit olm install does: %d objects", len(change.Plans[0].Changes)), func(ctx context.Context) error {
		// Taking an object over drops the fields that kubectl set, and this one's are the user's settings.
		config := release.Ref{Group: v1alpha1.GroupName, Kind: "OLMConfig", Name: "cluster"}
		if err := p.edit(ctx, config, func(u *unstructured.Unstructured) {
			if !release.MarkOf(u).OwnedBy(own.ID) {
				release.Mark{Package: own.Package, Owners: []release.ID{own.ID}, Hash: "none"}.Stamp(u)
			}
		}); err != nil {
			return err
		}
		change, err := p.engine.Plan(ctx, request, own)
		if err == nil {
			_, err = p.engine.Apply(ctx, change, engine.ApplyOptions{})
		}
		return err
	})
	return nil
}
