package lint

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

const annotationPrefix = "operators.operatorframework.io.bundle."

// checkManifests applies opm's rules for a bundle's files, and reports what lenient reading lets pass.
func (s *subject) checkManifests(b *catalog.Bundle, fsys fs.FS, c *content) {
	// The files that contain only CRDs have been read already.
	m, err := bundle.LoadMetadata(bundle.Hiding{FS: fsys, Hide: func(name string) bool { return c.onlyCRDs[name] }})
	if err != nil {
		s.report(c.csv, BundleInvalid.On(b.Name, "%v", err))
		return
	}
	for _, f := range m.Warnings {
		if f.Code != bundle.DependenciesUnreadable {
			f.Object = b.Name
			s.report(spot{file: c.pathOf(f.File), line: f.Line}, f)
		}
	}
	if m.DependencyErr != nil {
		f, at := BundleInvalid.On(b.Name, "its dependencies or properties cannot be read: %s", b.Unresolvable), c.csv
		if placed, ok := errors.AsType[*manifest.Error](m.DependencyErr); ok && path.Dir(placed.File) == "metadata" {
			f.Cause, at = "its dependencies or properties cannot be read: "+placed.Cause, spot{file: c.pathOf(placed.File), line: placed.Line}
		}
		s.report(at, f)
	}
	for _, p := range b.Properties {
		if p.Type == catalog.PropertyLabelRequired && !bytes.Contains(p.Value, []byte(`"label"`)) {
			s.report(s.needSpot(b, p), BundleInvalid.On(b.Name, "a dependency on a label names none"))
		}
	}
	if b.Dir != "" {
		s.checkAnnotations(b, m.Annotations)
	}
	s.checkCSV(b, m, c)
	s.checkObjects(b, c)
}

func (s *subject) checkAnnotations(b *catalog.Bundle, annotations map[string]string) {
	lacked := func(keys ...string) []string {
		return slices.DeleteFunc(keys, func(key string) bool { return annotations[annotationPrefix+key] != "" })
	}
	for _, key := range lacked("package.v1", "channels.v1") {
		s.report(annotationSpot(b.Dir, key), BundleInvalid.On(b.Name, "it lacks the annotation %s%s", annotationPrefix, key))
	}
	if keys := lacked("mediatype.v1", "manifests.v1", "metadata.v1"); len(keys) > 0 {
		s.report(annotationSpot(b.Dir, keys[0]), BundleIncomplete.On(b.Name, "it lacks these annotations of %s*: %s", annotationPrefix, prose.Some(keys, 5)).As(finding.Note))
	}
	if format := annotations[annotationPrefix+"mediatype.v1"]; format != "" && format != "registry+v1" {
		s.report(annotationSpot(b.Dir, "mediatype.v1"), BundleInvalid.On(b.Name, "its media type is %s, not registry+v1", format))
	}
}

func (s *subject) checkObjects(b *catalog.Bundle, c *content) {
	for _, o := range c.refused {
		s.report(spot{file: c.pathOf(o.File), line: o.Line}, BundleInvalid.On(b.Name, "%s", o.Cause))
	}
	for _, crd := range c.crds {
		if len(slices.Compact(slices.Sorted(slices.Values(crd.versions)))) < len(crd.versions) {
			s.report(c.crdSpot(crd, "spec", "versions"), BundleInvalid.On(b.Name, "CRD %s lists a version twice", crd.name))
		}
	}
}

func (s *subject) checkCSV(b *catalog.Bundle, m *bundle.Metadata, c *content) {
	// Package manifests are older than install modes.
	if len(m.CSV.Spec.InstallModes) == 0 && b.Dir != "" {
		s.report(c.csv.at("spec", "installModes"), BundleIncomplete.On(b.Name, "it has no installModes"))
	}
	for key := range m.CSV.Annotations {
		for _, known := range []string{"olm.skipRange", "olm.targetNamespaces", "olm.operatorGroup", "olm.operatorNamespace"} {
			if key != known && strings.EqualFold(key, known) {
				s.report(c.csv.at("metadata", "annotations", key), BundleInvalid.On(b.Name, "the annotation %s has no effect", key).WithFix("Spell it %s.", known))
			}
		}
	}
	for i, owned := range m.CSV.Spec.CustomResourceDefinitions.Owned {
		at := c.csv.at("spec", "customresourcedefinitions", "owned", i)
		switch crd := c.crds[owned.Name]; {
		case crd == nil:
			s.report(at, BundleInvalid.On(b.Name, "it owns CRD %s but does not ship it", owned.Name))
		case crd.kind != owned.Kind || !slices.Contains(crd.versions, owned.Version):
			s.report(at, BundleInvalid.On(b.Name, "it owns CRD %s as %s %s, but ships it as %s %s", owned.Name, owned.Kind, owned.Version, crd.kind, prose.Some(crd.versions, 5)))
		}
	}
}
