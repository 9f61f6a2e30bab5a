package migrate

import (
	"context"
	"fmt"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/remedy"
)

// Rescue brings over the objects that are stored in a version which the CRD has
// lost: it puts the version back, migrates and removes it again. earlier is the
// CRD as it was with that version, or nil. If a value would be lost, the version
// stays, so that the objects can be read, and the error says how to go on.
func (m *Migrator) Rescue(ctx context.Context, name, version string, earlier *versions.CRD) error {
	return m.locked(ctx, name, func(ctx context.Context) error { return m.rescue(ctx, name, version, earlier) })
}

func (m *Migrator) rescue(ctx context.Context, name, version string, earlier *versions.CRD) error {
	found, err := Get(ctx, m.Client, name)
	if err != nil {
		return err
	}
	var back []string
	for ; version != ""; version = objects.Stranded(err) {
		m.report(name, 0, 0, "putting %s back, in which objects are still stored", version)
		back = append(back, version)
		if err = m.putBack(ctx, name, version, earlier); err == nil {
			err = m.awaitListed(ctx, name, found)
		}
	}
	if err == nil {
		err = m.migrateUnharmed(ctx, name, back)
	}
	if err != nil {
		// Not wrapped: a caller that tried again would find the objects readable, and call that done.
		return remedy.Add(fmt.Errorf("objects of %s are still stored in %s, which had been removed: %s", name, list(back), err.Error()),
			"Fix that, then run: %s, and %s", remedy.Davit("crd", "migrate", name), remedy.Davit("crd", "retire", name, back[0]))
	}
	err = m.edit(ctx, name, func(live *versions.CRD) (*versions.CRD, error) {
		crd := live.DeepCopy()
		crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions, func(v versions.Version) bool { return slices.Contains(back, v.Name) })
		if !versions.HasWebhook(found) {
			crd = versions.WithoutWebhook(crd)
		}
		return crd, nil
	})
	if err != nil {
		return err
	}
	// The versions are as their installer applied them, so they must not look edited to it.
	return m.edit(ctx, name, func(live *versions.CRD) (*versions.CRD, error) {
		crd := live.DeepCopy()
		if equality.Semantic.DeepEqual(crd.Spec, found.Spec) {
			crd.ManagedFields = found.ManagedFields
		}
		return crd, nil
	})
}

// putBack gives a version whose schema is not known one that keeps every field, so that a scan sees them all.
func (m *Migrator) putBack(ctx context.Context, name, version string, earlier *versions.CRD) error {
	entry := versions.Version{Name: version, Schema: &apiextensionsv1.CustomResourceValidation{
		OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
	}}
	known := earlier != nil && versions.Find(earlier, version) != nil
	if known {
		entry = *versions.Find(earlier, version).DeepCopy()
	}
	entry.Served, entry.Storage = true, false
	err := m.edit(ctx, name, func(live *versions.CRD) (*versions.CRD, error) {
		crd := live.DeepCopy()
		if versions.Find(crd, version) == nil {
			crd.Spec.Versions = append(crd.Spec.Versions, entry)
		}
		if known && versions.HasWebhook(earlier) && !versions.HasWebhook(crd) {
			crd = versions.WithConversionOf(crd, earlier)
		}
		return crd, nil
	})
	if err != nil {
		return err
	}
	return kube.RetryOnConflict(ctx, func() error {
		crd, err := Get(ctx, m.Client, name)
		if err != nil || slices.Contains(crd.Status.StoredVersions, version) {
			return err
		}
		crd.Status.StoredVersions = append(crd.Status.StoredVersions, version)
		_, err = m.Client.CRDs.UpdateStatus(ctx, crd, metav1.UpdateOptions{FieldManager: FieldManager})
		return err
	})
}

// awaitListed waits until the server reads every object. A webhook that came
// back with the version is given up if it no longer converts.
func (m *Migrator) awaitListed(ctx context.Context, name string, found *versions.CRD) error {
	for began := time.Now(); ; {
		crd, err := Get(ctx, m.Client, name)
		if err != nil {
			return err
		}
		if err = m.settle(ctx, crd); err != nil {
			return err
		}
		if err = listAll(ctx, m.Client, crd); err == nil || !kube.Transient(err) && !apierrors.IsNotFound(err) || time.Since(began) > discoveryTimeout {
			return err
		}
		if failing, _ := probe(ctx, m.Client, crd); len(failing) > 0 && !versions.HasWebhook(found) {
			if err := m.edit(ctx, name, func(live *versions.CRD) (*versions.CRD, error) { return versions.WithoutWebhook(live), nil }); err != nil {
				return err
			}
		}
	}
}

func listAll(ctx context.Context, c *kube.Client, crd *versions.CRD) error {
	for _, err := range objects.AllMeta(ctx, c, crd) {
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *Migrator) migrateUnharmed(ctx context.Context, name string, leaving []string) error {
	crd, err := Get(ctx, m.Client, name)
	if err != nil {
		return err
	}
	verdict, err := Scan(ctx, m.Client, crd, check.Migration(crd, versions.Storage(crd)))
	if err != nil {
		return err
	}
	for _, f := range verdict.Blocking() {
		if f.LosesData || f.Code == check.ObjectsUnreadable {
			return fmt.Errorf("%s: %s", f.Code, f.Cause)
		}
	}
	return m.migrate(ctx, name, versions.Storage(crd), leaving)
}
