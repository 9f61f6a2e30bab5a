package ops

import (
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// InstallPlan is what a plan does to one install.
type InstallPlan struct {
	release.ID
	Package string `json:"package"`
	// Operation is empty for an install that stays as it is.
	Operation  Operation   `json:"operation,omitempty"`
	From       string      `json:"from,omitempty"`
	To         string      `json:"to,omitempty"`
	Revision   int         `json:"revision,omitempty"`
	Unchanged  int         `json:"unchanged"`
	Components []Component `json:"components,omitempty"`

	// Changes is its part of the plan's.
	Changes []Change `json:"-"`
	// Intent is the operation that was asked for, whether or not that changes anything.
	Intent Operation `json:"-"`
	// Repairs means that the record stays as it is. Resumes means that an earlier run began this.
	// Forgets means that an uninstall leaves the objects running. NoWait means that readiness is not awaited.
	Repairs, Resumes, Forgets, NoWait bool `json:"-"`
	// RollbackTo is the revision that a rollback restores.
	RollbackTo int          `json:"-"`
	DependsOn  []release.ID `json:"-"`
	// Notes is the source's own, to show once the revision is in place.
	Notes string `json:"-"`
}

func installPlanOf(p *plan.Plan) *InstallPlan {
	planned := &InstallPlan{
		ID: p.Install, Package: p.Package, From: p.From, To: p.To, Revision: p.Revision, Unchanged: p.Unchanged, Components: p.Components,
		Intent: p.Operation, Repairs: !p.Records, Resumes: p.Resumes, Forgets: p.Disowning != nil, NoWait: p.Options.NoWait, RollbackTo: p.Options.RollbackTo,
	}
	if p.Writes() {
		planned.Operation = p.Operation
	}
	if p.Release != nil {
		if planned.DependsOn = p.Release.DependsOn; p.Records {
			planned.Notes = strings.TrimSpace(p.Release.Notes)
		}
	}
	for _, change := range p.Changes {
		planned.Changes = append(planned.Changes, Change{Change: change, Install: p.Install.String()})
	}
	return planned
}

// request returns the user's decisions for the engine, with what the operation has found out itself.
func (o Options) request(findings finding.List) engine.Request {
	request := engine.Request{
		Options:  plan.Options{Waivers: o.Waivers, Backup: o.Backup, Rules: o.Rules, Repair: o.Repair, NoWait: o.NoWait, NoHooks: o.NoHooks, NoDryRuns: o.noDryRuns},
		Findings: findings,
	}
	if o.Adopt {
		request.Adopt = func(*unstructured.Unstructured) bool { return true }
	}
	return request
}

// planOf wraps the engine's change. later is whatever else a review of it agrees to.
func (c *Cluster) planOf(change *engine.Change, o Options, later ...any) *Plan {
	p := &Plan{Findings: change.Findings, options: o, pending: change.Writes(), change: change}
	for _, planned := range change.Plans {
		one := installPlanOf(planned)
		p.Installs, p.Changes = append(p.Installs, one), append(p.Changes, one.Changes...)
	}
	p.apply = func(ctx context.Context, result *Result) error {
		found, err := c.engine.Apply(ctx, change, engine.ApplyOptions{Timeout: o.Timeout, RollbackOnFailure: o.RollbackOnFailure, Report: c.config.Report})
		switch result.Findings = append(result.Findings, found...); {
		case errors.Is(err, kube.ErrLockLost):
			return finding.MidRun(err)
		case errors.As(err, new(*engine.UndoneError)):
			return remedy.Add(finding.MidRun(err), "Fix the cause, then try again")
		case errors.Is(err, engine.ErrTimeout):
			return remedy.Add(finding.MidRun(err), "Fix the cause, or give it longer with %s. Then run the same command again to carry on", remedy.Timeout)
		case err != nil:
			return remedy.Add(finding.MidRun(err), "Fix the cause, then run the same command again to carry on")
		}
		return nil
	}
	p.identity = []any{plan.Digest(change.Plans), later}
	return p
}
