package olmv0

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

// The API's names are long, and are in nearly every signature here.
type (
	csv          = v1alpha1.ClusterServiceVersion
	group        = operatorsv1.OperatorGroup
	subscription = v1alpha1.Subscription
	installPlan  = v1alpha1.InstallPlan
)

const (
	kindCSV = v1alpha1.ClusterServiceVersionKind
	// Finalizer holds a CSV until its operator is uninstalled.
	Finalizer = "operators.coreos.com/csv-cleanup"
	// InstallAnnotation keeps a CSV in its install after its predecessor has gone.
	InstallAnnotation    = "davit.dev/install"
	propertiesAnnotation = "operatorframework.io/properties"
)

// world is the groups, CSVs and namespaces at one moment. Passes share it, and its
// objects are the cache's own: copy whatever is to be changed.
type world struct {
	namespaces map[string]*corev1.Namespace
	groups     map[string][]*group
	// csvs is oldest first, and so are those of each namespace.
	csvs   []*csv
	csvsIn map[string][]*csv

	// seats is by namespace, for those with a group.
	seats     map[string]seat
	conflicts func() map[*csv]*step
	// declared is the properties of those CSVs that are the cache's.
	declared map[*csv]func() []release.Property
}

func newWorld(namespaces []*corev1.Namespace, groups []*group, csvs []*csv) *world {
	w := &world{
		namespaces: make(map[string]*corev1.Namespace, len(namespaces)), groups: make(map[string][]*group, len(groups)),
		csvs: csvs, csvsIn: make(map[string][]*csv, len(groups)), seats: make(map[string]seat, len(groups)),
	}
	for _, namespace := range namespaces {
		w.namespaces[namespace.Name] = namespace
	}
	slices.SortFunc(groups, byAge)
	for _, g := range groups {
		w.groups[g.Namespace] = append(w.groups[g.Namespace], g)
	}
	for namespace := range w.groups {
		w.seats[namespace] = w.seatIn(namespace)
	}
	w.conflicts = sync.OnceValue(w.settleAPIs)
	slices.SortFunc(w.csvs, byAge)
	for _, c := range w.csvs {
		w.csvsIn[c.Namespace] = append(w.csvsIn[c.Namespace], c)
	}
	return w
}

// with returns the world as it would be with one more CSV.
func (w *world) with(c *csv) *world {
	other := *w
	other.csvs, other.conflicts = append(slices.Clone(w.csvs), c), sync.OnceValue(other.settleAPIs)
	other.csvsIn = maps.Clone(w.csvsIn)
	other.csvsIn[c.Namespace] = append(slices.Clone(w.csvsIn[c.Namespace]), c)
	return &other
}

func pointers[T any](items []T) []*T {
	all := make([]*T, len(items))
	for i := range items {
		all[i] = &items[i]
	}
	return all
}

func byAge[T metav1.Object](a, b T) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
		cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
}

func dying(object metav1.Object) bool { return object.GetDeletionTimestamp() != nil }

// open reports whether objects can be made in a namespace.
func (w *world) open(namespace string) bool {
	return w.namespaces[namespace] != nil && !dying(w.namespaces[namespace])
}

func (w *world) csv(namespace, name string) *csv {
	if i := slices.IndexFunc(w.csvsIn[namespace], func(c *csv) bool { return c.Name == name }); i >= 0 {
		return w.csvsIn[namespace][i]
	}
	return nil
}

// installOf returns the install that a CSV is a version of: that of the CSV it replaces, else its package's.
func (w *world) installOf(c *csv) release.ID {
	// The bound ends a circle of replacements.
	for range w.csvs {
		earlier := c.Annotations[InstallAnnotation] == "" && c.Spec.Replaces != ""
		if !earlier || w.csv(c.Namespace, c.Spec.Replaces) == nil {
			break
		}
		c = w.csv(c.Namespace, c.Spec.Replaces)
	}
	return release.ID{Namespace: c.Namespace, Name: packageOf(c)}
}

func packageOf(c *csv) string {
	if name := c.Annotations[InstallAnnotation]; name != "" {
		return name
	}
	for _, property := range declaredProperties(c) {
		var value struct{ PackageName string }
		if property.Type == catalog.PropertyPackage && json.Unmarshal(property.Value, &value) == nil && value.PackageName != "" {
			return value.PackageName
		}
	}
	return cmp.Or(bundle.PackageOf(c.Name, c.Spec.Version.String()), c.Name)
}

// csvsOf returns an install's CSVs: those that stay, and those being deleted.
func (w *world) csvsOf(id release.ID) (living, leaving []*csv) {
	for _, c := range w.csvsIn[id.Namespace] {
		switch {
		case w.installOf(c) != id:
		case dying(c):
			leaving = append(leaving, c)
		default:
			living = append(living, c)
		}
	}
	return living, leaving
}

type propertyList struct {
	Properties []release.Property `json:"properties"`
}

func declaredProperties(c *csv) []release.Property {
	var list propertyList
	// What cannot be read declares nothing.
	_ = json.Unmarshal([]byte(c.Annotations[propertiesAnnotation]), &list)
	return list.Properties
}

// text encodes a value of plain types, which cannot fail.
func text(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

func refTo(kind string, object metav1.Object) release.Ref {
	return release.Ref{Group: v1alpha1.GroupName, Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// ownerRef does not block its owner's deletion, which would need rights that a scoped account lacks.
func ownerRef(kind string, object metav1.Object) metav1.OwnerReference {
	return metav1.OwnerReference{
		APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: kind, Name: object.GetName(), UID: object.GetUID(),
		Controller: new(false), BlockOwnerDeletion: new(false),
	}
}

func operatorName(id release.ID) string { return id.Name + "." + id.Namespace }

func operatorLabel(id release.ID) string { return bundle.OperatorLabel(operatorName(id)) }
