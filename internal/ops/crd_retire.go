package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/crd/dependents"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/crd/usage"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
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

	// converted means that an earlier plan of this run has converted the objects.
	converted bool
}

// DefaultSince is the usual RetirementRequest.Since.
const DefaultSince = usage.DefaultSince

// RetirementStages returns them in order.
func RetirementStages() []string {
	return []string{string(migrate.Deprecated), string(migrate.Unserved), string(migrate.Removed)}
}

// PlanCRDRetirement plans the steps that are left, and blocks them while a client still writes the version or something still names it.
// If rules apply to the stored objects, their conversion is a plan of its own, which comes first.
func (c *Cluster) PlanCRDRetirement(ctx context.Context, r RetirementRequest, o Options) (*Plan, error) {
	return c.start(ctx, func(ctx context.Context) (*Plan, error) {
		crd, err := c.liveCRD(ctx, r.CRD)
		if err != nil {
			return nil, err
		}
		m, deprecates := c.migrator(r.MigrationRequest), r.Until == string(migrate.Deprecated)
		var planned *migrate.Plan
		if !deprecates && !r.converted && o.Rules.Find(convert.KindOf(crd), r.Version, r.To) != nil {
			planned, err = m.PlanConversion(ctx, crd, r.To, slices.DeleteFunc(slices.Clone(o.Rules), func(c *rules.Conversion) bool { return c.From != r.Version || c.To == r.Version }))
		}
		if planned == nil && err == nil {
			planned, err = m.PlanRetirement(ctx, crd, r.Version, r.To, migrate.Stage(r.Until))
		}
		if err != nil {
			return nil, err
		}
		details, err := c.judgeClients(ctx, r, crd, planned)
		if err != nil {
			return nil, err
		}
		var repairs procedure
		if !deprecates {
			if repairs, err = c.planRepairs(ctx, r, crd, planned, o); err != nil {
				return nil, err
			}
		}
		work := c.migrations(m, []*versions.CRD{crd}, []*migrate.Plan{planned}, o)
		work.details, work.findings = details, append(work.findings, repairs.findings...)
		if planned.Conversion == nil {
			return c.planProcedure(work.after(repairs), o), nil
		}
		// The next plan does these, but whoever agrees to this one must see them.
		rest := row(Action(migrate.Remove), release.CRDRef(crd.Name), fmt.Sprintf("then retire %s, until it is %s", r.Version, cmp.Or(r.Until, string(migrate.Removed))))
		work.changes, work.identity = slices.Concat(work.changes, repairs.changes, []Change{rest}), []any{work.identity, repairs.identity, r.Version, r.Until}
		p := c.planProcedure(work, o)
		p.next = func(ctx context.Context) (*Plan, error) {
			o.ExpectDigest, r.converted = "", true
			return c.PlanCRDRetirement(ctx, r, o)
		}
		return p, nil
	})
}

// judgeClients returns the clients of a version, and has the plan block for those that have written it lately.
func (c *Cluster) judgeClients(ctx context.Context, r RetirementRequest, crd *versions.CRD, planned *migrate.Plan) (Details, error) {
	evidence, err := c.gatherEvidence(ctx, r.AuditLog)
	// A version that is not served has no clients left to break.
	if err != nil || !versions.Serves(crd, r.Version) {
		return Details{}, err
	}
	// Unreadable objects are no reason to hide a finding that says why they are.
	clients, err := usage.Writers(ctx, c.kube, crd)
	if err != nil && planned.Findings.Err() == nil {
		return Details{}, err
	}
	for _, traffic := range evidence.traffic {
		clients = append(clients, traffic.Of(crd.Name)...)
	}
	clients = slices.DeleteFunc(clients, func(client CRDClient) bool { return client.Version != r.Version })
	if r.Until != string(migrate.Deprecated) {
		// A conversion has judged the version as one that stays.
		planned.Findings = slices.DeleteFunc(planned.Findings, func(f finding.Finding) bool {
			return f.Code == usage.VersionInUse || f.Code == check.FieldNotCarried && len(versions.Served(crd)) == 2
		})
		for _, f := range usage.RecentWriters(crd, clients, time.Now().Add(-r.Since), r.Version) {
			planned.Findings = append(planned.Findings, f.Or("If it has stopped or moved already, shorten %s, or pass %s.", remedy.Since, f.Code.Allow("")))
		}
	}
	return Details{Clients: orEmpty(clients), Limits: evidence.limits}, nil
}

// planRepairs judges what names the version. That may have gone already, whoever removed it.
func (c *Cluster) planRepairs(ctx context.Context, r RetirementRequest, crd *versions.CRD, planned *migrate.Plan, o Options) (procedure, error) {
	next := crd
	if planned.Conversion != nil {
		next = planned.Conversion.Next
	} else if versions.Serves(crd, r.To) {
		next = versions.WithStorage(crd, r.To)
	}
	change := dependents.Change{Live: crd, Next: versions.WithServed(next, r.Version, false), Leaving: []string{r.Version}}
	if cmp.Or(r.Until, string(migrate.Removed)) == string(migrate.Removed) && versions.Storage(next) != r.Version {
		// Helm 4 conflicts with a CRD that is not quite the one in its record.
		change.Next = versions.Without(next, r.Version)
	}
	if change.Abrupt = !check.TakesWritesBeyond(crd, r.Version); versions.Readable(change.Next) == "" {
		return procedure{}, nil
	}
	found, err := c.engine.Dependents(ctx, crd)
	if err != nil {
		return procedure{}, err
	}
	if versions.Find(crd, r.Version) == nil && len(found.Stranded(change)) > 0 {
		// So it is no misspelling.
		planned.Findings = slices.DeleteFunc(planned.Findings, func(f finding.Finding) bool { return f.Code == migrate.VersionUnusable })
	}
	consent := dependents.Consent{Owners: o.Repair, Helm: o.Repair, Backup: o.Backup != "", Rules: o.Rules}
	findings, repairs := found.Judge(ctx, change, consent)
	work := procedure{findings: findings, identity: repairs}
	for _, repair := range repairs {
		work.changes = append(work.changes, row(plan.Repair, release.CRDRef(crd.Name), "make "+repair.Note))
	}
	if len(repairs) > 0 && o.Backup == "" && !findings.Has(finding.BackupRequired) {
		work.findings = append(findings, finding.BackupRequired.On(release.CRDRef(crd.Name).String(), "others' objects are changed").WithFix("Add %s.", remedy.Backup.Is("FILE")))
	}
	work.run = func(ctx context.Context, saved *backup.Saved) (finding.List, error) {
		save := func(ctx context.Context, wanted ...backup.Object) error { return saved.Include(ctx, c.kube, wanted...) }
		return nil, dependents.Repairer{Client: c.kube, Consent: consent, Save: save, SavesOwned: true}.Repair(ctx, change)
	}
	return work, nil
}
