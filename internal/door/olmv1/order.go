package olmv1

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/door/catalogs"
	"github.com/davit-k8s/davit/internal/door/controller"
	"github.com/davit-k8s/davit/internal/door/olmv1/api"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

// settings is an extension's config.inline, and what its records keep as their inputs.
type settings struct {
	WatchNamespace   string        `json:"watchNamespace,omitempty"`
	DeploymentConfig bundle.Config `json:"deploymentConfig,omitzero"`
}

func settingsOf(e *extension) (*settings, finding.List) {
	const field = "spec.config.inline"
	var s settings
	if e.Spec.Config == nil {
		return &s, nil
	}
	err := manifest.Unmarshal(field, e.Spec.Config.Inline.Raw, &s)
	switch {
	case err != nil:
	case s.DeploymentConfig.Selector != nil:
		err = errors.New("deploymentConfig takes no selector: it applies to every Deployment")
	case s.WatchNamespace != "" && len(validation.IsDNS1123Label(s.WatchNamespace)) > 0:
		err = fmt.Errorf("watchNamespace is the name of one namespace, not %q", s.WatchNamespace)
	default:
		return &s, nil
	}
	return nil, finding.List{ConfigInvalid.On(field, "%s", strings.ReplaceAll(strings.TrimPrefix(err.Error(), field+":1: "), "\n", ". "))}
}

func (s settings) recordedIn(rel *release.Release) bool {
	var recorded settings
	return json.Unmarshal(rel.Inputs, &recorded) == nil && text(s.WatchNamespace, s.DeploymentConfig) == text(recorded.WatchNamespace, recorded.DeploymentConfig)
}

// order is all that decides what an extension's install consists of.
type order struct {
	ext *extension
	// choice is nil to keep the latest revision as it is.
	choice *choice
	// wanted is the settings that the Release must have been rendered with. Nil means any.
	wanted *settings
	info   release.Info
}

func (p *pass) newOrder(next *choice) *order {
	o := &order{ext: p.ext, choice: next, wanted: p.withoutCatalog}
	if next == nil {
		o.info = p.latest.Info
	} else {
		o.wanted, o.info = &next.settings, release.Info{
			ID: p.id, Package: p.id.Name, Version: next.Bundle.Version.String(), Properties: next.Bundle.Properties, DependsOn: next.DependsOn,
			Origin: release.Origin{
				Format: release.FormatBundle, Bundle: next.Bundle.Name, Catalog: next.from.Name(), Channel: next.Channel, Range: p.ext.Spec.Source.Catalog.Version,
			},
		}
	}
	if o.info.Driver = (&release.Driver{Ref: refTo(p.ext)}); p.ext.Says(api.HandOverAnnotation) {
		o.info.Driver.Successor = kindCSV
	}
	return o
}

func (o *order) key() string {
	origin, e := o.info.Origin, o.ext
	return text(e.UID, e.Spec.ServiceAccount, e.Spec.Install, e.Annotations[controller.AllowAnnotation], e.Annotations[olm.AsFoundAnnotation],
		o.wanted, o.info.Driver, o.info.DependsOn, origin.Bundle, origin.Catalog, origin.Channel, origin.Range)
}

// text encodes values of plain types, which cannot fail.
func text(values ...any) string {
	data, _ := json.Marshal(values)
	return string(data)
}

