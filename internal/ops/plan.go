package ops

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/removal"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm/adopt"
	"github.com/davit-k8s/davit/internal/remedy"
)

// Options is what the user has decided about any change.
type Options struct {
	Waivers finding.Waivers
	// Backup is the file to which data is saved before any is lost.
	Backup string
	// ExpectDigest, if it is set, refuses a first plan that has another digest.
	ExpectDigest string
	// Timeout bounds each Apply. Zero means no bound.
	Timeout time.Duration
	// DryRun makes Apply write nothing.
	DryRun bool

	// Rules convert objects whose CRD changes. Repair lets owner references and Helm's records be moved off a version that goes.
	Rules  Rules
	Repair bool

	// The rest are for changes to installs.
	Adopt, NoWait, NoHooks, RollbackOnFailure bool

	// preview makes a plan that is only looked at cheaper: it has one hop, and with noDryRuns misses what the server would refuse.
	preview, noDryRuns bool
}

// PlanChanged is raised by Options.ExpectDigest.
var PlanChanged = finding.Define(finding.Definition{
	Code: "PlanChanged", Severity: finding.Blocking, Unwaivable: true,
	Meaning: "The plan is not the one whose digest was expected.",
})

// Plan is what one step of an operation would do. Nothing has been written to make it.
type Plan struct {
	// Digest is the same for the same request and cluster.
	Digest string
	// Route is the versions of an upgrade that has several hops. Only its first plan has it.
	Route []string
	// Installs has each after those that it depends on.
	Installs []*InstallPlan
	Changes  []Change
	// Findings are sorted, and waived as the options say. If one blocks, Apply refuses.
	Findings finding.List
	Details

	options Options
	// identity is what a review agrees to, besides the findings.
	identity any
	// pending means that applying it writes something.
	pending bool
	// apply is called for a plan that is not pending too, which may wait for readiness or clear a dead run's locks.
	apply func(context.Context, *Result) error
	// next plans the operation's next step. With independent, that can be done before this one is applied.
	next        Planner
	independent bool
	// again plans this step once more, after another run has got in first. attempt counts those times.
	again   Planner
	attempt int
	// change is nil unless the engine made the plan.
	change *engine.Change
}

// Planner makes a plan. Findings that block are in the plan, not in the error.
type Planner func(context.Context) (*Plan, error)

// Writes reports whether applying the plan would change anything.
func (p *Plan) Writes() bool { return p.pending }

// Runs reports whether Apply will do any work, if only to wait for readiness.
func (p *Plan) Runs() bool { return !p.Refused() && !p.options.DryRun }

// Refused reports whether a finding blocks.
func (p *Plan) Refused() bool { return p.Findings.Err() != nil }

// Change is one row of a plan.
type Change struct {
	plan.Change
	// Install is NAMESPACE/NAME, if the object is an install's.
	Install string `json:"install,omitempty"`
	// Manifest is what is created, where that comes from no source.
	Manifest *unstructured.Unstructured `json:"manifest,omitempty"`
}

// Details is what only some operations have to show.
type Details struct {
	// Restores is for a restore.
	Restores []*backup.CRDPlan `json:"crds,omitempty"`
	// Clients is those of a version that is retired while it is served, and Limits says what that evidence cannot see.
	Clients []CRDClient `json:"clients,omitzero"`
	Limits  []string    `json:"limits,omitempty"`
	// Operators is those that an adoption takes over or hands back.
	Operators []*adopt.Operator `json:"operators,omitzero"`
	Approval  *Approval         `json:"approval,omitempty"`
	// Files is those that a conversion of manifests rewrites.
	Files []FileChange `json:"files,omitempty"`
}

// seal gives a plan its digest, and refuses one that is not the expected plan.
func (c *Cluster) seal(ctx context.Context, p *Plan) (*Plan, error) {
	identity := []any{p.identity}
	for _, conversion := range p.options.Rules {
		identity = append(identity, conversion)
	}
	for _, f := range p.Findings.Sorted() {
		// A review may be made with no backup, and the run with one.
		if f.Severity == finding.Blocking && f.Code != finding.BackupRequired {
			identity = append(identity, f.Code, f.Object, c.extentOfLoss(ctx, f))
		}
	}
	text, err := json.Marshal(identity)
	if err != nil {
		return nil, err
	}
	p.Digest = fmt.Sprintf("sha256:%x", sha256.Sum256(text))
	if expected := p.options.ExpectDigest; expected != "" && p.Digest != "sha256:"+strings.TrimPrefix(expected, "sha256:") {
		p.Findings = append(p.Findings, PlanChanged.On("", "the plan's digest is %s, not %s", p.Digest, expected).
			WithFix("Review the new plan with %s.", remedy.DryRun))
	}
	p.Findings = p.Findings.Sorted()
	return p, nil
}

// extentOfLoss identifies the data that a finding puts at stake, since a review agrees to the loss of that alone.
func (c *Cluster) extentOfLoss(ctx context.Context, f finding.Finding) any {
	if f.Code == removal.CRDHasObjects {
		// No copy is kept of these, so their number is not enough. Objects that cannot be listed are known by the finding's cause.
		if crd, err := migrate.Get(ctx, c.kube, path.Base(f.Object)); err == nil {
			if all, err := objects.Identify(ctx, c.kube, crd); err == nil {
				return all
			}
		}
	} else if !f.LosesData {
		return nil
	}
	// The discreet cause has the count, and no example that could vary.
	return cmp.Or(f.Discreet, f.Cause)
}

// start makes a plan, and lets it be made again. A refusal that came before there was anything to plan becomes a plan with only its findings.
func (c *Cluster) start(ctx context.Context, planner Planner) (*Plan, error) {
	done := c.busy("Planning…")
	p, err := planner(ctx)
	done()
	if refusal, ok := errors.AsType[*finding.Refusal](err); ok {
		return &Plan{Findings: refusal.Findings.Sorted()}, nil
	}
	if err != nil {
		return nil, err
	}
	p.again = func(ctx context.Context) (*Plan, error) { return c.start(ctx, planner) }
	return c.seal(ctx, p)
}

// before has something done once the plan is agreed to, ahead of its first write.
func (p *Plan) before(step func(context.Context) error) {
	apply := p.apply
	p.apply = func(ctx context.Context, result *Result) error {
		if err := step(ctx); err != nil {
			return err
		}
		return apply(ctx, result)
	}
}

// after has something done once the plan has succeeded. It must be safe to repeat.
func (p *Plan) after(step func(context.Context, *Result) error) {
	apply := p.apply
	p.apply = func(ctx context.Context, result *Result) error {
		if err := apply(ctx, result); err != nil {
			return err
		}
		return step(ctx, result)
	}
}
