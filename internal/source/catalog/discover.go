package catalog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/parallel"
)

const (
	maxDepth   = 16
	maxEntries = 1_000_000
	// maxSmallFile bounds the files that are read only to tell layouts apart.
	maxSmallFile = 64 << 10
)

var errTooManyFiles = fmt.Errorf("it contains more than the limit of %d files", maxEntries)

// discovery finds a catalog's sources without opening its bundles.
type discovery struct {
	fsys fs.FS
	// folder is Options.Folder.
	folder         string
	folders, files []source
	findings       finding.List
	// entries counts those of the whole catalog.
	entries *atomic.Int64
}

// discover returns folders of bundles if there are any, else the files of a
// file-based catalog. A repository that has both builds the second from the first.
func discover(fsys fs.FS, folder, root string) ([]source, finding.List, error) {
	info, err := fs.Stat(fsys, root)
	if err != nil {
		return nil, nil, err
	}
	d := &discovery{fsys: fsys, folder: folder, entries: new(atomic.Int64)}
	switch {
	case !info.IsDir():
		d.files = []source{blobFile{fsys, root}}
	case isBundle(fsys, root):
		d.folders = []source{&bundleTree{fsys: fsys, folder: folder, dir: root}}
	default:
		if err := d.walk(root, nil, 0); err != nil {
			return nil, nil, err
		}
	}
	if len(d.folders) > 0 {
		return d.folders, d.findings, nil
	}
	if !slices.ContainsFunc(d.files, func(s source) bool { return fileContains(fsys, s.path(), "olm.") }) {
		cause := "it contains no file-based catalog, bundle directories or package manifests"
		if len(d.findings) > 0 {
			cause += fmt.Sprintf(" (%s: %s)", d.findings[0].Object, d.findings[0].Cause)
		}
		return nil, nil, errors.New(cause)
	}
	return d.files, d.findings, nil
}

func (d *discovery) walk(dir string, rules ignoreRules, depth int) error {
	entries, err := listNames(d.fsys, d.folder, dir)
	if err != nil {
		return err
	}
	if d.entries.Add(int64(len(entries))) > maxEntries {
		return errTooManyFiles
	}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == ignoreFile }) {
		text, err := manifest.ReadBytes(d.fsys, path.Join(dir, ignoreFile))
		if err == nil && manifest.IsUTF16(text) {
			text, err = manifest.Text(path.Join(dir, ignoreFile), text)
		}
		if err != nil {
			return err
		}
		rules = rules.with(dir, string(text))
	}
	dirs, files := children(d.fsys, dir, entries, rules)
	if slices.ContainsFunc(dirs, func(sub string) bool { return !rules.excludes(sub, true) && isBundle(d.fsys, sub) }) {
		d.folders = append(d.folders, &bundleTree{fsys: d.fsys, folder: d.folder, dir: dir, rules: rules})
		return nil
	}
	before := len(d.folders)
	for _, name := range files {
		switch info, err := fs.Stat(d.fsys, name); {
		case err != nil:
			d.findings = append(d.findings, CatalogFileSkipped.On(name, "%v", err))
		case !info.Mode().IsRegular():
			d.findings = append(d.findings, CatalogFileSkipped.On(name, "links to folders, and special files, are not read"))
		case isPackageManifest(d.fsys, name):
			d.folders = append(d.folders, packageManifests{d.fsys, name, rules})
		default:
			d.files = append(d.files, blobFile{d.fsys, name})
		}
	}
	if len(d.folders) > before {
		return nil
	}
	if depth == 0 {
		return d.enterAtOnce(dirs, rules)
	}
	for _, sub := range dirs {
		if err := d.enter(sub, rules, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// enter fails only where the whole catalog must.
func (d *discovery) enter(dir string, rules ignoreRules, depth int) error {
	if depth > maxDepth {
		d.findings = append(d.findings, CatalogFileSkipped.On(dir, "the folder is more than %d levels deep", maxDepth))
	} else if err := d.walk(dir, rules, depth); errors.Is(err, errTooManyFiles) {
		return err
	} else if err != nil {
		d.findings = append(d.findings, CatalogFileSkipped.On(dir, "%v", err))
	}
	return nil
}

// enterAtOnce is for the top folders, of which there is most often one for each package.
func (d *discovery) enterAtOnce(dirs []string, rules ignoreRules) error {
	parts, err := parallel.Map(context.Background(), parallel.Cores(), dirs, func(_ context.Context, dir string) (*discovery, error) {
		part := &discovery{fsys: d.fsys, folder: d.folder, entries: d.entries}
		return part, part.enter(dir, rules, 1)
	})
	for _, part := range parts {
		d.folders, d.files, d.findings = append(d.folders, part.folders...), append(d.files, part.files...), append(d.findings, part.findings...)
	}
	return err
}

// listNames lists a folder on this machine by its path, because an os.Root also stats every entry.
// The path is not confined, so dir must have been found in fsys. Any error is that of fsys.
func listNames(fsys fs.FS, folder, dir string) ([]fs.DirEntry, error) {
	if folder != "" {
		if entries, err := os.ReadDir(filepath.Join(folder, dir)); err == nil {
			return entries, nil
		}
	}
	return fs.ReadDir(fsys, dir)
}

// children sorts a folder's entries into folders and files, without what is
// ignored. Links to folders are not followed, since they can loop.
func children(fsys fs.FS, dir string, entries []fs.DirEntry, rules ignoreRules) (dirs, files []string) {
	for _, e := range entries {
		switch name := path.Join(dir, e.Name()); {
		case manifest.IsIgnored(name):
		case e.IsDir() || e.Type() == fs.ModeSymlink && isBundle(fsys, name):
			if !rules.prunes(name) {
				dirs = append(dirs, name)
			}
		case !rules.excludes(name, false):
			files = append(files, name)
		}
	}
	return dirs, files
}

func isDir(fsys fs.FS, name string) bool {
	info, err := fs.Stat(fsys, name)
	return err == nil && info.IsDir()
}

func isBundle(fsys fs.FS, dir string) bool {
	return isDir(fsys, path.Join(dir, metadataDir)) && isDir(fsys, path.Join(dir, manifestsDir))
}

func isPackageManifest(fsys fs.FS, name string) bool {
	if info, err := fs.Stat(fsys, name); err != nil || info.Size() > maxSmallFile || !manifest.HasExtension(name) {
		return false
	}
	data, _ := manifest.ReadBytes(fsys, name)
	if !mayContain(data, "packageName") || !mayContain(data, "currentCSV") {
		return false
	}
	documents, err := manifest.Parse(name, data, manifest.Lenient)
	if err != nil || len(documents) == 0 {
		// It is one, though broken, if it starts a line as one does.
		return bytes.Contains(append([]byte("\n"), data...), []byte("\npackageName:"))
	}
	fields, _ := documents[0].Value.(map[string]any)
	return fields["packageName"] != nil && fields["schema"] == nil
}
