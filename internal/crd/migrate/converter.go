package migrate

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/crd/fence"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
)

// Convert rewrites every object by the rules, under the interim CRD, which the caller has applied. Then it trims status.storedVersions.
// The interim CRD keeps every value, so what the rules leave behind is for the check of the last CRD to find.
func (m *Migrator) Convert(ctx context.Context, c *convert.Stored, leaving ...string) error {
	return m.locked(ctx, c.Live.Name, func(ctx context.Context) error { return m.convert(ctx, c, leaving) })
}

func (m *Migrator) convert(ctx context.Context, c *convert.Stored, leaving []string) error {
	var crd *versions.CRD
	m.report(c.Live.Name, 0, 0, "waiting for the API servers to switch")
	err := kube.RetryOnConflict(ctx, func() (err error) {
		if crd, err = m.awaitIdle(ctx, c.Live.Name); err != nil {
			return err
		}
		if versions.ConvertingFrom(crd) != c.From() {
			return fmt.Errorf("convert the objects of %s: %w\nFind what applies the CRD, then run again.", crd.Name, ErrChanged)
		}
		crd, err = fence.Barrier(ctx, m.Client, crd)
		return err
	})
	if err != nil {
		return err
	}
	// An entry of managedFields in the old version is then the sign of a later write. It would also fail a server-side apply of a field that only the new version has.
	s, err := m.newSweep(crd, slices.Concat(leaving, c.Leaves()))
	if err != nil {
		return err
	}
	s.converter = &converter{writer: s.writer, rules: c, saving: m.Saving}
	if c.From() == versions.Storage(crd) && versions.ConvertingFrom(c.Live) == "" {
		// Only the first run knows the old schema.
		if err := m.noteConverted(ctx, c, versions.FormOf(c.Live)); err != nil {
			return err
		}
	}
	err = m.edit(ctx, crd.Name, func(live *versions.CRD) (*versions.CRD, error) {
		return versions.WithRules(live, c.Digest(), append(c.Leaves(), c.From())...), nil
	})
	if err != nil {
		return err
	}
	if err := m.settle(ctx, crd); err != nil {
		return err
	}
	total, err := objects.Count(ctx, m.Client, crd)
	if err != nil {
		return err
	}
	s.progress = func(done int) {
		m.report(crd.Name, done, max(done, total), "converting objects to %s", versions.Storage(crd))
	}
	if err = s.rewriteAll(ctx); err == nil {
		err = m.noteConverted(ctx, c, c.Leaves()...)
	}
	if err != nil || len(versions.Stale(crd)) == 0 {
		return err
	}
	return m.trim(ctx, crd)
}

func (m *Migrator) noteConverted(ctx context.Context, c *convert.Stored, forms ...string) error {
	return m.edit(ctx, c.Live.Name, func(live *versions.CRD) (*versions.CRD, error) {
		return versions.WithConverted(live, c.Next, forms...), nil
	})
}

// converter is a writer that changes objects by rules.
type converter struct {
	writer
	rules  *convert.Stored
	saving func(context.Context, *versions.CRD, metav1.Object) error
}

// reread converts an object of which only the metadata is at hand.
func (c *converter) reread(ctx context.Context, object *objects.Meta) (*objects.Meta, error) {
	live, err := c.get(ctx, object)
	if live == nil {
		return nil, err
	}
	return c.convert(ctx, live)
}

func (c *converter) get(ctx context.Context, object metav1.Object) (live *unstructured.Unstructured, err error) {
	err = kube.Retry(ctx, func() (err error) {
		live, err = c.client.Get(ctx, versions.Resource(c.crd, c.version), object.GetNamespace(), object.GetName())
		return err
	})
	return live, err
}

// convert returns the object as it is now stored, or nil if it has been deleted.
func (c *converter) convert(ctx context.Context, live *unstructured.Unstructured) (*objects.Meta, error) {
	const attempts = 10
	for attempt := 1; ; attempt++ {
		stored, err := c.write(ctx, live)
		if objects.IsGone(err, live.GetName()) {
			return nil, nil //nolint:nilnil // nothing is left to write
		}
		if !apierrors.IsConflict(err) || attempt == attempts {
			return stored, err
		}
		if live, err = c.get(ctx, live); live == nil {
			return nil, err
		}
	}
}

func metaOf(object *unstructured.Unstructured) *objects.Meta {
	return &objects.Meta{ObjectMeta: metav1.ObjectMeta{
		Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(), ResourceVersion: object.GetResourceVersion(), ManagedFields: object.GetManagedFields(),
	}}
}

// write converts an object in one conditional request, so that it is whole in one form or the other.
func (c *converter) write(ctx context.Context, live *unstructured.Unstructured) (*objects.Meta, error) {
	converted, outcome, err := c.rules.Convert(ctx, live)
	if err != nil {
		return nil, err
	}
	meta, changed := metaOf(live), outcome.Changes()
	if !changed {
		// A killed run may have left this undone.
		if meta, err = c.handBack(ctx, meta); err != nil {
			return nil, err
		}
	}
	if !changed && len(versions.Stale(c.crd)) == 0 && !c.needsRepair(meta) && len(meta.ManagedFields) > 0 {
		return meta, nil
	}
	if err := c.saving(ctx, c.crd, live); err != nil {
		return nil, err
	}
	if len(meta.ManagedFields) == 0 {
		// The server records no writes of such an object, so it could never be told from one that is written back in the old form.
		if meta.ManagedFields = objects.FirstEntry(converted.GetAPIVersion()); !changed {
			return c.patchMetadata(ctx, meta, meta.ManagedFields)
		}
	}
	if !changed {
		return c.patch(ctx, meta)
	}
	entries, err := objects.Relabel(meta.ManagedFields, converted.GetAPIVersion(), c.isLeaving)
	if err != nil {
		return nil, err
	}
	converted.SetManagedFields(entries)
	// A server that would prune a field refuses the write instead.
	options := metav1.UpdateOptions{FieldManager: objects.ManagerFor(entries, live.Object, converted.Object), FieldValidation: metav1.FieldValidationStrict}
	var written *unstructured.Unstructured
	err = kube.Retry(ctx, func() (err error) {
		written, err = c.client.In(versions.Resource(c.crd, c.version), live.GetNamespace()).Update(ctx, converted, options)
		return err
	})
	if err != nil {
		return nil, err
	}
	return c.handBack(ctx, metaOf(written))
}

// handBack gives an applier the fields that have been converted for it. Only its own apply could do that in the same write.
func (c *converter) handBack(ctx context.Context, object *objects.Meta) (*objects.Meta, error) {
	entries, err := objects.HandedBack(object.ManagedFields)
	if err != nil || entries == nil {
		return object, err
	}
	return c.patchMetadata(ctx, object, entries)
}
