package ops

import (
	"context"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/status"
	"github.com/davit-k8s/davit/internal/crd/usage"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/prose"
)

// CRDStatuses is how some CRDs stand.
type CRDStatuses struct {
	CRDs []CRDStatus `json:"crds"`
	// Limits says what the evidence of clients cannot see.
	Limits []string `json:"limits"`
}

// CRDStatus describes one CRD with its clients, or with no name all CRDs. auditLog may be empty. It only reads.
func (c *Cluster) CRDStatus(ctx context.Context, name, auditLog string) (_ *CRDStatuses, err error) {
	var crds []*versions.CRD
	if name == "" {
		crds, err = migrate.List(ctx, c.kube)
	} else {
		crds, err = c.liveCRDs(ctx, []string{name})
	}
	if err != nil {
		return nil, err
	}
	evidence, err := c.gatherEvidence(ctx, auditLog)
	if err != nil {
		return nil, err
	}
	found, err := c.engine.Dependents(ctx, crds...)
	if err != nil {
		return nil, err
	}
	all := &CRDStatuses{CRDs: make([]CRDStatus, len(crds)), Limits: evidence.limits}
	if len(found.Unseen) > 0 {
		all.Limits = append(all.Limits, "dependents: not seen among "+prose.Some(found.Unseen, 3))
	}
	return all, kube.EachOf(ctx, objects.MaxSweeps, crds, func(ctx context.Context, crd *versions.CRD) error {
		all.CRDs[slices.Index(crds, crd)] = status.Of(ctx, c.kube, crd, name != "", evidence.traffic...).With(crd, found.Of(crd.Name))
		return ctx.Err()
	})
}

// clientEvidence is what is known of clients beyond the objects' managedFields.
type clientEvidence struct {
	traffic []usage.Traffic
	limits  []string
}

func (c *Cluster) gatherEvidence(ctx context.Context, auditLog string) (clientEvidence, error) {
	var e clientEvidence
	limit := func(source usage.Source, text string) {
		e.limits = append(e.limits, fmt.Sprintf("%s: %s", source, text))
	}
	limit(usage.ManagedFields, usage.ManagedFields.Limits())
	if metrics, err := usage.FromMetrics(ctx, c.kube); err != nil {
		limit(usage.Metrics, fmt.Sprintf("not seen: %v", err))
	} else {
		e.traffic = append(e.traffic, metrics)
		limit(usage.Metrics, usage.Metrics.Limits())
	}
	if auditLog == "" {
		limit(usage.AuditLog, "not seen; only an audit log can name readers")
		return e, nil
	}
	audit, err := usage.FromAuditLog(auditLog)
	e.traffic = append(e.traffic, audit)
	limit(usage.AuditLog, usage.AuditLog.Limits())
	if audit.Skipped > 0 {
		limit(usage.AuditLog, prose.Count(audit.Skipped, "line")+" could not be read")
	}
	return e, err
}
