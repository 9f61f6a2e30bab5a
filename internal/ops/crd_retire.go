package ops

import (
	"context"
	"slices"
	"time"

	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/usage"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/remedy"
)

// RetirementRequest asks to remove a version from a CRD.
type RetirementRequest struct {
	MigrationRequest
	Version string
	// Until is the one of RetirementStages at which to stop.
	Until string
	// Since is how long ago a write of the version still blocks.
	Since time.Duration
	// AuditLog, if it is set, is a file that names readers as well as writers.
	AuditLog string
}

// DefaultSince is the usual RetirementRequest.Since.
const DefaultSince = usage.DefaultSince

// RetirementStages returns them in order.
func RetirementStages() []string {
	return []string{string(migrate.Deprecated), string(migrate.Unserved), string(migrate.Removed)}
}

// PlanCRDRetirement plans the steps that are left, and blocks them while a client still writes the version.
func (c *Cluster) PlanCRDRetirement(ctx context.Context, r RetirementRequest, o Options) (*Plan, error) {
	return c.start(ctx, func(ctx context.Context) (*Plan, error) {
		crd, err := c.liveCRD(ctx, r.CRD)
		if err != nil {
			return nil, err
		}
		evidence, err := c.gatherEvidence(ctx, r.AuditLog)
		if err != nil {
			return nil, err
		}
		m := c.migrator(r.MigrationRequest)
		planned, err := m.PlanRetirement(ctx, crd, r.Version, r.To, migrate.Stage(r.Until))
		if err != nil {
			return nil, err
		}
		var details Details
		// A version that is not served has no clients left to break.
		if versions.Serves(crd, r.Version) {
			// Unreadable objects are no reason to hide a finding that says why they are.
			clients, err := usage.Writers(ctx, c.kube, crd)
			if err != nil && planned.Findings.Err() == nil {
				return nil, err
			}
			for _, traffic := range evidence.traffic {
				clients = append(clients, traffic.Of(crd.Name)...)
			}
			details = Details{Clients: orEmpty(slices.DeleteFunc(clients, func(client CRDClient) bool { return client.Version != r.Version })), Limits: evidence.limits}
		}
		if r.Until != string(migrate.Deprecated) {
			for _, f := range usage.RecentWriters(crd.Name, details.Clients, time.Now().Add(-r.Since), r.Version) {
				planned.Findings = append(planned.Findings, f.Or("If it has moved already, shorten %s, or pass %s.", remedy.Since, f.Code.Allow("")))
			}
		}
		work := c.migrations(m, []*versions.CRD{crd}, []*migrate.Plan{planned}, o)
		work.details = details
		return c.planProcedure(work, o), nil
	})
}
