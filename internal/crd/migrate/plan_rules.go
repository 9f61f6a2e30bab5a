package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/crd/fence"
	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/crd/usage"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// PlanConversion is PlanMigration by rules. With no version, objects go to the one that the rules name.
// It returns nil if no rules apply, or if the CRD's own webhook converts.
func (m *Migrator) PlanConversion(ctx context.Context, crd *versions.CRD, to string, set rules.Set) (*Plan, error) {
	p := newPlan(crd)
	outcome, err := versions.Outcome(p.live)
	if err != nil || outcome == nil && versions.ConvertingFrom(p.live) != "" {
		// An upgrade began it, and only that has the CRD to end with.
		return nil, err
	}
	if outcome == nil {
		for _, stored := range slices.Concat(versions.Stored(p.live), versions.Served(p.live)) {
			if found := set.Find(convert.KindOf(crd), stored, to); found != nil && versions.Serves(crd, found.To) {
				outcome = versions.WithStorage(p.live, found.To)
				break
			}
		}
	}
	if failing, err := probe(ctx, m.Client, crd); err != nil || outcome == nil || versions.HasWebhook(crd) && len(failing) == 0 {
		return nil, err
	}
	if p.Conversion, err = convert.ForStored(set, p.live, outcome); p.Conversion == nil || err != nil {
		return nil, err
	}
	if p.Preview, err = (Scanner{Client: m.Client}).Preview(ctx, p.Conversion); err != nil || p.Preview.Changed == 0 && p.Preview.Unneeded(p.Conversion, nil) {
		return nil, err
	}
	p.Objects, p.Findings = p.Preview.Objects, slices.Clone(p.Preview.Findings)
	p.add(Convert, versions.Storage(outcome), "convert every object by the rules")
	p.warnOfOtherManagers()
	return p, m.judgeOldClients(ctx, p)
}

// judgeOldClients blocks while a client writes through a version that stays served, and in which that would lose or garble values. Nothing here replaces an operator.
func (m *Migrator) judgeOldClients(ctx context.Context, p *Plan) error {
	next, to := p.Conversion.Next, versions.Storage(p.Conversion.Next)
	for _, f := range check.Uncarried(p.live, next) {
		p.Findings = append(p.Findings, f.As(finding.Warning).WithFix("Afterwards, move every client to %s, and retire the other version.", to))
	}
	lossy := slices.DeleteFunc(versions.Served(next), func(name string) bool {
		return name == to || !p.Preview.Marks && len(check.Gap(next, to, name))+len(check.Gap(next, name, to)) == 0
	})
	if len(lossy) == 0 || p.Preview.Changed == 0 {
		return nil
	}
	writers, err := usage.Writers(ctx, m.Client, p.live)
	for _, f := range usage.RecentWriters(p.live, writers, time.Now().Add(-usage.DefaultSince), lossy...) {
		p.Findings = append(p.Findings, f.WithFix("Stop it now and move it to %s afterwards, or its next write undoes the conversion.", to).
			Or("Once it has stopped, pass %s.", f.Code.Allow("")))
	}
	return err
}

// convertUnderInterim puts the interim CRD in place, converts, and gives the CRD its own versions back.
func (m *Migrator) convertUnderInterim(ctx context.Context, p *Plan) error {
	c := p.Conversion
	if versions.ConvertingFrom(p.live) == "" {
		if err := m.beginConversion(ctx, p); err != nil {
			return err
		}
	}
	if err := m.convert(ctx, c, nil); err != nil {
		return remedy.Add(err, "Until it has finished, the CRD keeps both forms of its objects")
	}
	return errors.Join(m.endConversion(ctx, p), fence.Lift(ctx, m.Client, p.CRD))
}

func (m *Migrator) beginConversion(ctx context.Context, p *Plan) error {
	c := p.Conversion
	if err := m.judgeAgain(ctx, p); err != nil {
		return err
	}
	if !check.ChangedDefaults(p.live, c.Interim).Empty() {
		// The interim CRD has fewer defaults, so objects must store theirs.
		found, err := Scanner{Client: m.Client}.Prepare(ctx, p.live, c.Interim)
		if err := cmp.Or(err, p.unforeseen(found)); err != nil {
			return err
		}
	}
	interim, err := versions.WithOutcome(c.Interim, c.Next)
	if err != nil {
		return err
	}
	return m.edit(ctx, p.CRD, func(live *versions.CRD) (_ *versions.CRD, err error) {
		crd := live.DeepCopy()
		if release.MarkOf(live).Package != "" {
			if crd, err = versions.Record(live, versions.WithStorage(live, versions.Storage(c.Next))); err != nil {
				return nil, err
			}
		}
		crd.Spec.Versions, crd.Spec.Conversion = interim.Spec.Versions, interim.Spec.Conversion
		return crd, nil
	})
}

func (m *Migrator) judgeAgain(ctx context.Context, p *Plan) error {
	if current, err := p.Preview.isCurrent(ctx, m.Client, p.live); current || err != nil {
		return err
	}
	now, err := Scanner{Client: m.Client}.Preview(ctx, p.Conversion)
	return cmp.Or(err, p.unforeseen(now.Findings))
}

// endConversion judges the objects once more, behind a fence, since a client may have written the old form meanwhile.
func (m *Migrator) endConversion(ctx context.Context, p *Plan) error {
	next := p.Conversion.Next
	var crd *versions.CRD
	err := kube.RetryOnConflict(ctx, func() (err error) {
		if crd, err = Get(ctx, m.Client, p.CRD); err != nil {
			return err
		}
		if f := fence.Around(fence.Without(crd), next); len(f) > 0 {
			_, err = f.Raise(ctx, m.Client, crd)
		}
		return err
	})
	if err != nil {
		return err
	}
	found, err := Scanner{Client: m.Client, Converts: true}.Scan(ctx, crd, next)
	if err := cmp.Or(err, p.unforeseen(found)); err != nil {
		return err
	}
	return m.edit(ctx, p.CRD, func(live *versions.CRD) (*versions.CRD, error) {
		restored := versions.WithConversionOf(live, next)
		restored.Spec.Versions = next.Spec.Versions
		return restored, nil
	})
}

// unforeseen returns an error for a blocking finding of a kind that the plan did not have waived.
func (p *Plan) unforeseen(verdict finding.List) error {
	for _, found := range verdict.Blocking() {
		if !slices.ContainsFunc(p.Findings, func(f finding.Finding) bool { return f.Waived && f.Code == found.Code }) {
			return fmt.Errorf("the cluster has changed since the plan was made: %s", found)
		}
	}
	return nil
}
