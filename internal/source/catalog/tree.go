package catalog

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/blang/semver/v4"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/parallel"
)

const (
	manifestsDir      = "manifests"
	metadataDir       = "metadata"
	annotationsFile   = metadataDir + "/annotations.yaml"
	packageAnnotation = "operators.operatorframework.io.bundle.package.v1"
	ciFile            = "ci.yaml"
)

// bundleTree is a folder with bundle directories in it, most often one package's.
type bundleTree struct {
	fsys fs.FS
	// folder is Options.Folder.
	folder string
	dir    string
	rules  ignoreRules

	sniff sync.Once
	names []string
}

func (t *bundleTree) path() string { return t.dir }

// walk offers each folder to take, and goes into those that it does not.
func (t *bundleTree) walk(dir string, depth int, take func(dir string) bool, enter func(dir string)) {
	if depth > maxDepth || !t.rules.excludes(dir, true) && take(dir) {
		return
	}
	entries, _ := listNames(t.fsys, t.folder, dir)
	dirs, _ := children(t.fsys, dir, entries, t.rules)
	enter(dir)
	for _, sub := range dirs {
		t.walk(sub, depth+1, take, enter)
	}
}

// hasHalf takes a folder for a bundle even if it lacks the other half, so that it is reported.
func (t *bundleTree) hasHalf(dir string) bool {
	return isDir(t.fsys, path.Join(dir, metadataDir)) || dir != t.dir && isDir(t.fsys, path.Join(dir, manifestsDir))
}

func (t *bundleTree) bundles() []string {
	var dirs []string
	t.walk(t.dir, 0, func(dir string) bool {
		found := t.hasHalf(dir)
		if found {
			dirs = append(dirs, dir)
		}
		return found
	}, func(string) {})
	return dirs
}

func (t *bundleTree) stamp(s *stamp) {
	s.addFile(t.fsys, path.Join(path.Dir(t.dir), ciFile))
	s.sum.Write(fmt.Append(nil, t.rules))
	t.walk(t.dir, 0, func(dir string) bool {
		metadata, manifests := s.addDir(t.fsys, path.Join(dir, metadataDir)), s.addDir(t.fsys, path.Join(dir, manifestsDir))
		if metadata && !manifests {
			s.addDir(t.fsys, dir)
		}
		return metadata || manifests && dir != t.dir
	}, func(dir string) {
		s.addFile(t.fsys, path.Join(dir, ciFile))
	})
}

func (t *bundleTree) read(ctx context.Context, into *reading) {
	type loaded struct {
		*bundle.Metadata
		err error
	}
	dirs := t.bundles()
	all, err := parallel.Map(ctx, parallel.Cores(), dirs, func(_ context.Context, dir string) (loaded, error) {
		m, err := loadMetadata(t.fsys, dir)
		if err == nil {
			m.CSV = nil // A thousand of them would be in memory at once.
		}
		return loaded{m, err}, nil
	})
	if err != nil {
		return
	}
	// A bundle too broken to name its package is taken to be of its neighbours'.
	neighbour := ""
	if i := slices.IndexFunc(all, func(l loaded) bool { return l.err == nil }); i >= 0 {
		neighbour = all[i].Package
	}
	modes := map[string]graphMode{}
	for i, m := range all {
		place := Place{File: dirs[i]}
		if m.err != nil {
			into.met(m.err)
			skipped := at(CatalogBundleSkipped.On(dirs[i], "the bundle is left out: %v", m.err), place)
			if name := cmp.Or(t.packageOf(dirs[i]), neighbour); name != "" {
				into.of(name).Findings = append(into.of(name).Findings, skipped)
			} else {
				into.findings = append(into.findings, skipped)
			}
			continue
		}
		part := into.of(m.Package)
		parent := path.Dir(dirs[i])
		if _, known := modes[parent]; !known {
			modes[parent] = t.mode(parent, m.Package, part)
		}
		b := FromMetadata(m.Metadata)
		b.Dir, b.Place = dirs[i], place
		part.Bundles = append(part.Bundles, b)
		part.Members = append(part.Members, member{entryOf(m.Metadata), m.Channels, m.DefaultChannel, modes[parent]})
	}
}

