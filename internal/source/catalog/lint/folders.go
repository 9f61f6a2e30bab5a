package lint

import (
	"errors"
	"io/fs"
	"path"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/graph"
)

// checkModel applies opm's rules to a package that has no blobs: bundle
// directories or package manifests, or one from a server.
func (s *subject) checkModel() {
	isLegacy := s.Place.File != ""
	for _, f := range s.Findings {
		if f.File == "" {
			s.report(s.packageSpot(), f)
		} else {
			s.reportLeftOut(f, isLegacy)
		}
	}
	s.checkPackageName(s.Name, s.packageSpot())
	versions := map[string]string{}
	for _, b := range s.Bundles {
		s.checkVersionIsNew(versions, b.Name, b.Version.String()+b.Release, s.bundleSpot(b, "spec", "version"))
	}
	for _, c := range s.Channels {
		s.checkChannel(s.Name, c, s.channelSpot(c), func(entry string, field graph.Kind) spot { return s.edgeSpot(c, entry, field) })
		for _, e := range c.Entries {
			if isLegacy && e.Replaces != "" && !c.Lists(e.Replaces) {
				s.report(s.edgeSpot(c, e.Name, graph.Replaces), ChannelInvalid.On(s.Name, "%s replaces %s, which the package manifests lack", e.Name, e.Replaces))
			}
		}
	}
}

// reportLeftOut passes on a warning of the lenient reader. It blocks if a file
// or folder was unreadable, or a package manifest is wrong.
func (l *linter) reportLeftOut(f finding.Finding, isLegacy bool) {
	at := spot{file: f.File, line: f.Line}
	switch {
	case f.Code == catalog.CatalogPackageMended && isLegacy:
		f, at = PackageInvalid.On(f.Object, "%s", f.Cause), at.at("channels")
	case f.Code == catalog.CatalogFileSkipped:
		f = FileInvalid.On(f.Object, "%s", f.Cause).WithRemedy(f.Remedy)
	case f.Code == catalog.CatalogBundleSkipped && f.Object == f.File && l.written.FS != nil:
		f = BundleInvalid.On(f.Object, "%s", f.Cause)
		if dir, err := fs.Sub(l.written.FS, at.file); err == nil && !isLegacy {
			// The warning has lost the error's place.
			_, err := bundle.LoadMetadata(dir)
			if placed, ok := errors.AsType[*manifest.Error](err); ok {
				f = f.WithFix("%s", placed.Fix)
				f.Cause, at = placed.Cause, spot{file: path.Join(at.file, placed.File), line: placed.Line}
			}
		}
	}
	l.report(at, f)
}
