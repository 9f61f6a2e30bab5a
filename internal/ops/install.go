package ops

import (
	"context"
	"errors"
	"slices"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/source"
)

// PlanInstall plans to make the cluster match a source: a first install, a change, or nothing.
func (c *Cluster) PlanInstall(ctx context.Context, s Source, o Options) (*Plan, error) {
	req, err := s.request()
	if err != nil {
		return nil, err
	}
	req.Adopt = o.Adopt
	return c.start(ctx, func(ctx context.Context) (*Plan, error) {
		l, err := c.loader(ctx, req.Namespace)
		if err != nil {
			return nil, err
		}
		loaded, err := l.Load(ctx, req)
		if errors.Is(err, source.ErrNoName) {
			return nil, RequestError{err}
		}
		if err != nil {
			return nil, err
		}
		return c.planLoaded(ctx, l, loaded, o)
	})
}

// planLoaded plans what a source gave. later is as for planOf.
func (c *Cluster) planLoaded(ctx context.Context, l *loader, loaded *source.Result, o Options, later ...any) (*Plan, error) {
	if len(loaded.Releases) == 0 {
		return nil, &finding.Refusal{Findings: loaded.Findings}
	}
	given := o.Rules
	o.Rules = loaded.Rules.Join(given)
	request := c.guardHelm(o.request(loaded.Findings), o, loaded.Adopted)
	request.Read, request.Records = l.takeLookedUp(), l.records
	change, err := c.engine.Plan(ctx, request, loaded.Releases...)
	if err != nil {
		return nil, err
	}
	p := c.planOf(change, o, later...)
	p.Findings = slices.Concat(p.Findings, unusedRules(given, p.Changes))
	c.archiveHelmAfter(p, loaded.Adopted)
	p.after(func(context.Context, *Result) error {
		// A checkout that cannot be written to does not make the install a failure.
		if err := c.writeLock(loaded.Lock); err != nil {
			c.notify("Warning: %v", err)
		}
		return nil
	})
	return p, nil
}

// writeLock writes a stack's lock file, which may be nil.
func (c *Client) writeLock(lock *source.LockFile) error {
	if lock == nil {
		return nil
	}
	if err := lock.Write(); err != nil {
		return err
	}
	c.notify("Wrote %s", lock.Path)
	return nil
}