func loadMetadata(fsys fs.FS, dir string) (*bundle.Metadata, error) {
	sub, err := fs.Sub(fsys, dir)
	if err != nil {
		return nil, err
	}
	return bundle.LoadMetadata(sub)
}

// FromMetadata describes a bundle that was read from files, as a catalog would.
func FromMetadata(m *bundle.Metadata) *Bundle {
	version, _ := semver.Parse(m.Version) // Loading has checked it.
	b := &Bundle{Name: m.Name, Package: m.Package, Version: version, Properties: m.Properties()}
	if m.DependencyErr != nil {
		b.Unresolvable = strings.ReplaceAll(m.DependencyErr.Error(), "\n", "; ")
	}
	return b
}

func entryOf(m *bundle.Metadata) Entry {
	return Entry{Name: m.Name, Replaces: m.Replaces, Skips: m.Skips, SkipRange: m.SkipRange}
}

// mode reads the nearest ci.yaml at or above a folder, as far as the tree's parent.
func (t *bundleTree) mode(dir, name string, part *fragment) graphMode {
	file := path.Join(dir, ciFile)
	if _, err := fs.Stat(t.fsys, file); err != nil {
		if dir == path.Dir(t.dir) {
			return ""
		}
		return t.mode(path.Dir(dir), name, part)
	}
	mode, err := readMode(t.fsys, file)
	if err != nil {
		part.Findings = append(part.Findings, CatalogPackageMended.On(name, "%v; the edges are as if it were not there", err).At(file, 0))
	}
	return mode
}

func readMode(fsys fs.FS, file string) (graphMode, error) {
	documents, err := manifest.ReadFile(fsys, file, manifest.Lenient)
	var text string
	for _, d := range documents {
		err = cmp.Or(err, d.DecodeAt(&text, "updateGraph"))
	}
	if err != nil {
		return "", err
	}
	switch mode := graphMode(strings.TrimSuffix(text, "-mode")); mode {
	case "", modeReplaces, modeSemver, modeSkipPatch:
		return mode, nil
	default:
		return "", fmt.Errorf("updateGraph %q is none of replaces-mode, semver-mode and semver-skippatch", text)
	}
}

// packageOf reads a bundle's package from its annotations without parsing them. It is empty if that fails.
func (t *bundleTree) packageOf(dir string) string {
	data, _ := manifest.ReadBytes(t.fsys, path.Join(dir, annotationsFile))
	if bytes.Count(data, []byte(packageAnnotation)) != 1 {
		return ""
	}
	before, rest, _ := bytes.Cut(data, []byte(packageAnnotation))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	name := string(bytes.Trim(value, ":\"' \t\r"))
	if strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789.-") != "" || !bytes.HasSuffix(bytes.TrimRight(before, " \"'"), []byte("\n")) {
		return ""
	}
	return name
}

func (t *bundleTree) packages() []string {
	t.sniff.Do(func() {
		t.walk(t.dir, 0, func(dir string) bool {
			name := t.packageOf(dir)
			found := name != "" || t.hasHalf(dir)
			if found {
				t.names = append(t.names, name)
			}
			return found
		}, func(string) {})
		if t.names = sortedSet(t.names); slices.Contains(t.names, "") {
			t.names = nil
		}
	})
	return t.names
}

func (t *bundleTree) mayHave(name string) bool {
	return t.packages() == nil || slices.Contains(t.packages(), name)
}

func (t *bundleTree) mayOffer(offer Offer) bool {
	ruledOut := otherGroup(offer.API.Group)
	for _, dir := range t.bundles() {
		for _, half := range []string{path.Join(dir, manifestsDir), path.Join(dir, metadataDir)} {
			entries, _ := fs.ReadDir(t.fsys, half)
			for _, e := range entries {
				if !e.IsDir() && entryContains(t.fsys, half, e, ruledOut, offer.words()) {
					return true
				}
			}
		}
	}
	return false
}
