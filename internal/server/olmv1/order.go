package olmv1

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

// order is all that decides what an extension's install consists of.
type order struct {
	ext *extension
	// choice is nil to keep the latest revision as it is.
	choice *choice
	// wanted is the settings that the Release must have been rendered with. Nil means any.
	wanted *model.Settings
	info   release.Info
}

func (p *pass) newOrder(next *choice) *order {
	o := &order{ext: p.ext, choice: next, wanted: p.withoutCatalog}
	if next == nil {
		o.info = p.latest.Info
	} else {
		o.wanted, o.info = &next.Settings, release.Info{
			ID: p.id, Package: p.id.Name, Version: next.Bundle.Version.String(), Properties: next.Bundle.Properties, DependsOn: next.DependsOn,
			Origin: release.Origin{
				Format: release.FormatBundle, Bundle: next.Bundle.Name, Catalog: next.from.Name(), Channel: next.Channel, Range: p.ext.Spec.Source.Catalog.Version,
			},
		}
	}
	if o.info.Manager = (&release.Manager{Ref: model.ExtensionRef(p.ext)}); p.ext.Says(api.HandOverAnnotation) {
		o.info.Manager.Successor = kindCSV
	}
	return o
}

func (o *order) key() string {
	origin, e := o.info.Origin, o.ext
	return model.JSON([]any{e.UID, e.Spec.ServiceAccount, e.Spec.Install, e.Annotations[olm.AllowAnnotation], e.Annotations[olm.AsFoundAnnotation],
		o.wanted, o.info.Manager, o.info.DependsOn, origin.Bundle, origin.Catalog, origin.Channel, origin.Range})
}

func (p *pass) plan(ctx context.Context, o *order) (*engine.Change, error) {
	rel, found, err := p.releaseFor(ctx, o)
	if err != nil {
		return nil, err
	}
	model.LabelExtension(rel, o.ext)
	if p.latest == nil && found.Waive(p.waivers(rel.Version), false).Err() == nil {
		// A pull may have taken long enough for another install to come.
		if p.records, err = p.Records.List(ctx); err != nil {
			return nil, err
		}
		found = append(found, p.claims.take(p.ext, rel.Info, p.others())...)
	}
	request := engine.Request{Findings: found, Options: plan.Options{ManagerKind: api.KindExtension, Account: o.ext.Account(), Waivers: p.waivers(rel.Version)}}
	if rel.Manager.Successor == "" {
		request.Owner = &plan.Owner{OwnerReference: ownerRef(o.ext)}
	}
	if p.takesOver() {
		request.Waivers = append(request.Waivers, finding.Waiver{Code: plan.DrivenElsewhere})
	}
	change, err := p.Engine.Plan(ctx, request, rel)
	if err == nil && change.Writes() {
		// Nor may a repair put back the owner references that an orphaning deletion has just taken off.
		err = p.Confirm(ctx, api.GroupVersion.WithResource("clusterextensions"), o.ext, olm.AllowAnnotation, api.TakeOverAnnotation, api.HandOverAnnotation)
	}
	if err == nil && request.Account != nil && change.Writes() {
		change.Findings, err = p.withMissingRights(ctx, change, *request.Account)
	}
	if err != nil {
		return nil, err
	}
	change.Findings = p.advise(change.Findings, rel.Version)
	return change, nil
}

