package olmv1

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/door/olmv1/api"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// AsFound returns the install of an extension that upstream has installed, given its objects.
func AsFound(e *api.ClusterExtension, objects []release.Object) (*release.Release, error) {
	id, installed := e.InstallID(), e.Status.Install.Bundle
	rel := &release.Release{Components: []release.Component{{Name: id.Name, Objects: objects}}, Info: release.Info{
		ID: id, Package: id.Name, Version: installed.Version, Driver: &release.Driver{Ref: refTo(e)}, AsFound: true,
		Origin: release.Origin{Format: release.FormatBundle, Bundle: installed.Name, Range: e.Spec.Source.Catalog.Version},
	}}
	if i := slices.IndexFunc(objects, func(o release.Object) bool { return release.RefOf(o.Manifest).IsWorkload() }); i >= 0 {
		targets, _, _ := unstructured.NestedString(objects[i].Manifest.Object, "spec", "template", "metadata", "annotations", "olm.targetNamespaces")
		rel.Watch = strings.FieldsFunc(targets, func(r rune) bool { return r == ',' })
	}
	label(rel, e)
	// Settings that cannot be read are reported by the first pass.
	config, _ := settingsOf(e)
	var err error
	rel.Inputs, err = json.Marshal(config)
	return rel, err
}

// leavesAsFound is true once an adopted install is to be rendered, although its version and config are the same.
func (o *order) leavesAsFound(rel *release.Release) bool {
	return rel.AsFound && !o.ext.Says(olm.AsFoundAnnotation)
}

// heldAfterAdoption notes a resolution in the extension's hold, and reports whether it must wait.
func (p *pass) heldAfterAdoption(ctx context.Context, s *shelf, own resolve.Step) (bool, error) {
	if !olm.HoldUpgrade.On(p.ext) {
		return olm.Frozen(p.ext), nil
	}
	var from, cause string
	if p.latest != nil {
		from = p.latest.Info.Origin.Bundle
	}
	if from != own.Bundle.Name {
		cause = olm.UpgradeCause(from, own.Bundle.Name)
	}
	if key := string(olm.HoldUpgrade); cause != p.ext.Annotations[key] || cause == "" && len(s.unreadable) == 0 {
		// The event of this write brings the pass that reports.
		p.silent = true
		return true, p.edit(ctx, p.ext, func(e *extension) {
			if e.Annotations[key] = cause; cause == "" && len(s.unreadable) == 0 {
				delete(e.Annotations, key)
			}
		})
	}
	return true, nil
}

// frozen notes what waits for an approval, and reports whether nothing of the install may be written.
func (p *pass) frozen() bool {
	for _, f := range olm.Held(refTo(p.ext), p.ext.Annotations) {
		p.findings = append(p.findings, f.As(finding.Blocking))
	}
	return olm.Frozen(p.ext)
}
