package ops

import (
	"context"
	"errors"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/finding"
)

// Status is what became of a plan.
type Status string

// The statuses.
const (
	// Unchanged means that there was nothing to do.
	Unchanged Status = "unchanged"
	// Planned is a dry run that found changes.
	Planned Status = "planned"
	// Applied means that the plan was carried out.
	Applied Status = "applied"
	// Refused means that findings block, and that nothing of the plan was written.
	Refused Status = "refused"
	// RolledBack means that the run failed, and was undone.
	RolledBack Status = "rolledBack"
	// Stale means that another run changed the install first, and that nothing of the plan was written.
	Stale Status = "stale"
)

// maxAttempts bounds how often one step is planned, while other runs keep getting in first.
const maxAttempts = 5

// Result is what applying a plan came to.
type Result struct {
	Status Status
	// Findings is those that only doing the work brought out.
	Findings finding.List
	// Cause is why the run was rolled back.
	Cause error
	// Backup is set if CRDs were saved first.
	Backup *Backup
	// Tests is for a run of tests.
	Tests []TestResult
	// Notes says what was done that no row of the plan shows.
	Notes []string
	// Next, unless it is nil, plans the operation's next step, or a stale one again.
	Next Planner
}

// Apply carries out a plan, and waits until it is complete. The error is for a run that failed and was left
// as it is, which the same request finishes. The result then says what was done before that.
func (c *Cluster) Apply(ctx context.Context, p *Plan) (*Result, error) {
	result := &Result{Status: Unchanged}
	switch {
	case p.Refused():
		result.Status = Refused
		return result, nil
	case p.options.DryRun:
		if p.pending {
			result.Status = Planned
		}
		if p.independent {
			result.Next = p.next
		}
		return result, nil
	}
	err := p.apply(ctx, result)
	refusal, refused := errors.AsType[*finding.Refusal](err)
	switch _, undone := errors.AsType[*engine.UndoneError](err); {
	case errors.Is(err, engine.ErrStale) && p.attempt+1 < maxAttempts:
		c.kube.Forget()
		result.Status, result.Next = Stale, p.retry
	case refused:
		result.Status, result.Findings = Refused, append(result.Findings, refusal.Findings...)
	case undone:
		result.Status, result.Cause = RolledBack, err
	case err != nil:
		return result, err
	default:
		if result.Next = p.next; p.pending {
			result.Status = Applied
		}
	}
	return result, nil
}

func (p *Plan) retry(ctx context.Context) (*Plan, error) {
	again, err := p.again(ctx)
	if err == nil {
		again.attempt = p.attempt + 1
	}
	return again, err
}
