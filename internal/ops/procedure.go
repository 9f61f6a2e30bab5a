package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm/steps"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// procedure is a change that is not to an install, and so not the engine's.
type procedure struct {
	changes []Change
	// findings are not yet waived. With keepsData, none of them needs a backup.
	findings  finding.List
	keepsData bool
	details   Details
	// identity is what a review agrees to.
	identity any
	// crds are those that Options.Backup saves.
	crds []*versions.CRD
	// run is given the backup, or nil. It returns the findings that only doing the work brings out.
	run func(context.Context, *backup.Saved) (finding.List, error)
	// tidy, if it is set, is called in place of run when there is no change.
	tidy func(context.Context) error
}

// after returns a procedure that makes another's changes before its own.
func (work procedure) after(first procedure) procedure {
	if len(first.changes) == 0 {
		return work
	}
	run := work.run
	work.changes, work.identity = slices.Concat(first.changes, work.changes), []any{first.identity, work.identity}
	work.run = func(ctx context.Context, saved *backup.Saved) (finding.List, error) {
		if found, err := first.run(ctx, saved); err != nil {
			return found, err
		}
		return run(ctx, saved)
	}
	return work
}

func (c *Cluster) planProcedure(work procedure, o Options) *Plan {
	p := &Plan{Changes: work.changes, Details: work.details, options: o, identity: work.identity, pending: len(work.changes) > 0}
	found := work.findings
	if o.Backup != "" && p.pending {
		found = slices.Concat(found, backup.Gaps(work.crds...))
	}
	p.Findings = append(found.Waive(o.Waivers, o.Backup != "" || work.keepsData), o.Waivers.Unused(found)...)
	p.apply = func(ctx context.Context, result *Result) error {
		switch {
		case p.pending:
			return c.runProcedure(ctx, work, o, result)
		case work.tidy != nil:
			return work.tidy(ctx)
		}
		return nil
	}
	return p
}

func (c *Cluster) runProcedure(ctx context.Context, work procedure, o Options, result *Result) error {
	var saved *backup.Saved
	if o.Backup != "" {
		summary, err := c.backUp(ctx, o.Backup, work.crds)
		if err != nil {
			return err
		}
		result.Backup, result.Findings = &summary, summary.Findings
		c.notify("%s", summary)
		if saved, err = backup.Open(summary.File); err != nil {
			return err
		}
	}
	limited := ctx
	if o.Timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, o.Timeout)
		defer cancel()
	}
	found, err := work.run(limited, saved)
	result.Findings = slices.Concat(result.Findings, found)
	if errors.Is(err, context.DeadlineExceeded) && limited.Err() != nil {
		return remedy.Add(fmt.Errorf("gave up after %s: %w", o.Timeout, err), "The same command carries on from here; %s gives it longer.", remedy.Timeout)
	}
	return err
}

func row(action Action, ref release.Ref, note string) Change {
	return Change{Change: plan.Change{Action: action, Ref: ref, Note: note}}
}

func rowsOf(list steps.List) []Change {
	rows := make([]Change, len(list))
	for i, step := range list {
		rows[i] = row(Action(step.Action), step.Ref, step.Note)
		rows[i].Manifest = step.Manifest
	}
	return rows
}

func (c *Cluster) beginStep(step steps.Step) { c.working(step.Action+" "+step.String(), 0, 0) }
