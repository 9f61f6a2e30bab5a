package migrate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// Stage is how far a version's retirement goes.
type Stage string

// The stages of retirement.
const (
	Deprecated Stage = "deprecated"
	Unserved   Stage = "unserved"
	Removed    Stage = "removed"
)

// PlanMigration plans to have every object stored in one version. An empty
// version means the storage version.
func (m *Migrator) PlanMigration(ctx context.Context, crd *versions.CRD, to string) (*Plan, error) {
	p := newPlan(crd)
	p.moveTo(cmp.Or(to, versions.Storage(crd)))
	err := m.complete(ctx, p)
	if version := objects.Stranded(err); version != "" && !p.has(MoveStorage) {
		p = newPlan(crd)
		p.add(Rescue, version, "put %s back, in which objects are still stored, rewrite them in %s, and remove it again", version, versions.Storage(crd))
		return p, nil
	}
	return p, err
}

// PlanRetirement plans to take a version as far as a stage. If it is the
// storage version, objects move to the version to, or else the newest other.
// Who still uses the version is for the caller to ask, of package usage.
func (m *Migrator) PlanRetirement(ctx context.Context, crd *versions.CRD, version, to string, until Stage) (*Plan, error) {
	p := newPlan(crd)
	v := versions.Find(crd, version)
	if v == nil {
		err := m.complete(ctx, p)
		if len(p.Steps) == 0 && !slices.Contains(retired(crd), version) {
			p.Findings = append(p.Findings, VersionUnusable.On(objectOf(crd), "it has no version %s", version).
				WithFix("Choose one of: %s.", list(versions.Names(crd))))
		}
		return p, err
	}
	if v.Served && !v.Deprecated {
		p.add(Deprecate, version, "mark %s deprecated, so that its clients are warned", version)
	}
	if until == Deprecated {
		p.warnOfOtherManagers()
		return p, nil
	}

	others := slices.DeleteFunc(versions.Served(crd), func(name string) bool { return name == version })
	if len(others) == 0 || to == version {
		p.Findings = append(p.Findings, VersionUnusable.On(objectOf(crd), "no other served version can take over from %s", version).
			WithFix("Add a version first, or remove the whole CRD with: %s", remedy.Davit("crd", "delete", crd.Name)))
		return p, nil
	}
	if to == "" && v.Storage {
		to = versions.Newest(others)
	}
	if to != "" || slices.Contains(versions.Stored(crd), version) {
		p.moveTo(cmp.Or(to, versions.Storage(crd)))
	}
	p.leaving = []string{version}
	if err := m.complete(ctx, p); err != nil {
		return nil, err
	}
	if v.Served {
		p.add(Unserve, version, "stop serving %s", version)
		if err := m.judgeUnserving(ctx, p); err != nil {
			return nil, err
		}
	}
	if until == Removed && versions.HasWebhook(crd) && len(crd.Spec.Versions) == 2 {
		p.add(Remove, version, "remove %s, and the conversion webhook, which nothing then needs", version)
	} else if until == Removed {
		p.add(Remove, version, "remove %s", version)
	}
	p.warnOfOtherManagers()
	return p, nil
}

// PlanDetach plans to let a CRD outlive its conversion webhook: all objects in
// the storage version, and only that served. If that cannot be done, the plan
// has no steps and says why. That blocks only while the webhook works, because
// then its removal is what would make the objects unreadable.
func (m *Migrator) PlanDetach(ctx context.Context, crd *versions.CRD) (*Plan, error) {
	p := newPlan(crd)
	if !versions.HasWebhook(crd) || versions.IsTerminating(crd) {
		p.Steps, p.Findings = p.Steps[:0], finding.List{}
		return p, nil
	}
	storage := versions.Storage(crd)
	p.leaving = slices.DeleteFunc(versions.Names(crd), func(name string) bool { return name == storage })
	p.moveTo(storage)
	if p.has(Rewrite) {
		if err := m.complete(ctx, p); err != nil {
			return nil, err
		}
		if blocking := p.Findings.Blocking(); len(blocking) > 0 {
			p.Steps = p.Steps[:0]
			p.Findings = finding.List{WebhookStillNeeded.On(objectOf(crd), "objects may be stored in %s and cannot be migrated: %s",
				list(versions.Stored(crd)), blocking[0].Cause).
				Discreetly("objects may be stored in %s and cannot be migrated", list(versions.Stored(crd))).
				WithFix("To read them all again, install the operator and run: %s", remedy.Davit("crd", "migrate", crd.Name))}
			if !blocking.Has(ConversionFailing) {
				p.Findings[0] = p.Findings[0].As(finding.Blocking).
					WithFix("Fix that and run again.").Or("Or leave those objects unreadable until the operator is back with %s.", WebhookStillNeeded.Allow(crd.Name))
			}
			return p, nil
		}
	}
	p.add(DetachWebhook, storage, "serve only %s, with no conversion webhook", storage)
	// After the detach, this works whether or not the webhook lives.
	p.add(Repair, storage, "move any managedFields entries to %s", storage)
	return p, nil
}

