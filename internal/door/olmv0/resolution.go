package olmv0

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"github.com/davit-k8s/davit/internal/door/controller"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// choice is a bundle to install, and its catalog.
type choice struct {
	resolve.Step
	from *source
}

// resolve returns the bundles of the next hop, the Subscription's own last. If it stays
// as it is, they are the dependencies that it lacks.
func (p *subscriptionPass) resolve(ctx context.Context) ([]choice, finding.List, error) {
	readable := slices.DeleteFunc(slices.Clone(p.sources), func(s *source) bool { return s.Content == nil })
	request := requestFor(p.sub)
	request.Installed, request.Companions = p.world.installs(p.id, p.records), p.companions()
	for _, s := range readable {
		request.Catalogs = append(request.Catalogs, s)
	}
	result, err := p.Resolve(ctx, request)
	var choices []choice
	for _, chosen := range result.Steps {
		if chosen.Catalog >= 0 {
			choices = append(choices, choice{chosen, readable[chosen.Catalog]})
		}
	}
	return choices, result.Findings, err
}

func requestFor(sub *subscription) resolve.Request {
	from := release.ID{Namespace: sub.Spec.CatalogSourceNamespace, Name: sub.Spec.CatalogSource}
	request := resolve.Request{
		ID: installFor(sub), Package: sub.Spec.Package, Version: sub.Annotations[olm.VersionAnnotation],
		Policy: resolve.Subscription{Catalog: from.String(), StartingCSV: sub.Spec.StartingCSV, NeedsNoEdge: func(version string) bool {
			waivers := controller.Allowance{Version: version}.Waivers(sub.Annotations[olm.AllowAnnotation])
			return slices.ContainsFunc(waivers, func(w finding.Waiver) bool { return w.Code == resolve.UpgradeEdgeMissing })
		}},
	}
	if sub.Spec.Channel != "" {
		request.Channels = []string{sub.Spec.Channel}
	}
	return request
}

// companions returns the neighbours that would follow this Subscription into a hop that neither can
// take alone. An Automatic one does not count on an approval that may never come.
func (p *subscriptionPass) companions() []resolve.Request {
	if p.newest == nil {
		return nil
	}
	var neighbours []*subscription
	each(p.door, p.id.Namespace, func(sub *subscription) { neighbours = append(neighbours, sub) })
	slices.SortFunc(neighbours, byAge)
	var companions []resolve.Request
	seen := map[release.ID]bool{p.id: true}
	for _, sub := range neighbours {
		id := installFor(sub)
		if seen[id] || dying(sub) {
			continue
		}
		seen[id] = true
		follows := sub.GetInstallPlanApproval() == v1alpha1.ApprovalAutomatic || p.sub.GetInstallPlanApproval() == v1alpha1.ApprovalManual
		if newest := p.world.newest(id, p.records[id]); follows && newest != nil && newest.Status.Phase == v1alpha1.CSVPhaseSucceeded {
			companions = append(companions, requestFor(sub))
		}
	}
	return companions
}

// installs lists what a resolution for one install must reckon with. A CSV speaks
// for its install from the moment that it exists; the other doors' records for theirs.
func (w *world) installs(own release.ID, records map[release.ID]*record.Record) []release.Info {
	var all []release.Info
	seen := map[release.ID]bool{}
	for _, c := range w.csvs {
		id := w.installOf(c)
		if seen[id] {
			continue
		}
		seen[id] = true
		if newest := w.newest(id, records[id]); newest != nil && (id == own || w.exclusion(newest) == nil) {
			info := infoOf(id, newest, w.propertiesOf(newest), w.seatIn(id.Namespace), pickOf(newest, records[id]))
			// A finding's advice names the objects to change or delete.
			info.Driver = &release.Driver{Ref: refTo(kindCSV, newest)}
			if r := records[id]; r != nil && r.Latest() != nil && r.Latest().Info.Door() == kindCSV {
				info.Driver.Source = r.Latest().Info.Driver.Source
			}
			all = append(all, info)
		}
	}
	for id, r := range records {
		if latest := r.Latest(); !seen[id] && id != own && latest.Info.Door() != kindCSV && controller.Counts(r) {
			all = append(all, latest.Info)
		}
	}
	return all
}

// newest returns the last of an install's line of CSVs, or nil.
func (w *world) newest(id release.ID, r *record.Record) *csv {
	living, _ := w.csvsOf(id)
	if line, _ := lineOf(living, installedName(r)); len(line) > 0 {
		return line[len(line)-1]
	}
	return nil
}

func infoOf(id release.ID, c *csv, declared []release.Property, s seat, from *pick) release.Info {
	info := release.Info{
		ID: id, Package: id.Name, Version: c.Spec.Version.String(), Watch: s.watch(),
		Origin: release.Origin{Bundle: c.Name}, Properties: declared,
	}
	if from != nil {
		info.Origin, info.DependsOn = from.origin(), from.DependsOn
	}
	if len(info.Properties) == 0 {
		for _, api := range ownedAPIs(c) {
			info.Properties = append(info.Properties, release.Property{
				Type: catalog.PropertyGVK, Value: []byte(text(map[string]string{"group": api.Group, "version": api.Version, "kind": api.Kind})),
			})
		}
	}
	return info
}

// heldBack says why an installed CSV stays although its channel has a newer version. It is empty otherwise.
func heldBack(sub *subscription, installed *csv, offered *catalog.Package, found finding.List) (reason finding.Code, message string) {
	channel := offered.Channel(cmp.Or(sub.Spec.Channel, offered.DefaultChannel))
	if channel == nil {
		return "", ""
	}
	bundles := offered.BundlesOf(channel)
	if len(bundles) == 0 || !bundles[0].Version.GT(installed.Spec.Version.Version) {
		return "", ""
	}
	if i := slices.IndexFunc(found, func(f finding.Finding) bool { return f.Code == resolve.OlderVersionChosen }); i >= 0 {
		return resolve.OlderVersionChosen, found[i].Cause
	}
	onOffer := fmt.Sprintf("%s is installed and %s is in channel %s", installed.Name, bundles[0].Name, channel.Name)
	if pin := sub.Annotations[olm.VersionAnnotation]; pin != "" {
		return resolve.NewerVersionExcluded, fmt.Sprintf("%s, but the annotation %s holds it to %s. Change or remove that to move on", onOffer, olm.VersionAnnotation, pin)
	}
	// doctor reads the version from the end of this message.
	return resolve.UpgradeEdgeMissing, fmt.Sprintf("%s, but no replaces, skips or skipRange leads on from it. Ask the publisher to add one, or skip the versions between: %s --overwrite %s=%s@%s",
		onOffer, release.Kubectl("annotate", refTo(v1alpha1.SubscriptionKind, sub)), olm.AllowAnnotation, resolve.UpgradeEdgeMissing, bundles[0].Version)
}
