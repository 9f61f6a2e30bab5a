package packageserver

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

const (
	osLabel   = "operatorframework.io/os."
	archLabel = "operatorframework.io/arch."
)

// describe makes the part of a PackageManifest that comes from a catalog's
// content. It is nil for a package with no channel. If the error is not nil,
// some descriptions are missing.
func describe(ctx context.Context, content catalog.Catalog, p *catalog.Package) (m *PackageManifest, incomplete error) {
	if len(p.Channels) == 0 {
		return nil, nil
	}
	m = &PackageManifest{
		ObjectMeta: metav1.ObjectMeta{Name: p.Name},
		Status:     Status{PackageName: p.Name, DefaultChannel: p.DefaultChannel, Deprecation: deprecation(p.Deprecation)},
	}
	read := map[*catalog.Bundle]*catalog.Details{}
	for _, c := range p.Channels {
		head := p.Head(c)
		if read[head] == nil {
			details, err := content.Details(ctx, head)
			read[head], incomplete = cmp.Or(details, &catalog.Details{}), cmp.Or(incomplete, err)
		}
		channel := Channel{Name: c.Name, CurrentCSV: head.Name, CurrentCSVDesc: descriptionOf(head, read[head]), Deprecation: deprecation(c.Deprecation), Entries: []Entry{}}
		channel.CurrentCSVDesc.Description = cmp.Or(channel.CurrentCSVDesc.Description, p.Description)
		for _, b := range p.BundlesOf(c) {
			if !slices.ContainsFunc(b.Properties, func(p release.Property) bool { return p.Type == catalog.PropertyDeprecated }) {
				channel.Entries = append(channel.Entries, Entry{Name: b.Name, Version: b.Version.String(), Deprecation: deprecation(b.Deprecation)})
			}
		}
		if m.Status.Channels = append(m.Status.Channels, channel); c.Name == p.DefaultChannel {
			m.Status.Provider, m.Labels = read[head].Provider, labelsOf(read[head])
		}
	}
	return m, incomplete
}

func deprecation(message string) *Deprecation {
	if message == "" {
		return nil
	}
	return &Deprecation{Message: message}
}

func labelsOf(d *catalog.Details) map[string]string {
	all := labels.Merge(d.Labels, labels.Set{"provider": d.Provider.Name, "provider-url": d.Provider.URL})
	for prefix, assumed := range map[string]string{osLabel: "linux", archLabel: "amd64"} {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(d.Labels)), func(key string) bool { return strings.HasPrefix(key, prefix) }) {
			all[prefix+assumed] = "supported"
		}
	}
	return all
}

func descriptionOf(b *catalog.Bundle, d *catalog.Details) Description {
	images := slices.Clone(d.OperatorImages)
	for _, related := range d.RelatedImages {
		images = append(images, related.Image)
	}
	slices.Sort(images)
	return Description{
		DisplayName: d.DisplayName, Version: b.Version.String(), Provider: d.Provider, Annotations: d.Annotations,
		Keywords: d.Keywords, Links: d.Links, Maintainers: d.Maintainers, Maturity: d.Maturity, Description: d.Description,
		InstallModes: d.InstallModes, NativeAPIs: d.NativeAPIs, MinKubeVersion: d.MinKubeVersion, RelatedImages: slices.Compact(images),
		CRDs:        v1alpha1.CustomResourceDefinitions{Owned: plainCRDs(d.CRDDescriptions.Owned), Required: plainCRDs(d.CRDDescriptions.Required)},
		APIServices: v1alpha1.APIServiceDefinitions{Owned: plainAPIs(d.APIServiceDefinitions.Owned), Required: plainAPIs(d.APIServiceDefinitions.Required)},
	}
}

// plainCRDs and plainAPIs leave out the descriptors, which are most of a CSV's size.
func plainCRDs(all []v1alpha1.CRDDescription) (plain []v1alpha1.CRDDescription) {
	for _, d := range all {
		plain = append(plain, v1alpha1.CRDDescription{Name: d.Name, Version: d.Version, Kind: d.Kind, DisplayName: d.DisplayName, Description: d.Description})
	}
	return plain
}

func plainAPIs(all []v1alpha1.APIServiceDescription) (plain []v1alpha1.APIServiceDescription) {
	for _, d := range all {
		d.Resources, d.SpecDescriptors, d.StatusDescriptors, d.ActionDescriptor = nil, nil, nil, nil
		plain = append(plain, d)
	}
	return plain
}

// stamped adds what the CatalogSource says, as a namespace sees it. It shares the channels with m.
func stamped(m *PackageManifest, c *catalogs.Catalog, namespace string) PackageManifest {
	seen := *m
	seen.Namespace, seen.CreationTimestamp = cmp.Or(namespace, c.Key.Namespace), metav1.NewTime(c.Created)
	seen.Labels = labels.Merge(c.Labels, m.Labels)
	seen.Labels["catalog"], seen.Labels["catalog-namespace"] = c.Key.Name, c.Key.Namespace
	seen.Status.CatalogSource, seen.Status.CatalogSourceNamespace = c.Key.Name, c.Key.Namespace
	seen.Status.CatalogSourceDisplayName, seen.Status.CatalogSourcePublisher = c.DisplayName, c.Publisher
	return seen
}
