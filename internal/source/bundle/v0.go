package bundle

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"math/big"
	"slices"
	"strings"
	"time"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/release"
)

// The labels of OLM v0.
const (
	LabelManaged         = "olm.managed"
	LabelOwner           = "olm.owner"
	LabelOwnerNamespace  = "olm.owner.namespace"
	LabelOwnerKind       = "olm.owner.kind"
	LabelPermissionsHash = "olm.permissions.hash"
	// OperatorLabelPrefix begins the label that all the parts of one operator carry.
	OperatorLabelPrefix = "operators.coreos.com/"
)

// V0 asks for the objects, names and metadata that users of OLM v0 rely on. The
// caller checks the CSV's requirements, since it has to report each of them.
type V0 struct {
	// Group is the OperatorGroup's name.
	Group string
	// NamespaceSelector is for admission webhooks.
	NamespaceSelector *metav1.LabelSelector
	// Absent is the watched namespaces in which no Role can be created.
	Absent []string
	// ByHand leaves accounts and their rights to whoever applied the CSV.
	ByHand bool
	// Scoped means that the CSV is a tenant's, whose word that it owns an API counts for nothing.
	Scoped bool
	// Crowded means that another install has the names that OLM gives to a server's bindings.
	Crowded bool
}

// Hash is the digest in OLM's names and labels.
func Hash(text string) string {
	sum := sha256.Sum224([]byte(text))
	return new(big.Int).SetBytes(sum[:]).Text(62)
}

// hashOf takes API types, which always encode.
func hashOf(values ...any) string {
	text, _ := json.Marshal(values)
	return Hash(string(text))
}

// HashedName joins a prefix and a Hash within the length of a label.
func HashedName(prefix, hash string) string {
	return prefix[:min(len(prefix), validation.DNS1123LabelMaxLength-len(hash)-1)] + "-" + hash
}

// APIName spells an API as an OperatorGroup lists it.
func APIName(api schema.GroupVersionKind) string {
	return api.Kind + "." + api.Version + "." + api.Group
}

// AggregationLabel marks the role, at one level, for the API of that name.
func AggregationLabel(apiName, level string) string {
	sum := fnv.New64a()
	sum.Write([]byte(apiName))
	return fmt.Sprintf("olm.opgroup.permissions/aggregate-to-%x-%s", sum.Sum64(), level)
}

// OperatorLabel is the key of the label on the parts of the Operator with that name.
func OperatorLabel(operator string) string {
	return OperatorLabelPrefix + labelValue(operator)
}

func labelValue(text string) string {
	return strings.TrimRight(text[:min(len(text), validation.LabelValueMaxLength)], "._-")
}

// OwnerLabels returns the labels of an object that OLM makes for another.
func OwnerLabels(kind, namespace, name string) map[string]string {
	return map[string]string{LabelManaged: "true", LabelOwner: labelValue(name), LabelOwnerNamespace: namespace, LabelOwnerKind: kind}
}

func (r *renderer) addAllForV0() {
	r.addShipped()
	shipped := maps.Clone(r.objects)
	if !r.options.V0.ByHand {
		r.addAccounts()
		r.addV0Permissions()
	}
	r.addConditionRole()
	r.addWorkloads()
	operator := map[string]string{OperatorLabel(r.bundle.Package + "." + r.id.Namespace): ""}
	managed := map[string]string{LabelManaged: "true"}
	owned := labels.Merge(OwnerLabels(kindCSV, r.id.Namespace, r.bundle.Name), operator)
	for ref, object := range r.objects {
		_, isShipped := shipped[ref]
		switch {
		case ref.IsCRD():
			addLabels(object.Manifest, labels.Merge(operator, managed))
			r.markAlongside(object.Manifest)
			r.privilege(ref)
		case isShipped && ref.Kind == "ClusterRole":
			// Every install of the package shares it.
			addLabels(object.Manifest, managed)
		default:
			addLabels(object.Manifest, owned)
		}
	}
	for i := range r.certificates {
		c := &r.certificates[i]
		c.Lifetime, c.RenewBefore = 730*24*time.Hour, 24*time.Hour
		c.CAKey, c.HashAnnotation, c.Labels = "olmCAKey", "olmcahash", owned
	}
	r.addAPIRoles()
	if len(r.bundle.CSV.Spec.APIServiceDefinitions.Owned) > 0 {
		r.readiness = []release.ReadinessRule{{
			Group: "apiregistration.k8s.io", Kind: "APIService",
			Ready: `has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c, c.type == "Available" && c.status == "True")`,
		}}
	}
}

func addLabels(object *unstructured.Unstructured, more map[string]string) {
	object.SetLabels(labels.Merge(object.GetLabels(), more))
}

func (r *renderer) markAlongside(crd *unstructured.Unstructured) {
	csv := r.id.Namespace + "/" + r.bundle.Name
	sum := fnv.New64a()
	sum.Write([]byte(csv))
	annotations := map[string]string{fmt.Sprintf("operatorframework.io/installed-alongside-%x", sum.Sum64()): csv}
	crd.SetAnnotations(labels.Merge(annotations, crd.GetAnnotations()))
}

// finishForV0 comes after the config, which may not override any of it.
func (r *renderer) finishForV0(deployment *appsv1.Deployment) {
	template := &deployment.Spec.Template
	maps.Copy(template.Annotations, r.bundle.CSV.Annotations)
	// What is said to davit or to kubectl is no reason to restart a pod.
	maps.DeleteFunc(template.Annotations, func(key, _ string) bool {
		return key == corev1.LastAppliedConfigAnnotation || strings.HasPrefix(key, "davit.dev/")
	})
	template.Annotations[operatorsv1.OperatorGroupTargetsAnnotationKey] = strings.Join(r.watch, ",")
	template.Annotations[operatorsv1.OperatorGroupNamespaceAnnotationKey] = r.id.Namespace
	template.Annotations[operatorsv1.OperatorGroupAnnotationKey] = r.options.V0.Group
	for i := range template.Spec.Containers {
		container := &template.Spec.Containers[i]
		container.Env = mergeByKey(container.Env, []corev1.EnvVar{{Name: "OPERATOR_CONDITION_NAME", Value: r.bundle.Name}},
			func(v corev1.EnvVar) string { return v.Name })
	}
	deployment.Labels = labels.Merge(deployment.Labels, labels.Set{"olm.deployment-spec-hash": hashOf(deployment.Spec)})
}

// Accounts returns the service accounts to which a CSV gives rights, or else the default one.
func (m *Metadata) Accounts() []string {
	strategy := m.CSV.Spec.InstallStrategy.StrategySpec
	names := slices.Sorted(maps.Keys(rulesByAccount(slices.Concat(strategy.Permissions, strategy.ClusterPermissions))))
	if len(names) == 0 {
		return []string{defaultAccount}
	}
	return names
}
