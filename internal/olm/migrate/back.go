package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/olm/convert"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// ToV0 plans to move a ClusterExtension's install, or with no name every one's.
func ToV0(ctx context.Context, cluster *kube.Client, extension string) (*Plan, error) {
	p, err := newPlan(ctx, cluster)
	if err != nil {
		return nil, err
	}
	extensions := p.all(api.KindExtension, nil)
	if extension != "" {
		extensions = p.all(api.KindExtension, named("", extension))
		moved := p.first(v1alpha1.SubscriptionKind, func(sub *unstructured.Unstructured) bool { return sub.GetName() == extension })
		if len(extensions) == 0 && moved == nil {
			return nil, fmt.Errorf("there is no ClusterExtension %s\nList them: kubectl get clusterextensions", extension)
		}
	}
	for _, object := range extensions {
		if err := p.toV0(ctx, object); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *Plan) toV0(ctx context.Context, object *unstructured.Unstructured) error {
	p.guardGitOps(object, "Stop that from tracking it first.")
	id, ref := installOf(object), release.RefOf(object)
	latest, err := p.standing(ctx, object, id, api.KindExtension, kindCSV)
	if latest == nil {
		return err
	}
	if latest.Info.ManagerKind() == api.KindExtension && latest.Info.Manager.Ref != ref {
		p.say(NotAtRest, object, remedy.Say("Migrate that one."), "%s has its install", latest.Info.Manager.Ref)
		return nil
	}
	taken := p.first(v1alpha1.SubscriptionKind, func(sub *unstructured.Unstructured) bool {
		return sub.GetNamespace() == id.Namespace && (sub.GetName() == ref.Name || field(sub, "name") == id.Name)
	})
	switch {
	case taken == nil && latest.Info.ManagerKind() == api.KindExtension:
		if err := p.createSubscription(object, latest.Info); err != nil {
			return err
		}
	case taken == nil || field(taken, "name") != id.Name || object.GetAnnotations()[api.HandOverAnnotation] != "true":
		p.say(PlaceTaken, object, remedy.Say("Delete the Subscription that is in the way, or else this extension."), "OLM v0 has its package or its name in namespace %s already", id.Namespace)
	}
	sub := release.Ref{Group: v1alpha1.GroupName, Kind: v1alpha1.SubscriptionKind, Namespace: id.Namespace, Name: ref.Name}
	p.await(sub, id, "takes over "+latest.Info.Origin.Bundle+" as it runs", func(info release.Info) bool { return info.ManagerKind() == kindCSV })
	p.delete(object)
	return nil
}

func (p *Plan) createSubscription(object *unstructured.Unstructured, installed release.Info) error {
	e, err := typed[api.ClusterExtension](object)
	if err != nil {
		return err
	}
	var inline struct{ DeploymentConfig *v1alpha1.SubscriptionConfig }
	if e.Spec.Config != nil {
		if err := json.Unmarshal(e.Spec.Config.Inline.Raw, &inline); err != nil {
			return fmt.Errorf("read the config of %s: %w", release.RefOf(object), err)
		}
	}
	source, err := p.catalogSourceFor(object, installed)
	if source == nil {
		return err
	}
	if err := p.provideGroup(object, convert.Scope{Watch: strings.Join(installed.Watch, ""), Account: e.Spec.ServiceAccount.Name}); err != nil {
		return err
	}
	p.noteDropped(object, e, installed)
	p.offer(release.RefOf(object), installed.ID)
	sub := &v1alpha1.Subscription{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.SubscriptionCRDAPIVersion, Kind: v1alpha1.SubscriptionKind},
		ObjectMeta: metav1.ObjectMeta{Namespace: installed.Namespace, Name: e.Name, Labels: e.Labels},
		Spec: &v1alpha1.SubscriptionSpec{
			Package: installed.Package, Channel: installed.Origin.Channel, StartingCSV: installed.Origin.Bundle,
			CatalogSource: source.GetName(), CatalogSourceNamespace: source.GetNamespace(), Config: inline.DeploymentConfig,
		},
	}
	version := e.Spec.Source.Catalog.Version
	for key, value := range map[string]string{olm.VersionAnnotation: version, olm.AllowAnnotation: e.Annotations[olm.AllowAnnotation]} {
		if value != "" {
			metav1.SetMetaDataAnnotation(&sub.ObjectMeta, key, value)
		}
	}
	if key := string(olm.HoldUpgrade); olm.HoldUpgrade.On(e) {
		metav1.SetMetaDataAnnotation(&sub.ObjectMeta, key, e.Annotations[key])
	}
	created, err := p.create(sub, fmt.Sprintf("channel %s, version %s", sub.Spec.Channel, cmp.Or(version, "any")))
	if config := sub.Spec.Config; err == nil && config != nil && config.NodeSelector != nil {
		// The API's type leaves out an empty one, which clears the bundle's own.
		err = unstructured.SetNestedStringMap(created.Object, config.NodeSelector, "spec", "config", "nodeSelector")
	}
	return err
}

