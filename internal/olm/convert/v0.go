package convert

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/blang/semver/v4"
	"github.com/google/go-containerregistry/pkg/name"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/remedy"
)

// Scope is what an OperatorGroup says of its operators.
type Scope struct {
	// Watch is empty for all namespaces.
	Watch, Account string
}

// Context is what a Subscription does not say itself.
type Context struct {
	Scope
	// Catalog is the ClusterCatalog that stands for its source.
	Catalog string
	// Channel and Version are the installed ones, if they are known.
	Channel, Version string
}

// Group reads an OperatorGroup.
func Group(object *unstructured.Unstructured) (Scope, finding.List) {
	s := newSource(object)
	scope := Scope{Account: take[string](s, "serviceAccountName")}
	targets, selector := slices.Compact(takeStrings(s, "targetNamespaces")), take[map[string]any](s, "selector")
	fix := remedy.Say("A ClusterExtension watches one namespace or all. Change the group to that first, or stay on v0.")
	switch {
	case len(targets) > 1:
		s.say(NotExpressible, fix, "it targets %s", strings.Join(targets, ", "))
	case len(targets) == 1:
		scope.Watch = targets[0]
	case len(leaves("", selector)) > 0:
		s.say(NotExpressible, fix, "it selects its namespaces by label")
	}
	if strategy, _, _ := unstructured.NestedString(s.Object, "spec", "upgradeStrategy"); strategy == "Default" {
		take[string](s, "upgradeStrategy")
	}
	return scope, s.finish()
}

// Subscription returns the ClusterExtension that takes a Subscription's place, and its install.
func Subscription(object *unstructured.Unstructured, known Context) (*api.ClusterExtension, finding.List) {
	s := newSource(object)
	take[string](s, "source")
	take[string](s, "sourceNamespace")
	filter := &api.CatalogFilter{
		PackageName: take[string](s, "name"), Version: s.version(object, known.Version),
		Selector: &metav1.LabelSelector{MatchLabels: map[string]string{api.LabelName: api.LabelValue(known.Catalog)}},
	}
	if len(validation.IsDNS1123Subdomain(filter.PackageName)) > 0 || known.Catalog == "" {
		s.say(NotExpressible, remedy.Say("Correct it."), "spec.name must name a package, and spec.source a catalog")
	}
	switch channel := cmp.Or(take[string](s, "channel"), known.Channel); {
	case channel == "":
		s.say(MeaningWidened, remedy.Say("Name the channel."), "it follows the default channel, and a ClusterExtension that names none takes the highest version of any")
	case len(validation.IsDNS1123Subdomain(channel)) > 0:
		s.say(NotExpressible, remedy.Say("Choose a channel whose name has only lower-case letters, digits, dashes and dots."), "a ClusterExtension cannot name channel %q", channel)
	default:
		filter.Channels = []string{channel}
	}
	e := &api.ClusterExtension{Spec: api.ExtensionSpec{
		Namespace: s.GetNamespace(), ServiceAccount: api.AccountReference{Name: known.Account},
		Source: api.ExtensionSource{SourceType: api.SourceCatalog, Catalog: filter},
	}}
	e.TypeMeta, e.ObjectMeta = s.metadata(api.KindExtension)
	metav1.SetMetaDataAnnotation(&e.ObjectMeta, api.TakeOverAnnotation, "true")
	if selector := take[map[string]any](s, "config.selector"); len(selector) > 0 {
		s.say(NoEquivalent, nil, "OLM v1 has no equivalent of spec.config.selector, which has no effect in v0 either")
	}
	e.Spec.Config = inline(known.Watch, take[map[string]any](s, "config"))
	return e, s.finish()
}

func inline(watch string, deployment map[string]any) *api.Config {
	if watch == "" && len(deployment) == 0 {
		return nil
	}
	// It was decoded from JSON.
	raw, _ := json.Marshal(struct {
		Watch      string         `json:"watchNamespace,omitempty"`
		Deployment map[string]any `json:"deploymentConfig,omitempty"`
	}{watch, deployment})
	return &api.Config{ConfigType: api.ConfigInline, Inline: &runtime.RawExtension{Raw: raw}}
}

