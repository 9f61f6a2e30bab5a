package lint

import (
	"bytes"
	"context"
	"fmt"
	"hash/maphash"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

const manifestsDir = "manifests"

// content is an outline of a bundle's manifests.
type content struct {
	// dir is the folder of the catalog that contains the manifests. It is empty
	// if they are in a blob or an image, and then csv is not set.
	dir      string
	csv      spot
	crds     map[string]*outline
	onlyCRDs map[string]bool
	// refused is the objects that a bundle may not ship.
	refused []manifest.Error
}

func (c *content) crdSpot(crd *outline, path ...any) spot {
	return spot{file: c.pathOf(crd.file), line: crd.line, path: path}
}

// pathOf returns the catalog's name for a file of the bundle.
func (c *content) pathOf(name string) string {
	if file, ok := strings.CutPrefix(name, manifestsDir+"/"); ok {
		return path.Join(c.dir, file)
	}
	return path.Join(path.Dir(c.dir), name)
}

// outline is a CRD without its schemas.
type outline struct {
	name, kind string
	versions   []string
	file       string
	line       int
	// sum is equal for files that differ in descriptions alone.
	sum uint64
}

// fileOutline is what one file contains.
type fileOutline struct {
	crds     []outline
	refused  []manifest.Error
	csvLine  int
	onlyCRDs bool
}

// outliner parses each distinct file once. Most of a package's CRDs are the same from one version to the next.
type outliner struct {
	seed  maphash.Seed
	known map[uint64]*fileOutline
}

func (s *subject) readContents(ctx context.Context) error {
	o := &outliner{seed: maphash.MakeSeed(), known: map[uint64]*fileOutline{}}
	for _, b := range s.Bundles {
		fsys, err := s.open(ctx, b)
		if err != nil {
			return err
		}
		if fsys == nil {
			continue
		}
		c := o.outline(fsys)
		if s.contents[b.Name] = c; s.isFileBased() || b.Place.File == "" {
			continue
		}
		if c.dir = path.Dir(b.Place.File); b.Dir != "" {
			c.dir = path.Join(b.Dir, manifestsDir)
		}
		c.csv.file = c.pathOf(c.csv.file)
		s.checkManifests(b, fsys, c)
	}
	return nil
}

// open returns nil if a bundle's manifests are not to be had.
func (s *subject) open(ctx context.Context, b *catalog.Bundle) (fs.FS, error) {
	// Whatever keeps the catalog from giving the content is reported with its blob.
	found, _ := s.catalog.Content(ctx, b)
	if found.Image == "" || s.Pull == nil {
		return found.FS, ctx.Err()
	}
	fsys, err := s.Pull(ctx, found.Image)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", b.Name, err)
	}
	return fsys, nil
}

// outline passes over files that cannot be read, which loading the bundle reports.
func (o *outliner) outline(fsys fs.FS) *content {
	c := &content{crds: map[string]*outline{}, onlyCRDs: map[string]bool{}}
	entries, _ := fs.ReadDir(fsys, manifestsDir)
	for _, entry := range entries {
		name := path.Join(manifestsDir, entry.Name())
		if entry.IsDir() || manifest.IsIgnored(name) {
			continue
		}
		data, _ := manifest.ReadBytes(fsys, name)
		sum := maphash.Bytes(o.seed, data)
		if o.known[sum] == nil {
			o.known[sum] = o.read(name, data)
		}
		file := o.known[sum]
		for _, crd := range file.crds {
			crd.file = name
			c.crds[crd.name] = &crd
		}
		for _, object := range file.refused {
			object.File = name
			c.refused = append(c.refused, object)
		}
		if c.onlyCRDs[name] = file.onlyCRDs; file.csvLine > 0 {
			c.csv = spot{file: name, line: file.csvLine}
		}
	}
	return c
}

func (o *outliner) read(name string, data []byte) *fileOutline {
	documents, _ := manifest.Skim(name, data, "spec.versions.schema", "spec.versions.additionalPrinterColumns", "spec.validation",
		"spec.install", "spec.icon", "spec.description", "spec.customresourcedefinitions", "metadata.annotations", "rules", "data")
	documents = manifest.Items(documents)
	file := &fileOutline{}
	for _, d := range documents {
		switch d.Kind() {
		case "ClusterServiceVersion":
			file.csvLine = d.Line
		case kindCRD:
			file.crds = append(file.crds, outlineOf(d))
		case "":
		default:
			if err := refusalOf(d); err != nil {
				file.refused = append(file.refused, *err)
			}
		}
	}
	if len(file.crds) > 0 {
		file.onlyCRDs = len(file.crds) == len(documents)
		sum := maphash.Bytes(o.seed, undescribed(data))
		for i := range file.crds {
			file.crds[i].sum = sum
		}
	}
	return file
}

func refusalOf(d *manifest.Document) *manifest.Error {
	if !bundle.Supports(d.Kind()) {
		return d.Errorf([]any{"kind"}, "a bundle cannot ship objects of kind %s", d.Kind())
	}
	fields, _ := d.Value.(map[string]any)
	metadata, _ := fields["metadata"].(map[string]any)
	for _, key := range []string{"name", "namespace"} {
		if _, isText := metadata[key].(string); !isText && metadata[key] != nil {
			return d.Errorf([]any{"metadata", key}, "metadata.%s is not text; put it in quotes", key)
		}
	}
	return nil
}

func outlineOf(d *manifest.Document) outline {
	var crd struct {
		Metadata struct {
			Name string `json:"name"`
		} `json:"metadata"`
		Spec struct {
			Names struct {
				Kind string `json:"kind"`
			} `json:"names"`
			// Version is v1beta1's.
			Version  string `json:"version"`
			Versions []struct {
				Name string `json:"name"`
			} `json:"versions"`
		} `json:"spec"`
	}
	_ = d.Decode(&crd) // What cannot be read is then missing, and reported as that.
	found := outline{name: crd.Metadata.Name, kind: crd.Spec.Names.Kind, line: d.Line}
	for _, v := range crd.Spec.Versions {
		found.versions = append(found.versions, v.Name)
	}
	if v := crd.Spec.Version; v != "" && !slices.Contains(found.versions, v) {
		found.versions = append(found.versions, v)
	}
	return found
}

// undescribed empties the descriptions in YAML, which are most of a CRD's
// bytes and of its changes. A field that is named description is a mapping, and stays.
func undescribed(text []byte) []byte {
	const key = "description: "
	kept, within := make([]byte, 0, len(text)/2), -1
	for line := range bytes.Lines(text) {
		rest := bytes.TrimLeft(line, " ")
		indent := len(line) - len(rest)
		if within >= 0 && (indent > within || len(bytes.TrimSpace(rest)) == 0) {
			continue
		}
		within = -1
		if value, ok := bytes.CutPrefix(rest, []byte(key)); ok {
			if value = bytes.TrimSpace(value); len(value) > 0 && !bytes.ContainsAny(value[:1], "{&*#!") {
				kept, within = append(append(kept, line[:indent+len(key)]...), "''\n"...), indent
				continue
			}
		}
		kept = append(kept, line...)
	}
	return kept
}
