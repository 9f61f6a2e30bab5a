package backup

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

// owners points the references of restored objects at the objects that now have those names.
type owners struct {
	client *kube.Client
	// restored is the backup's own kinds, which discovery may not list yet.
	restored map[schema.GroupKind]release.API

	mu sync.Mutex
	// orphans counts the dropped references by the owner's kind.
	orphans map[string]orphans
	// uids is what the saved objects have in the cluster, and renewedIn the namespaces where that is a new one.
	uids      map[release.Ref]types.UID
	renewedIn map[string]bool
}

type orphans struct {
	count   int
	example string
}

func newOwners(c *kube.Client, p *Plan) *owners {
	o := &owners{client: c, restored: map[schema.GroupKind]release.API{}, orphans: map[string]orphans{}}
	o.uids, o.renewedIn = map[release.Ref]types.UID{}, map[string]bool{}
	for _, cp := range p.CRDs {
		if cp.Included {
			continue
		}
		spec := cp.target.Spec
		o.restored[schema.GroupKind{Group: spec.Group, Kind: spec.Names.Kind}] = release.API{
			Resource:   versions.Resource(cp.target, cp.version),
			Namespaced: spec.Scope == apiextensionsv1.NamespaceScoped,
		}
	}
	return o
}

// resolve returns the references that an object should have, with the UIDs
// that changed. Those that it has already come first.
func (o *owners) resolve(ctx context.Context, saved *unstructured.Unstructured, has []metav1.OwnerReference) ([]metav1.OwnerReference, map[types.UID]types.UID, error) {
	moved := map[types.UID]types.UID{}
	for _, reference := range saved.GetOwnerReferences() {
		uid, err := o.uidOf(ctx, saved.GetNamespace(), reference)
		if err != nil {
			return nil, nil, fmt.Errorf("find its owner %s %s: %w", reference.Kind, reference.Name, err)
		}
		if uid == "" {
			o.orphan(saved, reference)
			continue
		}
		moved[reference.UID], reference.UID = uid, uid
		taken := slices.ContainsFunc(has, func(r metav1.OwnerReference) bool {
			return r.UID == uid || (isController(r) && isController(reference))
		})
		if !taken {
			has = append(has, reference)
		}
	}
	return has, moved, nil
}

func isController(r metav1.OwnerReference) bool { return r.Controller != nil && *r.Controller }

// uidOf returns "" for an owner that is gone or going.
func (o *owners) uidOf(ctx context.Context, namespace string, reference metav1.OwnerReference) (types.UID, error) {
	api, served, err := o.apiOf(ctx, schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind))
	if err != nil || !served {
		return "", err
	}
	if !api.Namespaced {
		namespace = ""
	}
	owner, err := o.client.Metadata.Resource(api.Resource).Namespace(namespace).Get(ctx, reference.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || (err == nil && owner.DeletionTimestamp != nil) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return owner.UID, nil
}

func (o *owners) apiOf(ctx context.Context, gvk schema.GroupVersionKind) (release.API, bool, error) {
	if api, ok := o.restored[gvk.GroupKind()]; ok {
		return api, true, nil
	}
	cluster, err := o.client.Cluster(ctx)
	if err != nil {
		return release.API{}, false, err
	}
	if api, ok := cluster.APIs[gvk]; ok {
		return api, true, nil
	}
	api, served := cluster.Find(gvk.GroupKind())
	return api, served, nil
}

func (o *owners) orphan(object *unstructured.Unstructured, reference metav1.OwnerReference) {
	o.mu.Lock()
	defer o.mu.Unlock()
	known := o.orphans[reference.Kind]
	example := fmt.Sprintf("%s %s, once owned by %s", object.GetKind(), objects.Name(object), reference.Name)
	if known.count++; known.example == "" || example < known.example {
		known.example = example
	}
	o.orphans[reference.Kind] = known
}

func (o *owners) findings() finding.List {
	var found finding.List
	for kind, known := range o.orphans {
		found = append(found, OwnerMissing.On("", "references to a %s that no longer exists were dropped: %d, such as on %s", kind, known.count, known.example).
			WithFix("Those objects will not be deleted along with an owner."))
	}
	return found.Sorted()
}

// withOwnerUIDs follows changed UIDs in managedFields, where they are the keys of ownerReferences.
func withOwnerUIDs(entries []metav1.ManagedFieldsEntry, moved map[types.UID]types.UID) []metav1.ManagedFieldsEntry {
	var pairs []string
	for from, to := range moved {
		if from != "" {
			pairs = append(pairs, string(from), string(to))
		}
	}
	replacer := strings.NewReplacer(pairs...)
	for _, entry := range entries {
		if entry.FieldsV1 != nil {
			entry.FieldsV1.SetRawString(replacer.Replace(entry.FieldsV1.GetRawString()))
		}
	}
	return entries
}
