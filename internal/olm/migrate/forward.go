package migrate

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/engine/rights"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/olm/convert"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// ToV1 plans to move a Subscription's install, or with no name every Subscription's in the cluster.
func ToV1(ctx context.Context, cluster *kube.Client, subscription release.ID) (*Plan, error) {
	p, err := newPlan(ctx, cluster)
	if err != nil {
		return nil, err
	}
	subs := p.all(v1alpha1.SubscriptionKind, nil)
	if subscription.Name != "" {
		subs = p.all(v1alpha1.SubscriptionKind, named(subscription.Namespace, subscription.Name))
		moved := p.first(api.KindExtension, named("", subscription.Name))
		if len(subs) == 0 && (moved == nil || field(moved, "namespace") != subscription.Namespace) {
			return nil, fmt.Errorf("namespace %s has no Subscription %s\nList them: kubectl get subscriptions.%s -A", subscription.Namespace, subscription.Name, v1alpha1.GroupName)
		}
	}
	for _, sub := range subs {
		if err := p.toV1(ctx, sub); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func installOf(extension *unstructured.Unstructured) release.ID {
	return release.ID{Namespace: field(extension, "namespace"), Name: field(extension, "source", "catalog", "packageName")}
}

func (p *Plan) toV1(ctx context.Context, sub *unstructured.Unstructured) error {
	p.guardGitOps(sub, "Change it in Git instead: davit olm convert FILE...")
	id := release.ID{Namespace: sub.GetNamespace(), Name: field(sub, "name")}
	latest, err := p.standing(ctx, sub, id, kindCSV, api.KindExtension)
	if latest == nil {
		return err
	}
	switch taken := p.first(api.KindExtension, func(e *unstructured.Unstructured) bool { return e.GetName() == sub.GetName() || installOf(e) == id }); {
	case taken == nil:
		if err := p.createExtension(ctx, sub, latest); err != nil {
			return err
		}
	case taken.GetName() != sub.GetName() || installOf(taken) != id || taken.GetAnnotations()[api.TakeOverAnnotation] != "true":
		p.say(PlaceTaken, taken, remedy.Say("Delete it, or write one of another name with davit olm convert."), "it stands in the place of the one that %s would become", release.RefOf(sub))
	}
	extension := release.Ref{Group: api.Group, Kind: api.KindExtension, Name: sub.GetName()}
	p.await(extension, id, "takes over "+latest.Info.Origin.Bundle+" as it runs, and deletes its CSV", func(info release.Info) bool { return info.ManagerKind() == api.KindExtension })
	p.delete(sub)
	return nil
}

func (p *Plan) createExtension(ctx context.Context, sub *unstructured.Unstructured, latest *record.Revision) (err error) {
	groups := p.all(kindGroup, within(sub.GetNamespace()))
	if len(groups) != 1 {
		p.say(NotAtRest, sub, remedy.Say("It needs just one."), "its namespace has %d OperatorGroups", len(groups))
		return nil
	}
	scope, found := convert.Group(groups[0])
	known := convert.Context{Scope: scope, Channel: latest.Info.Origin.Channel, Version: latest.Info.Version}
	if known.Catalog, err = p.clusterCatalogFor(sub); known.Catalog == "" {
		return err
	}
	extension, more := convert.Subscription(sub, known)
	p.Findings = append(append(p.Findings, found...), more...)
	if scope.Account != "" {
		if err := p.checkAccount(ctx, release.ID{Namespace: sub.GetNamespace(), Name: scope.Account}, latest); err != nil {
			return err
		}
	}
	filter := extension.Spec.Source.Catalog
	if filter.Version != latest.Info.Version {
		if err := p.checkHold(ctx, sub, latest.Info); err != nil {
			return err
		}
	}
	_, err = p.create(extension, fmt.Sprintf("channel %s, version %s, watches %s",
		cmp.Or(strings.Join(filter.Channels, ""), "any"), cmp.Or(filter.Version, "any"), cmp.Or(scope.Watch, "all namespaces")))
	return err
}

// checkHold reports an operator whose OperatorCondition holds upgrades back, since an extension would ignore that.
func (p *Plan) checkHold(ctx context.Context, sub *unstructured.Unstructured, installed release.Info) error {
	live, err := p.cluster.Get(ctx, operatorsv2.GroupVersion.WithResource("operatorconditions"), installed.Namespace, installed.Origin.Bundle)
	if live == nil || err != nil {
		return err
	}
	if condition, err := typed[operatorsv2.OperatorCondition](live); err != nil || model.UpgradeHold(condition) != nil {
		p.say(UpgradeHoldLost, sub, remedy.Say("Wait until it is, or pin it first: %s", release.Annotate(release.RefOf(sub), olm.VersionAnnotation, installed.Version)),
			"OperatorCondition %s says that it is not upgradeable, and a ClusterExtension would not heed that", live.GetName())
	}
	return nil
}

func (p *Plan) checkAccount(ctx context.Context, account release.ID, latest *record.Revision) error {
	rel, err := p.engine.Release(ctx, latest.Info.ID, latest)
	if err != nil {
		return err
	}
	cluster, err := p.cluster.Cluster(ctx)
	if err != nil {
		return err
	}
	missing, err := engine.MissingRights(ctx, p.cluster, account, rights.ToInstall(rel, cluster))
	p.Findings = append(p.Findings, missing...)
	return err
}

// clusterCatalogFor finds or adds the ClusterCatalog of a Subscription's image. Its name is empty if there can be none.
func (p *Plan) clusterCatalogFor(sub *unstructured.Unstructured) (string, error) {
	home, name := cmp.Or(field(sub, "sourceNamespace"), sub.GetNamespace()), field(sub, "source")
	source := p.first(v1alpha1.CatalogSourceKind, named(home, name))
	if source == nil {
		p.say(NotAtRest, sub, remedy.Say("Name one that does."), "its CatalogSource, %s/%s, does not exist", home, name)
		return "", nil
	}
	catalog, found := convert.CatalogSource(source)
	if _, served, _ := unstructured.NestedMap(source.Object, "status", "registryService"); served && catalog != nil {
		p.say(convert.NotExpressible, source, remedy.Say("Rebuild it: %s", remedy.Davit("catalog", "build")), "its image contains no file-based catalog, which a ClusterCatalog needs")
		return "", nil
	}
	if catalog == nil {
		p.Findings = append(p.Findings, found...)
		return "", nil
	}
	image := catalog.Spec.Source.Image.Ref
	if same := p.first(api.KindCatalog, func(c *unstructured.Unstructured) bool {
		return field(c, "source", "image", "ref") == image && field(c, "availabilityMode") != api.Unavailable
	}); same != nil {
		return same.GetName(), nil
	}
	// Whatever tracks the CatalogSource must not take the new object for its own.
	catalog.Labels, catalog.Annotations = nil, nil
	// The new extension names it. Those that name no catalog must keep the ones that they have.
	catalog.Spec.Priority = math.MinInt32
	if p.first(api.KindCatalog, named("", catalog.Name)) != nil {
		catalog.Name += "." + home
	}
	p.Findings = append(p.Findings, found...)
	_, err := p.create(catalog, image)
	return catalog.Name, err
}
