package source

import (
	"context"
	"slices"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

// CRDMode says whether a source's CRDs are kept apart from the rest of it.
type CRDMode string

// The modes. The zero value installs everything.
const (
	// OnlyCRDs installs the CRDs, and so needs no dependency.
	OnlyCRDs CRDMode = "only"
	// SkipCRDs leaves the CRDs to someone else; they are checked and awaited.
	SkipCRDs CRDMode = "skip"
)

func (m CRDMode) apply(rel *release.Release) finding.List {
	if m == "" {
		return nil
	}
	var findings finding.List
	crds := 0
	for i := range rel.Components {
		c := &rel.Components[i]
		for k, object := range c.Objects {
			if isCRD(object) {
				crds++
				c.Objects[k].External = m == SkipCRDs
			}
		}
		if m == OnlyCRDs {
			findings = append(findings, splitConversions(c, rel.Namespace)...)
			c.Objects = slices.DeleteFunc(c.Objects, func(object release.Object) bool { return !isCRD(object) })
			c.Hooks, c.Tests, c.Certificates = nil, nil, nil
		}
	}
	if m == SkipCRDs {
		return nil
	}
	rel.OnlyCRDs, rel.Namespaces, rel.DependsOn, rel.Notes = true, nil, nil, ""
	if crds == 0 {
		findings = append(findings, NoCRDs.On(rel.Package, "there is no CRD in this source").WithFix("Leave out %s.", remedy.OnlyCRDs))
	}
	return findings
}

// withoutUserRoles spares a tenant the only cluster-wide objects that davit adds
// to a bundle. The operator does not need them.
func (l *Loader) withoutUserRoles(ctx context.Context, rel *release.Release) finding.List {
	if l.Tenant == nil || rel.Origin.Format != release.FormatBundle {
		return nil
	}
	isRole := func(object release.Object) bool {
		return bundle.IsUserRole(rel.Package, release.RefOf(object.Manifest))
	}
	for i := range rel.Components {
		c := &rel.Components[i]
		if at := slices.IndexFunc(c.Objects, isRole); at >= 0 && l.Tenant(ctx, c.Objects[at].Manifest.GetName()) {
			c.Objects = slices.DeleteFunc(c.Objects, isRole)
			return finding.List{UserRolesSkipped.On(rel.Package, "you may not write ClusterRoles, so this install gives the roles admin, edit and view no rights on its APIs").
				WithFix("If users lack those rights, grant them with a Role in their namespace.")}
		}
	}
	return nil
}

func isCRD(object release.Object) bool { return release.RefOf(object.Manifest).IsCRD() }

// splitConversions reports the CRDs whose webhook has a certificate from davit.
func splitConversions(c *release.Component, namespace string) finding.List {
	var findings finding.List
	for _, certificate := range c.Certificates {
		for _, ref := range certificate.Trusting {
			if ref.IsCRD() {
				findings = append(findings, ConversionSplit.On(ref.String(), "its conversion webhook is installed apart from it, and is expected in namespace %s", namespace).
					WithFix("Install the operator there with %s, which also sets the CRD's CA bundle.", remedy.SkipCRDs))
			}
		}
	}
	return findings
}
