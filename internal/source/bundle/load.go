package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
)

const (
	manifestsDir = "manifests"
	metadataDir  = "metadata"

	// The largest published bundles have under 200 files and 10 MiB.
	maxFiles = 5000
	maxBytes = 256 << 20
)

// ErrNoCSV is wrapped by the error for files that contain no ClusterServiceVersion.
var ErrNoCSV = errors.New("no ClusterServiceVersion")

// Detect reports whether the root of fsys is a bundle: it has manifests/ beside
// a bundle's annotations, or a CSV in manifests/ or, as a version folder of
// package manifests does, at the top.
func Detect(fsys fs.FS) bool {
	dir := objectsDir(fsys)
	if declared := readDeclarations(fsys); dir == manifestsDir && declared.annotations[annotationPackage] != "" {
		return true
	}
	names, _ := listFiles(fsys, dir)
	var batch manifest.Batch
	return slices.ContainsFunc(names, func(name string) bool {
		data, _ := manifest.ReadBytes(fsys, name)
		documents, _ := skim(&batch, name, data)
		return slices.ContainsFunc(manifest.Items(documents), func(d *manifest.Document) bool { return d.Kind() == kindCSV })
	})
}

// Load reads the bundle at the root of fsys, in either form that Detect knows.
func Load(fsys fs.FS) (*Bundle, error) {
	return load(fsys, func(batch *manifest.Batch, name string, data []byte) ([]*manifest.Document, error) {
		return batch.Parse(name, data, manifest.Lenient)
	})
}

// LoadMetadata is Load for an index. It skips the text of schemas and of
// whatever else has no bearing on resolution, and so misses mistakes there.
func LoadMetadata(fsys fs.FS) (*Metadata, error) {
	b, err := load(fsys, skim)
	if err != nil {
		return nil, err
	}
	metadata := b.Metadata
	return &metadata, nil
}

// Hiding is a bundle's files, less those that a caller has no use for.
type Hiding struct {
	fs.FS
	Hide func(name string) bool
}

// ReadDir leaves out what is hidden.
func (h Hiding) ReadDir(dir string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(h.FS, dir)
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return h.Hide(path.Join(dir, e.Name())) }), err
}

func skim(batch *manifest.Batch, name string, data []byte) ([]*manifest.Document, error) {
	return batch.Skim(name, data,
		"spec.versions.schema", "spec.versions.additionalPrinterColumns", "spec.validation", "rules", "data",
		"spec.install", "spec.icon", "metadata.annotations.alm-examples",
		"spec.customresourcedefinitions.owned.specDescriptors",
		"spec.customresourcedefinitions.owned.statusDescriptors",
		"spec.customresourcedefinitions.owned.resources",
	)
}

// FromObjects makes a bundle of objects that come without files: the
// olm.bundle.object properties of a catalog, or a CSV in a cluster. source
// names them in messages. The objects are not changed.
func FromObjects(source string, objects []*unstructured.Unstructured) (*Bundle, error) {
	documents := make([]*manifest.Document, len(objects))
	for i, object := range objects {
		documents[i] = manifest.FromValue(source, object.DeepCopy().Object, manifest.Lenient)
	}
	return assemble(documents, declarations{})
}

// FromManifests is FromObjects for objects that are still JSON or YAML.
func FromManifests(source string, manifests [][]byte) (*Bundle, error) {
	var (
		all   []*manifest.Document
		batch manifest.Batch
	)
	for i, data := range manifests {
		documents, err := batch.Parse(fmt.Sprintf("%s object %d", source, i+1), data, manifest.Lenient)
		if err != nil {
			return nil, err
		}
		all = append(all, documents...)
	}
	return assemble(all, declarations{})
}

type parser func(batch *manifest.Batch, name string, data []byte) ([]*manifest.Document, error)

func load(fsys fs.FS, parse parser) (*Bundle, error) {
	dir := objectsDir(fsys)
	names, err := listFiles(fsys, dir)
	if err != nil {
		return nil, err
	}
	files, err := parseFiles(fsys, names, parse)
	if err != nil {
		return nil, err
	}
	var (
		documents []*manifest.Document
		skipped   = ignoredFolders(fsys, dir)
	)
	for i, file := range files {
		switch {
		case file.err == nil:
			documents = append(documents, file.documents...)
		case manifest.HasExtension(names[i]):
			// To go on would be to install the operator without a part of it.
			return nil, file.err
		default:
			skipped = append(skipped, BundleFileSkipped.On(names[i], "the file is not YAML or JSON").At(names[i], 0))
		}
	}
	b, err := assemble(documents, readDeclarations(fsys))
	if err != nil {
		return nil, err
	}
	b.Warnings = append(b.Warnings, skipped...)
	return b, nil
}

