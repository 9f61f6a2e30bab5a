package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// PlanRollback plans to restore a revision from the record, with no need of its
// source. Zero means the last one that worked before the latest.
func (e *Engine) PlanRollback(ctx context.Context, request Request, id release.ID, number int) (*Change, error) {
	r, err := e.Record(ctx, id)
	if err != nil {
		return nil, err
	}
	revision := r.Revision(number)
	switch latest := r.Latest(); {
	case number != 0:
	case latest.Operation == record.Rollback && (latest.Status == record.Pending || latest.Status == record.Failed || e.cutShort(ctx, r)):
		// The same command finishes an interrupted rollback; it does not undo it.
		revision = latest
	case latest.Operation == record.Rollback && failedRollback(r.Revision(latest.Number-1)):
		// The latest only undid that attempt.
		revision = r.Revision(latest.Number - 1)
	default:
		revision = r.Previous()
	}
	if revision == nil && number == 0 {
		return nil, remedy.Add(fmt.Errorf("%s has no earlier revision that worked", id), "To remove it: %s", r.Latest().Info.UninstallCommand())
	}
	if revision == nil {
		return nil, remedy.Add(fmt.Errorf("%s has no revision %d; the last ten are kept", id, number), "See them: %s", id.Command("history"))
	}
	rel, err := e.records.Release(ctx, id, revision)
	if err != nil {
		return nil, err
	}
	request.RollbackTo = revision.Number
	if rel.ManagerKind() != request.ManagerKind {
		// A revision from before a hand-over does not undo it.
		rel.Manager = nil
	}
	if revision != r.Latest() || revision.Status == record.Deployed {
		found, err := e.keepGenerated(ctx, r, revision.Number, rel)
		if err != nil {
			return nil, err
		}
		request.Findings = slices.Concat(request.Findings, found)
	}
	p, err := e.planOne(ctx, request, rel, nil)
	if err != nil {
		return nil, err
	}
	return newChange(request, p), nil
}

func failedRollback(revision *record.Revision) bool {
	return revision != nil && revision.Operation == record.Rollback && revision.Status == record.Failed
}

// cutShort reports whether the run that last wrote a record never got to give up its lock.
func (e *Engine) cutShort(ctx context.Context, r *record.Record) bool {
	return r.Run != "" && r.Run == e.records.Holder(ctx, r.Install)
}
