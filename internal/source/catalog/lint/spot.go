package lint

import (
	"cmp"
	"errors"
	"path"
	"slices"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/graph"
)

// spot is a value in a file. Its own line is looked up only if it is reported.
type spot struct {
	file string
	// line is where the document starts, or 0 for the file's first.
	line int
	path []any
}

func spotOf(place catalog.Place, path ...any) spot { return spot{place.File, place.Line, path} }

func (s spot) at(path ...any) spot {
	s.path = slices.Concat(s.path, path)
	return s
}

type located struct {
	finding.Finding
	spot spot
}

func (l *linter) report(at spot, f finding.Finding) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.found = append(l.found, located{f.At(at.file, at.line), at})
}

// reportUnreadable prefers the error's own place, if it has one, to the file as a whole.
func (l *linter) reportUnreadable(file string, err error) {
	f, at := FileInvalid.On(file, "%v", err), spot{file: file}
	if placed, ok := errors.AsType[*manifest.Error](err); ok {
		f = f.WithFix("%s", placed.Fix)
		f.Cause, at = placed.Cause, spot{file: placed.File, line: placed.Line}
	}
	l.report(at, f)
}

// locate gives each finding its line, reading each file once.
func (l *linter) locate() finding.List {
	byFile := map[string][]*located{}
	for i, f := range l.found {
		if len(f.spot.path) > 0 && l.written.FS != nil {
			byFile[f.File] = append(byFile[f.File], &l.found[i])
		}
	}
	for file, waiting := range byFile {
		for raw, err := range catalog.Documents(l.written.FS, file) {
			if err != nil {
				// The file has been read once. If it cannot be now, the documents' lines remain.
				break
			}
			var document *manifest.Document
			waiting = slices.DeleteFunc(waiting, func(f *located) bool {
				if f.spot.line > raw.Line {
					return false
				}
				if document == nil {
					document, _ = raw.Document(manifest.Lenient)
				}
				if document != nil {
					f.Line = document.LineOf(f.spot.path...)
				}
				return true
			})
		}
	}
	findings := make(finding.List, len(l.found))
	for i, f := range l.found {
		findings[i] = f.Finding
	}
	return findings
}

// bundleSpot is a value of a bundle's CSV, where that is a file, and else its blob.
func (s *subject) bundleSpot(b *catalog.Bundle, inCSV ...any) spot {
	if c := s.contents[b.Name]; c != nil && c.dir != "" {
		return c.csv.at(inCSV...)
	}
	return spotOf(b.Place)
}

// edgeSpot is where an entry's field is written, or would be.
func (s *subject) edgeSpot(c *catalog.Channel, name string, field graph.Kind) spot {
	if b := s.Bundle(name); b != nil && !s.isFileBased() {
		if field == graph.SkipRange {
			return s.bundleSpot(b, "metadata", "annotations", "olm.skipRange")
		}
		return s.bundleSpot(b, "spec", string(field))
	}
	return entrySpot(c, name, field)
}

func entrySpot(c *catalog.Channel, name string, field graph.Kind) spot {
	return spotOf(c.Place, "entries", slices.IndexFunc(c.Entries, func(e catalog.Entry) bool { return e.Name == name }), string(field))
}

// channelSpot is a channel's blob or its line in a package manifest. In a
// tree, it is where the newest of its bundles names it.
func (s *subject) channelSpot(c *catalog.Channel) spot {
	switch newest := s.BundlesOf(c)[0]; {
	case newest.Dir != "":
		return annotationSpot(newest.Dir, "channels.v1")
	case s.isFileBased():
		return spotOf(c.Place)
	}
	return spotOf(c.Place, "channels")
}

func (s *subject) packageSpot() spot {
	if n := len(s.Bundles); n > 0 && s.Bundles[n-1].Dir != "" {
		return annotationSpot(s.Bundles[n-1].Dir, "package.v1")
	}
	return spot{file: s.Place.File, line: cmp.Or(s.Place.Line, 1)}
}

func annotationSpot(dir, key string) spot {
	return spot{file: path.Join(dir, "metadata", "annotations.yaml"), path: []any{"annotations", annotationPrefix + key}}
}
