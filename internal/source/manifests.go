package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/suggest"
)

// ErrNoName is for a source that suggests no name for its install.
var ErrNoName = remedy.Add(errors.New("this source has no name of its own"), "Name the install with %s", remedy.Name)

func (l *Loader) loadManifests(_ context.Context, j *job) (*Result, error) {
	name := displayName(j.Source, j.files)
	if containsCatalog(j.files) {
		return nil, remedy.Add(fmt.Errorf("%s is a catalog, not one thing to install", name), "Name a package, and pass this with %s", remedy.Catalog)
	}
	documents, err := readManifests(name, j.files)
	if err != nil {
		return nil, err
	}
	documents = manifest.Items(documents)
	objects, err := manifest.Objects(documents)
	if err != nil {
		return nil, err
	}
	// An empty source is more likely a failed pipe than a wish to prune everything.
	if len(objects) == 0 && j.files.File != "" {
		return nil, fmt.Errorf("%s contains no Kubernetes object\nCheck the step that wrote it", name)
	}
	if len(objects) == 0 {
		return nil, fmt.Errorf("%s contains no Kubernetes object\nIn a folder, davit reads the files named *.yaml, *.yml and *.json", name)
	}
	result, err := plainResult(j, objects)
	if err != nil {
		return nil, err
	}
	for i, object := range objects {
		result.Findings = append(result.Findings, doubtsAbout(object, documents[i])...)
	}
	return result, nil
}

// doubtsAbout gives the file, the line and the fix for a field that the API
// server will refuse without them. The server has the last word.
func doubtsAbout(object *unstructured.Unstructured, document *manifest.Document) finding.List {
	gvk := object.GroupVersionKind()
	typed, err := scheme.Scheme.New(gvk)
	if err == nil {
		err = document.Decode(typed)
	} else if meant := suggest.DidYouMean(gvk.Kind, slices.Sorted(maps.Keys(scheme.Scheme.KnownTypes(gvk.GroupVersion())))); meant != "" {
		err = document.Errorf([]any{"kind"}, "%s has no kind %s", gvk.GroupVersion(), gvk.Kind).WithFix("%s", meant)
	}
	mistake, placed := errors.AsType[*manifest.Error](err)
	if !placed {
		return nil
	}
	return finding.List{FieldDoubtful.On(release.RefOf(object).String(), "%s", mistake.Cause).At(mistake.File, mistake.Line).WithFix("%s", mistake.Fix)}
}

// plainResult makes an install of objects that come with no name or version.
func plainResult(j *job, objects []*unstructured.Unstructured) (*Result, error) {
	id := j.id(baseName(j.files))
	if id.Name == "" {
		return nil, ErrNoName
	}
	return &Result{Releases: []*release.Release{{
		Info:       release.Info{ID: id, Package: id.Name},
		Namespaces: []release.Namespace{{Name: id.Namespace}},
		Components: []release.Component{{Name: id.Name, Objects: release.ObjectsOf(objects...)}},
	}}}, nil
}

func readManifests(name string, files *fetch.Files) ([]*manifest.Document, error) {
	if files.File == "" {
		documents, err := manifest.ReadDir(files.FS, ".", manifest.Strict)
		if err != nil {
			return nil, fmt.Errorf("in %s: %w", name, err)
		}
		return documents, nil
	}
	data, err := manifest.ReadBytes(files.FS, files.File)
	if err != nil {
		return nil, err
	}
	return manifest.Parse(name, data, manifest.Strict)
}

func containsCatalog(files *fetch.Files) bool {
	// Not fs.Glob, which opens every entry, and so waits on a named pipe.
	entries, _ := fs.ReadDir(files.FS, ".")
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		_, err := fs.Stat(files.FS, path.Join(entry.Name(), "metadata/annotations.yaml"))
		return err == nil
	}) || files.Labels[fetch.ConfigsLabel] != "" || files.Labels[fetch.DatabaseLabel] != ""
}

// displayName is how messages refer to a location: as typed, less any credentials.
func displayName(typed string, files *fetch.Files) string {
	switch files.Kind {
	case fetch.Stdin:
		return "standard input"
	case fetch.URL:
		address, _, _ := strings.Cut(files.Location, "?")
		return address
	}
	return typed
}

// baseName is the last part of a location, without extensions, tag or digest.
func baseName(files *fetch.Files) string {
	location := filepath.ToSlash(files.Location)
	if address, err := url.Parse(files.Location); err == nil && files.Kind == fetch.URL {
		location = address.Path
	}
	name := path.Base(location)
	if files.Kind == fetch.Image {
		name, _, _ = strings.Cut(strings.Replace(name, "@", ":", 1), ":")
	}
	for _, extension := range []string{".gz", ".zst", ".tgz", ".tar", ".zip", ".yaml", ".yml", ".json"} {
		name = strings.TrimSuffix(name, extension)
	}
	return name
}

// installName makes a DNS label of a suggestion. It may come out empty.
func installName(suggestion string) string {
	words := strings.FieldsFunc(strings.ToLower(suggestion), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
	name := strings.Join(words, "-")
	return strings.TrimRight(name[:min(len(name), validation.DNS1123LabelMaxLength)], "-")
}
