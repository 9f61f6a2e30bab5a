package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
)

// writer makes the server store objects again, unchanged but for managedFields.
type writer struct {
	client *kube.Client
	crd    *versions.CRD
	// version is the one to write through.
	version string
	// leaving is the versions that managedFields must stop naming. So must any
	// that the CRD lacks, or the write would erase the whole list.
	leaving []string
	options metav1.PatchOptions
	// subresources names the one to write through, if any.
	subresources []string
}

func (w writer) isLeaving(apiVersion string) bool {
	version := versions.NameIn(apiVersion)
	return slices.Contains(w.leaving, version) || versions.Find(w.crd, version) == nil
}

func (w writer) needsRepair(object *objects.Meta) bool {
	return slices.ContainsFunc(object.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return w.isLeaving(e.APIVersion) })
}

func (w writer) describe(object metav1.Object) string {
	return w.crd.Spec.Names.Kind + " " + objects.Name(object)
}

// rewrite returns the object as it is now stored. It returns nil if another
// client has deleted or written the object since it was listed.
func (w writer) rewrite(ctx context.Context, object *objects.Meta) (*objects.Meta, error) {
	const attempts = 10
	name := object.Name
	for attempt := 1; ; attempt++ {
		stored, err := w.patch(ctx, object)
		if apierrors.IsConflict(err) && w.needsRepair(object) && attempt < attempts {
			// The other write stored the object, and left its managedFields to fix.
			object, err = w.client.Metadata.Resource(versions.Resource(w.crd, w.version)).Namespace(object.Namespace).Get(ctx, name, metav1.GetOptions{})
			if err == nil {
				continue
			}
		}
		switch {
		case objects.IsGone(err, name), apierrors.IsConflict(err) && !w.needsRepair(object):
			return nil, nil //nolint:nilnil // nothing is left to write
		case err == nil && w.needsRepair(stored):
			return nil, errors.New("the server did not take the repaired managedFields")
		}
		return stored, err
	}
}

func (w writer) patch(ctx context.Context, object *objects.Meta) (_ *objects.Meta, err error) {
	var repaired []metav1.ManagedFieldsEntry
	if w.needsRepair(object) {
		if repaired, err = objects.Relabel(object.ManagedFields, versions.APIVersion(w.crd, versions.Storage(w.crd)), w.isLeaving); err != nil {
			return nil, err
		}
	}
	return w.patchMetadata(ctx, object, repaired)
}

// patchMetadata stores an object again if it has not changed, with other managedFields if there are any.
func (w writer) patchMetadata(ctx context.Context, object *objects.Meta, managedFields []metav1.ManagedFieldsEntry) (stored *objects.Meta, err error) {
	var patch struct {
		Metadata struct {
			ResourceVersion string                      `json:"resourceVersion"`
			ManagedFields   []metav1.ManagedFieldsEntry `json:"managedFields,omitempty"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.ManagedFields = object.ResourceVersion, managedFields
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	w.options.FieldManager = FieldManager
	resource := w.client.Metadata.Resource(versions.Resource(w.crd, w.version)).Namespace(object.Namespace)
	err = kube.Retry(ctx, func() (err error) {
		stored, err = resource.Patch(ctx, object.Name, types.MergePatchType, body, w.options, w.subresources...)
		return err
	})
	return stored, err
}