func objectsDir(fsys fs.FS) string {
	if info, err := fs.Stat(fsys, manifestsDir); err == nil && info.IsDir() {
		return manifestsDir
	}
	return "."
}

// listFiles returns the files directly in a folder, without ignored files.
func listFiles(fsys fs.FS, dir string) ([]string, error) {
	entries, err := fs.ReadDir(fsys, dir)
	if err != nil {
		return nil, err
	}
	var (
		names []string
		size  int64
	)
	for _, entry := range entries {
		if entry.IsDir() || manifest.IsIgnored(entry.Name()) {
			continue
		}
		name := path.Join(dir, entry.Name())
		if info, err := fs.Stat(fsys, name); err == nil {
			size += info.Size()
		}
		if names = append(names, name); len(names) > maxFiles || size > maxBytes {
			return nil, fmt.Errorf("%s contains more than a bundle's limit of %d files or %d MiB", dir, maxFiles, maxBytes>>20)
		}
	}
	return names, nil
}

func ignoredFolders(fsys fs.FS, dir string) finding.List {
	var ignored finding.List
	entries, _ := fs.ReadDir(fsys, dir)
	for _, entry := range entries {
		if name := path.Join(dir, entry.Name()); dir == manifestsDir && entry.IsDir() && !manifest.IsIgnored(name) {
			ignored = append(ignored, BundleFileSkipped.On(name, "a bundle's manifests are not read from folders below %s/", dir).At(name, 0))
		}
	}
	return ignored
}

type parsedFile struct {
	documents []*manifest.Document
	err       error
}

// parseFiles reads in turn and parses on every core, since CRDs run to megabytes.
func parseFiles(fsys fs.FS, names []string, parse parser) ([]parsedFile, error) {
	files := make([]parsedFile, len(names))
	var (
		group errgroup.Group
		batch manifest.Batch
	)
	group.SetLimit(min(runtime.GOMAXPROCS(0), 4))
	for i, name := range names {
		data, err := manifest.ReadBytes(fsys, name)
		if err != nil {
			return nil, errors.Join(err, group.Wait())
		}
		group.Go(func() error {
			files[i].documents, files[i].err = parse(&batch, name, data)
			return nil
		})
	}
	return files, group.Wait()
}

func assemble(documents []*manifest.Document, declared declarations) (*Bundle, error) {
	b := &Bundle{}
	var csv *manifest.Document
	for _, d := range manifest.Items(documents) {
		switch {
		case d.Kind() == kindCSV && csv != nil:
			return nil, d.Errorf(nil, "a second ClusterServiceVersion; the first is in %s", csv.File).WithFix("A bundle has exactly one.")
		case d.Kind() == kindCSV:
			csv = d
		case d.Kind() == "":
			b.Warnings = append(b.Warnings, BundleFileSkipped.On(d.File, "the document has no kind, so it is not an object").At(d.File, d.Line))
		default:
			object, err := readObject(d)
			if err != nil {
				return nil, err
			}
			b.Objects = append(b.Objects, object)
			b.Warnings = append(b.Warnings, d.Warnings...)
		}
	}
	if csv == nil {
		return nil, fmt.Errorf("the bundle has %w among its manifests", ErrNoCSV)
	}
	if err := b.readCSV(csv); err != nil {
		return nil, err
	}
	b.declare(declared)
	b.Warnings = condense(b.Warnings)
	return b, nil
}

// readObject drops unknown fields, which OLM ignores and server-side apply refuses.
func readObject(d *manifest.Document) (*unstructured.Unstructured, error) {
	fields, _ := d.Value.(map[string]any)
	apiVersion, _ := fields["apiVersion"].(string)
	if kind, supported := kindOf(apiVersion, d.Kind()); supported && kind.prototype != nil {
		if kind.always != "" {
			fields["apiVersion"] = kind.always
		}
		delete(fields, "status")
		if err := d.Conform(kind.prototype); err != nil {
			return nil, err
		}
	}
	object, err := d.Object()
	if err != nil {
		return nil, err
	}
	manifest.Clean(object)
	return object, nil
}

// condense keeps one warning of a code for each file: a generator that makes a
// mistake makes it many times.
func condense(warnings finding.List) finding.List {
	type key struct {
		code finding.Code
		file string
	}
	counts := map[key]int{}
	first := slices.DeleteFunc(warnings, func(f finding.Finding) bool {
		counts[key{f.Code, f.File}]++
		return counts[key{f.Code, f.File}] > 1
	})
	for i, f := range first {
		if more := counts[key{f.Code, f.File}] - 1; more > 0 {
			first[i].Cause = fmt.Sprintf("%s (and %d more in this file)", strings.TrimSuffix(f.Cause, "."), more)
		}
	}
	return first
}
