package doctor

import (
	"slices"
	"strings"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
)

// The types here have only the fields that are judged. Decoding skips the rest,
// which for a ClusterServiceVersion or an InstallPlan is nearly all.

const (
	groupV0 = "operators.coreos.com"
	groupV1 = "olm.operatorframework.io"

	labelV0Owner   = "olm.owner"
	labelV0Catalog = "olm.catalogSource"
	labelV1Owner   = groupV1 + "/owner-name"
)

// object is the metadata of anything read. Its kind is set by the reader.
type object struct {
	metav1.ObjectMeta `json:"metadata"`
	ref               release.Ref
}

func (o *object) base() *object { return o }

// api tells by its labels which OLM installed an object.
func (o *object) api() API {
	switch labels := o.Labels; {
	case labels[labelV1Owner] != "":
		return V1
	case labels[labelV0Owner] != "", labels[labelV0Catalog] != "", labels["olm.managed"] != "", len(o.operators()) > 0:
		return V0
	}
	return ""
}

// operators returns each PACKAGE.NAMESPACE that OLM v0 counts the object a part of.
func (o *object) operators() []string {
	var names []string
	for key := range o.Labels {
		if name, ok := strings.CutPrefix(key, groupV0+"/"); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func v0Ref(kind, namespace, name string) release.Ref {
	return release.Ref{Group: groupV0, Kind: kind, Namespace: namespace, Name: name}
}

func deploymentRef(namespace, name string) release.Ref {
	return release.Ref{Group: "apps", Kind: "Deployment", Namespace: namespace, Name: name}
}

// where returns the items that match.
func where[T any](items []T, match func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if match(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// first returns the first item that matches, or nil.
func first[T any](items []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return nil
}

type namespace struct {
	object
	Status     corev1.NamespaceStatus
	finalizing []finalizing
}

// finalizing is an object that finalizers keep from being deleted.
type finalizing struct {
	release.Ref
	finalizers []string
}

type group struct {
	object
	Spec   operatorsv1.OperatorGroupSpec
	Status struct{ Namespaces []string }
}

// targets is what the group watches. The one name "" stands for all namespaces.
func (g *group) targets() []string {
	// A group that is invalid watches nothing, and its CSVs say why.
	targets, _ := model.Targets(g.Spec, func(labels.Selector) []string { return g.Status.Namespaces })
	return targets
}

type subscription struct {
	object
	Spec   struct{ Name, Channel, Source, SourceNamespace, InstallPlanApproval, StartingCSV string }
	Status struct {
		State, CurrentCSV, InstalledCSV string
		InstallPlanRef                  struct{ Name string }
		Conditions                      []metav1.Condition
		CatalogHealth                   []catalogHealth
	}
	// offer is its package as the package server shows it, or nil.
	offer *packageManifest
}

// catalogHealth names a catalog that the controller lets a Subscription see.
type catalogHealth struct{ CatalogSourceRef release.ID }

func (s *subscription) catalog() release.Ref {
	return v0Ref(v1alpha1.CatalogSourceKind, s.Spec.SourceNamespace, s.Spec.Source)
}

// says returns a condition that is true, or nil.
func (s *subscription) says(kind v1alpha1.SubscriptionConditionType) *metav1.Condition {
	if c := meta.FindStatusCondition(s.Status.Conditions, string(kind)); c != nil && c.Status == metav1.ConditionTrue {
		return c
	}
	return nil
}

// servedByDavit reports whether its conditions tell of a stalled upgrade, so that none need be inferred.
func (s *subscription) servedByDavit() bool { return s.says(olm.ConditionPolled) != nil }

func (s *subscription) refersTo(c *csv) bool {
	return s.Namespace == c.Namespace && (s.Status.InstalledCSV == c.Name || s.Status.CurrentCSV == c.Name)
}

type packageManifest struct {
	object
	Status struct {
		CatalogSource, CatalogSourceNamespace, DefaultChannel string
		Channels                                              []*packageChannel
	}
}

type packageChannel struct {
	Name           string
	CurrentCSVDesc struct {
		Version      string
		InstallModes []v1alpha1.InstallMode
	}
}

type installPlan struct {
	object
	Spec struct {
		Approved                   bool
		ClusterServiceVersionNames []string
	}
	Status struct {
		Phase      v1alpha1.InstallPlanPhase
		Message    string
		Conditions []metav1.Condition
	}
}

type csv struct {
	object
	Spec struct {
		Version, Replaces         string
		InstallModes              []v1alpha1.InstallMode
		CustomResourceDefinitions struct{ Owned, Required []named }
		Install                   struct{ Spec struct{ Deployments []named } }
	}
	Status struct {
		Phase              v1alpha1.ClusterServiceVersionPhase
		Reason, Message    string
		LastTransitionTime metav1.Time
		RequirementStatus  []v1alpha1.RequirementStatus
	}
	pkg string
	// targets is what its last OperatorGroup watched, joined by commas, or nil if it has had none.
	targets *string
}

type named struct{ Name string }

type catalogSource struct {
	object
	Spec struct {
		Image          string
		UpdateStrategy struct{ RegistryPoll struct{ Interval string } }
	}
	Status struct {
		Reason, Message         string
		LatestImageRegistryPoll metav1.Time
		ConnectionState         struct {
			Address, LastObservedState string
			LastConnect                metav1.Time
		}
	}
}

type clusterCatalog struct {
	object
	Spec struct {
		Source           imageSource
		Priority         int
		AvailabilityMode string
	}
	Status struct {
		ResolvedSource imageSource
		Conditions     []metav1.Condition
	}
}

type imageSource struct{ Image struct{ Ref string } }

type extension struct {
	object
	Spec struct {
		Namespace string
		Source    struct {
			Catalog struct {
				PackageName, Version, UpgradeConstraintPolicy string
				Channels                                      []string
				Selector                                      *metav1.LabelSelector
			}
		}
	}
	Status struct {
		Conditions []metav1.Condition
		Install    struct {
			Bundle struct{ Name, Version string }
		}
	}
}

type webhookConfiguration struct {
	object
	Webhooks []webhook
}

type webhook struct {
	Name          string
	FailurePolicy admissionv1.FailurePolicyType
	ClientConfig  endpoint
}

type apiService struct {
	object
	Spec   endpoint
	Status struct{ Conditions []metav1.Condition }
}

// endpoint is how the API server reaches a webhook or an aggregated API. Service is empty for a URL.
type endpoint struct {
	Service  release.ID
	CABundle []byte
}
