package ops

import (
	"cmp"
	"context"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// Package is a package, and the version of it that is preferred or was asked for.
type Package struct {
	Name    string `json:"name"`
	Catalog string `json:"catalog"`
	catalog.Blurb
	Deprecation    string           `json:"deprecation,omitempty"`
	DefaultChannel string           `json:"defaultChannel"`
	Channels       []PackageChannel `json:"channels"`

	Version        string   `json:"version"`
	Channel        string   `json:"channel"`
	Bundle         string   `json:"bundle"`
	Image          string   `json:"image,omitempty"`
	InstallModes   []string `json:"installModes,omitempty"`
	MinKubeVersion string   `json:"minKubeVersion,omitempty"`
	Provides       []string `json:"provides"`
	Needs          []string `json:"needs"`

	Findings finding.List `json:"findings,omitempty"`
}

// PackageChannel is one channel of a Package.
type PackageChannel struct {
	Name        string `json:"name"`
	Deprecation string `json:"deprecation,omitempty"`
	// Versions is newest first.
	Versions []PackageVersion `json:"versions"`
}

// PackageVersion is one version in a channel, with its upgrade edges.
type PackageVersion struct {
	Version string `json:"version"`
	catalog.Entry
	Deprecation string `json:"deprecation,omitempty"`
}

// PackageRequest names a package. Channel and Version, which may be a range, narrow the choice of its version.
type PackageRequest struct {
	Name, Channel, Version string
	Catalogs               []string
}

// NoPackageError means that no version fits a PackageRequest. Nothing was to be written, so it is a failure and not a refusal.
type NoPackageError struct{ Findings finding.List }

// Error returns the cause of the first blocking finding.
func (e *NoPackageError) Error() string { return e.Findings.Blocking()[0].Cause }

// preferred returns the version of a package that an install would choose, and its catalog.
func (c *Client) preferred(ctx context.Context, r PackageRequest) (*resolve.Choice, catalog.Catalog, finding.List, error) {
	if err := resolve.CheckVersion(r.Version); err != nil {
		return nil, nil, nil, RequestError{err}
	}
	catalogs, err := c.openCatalogs(ctx, r.Catalogs)
	if err != nil {
		return nil, nil, nil, err
	}
	req := resolve.Request{Package: r.Name, Version: r.Version}
	if r.Channel != "" {
		req.Channels = []string{r.Channel}
	}
	for _, one := range catalogs {
		req.Catalogs = append(req.Catalogs, one)
	}
	choice, findings, err := resolve.Preferred(ctx, req)
	if err != nil {
		return nil, nil, nil, err
	}
	if choice == nil {
		return nil, nil, nil, &NoPackageError{Findings: findings}
	}
	return choice, catalogs[choice.Catalog], findings, nil
}

// Show describes a package.
func (c *Client) Show(ctx context.Context, r PackageRequest) (*Package, error) {
	choice, from, findings, err := c.preferred(ctx, r)
	if err != nil {
		return nil, err
	}
	described, err := describePackage(ctx, from, choice)
	if err != nil {
		return nil, err
	}
	described.Findings = findings.Sorted()
	return described, nil
}

func describePackage(ctx context.Context, c catalog.Catalog, choice *resolve.Choice) (*Package, error) {
	p, b := choice.Package, choice.Bundle
	details, err := c.Details(ctx, b)
	if err != nil {
		return nil, err
	}
	out := &Package{
		Name: p.Name, Catalog: c.Name(), Blurb: details.Blurb(), Deprecation: p.Deprecation, DefaultChannel: p.DefaultChannel,
		Version: b.Version.String(), Channel: choice.Channel, Bundle: b.Name, Image: b.Image,
		MinKubeVersion: details.MinKubeVersion, Provides: []string{}, Needs: orEmpty(choice.Needs),
	}
	out.Description = cmp.Or(out.Description, p.Description)
	for _, mode := range details.InstallModes {
		if mode.Supported {
			out.InstallModes = append(out.InstallModes, string(mode.Type))
		}
	}
	for _, offer := range catalog.Offers(b.Properties) {
		out.Provides = append(out.Provides, offer.String())
	}
	for _, channel := range p.Channels {
		entries := map[string]catalog.Entry{}
		for _, e := range channel.Entries {
			entries[e.Name] = e
		}
		shown := PackageChannel{Name: channel.Name, Deprecation: channel.Deprecation}
		for _, b := range p.BundlesOf(channel) {
			shown.Versions = append(shown.Versions, PackageVersion{b.Version.String(), entries[b.Name], b.Deprecation})
		}
		out.Channels = append(out.Channels, shown)
	}
	return out, nil
}