// version makes a pin of Manual approval.
func (s *source) version(original *unstructured.Unstructured, installed string) string {
	manual, starting := take[string](s, "installPlanApproval") == "Manual", take[string](s, "startingCSV")
	annotated := s.GetAnnotations()[olm.VersionAnnotation]
	if !manual {
		if starting != "" && installed == "" {
			s.say(NoEquivalent, nil, "OLM v1 has no equivalent of spec.startingCSV: a first install takes the highest version")
		}
		return annotated
	}
	exported, _, _ := unstructured.NestedString(original.Object, "status", "installedCSV")
	pin := cmp.Or(installed, versionIn(exported), versionIn("."+annotated), versionIn(starting))
	if pin == "" {
		s.say(ApprovalLost, remedy.Say("Annotate it with %s: the installed version.", olm.VersionAnnotation), "its approval is Manual, and nothing says which version to pin it to")
	} else if installed == "" && pin == versionIn(starting) && exported == "" && annotated == "" {
		s.say(NoEquivalent, remedy.Say("If a later version is installed, write that in its place."), "Manual approval becomes a pin at %s, from spec.startingCSV", pin)
	}
	return cmp.Or(pin, annotated)
}

// versionIn returns the version that a CSV's name ends with, or nothing.
func versionIn(csv string) string {
	for i, r := range csv {
		if version := strings.TrimPrefix(csv[i+1:], "v"); r == '.' || r == '-' {
			if _, err := semver.Parse(version); err == nil {
				return version
			}
		}
	}
	return ""
}

// CatalogSource returns the ClusterCatalog of the same image.
func CatalogSource(object *unstructured.Unstructured) (*api.ClusterCatalog, finding.List) {
	s := newSource(object)
	image, kind := take[string](s, "image"), take[string](s, "sourceType")
	if image == "" || kind != "grpc" {
		publish := remedy.Davit("catalog", "build", "DIR", remedy.Out.Is("DIR"), remedy.Push.Is("IMAGE"))
		s.say(NotExpressible, remedy.Say("Publish it as an image first: %s", publish), "a ClusterCatalog can name only an image, not an address or a ConfigMap")
		return nil, s.found
	}
	if !olm.IsGlobal(s.GetNamespace()) {
		s.say(MeaningWidened, remedy.Say("ClusterExtensions with no selector will see its packages too."), "it serves one namespace, and a ClusterCatalog serves the whole cluster")
	}
	c := s.catalog(image, take[string](s, "updateStrategy.registryPoll.interval"))
	return c, s.finish()
}

func (s *source) catalog(image, interval string) *api.ClusterCatalog {
	from := &api.ImageSource{Ref: Qualified(image)}
	if poll, err := time.ParseDuration(cmp.Or(interval, "0")); err != nil {
		s.say(NoEquivalent, remedy.Say("Set spec.source.image.pollIntervalMinutes."), "its poll interval, %q, is not a duration", interval)
	} else if poll > 0 && !strings.Contains(image, "@") {
		from.PollIntervalMinutes = new(int(math.Ceil(poll.Minutes())))
	}
	priority := max(math.MinInt32, min(take[int64](s, "priority"), math.MaxInt32))
	c := &api.ClusterCatalog{Spec: api.CatalogSpec{Priority: int32(priority), Source: api.CatalogSource{Type: api.SourceImage, Image: from}}}
	c.TypeMeta, c.ObjectMeta = s.metadata(api.KindCatalog)
	return c
}

// Qualified spells out the registry and the tag, which a ClusterCatalog must.
func Qualified(image string) string {
	if _, err := name.ParseReference(image, name.StrictValidation); err == nil {
		return image
	}
	if ref, err := name.ParseReference(image); err == nil {
		return ref.Name()
	}
	return image
}