// releaseFor renders only what is new. Otherwise it is the recorded Release, so that
// a repair needs no registry, and an install that changed managers keeps its pods.
func (p *pass) releaseFor(ctx context.Context, o *order) (*release.Release, finding.List, error) {
	r, err := p.Engine.Record(ctx, p.id)
	if err != nil && (o.choice == nil || !errors.Is(err, engine.ErrNotInstalled)) {
		return nil, nil, err
	}
	if err != nil || o.choice != nil && r.Latest().Info.Origin.Bundle != o.info.Origin.Bundle {
		return p.render(ctx, o)
	}
	rel, err := p.Engine.Release(ctx, p.id, r.Latest())
	if err == nil && rel.ManagerKind() == kindCSV {
		err = translate(rel)
	}
	stale := err == nil && o.wanted != nil && !o.wanted.RecordedIn(rel)
	switch {
	case o.choice != nil && (stale || errors.Is(err, record.ErrDamaged) || err == nil && o.leavesAsFound(rel)):
		return p.render(ctx, o)
	case err != nil:
		return nil, nil, err
	}
	var found finding.List
	if stale {
		found = append(found, CatalogUnreadable.On(p.id.Name, "its config has changed, and no ClusterCatalog is selected to render that from").WithFix("Bring the catalog back."))
	}
	if len(rel.Watch) > 1 {
		found = append(found, model.ConfigInvalid.On(p.id.Name, "it watches %s, and a ClusterExtension watches one namespace or all", strings.Join(rel.Watch, ", ")))
	}
	if rel.Manager = o.info.Manager; o.choice != nil {
		o.info.Origin.Digest = rel.Origin.Digest
		rel.Origin, rel.DependsOn = o.info.Origin, o.info.DependsOn
	}
	return rel, found, nil
}

var errUnpacking = errors.New("the bundle is being unpacked")

// unpack gives errUnpacking for a bundle that is slow to come. The pass is repeated when it has.
func (p *pass) unpack(ctx context.Context, from *catalogs.Catalog, entry *catalog.Bundle) (controller.Unpacked, error) {
	unpacking := p.Unpack(from, entry)
	if !controller.Briskly(func() { p.runs.Hurry(p.id) }, unpacking) {
		return controller.Unpacked{}, errUnpacking
	}
	defer unpacking.Drop()
	return unpacking.Wait(ctx)
}

func (p *pass) render(ctx context.Context, o *order) (*release.Release, finding.List, error) {
	unpacked, err := p.unpack(ctx, o.choice.from, o.choice.Bundle)
	if err != nil {
		return nil, nil, err
	}
	options := bundle.Options{Namespace: p.id.Namespace, Config: o.choice.DeploymentConfig}
	if watch := o.choice.WatchNamespace; watch != "" {
		options.Watch = []string{watch}
	}
	if options.Cluster, err = p.Kube.Cluster(ctx); err != nil {
		return nil, nil, err
	}
	rel, found, err := bundle.Render(unpacked.Bundle, options)
	if err != nil {
		return nil, nil, err
	}
	watch := rel.Watch
	rel.Info, rel.Namespaces = o.info, nil
	rel.Watch, rel.Origin.Digest = watch, unpacked.Digest
	rel.Inputs, err = json.Marshal(o.choice.Settings)
	return rel, found, err
}

func allowanceOn(e *extension, version string) model.Allowance {
	return model.Allowance{Install: e.InstallID(), Version: version, On: model.ExtensionRef(e), Given: e.Annotations[olm.AllowAnnotation], Tenant: e.Account() != nil}
}

func (p *pass) waivers(version string) finding.Waivers {
	values := []string{p.ext.Annotations[olm.AllowAnnotation]}
	if install := p.ext.Spec.Install; install != nil && install.Preflight.CRDUpgradeSafety.Enforcement == api.EnforcementNone {
		values = append(values, string(check.ObjectInvalid)+"@"+version)
	}
	return allowanceOn(p.ext, version).Waivers(values...)
}

// advise gives findings the next steps that suit a ClusterExtension.
func (p *pass) advise(found finding.List, version string) finding.List {
	found = slices.Clone(found)
	for i, f := range found {
		switch f.Code {
		case bundle.WatchUnsupported:
			found[i] = f.WithFix("Set spec.config.inline.watchNamespace to suit that, or leave it out for all namespaces.")
		case plan.StillNeeded, plan.OwnedByOther, plan.SharedObjectDiffers:
			found[i] = f.WithFix("This goes on once that install is gone. See which object manages it: davit list -A")
		}
	}
	return controller.Advise(allowanceOn(p.ext, version), found)
}

func releaseOf(properties []release.Property) string {
	var identity struct{ Release string }
	if i := slices.IndexFunc(properties, func(p release.Property) bool { return p.Type == catalog.PropertyPackage }); i >= 0 {
		// The catalog has read this property before.
		_ = json.Unmarshal(properties[i].Value, &identity)
	}
	return identity.Release
}
