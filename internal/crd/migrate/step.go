package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/crd/fence"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// Action is what a step does.
type Action string

// The actions, in the order in which a plan has them.
const (
	LiftFence     Action = "lift-fence"
	Rescue        Action = "rescue"
	Deprecate     Action = "deprecate"
	Convert       Action = "convert"
	MoveStorage   Action = "move-storage"
	Rewrite       Action = "migrate"
	Repair        Action = "repair"
	Unserve       Action = "unserve"
	Remove        Action = "remove"
	DetachWebhook Action = "detach"
)

// Step is one thing that a plan does.
type Step struct {
	Action Action `json:"action"`
	// Version is the one acted on, or for a migration the one moved to.
	Version     string `json:"version"`
	Description string `json:"description"`
}

// Plan is a change to the versions of one CRD, decided before anything is written.
type Plan struct {
	CRD      string       `json:"crd"`
	Objects  int          `json:"objects"`
	Steps    []Step       `json:"steps"`
	Findings finding.List `json:"findings"`
	// Conversion is set if objects are changed by rules, and Preview is what comes of that.
	Conversion *convert.Stored `json:"-"`
	Preview    Preview         `json:"-"`

	live *versions.CRD
	// leaving is the versions that managedFields must stop naming.
	leaving []string
}

func newPlan(crd *versions.CRD) *Plan {
	p := &Plan{CRD: crd.Name, Steps: []Step{}, Findings: slices.Concat(finding.List{}, Terminating(crd), Unfinished(crd)), live: fence.Without(crd)}
	if fence.IsUp(crd) {
		p.add(LiftFence, versions.Storage(crd), "lift the fence that an unfinished run left")
	}
	return p
}

func (p *Plan) add(action Action, version, format string, args ...any) {
	p.Steps = append(p.Steps, Step{Action: action, Version: version, Description: fmt.Sprintf(format, args...)})
}

func (p *Plan) has(actions ...Action) bool {
	return slices.ContainsFunc(p.Steps, func(s Step) bool { return slices.Contains(actions, s.Action) })
}

// Run carries out a plan under the CRD's lock. It refuses one with blocking
// findings, and one whose CRD has since changed in a way that it did not judge.
func (m *Migrator) Run(ctx context.Context, p *Plan) error {
	if err := p.Findings.Err(); err != nil || len(p.Steps) == 0 {
		return err
	}
	return m.locked(ctx, p.CRD, func(ctx context.Context) (err error) {
		crd, err := Get(ctx, m.Client, p.CRD)
		if err != nil {
			return err
		}
		if crd = fence.Without(crd); !p.appliesTo(crd) {
			return fmt.Errorf("change %s: %w\nRun the same command again for a fresh plan.", p.CRD, ErrChanged)
		}
		// A fence that a killed run left is replaced or lifted before any step.
		if f := fence.Around(crd, p.outcome(crd)); len(f) > 0 {
			defer func() { err = errors.Join(err, fence.Lift(ctx, m.Client, p.CRD)) }()
			err = m.guard(ctx, p, f)
		} else if p.has(LiftFence) {
			err = fence.Lift(ctx, m.Client, p.CRD)
		}
		if err != nil {
			return err
		}
		for _, step := range p.Steps {
			m.report(p.CRD, 0, 0, "%s", step.Description)
			if err := m.do(ctx, p, step); err != nil {
				return err
			}
		}
		return nil
	})
}

// appliesTo reports whether a CRD is the one planned for, give or take a CA
// bundle and steps of the same plan that another run has made.
func (p *Plan) appliesTo(crd *versions.CRD) bool {
	storage := versions.Storage(crd)
	movedAsPlanned := slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Action == MoveStorage && s.Version == storage })
	if crd.UID != p.live.UID || (storage != versions.Storage(p.live) && !movedAsPlanned) {
		return false
	}
	for _, now := range crd.Spec.Versions {
		if was := versions.Find(p.live, now.Name); was == nil || !equality.Semantic.DeepEqual(was.Schema, now.Schema) {
			return false
		}
	}
	unjudged := slices.ContainsFunc(versions.Stale(crd), func(name string) bool { return !slices.Contains(versions.Stored(p.live), name) })
	return !unjudged && (versions.HasWebhook(crd) == versions.HasWebhook(p.live) || len(crd.Spec.Versions) == 1)
}

func (m *Migrator) do(ctx context.Context, p *Plan, step Step) error {
	override := func(change func(*versions.CRD) *versions.CRD) error {
		return m.edit(ctx, p.CRD, func(live *versions.CRD) (*versions.CRD, error) {
			if release.MarkOf(live).Package == "" {
				return change(live), nil
			}
			return versions.Record(live, change(live))
		})
	}
	switch step.Action {
	case LiftFence:
		return nil
	case Rescue:
		return m.rescue(ctx, p.CRD, step.Version, nil)
	case Deprecate:
		return override(func(crd *versions.CRD) *versions.CRD { return versions.WithDeprecated(crd, step.Version) })
	case Convert:
		return m.convertUnderInterim(ctx, p)
	case MoveStorage:
		return override(func(crd *versions.CRD) *versions.CRD { return versions.WithStorage(crd, step.Version) })
	case Rewrite:
		return m.migrate(ctx, p.CRD, step.Version, p.leaving)
	case Repair:
		return m.RepairManagedFields(ctx, p.CRD, p.leaving...)
	case Unserve:
		return override(func(crd *versions.CRD) *versions.CRD { return versions.WithServed(crd, step.Version, false) })
	case Remove:
		// Clients may have written between the last repair and the end of serving.
		if err := m.repairAtRest(ctx, p); err != nil {
			return err
		}
		return override(func(crd *versions.CRD) *versions.CRD {
			return markRetired(versions.Without(crd, step.Version), step.Version)
		})
	case DetachWebhook:
		return m.edit(ctx, p.CRD, func(crd *versions.CRD) (*versions.CRD, error) {
			return versions.Detached(crd), requireMigrated(crd)
		})
	}
	return fmt.Errorf("change %s: unknown step %q", p.CRD, step.Action)
}

func (m *Migrator) repairAtRest(ctx context.Context, p *Plan) error {
	crd, err := Get(ctx, m.Client, p.CRD)
	if err != nil {
		return err
	}
	if err := m.settle(ctx, crd); err != nil {
		return err
	}
	return m.RepairManagedFields(ctx, p.CRD, p.leaving...)
}

// retiredAnnotation lets a second retirement of a version be told from a misspelt one.
const retiredAnnotation = "davit.dev/retired-versions"

func retired(crd *versions.CRD) []string {
	return strings.FieldsFunc(crd.Annotations[retiredAnnotation], func(r rune) bool { return r == ',' })
}

func markRetired(crd *versions.CRD, version string) *versions.CRD {
	if names := retired(crd); !slices.Contains(names, version) {
		metav1.SetMetaDataAnnotation(&crd.ObjectMeta, retiredAnnotation, strings.Join(append(names, version), ","))
	}
	return crd
}
