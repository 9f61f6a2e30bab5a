package olmv0

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/controller"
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
	request.Installed, request.Companions = p.snapshot.Installs(p.id, p.records), p.companions()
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
		ID: model.InstallFor(sub), Package: sub.Spec.Package, Version: sub.Annotations[olm.VersionAnnotation],
		Policy: resolve.Subscription{Catalog: from.String(), StartingCSV: sub.Spec.StartingCSV, NeedsNoEdge: model.NeedsNoEdge(sub.Annotations)},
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
	controller.Each(p.Manager, p.id.Namespace, func(sub *subscription) { neighbours = append(neighbours, sub) })
	slices.SortFunc(neighbours, model.ByAge)
	var companions []resolve.Request
	seen := map[release.ID]bool{p.id: true}
	for _, sub := range neighbours {
		id := model.InstallFor(sub)
		if seen[id] || model.Terminating(sub) {
			continue
		}
		seen[id] = true
		follows := sub.GetInstallPlanApproval() == v1alpha1.ApprovalAutomatic || p.sub.GetInstallPlanApproval() == v1alpha1.ApprovalManual
		if newest := p.snapshot.Newest(id, p.records[id]); follows && newest != nil && newest.Status.Phase == v1alpha1.CSVPhaseSucceeded {
			companions = append(companions, requestFor(sub))
		}
	}
	return companions
}

// onHeldBack says why an installed CSV stays, if its channel has a newer version.
func (r report) onHeldBack(sub *subscription, installed *csv, offered *catalog.Package, found finding.List) {
	channel := offered.Channel(cmp.Or(sub.Spec.Channel, offered.DefaultChannel))
	if channel == nil {
		return
	}
	bundles := offered.BundlesOf(channel)
	if len(bundles) == 0 || !bundles[0].Version.GT(installed.Spec.Version.Version) {
		return
	}
	if i := slices.IndexFunc(found, func(f finding.Finding) bool { return f.Code == resolve.OlderVersionChosen }); i >= 0 {
		r.set(conditionHeld, string(resolve.OlderVersionChosen), found[i].Cause)
		return
	}
	pin := sub.Annotations[olm.VersionAnnotation]
	i := slices.IndexFunc(bundles, func(b *catalog.Bundle) bool {
		return b.Version.GT(installed.Spec.Version.Version) && resolve.Allows(pin, b.Version)
	})
	onOffer := fmt.Sprintf("%s is installed and %s is in channel %s", installed.Name, bundles[max(i, 0)].Name, channel.Name)
	if i < 0 {
		r.set(conditionHeld, string(resolve.NewerVersionExcluded), fmt.Sprintf("%s, but the annotation %s pins it to %s. Change or remove that to move on", onOffer, olm.VersionAnnotation, pin))
		return
	}
	allowance := model.Allowance{Version: bundles[i].Version.String(), On: model.RefTo(v1alpha1.SubscriptionKind, sub), Given: sub.Annotations[olm.AllowAnnotation]}
	cause := onOffer + ", but no replaces, skips or skipRange leads on from it"
	r.set(olm.ConditionUnreachable, allowance.Version, cause)
	r.set(conditionHeld, string(resolve.UpgradeEdgeMissing),
		fmt.Sprintf("%s. Ask the publisher to add one, or skip the versions between: %s", cause, allowance.Adding(resolve.UpgradeEdgeMissing)))
}