// Detach plans and runs what PlanDetach describes, and returns its warnings. A CRD that has gone needs nothing.
func (m *Migrator) Detach(ctx context.Context, name string) (finding.List, error) {
	crd, err := Get(ctx, m.Client, name)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	p, err := m.PlanDetach(ctx, crd)
	if err != nil {
		return nil, err
	}
	err = m.Run(ctx, p)
	// An operator's admission webhook may be dead too. The objects are readable all the same.
	if refused, ok := errors.AsType[*objects.WriteError](err); ok {
		if now, _ := Get(ctx, m.Client, name); now != nil && !versions.HasWebhook(now) {
			return append(p.Findings, RewriteDenied.On(objectOf(crd), "the managedFields of %d objects still name old versions: %v",
				refused.Count, refused.First[0].Err).As(finding.Warning).
				WithFix("Before removing such a version, run: %s", remedy.Davit("crd", "retire", name, "VERSION"))), nil
		}
	}
	return p.Findings, err
}

func (p *Plan) moveTo(to string) {
	crd := p.live
	if storage := versions.Storage(crd); to != storage {
		if !versions.Serves(crd, to) {
			p.Findings = append(p.Findings, VersionUnusable.On(objectOf(crd), "it does not serve a version %s", to).
				WithFix("Choose one of: %s.", list(versions.Served(crd))))
			return
		}
		p.add(MoveStorage, to, "store new writes in %s, not %s", to, storage)
	}
	if from := slices.DeleteFunc(versions.Stored(crd), func(v string) bool { return v == to }); len(from) > 0 {
		p.add(Rewrite, to, "rewrite every object in %s, then take %s out of storedVersions", to, list(from))
	}
}

// complete asks the cluster what the steps so far would meet, and adds a repair
// of managedFields if any object needs one.
func (m *Migrator) complete(ctx context.Context, p *Plan) error {
	crd := p.live
	if len(p.Steps) > 0 || len(p.leaving) > 0 {
		failing, err := probe(ctx, m.Client, crd)
		if err != nil {
			return err
		}
		// A version that contains no objects can go even though its webhook is dead.
		if p.has(Rewrite) {
			p.Findings = append(p.Findings, failing...)
		}
	}
	if p.Findings.Err() != nil || (versions.Readable(crd) == "" && len(p.Steps) == 0) {
		return nil
	}
	var err error
	if p.Objects, err = objects.Count(ctx, m.Client, crd); err != nil {
		return err
	}
	if at := slices.IndexFunc(p.Steps, func(s Step) bool { return s.Action == Rewrite }); at >= 0 {
		if err := m.judgeRewrite(ctx, p, p.Steps[at].Version); err != nil {
			return err
		}
	}
	p.warnOfOtherManagers()
	if p.has(Rewrite) && len(p.leaving) == 0 {
		// The rewrite repairs as it goes, and no client can add an entry for a version that is gone.
		return nil
	}
	needed, err := NeedsRepair(ctx, m.Client, crd, p.leaving...)
	if needed {
		p.add(Repair, versions.Storage(crd), "move managedFields entries off %s", cmp.Or(list(p.leaving), "the versions that were removed"))
	}
	return err
}

func (m *Migrator) judgeRewrite(ctx context.Context, p *Plan, to string) error {
	crd := p.live
	if m.ViaCluster {
		if _, err := m.migrationAPI(ctx); err != nil {
			return err
		}
	}
	verdict, err := Scan(ctx, m.Client, crd, check.Migration(crd, to))
	if err != nil {
		return err
	}
	for _, f := range verdict.Blocking() {
		// If storage stays, an object is as valid afterwards as it is now.
		if f.LosesData || p.has(MoveStorage) {
			p.Findings = append(p.Findings, f)
		}
	}
	moved := versions.WithStorage(crd, to)
	denied, err := Sample(ctx, m.Client, crd, versions.Readable(moved))
	p.Findings = append(p.Findings, denied...)
	return err
}

// judgeUnserving finds the values that only a retiring version shows. A rewrite has been judged with them.
func (m *Migrator) judgeUnserving(ctx context.Context, p *Plan) error {
	if p.has(Rewrite) || p.Findings.Err() != nil {
		return nil
	}
	verdict, err := Scan(ctx, m.Client, p.live, p.outcome(p.live))
	p.Findings = append(p.Findings, verdict.Blocking()...)
	return err
}

// warnOfOtherManagers says, once, who may undo the plan's changes to the CRD's spec.
func (p *Plan) warnOfOtherManagers() {
	if !p.has(Deprecate, Convert, MoveStorage, Unserve, Remove) || release.MarkOf(p.live).Package != "" || p.Findings.Has(CRDManagedElsewhere) {
		return
	}
	p.Findings = append(p.Findings, CRDManagedElsewhere.On(objectOf(p.live), "davit did not install this CRD; the tool that did (field manager %s) may put its versions back",
		cmp.Or(list(Managers(p.live)), "unknown")).
		WithFix("Make the same change in the manifest that it is applied from."))
}

// Managers returns the other field managers that have set a CRD's spec.
func Managers(crd *versions.CRD) []string {
	var names []string
	for _, entry := range crd.ManagedFields {
		if entry.Manager == FieldManager || entry.Subresource != "" || entry.FieldsV1 == nil {
			continue
		}
		if fields, err := entry.FieldsV1.MarshalJSON(); err == nil && bytes.Contains(fields, []byte(`"f:group"`)) {
			names = append(names, entry.Manager)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
