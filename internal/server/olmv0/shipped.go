package olmv0

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

// shippedWith fetches the objects of a CSV's bundle. Its annotation is anyone's to
// write, so it gets only what a Subscription in the namespace could have got.
func (rc *reconciler) shippedWith(ctx context.Context, o *model.Operator) ([]*unstructured.Unstructured, finding.List, error) {
	unknown := func(format string, args ...any) ([]*unstructured.Unstructured, finding.List, error) {
		return nil, finding.List{BundleUnknown.On(o.CSV.Name, format, args...).
			WithFix("Delete the CSV and subscribe to %s, or remove its annotation %s to have it count as applied by hand.", o.ID.Name, model.ChoiceAnnotation)}, nil
	}
	if o.Subscription == nil || o.Choice.Package != o.ID.Name {
		return unknown("no Subscription here names package %s", o.Choice.Package)
	}
	sources, err := rc.catalogsFor(ctx, o.Scope, o.ID.Namespace)
	if err != nil {
		return nil, nil, err
	}
	from := find(sources, o.Choice.Catalog)
	if from == nil {
		return unknown("catalog %s is not visible from here", o.Choice.Catalog)
	}
	p, err := from.Package(ctx, o.Choice.Package)
	if errors.Is(err, catalog.ErrNoPackage) {
		return unknown("catalog %s no longer has package %s", o.Choice.Catalog, o.Choice.Package)
	}
	if err != nil {
		return nil, nil, err
	}
	entry := p.Bundle(o.Choice.CSV)
	if entry == nil {
		return unknown("catalog %s no longer has %s", o.Choice.Catalog, o.Choice.CSV)
	}
	if found := misdated(o, entry.Version.String()); found != nil {
		return nil, found, nil
	}
	unpacking := rc.Unpack(from.Catalog, entry)
	unpacked, err := unpacking.Wait(ctx)
	if err != nil {
		return nil, nil, err
	}
	unpacking.Drop()
	if unpacked.Digest != o.Choice.Digest {
		return unknown("its bundle has changed in catalog %s since it was approved", o.Choice.Catalog)
	}
	return unpacked.Bundle.Objects, nil, nil
}
