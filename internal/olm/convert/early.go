package convert

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/remedy"
)

// earlyExtension reads the v1alpha1 spellings: first with all fields in the spec, later under source.catalog.
func earlyExtension(object *unstructured.Unstructured, namespace string) (*api.ClusterExtension, finding.List) {
	s := newSource(object)
	either := func(early, later string) string { return cmp.Or(take[string](s, early), take[string](s, later)) }
	take[string](s, "source.sourceType")
	filter := &api.CatalogFilter{
		PackageName: either("packageName", "source.catalog.packageName"), Version: either("version", "source.catalog.version"),
		Channels: takeStrings(s, "source.catalog.channels"),
		Selector: cmp.Or(takeInto[metav1.LabelSelector](s, "catalogSelector"), takeInto[metav1.LabelSelector](s, "source.catalog.selector")),
	}
	if filter.PackageName == "" {
		s.say(NotExpressible, remedy.Say("Add spec.packageName."), "it names no package")
	}
	if channel := either("channel", "source.catalog.channel"); channel != "" {
		filter.Channels = append(filter.Channels, channel)
	}
	if policy := either("upgradeConstraintPolicy", "source.catalog.upgradeConstraintPolicy"); policy == "Ignore" || policy == api.SelfCertified {
		filter.UpgradeConstraintPolicy = api.SelfCertified
	}
	home := cmp.Or(either("installNamespace", "install.namespace"), take[string](s, "namespace"))
	if home == "" {
		s.say(NoEquivalent, remedy.Say("Choose another with %s.", remedy.Namespace), "it leaves the namespace to the bundle, and a ClusterExtension must name one: %s is used", namespace)
	}
	e := &api.ClusterExtension{Spec: api.ExtensionSpec{
		Namespace:      cmp.Or(home, namespace),
		ServiceAccount: api.AccountReference{Name: either("serviceAccount.name", "install.serviceAccount.name")},
		Source:         api.ExtensionSource{SourceType: api.SourceCatalog, Catalog: filter},
	}}
	if take[bool](s, "preflight.crdUpgradeSafety.disabled") || take[string](s, "install.preflight.crdUpgradeSafety.policy") == "Disabled" {
		e.Spec.Install = &api.InstallOptions{Preflight: &api.Preflight{CRDUpgradeSafety: &api.CRDUpgradeSafety{Enforcement: api.EnforcementNone}}}
	}
	if watch := takeStrings(s, "watchNamespaces"); len(watch) > 1 {
		s.say(NotExpressible, remedy.Say("A ClusterExtension watches one namespace or all."), "it watches %s", strings.Join(watch, ", "))
	} else {
		e.Spec.Config = inline(strings.Join(watch, ""), nil)
	}
	e.TypeMeta, e.ObjectMeta = s.metadata(api.KindExtension)
	return e, s.finish()
}

func earlyCatalog(object *unstructured.Unstructured) (*api.ClusterCatalog, finding.List) {
	s := newSource(object)
	take[string](s, "source.type")
	image := take[string](s, "source.image.ref")
	if image == "" {
		s.say(NotExpressible, remedy.Say("Add spec.source.image.ref."), "it names no image")
	}
	c := s.catalog(image, take[string](s, "source.image.pollInterval"))
	if take[string](s, "availability") == "Disabled" {
		c.Spec.AvailabilityMode = api.Unavailable
	}
	return c, s.finish()
}