func (p *Plan) noteDropped(object *unstructured.Unstructured, e *api.ClusterExtension, installed release.Info) {
	filter := e.Spec.Source.Catalog
	for what, dropped := range map[string]bool{
		"any channel but " + installed.Origin.Channel: len(filter.Channels) != 1,
		"upgradeConstraintPolicy SelfCertified":       filter.UpgradeConstraintPolicy == api.SelfCertified,
		"spec.install":                                e.Spec.Install != nil,
		"spec.progressDeadlineMinutes":                e.Spec.ProgressDeadlineMinutes != 0,
		"the annotation " + api.DeleteCRDsAnnotation:  e.Says(api.DeleteCRDsAnnotation),
	} {
		if dropped {
			p.say(convert.NoEquivalent, object, nil, "its Subscription will not have %s", what)
		}
	}
}

// offer has the extension let go. Only its own word lets a Subscription, which a tenant can write, take the install.
func (p *Plan) offer(extension release.Ref, id release.ID) {
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "true", %q: null}}}`, api.HandOverAnnotation, api.TakeOverAnnotation)
	p.Steps.Add("annotate", extension, api.HandOverAnnotation, func(ctx context.Context) error {
		_, err := p.cluster.In(resources[extension.Kind], "").Patch(ctx, extension.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
	p.await(extension, id, "lets go of its objects", func(info release.Info) bool { return info.YieldsTo(kindCSV) })
}

// catalogSourceFor finds or adds a CatalogSource of the install's image. It is nil if there can be none.
func (p *Plan) catalogSourceFor(extension *unstructured.Unstructured, installed release.Info) (*unstructured.Unstructured, error) {
	const global = olm.DefaultGlobalNamespace
	if home, name, ofV0 := strings.Cut(installed.Origin.Catalog, "/"); ofV0 {
		// It has not been seen in a ClusterCatalog since it left this one.
		if source := p.first(v1alpha1.CatalogSourceKind, named(home, name)); source != nil {
			return source, nil
		}
	}
	catalog := p.first(api.KindCatalog, named("", installed.Origin.Catalog))
	if catalog == nil {
		p.say(NotAtRest, extension, remedy.Say("Bring it back."), "its catalog, %s, does not exist", installed.Origin.Catalog)
		return nil, nil
	}
	image := field(catalog, "source", "image", "ref")
	if same := p.first(v1alpha1.CatalogSourceKind, func(source *unstructured.Unstructured) bool {
		return convert.Qualified(field(source, "image")) == image && slices.Contains([]string{global, installed.Namespace}, source.GetNamespace())
	}); same != nil {
		return same, nil
	}
	if taken := p.first(v1alpha1.CatalogSourceKind, named(global, catalog.GetName())); taken != nil {
		p.say(PlaceTaken, taken, remedy.Say("Make a CatalogSource of that image yourself."), "its image is not %s", image)
		return nil, nil
	}
	priority, _, _ := unstructured.NestedInt64(catalog.Object, "spec", "priority")
	spec := map[string]any{"sourceType": string(v1alpha1.SourceTypeGrpc), "image": image, "priority": priority}
	if minutes, polled, _ := unstructured.NestedInt64(catalog.Object, "spec", "source", "image", "pollIntervalMinutes"); polled {
		spec["updateStrategy"] = map[string]any{"registryPoll": map[string]any{"interval": fmt.Sprint(minutes, "m")}}
	}
	return p.create(&unstructured.Unstructured{Object: map[string]any{
		"apiVersion": v1alpha1.CatalogSourceCRDAPIVersion, "kind": v1alpha1.CatalogSourceKind,
		"metadata": map[string]any{"namespace": global, "name": catalog.GetName()}, "spec": spec,
	}}, image)
}

func (p *Plan) provideGroup(extension *unstructured.Unstructured, wanted convert.Scope) error {
	namespace := installOf(extension).Namespace
	groups := p.all(kindGroup, within(namespace))
	for _, group := range groups {
		if scope, found := convert.Group(group); scope != wanted || found.Err() != nil || len(groups) > 1 {
			p.say(convert.NotExpressible, group, remedy.Say("Change or delete the group first."), "a namespace has one group, and %s needs one that targets %s, with %s",
				release.RefOf(extension), cmp.Or(wanted.Watch, "all namespaces"), cmp.Or(wanted.Account, "no account"))
		}
	}
	if len(groups) > 0 {
		return nil
	}
	_, err := p.create(&operatorsv1.OperatorGroup{
		TypeMeta:   metav1.TypeMeta{APIVersion: operatorsv1.SchemeGroupVersion.String(), Kind: kindGroup},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: namespace},
		Spec:       operatorsv1.OperatorGroupSpec{TargetNamespaces: strings.Fields(wanted.Watch), ServiceAccountName: wanted.Account},
	}, "targets "+cmp.Or(wanted.Watch, "all namespaces"))
	return err
}