func (p *pass) plan(ctx context.Context, o *order) (*engine.Change, error) {
	rel, found, err := p.releaseFor(ctx, o)
	if err != nil {
		return nil, err
	}
	label(rel, o.ext)
	if p.latest == nil && found.Waive(p.waivers(rel.Version), false).Err() == nil {
		// A pull may have taken long enough for another install to come.
		if p.records, err = p.Records.List(ctx); err != nil {
			return nil, err
		}
		found = append(found, p.claims.take(rel.Info, p.others())...)
	}
	request := engine.Request{Findings: found, Options: plan.Options{Door: api.KindExtension, Account: o.ext.Account(), Waivers: p.waivers(rel.Version)}}
	if rel.Driver.Successor == "" {
		request.Owner = &plan.Owner{OwnerReference: ownerRef(o.ext)}
	}
	if p.takesOver() {
		request.Waivers = append(request.Waivers, finding.Waiver{Code: plan.DrivenElsewhere})
	}
	change, err := p.Engine.Plan(ctx, request, rel)
	if err == nil && change.Writes() {
		// Nor may a repair put back the owner references that an orphaning deletion has just taken off.
		err = p.Confirm(ctx, api.GroupVersion.WithResource("clusterextensions"), o.ext, controller.AllowAnnotation, api.TakeOverAnnotation, api.HandOverAnnotation)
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
// a repair needs no registry, and an install that changed doors keeps its pods.
func (p *pass) releaseFor(ctx context.Context, o *order) (*release.Release, finding.List, error) {
	r, err := p.Engine.Record(ctx, p.id)
	if err != nil && (o.choice == nil || !errors.Is(err, engine.ErrNotInstalled)) {
		return nil, nil, err
	}
	if err != nil || o.choice != nil && r.Latest().Info.Origin.Bundle != o.info.Origin.Bundle {
		return p.render(ctx, o)
	}
	rel, err := p.Engine.Release(ctx, p.id, r.Latest())
	if err == nil && rel.Door() == kindCSV {
		err = translate(rel)
	}
	stale := err == nil && o.wanted != nil && !o.wanted.recordedIn(rel)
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
		found = append(found, ConfigInvalid.On(p.id.Name, "it watches %s, and a ClusterExtension watches one namespace or all", strings.Join(rel.Watch, ", ")))
	}
	if rel.Driver = o.info.Driver; o.choice != nil {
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
	rel.Inputs, err = json.Marshal(o.choice.settings)
	return rel, found, err
}

// label marks every object as the extension's. Drift is watched by these labels.
func label(rel *release.Release, e *extension) {
	with := func(labels map[string]string) map[string]string {
		all := map[string]string{}
		maps.Copy(all, labels)
		all[api.LabelOwnerKind], all[api.LabelOwnerName] = api.KindExtension, api.LabelValue(e.Name)
		return all
	}
	for _, component := range rel.Components {
		for _, object := range component.Objects {
			object.Manifest.SetLabels(with(object.Manifest.GetLabels()))
		}
		for i, certificate := range component.Certificates {
			component.Certificates[i].Labels = with(certificate.Labels)
		}
	}
}

func (p *pass) allowance(version string) controller.Allowance {
	return controller.Allowance{Install: p.id, Version: version, On: refTo(p.ext), Tenant: p.ext.Account() != nil}
}

func (p *pass) waivers(version string) finding.Waivers {
	values := []string{p.ext.Annotations[controller.AllowAnnotation]}
	if install := p.ext.Spec.Install; install != nil && install.Preflight.CRDUpgradeSafety.Enforcement == api.EnforcementNone {
		values = append(values, string(check.ObjectInvalid)+"@"+version)
	}
	return p.allowance(version).Waivers(values...)
}

// advise gives findings the next steps that suit a ClusterExtension.
func (p *pass) advise(found finding.List, version string) finding.List {
	found = slices.Clone(found)
	for i, f := range found {
		switch f.Code {
		case bundle.WatchUnsupported:
			found[i].Fix = "Set spec.config.inline.watchNamespace to suit that, or leave it out for all namespaces."
		case RightsMissing:
			// Its fix has flags, and is still the right one.
			continue
		case plan.StillNeeded, plan.OwnedByOther, plan.SharedObjectDiffers:
			found[i].Fix = "This goes on once that install is gone. See which object drives it: davit list -A"
		}
		found[i] = p.allowance(version).Advise(found[i : i+1])[0]
	}
	return found
}

func releaseOf(properties []release.Property) string {
	var identity struct{ Release string }
	if i := slices.IndexFunc(properties, func(p release.Property) bool { return p.Type == catalog.PropertyPackage }); i >= 0 {
		// The catalog has read this property before.
		_ = json.Unmarshal(properties[i].Value, &identity)
	}
	return identity.Release
}
