package build

import (
	"context"
	"encoding/json"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

const (
	schemaBasic  = "olm.template.basic"
	schemaSemver = "olm.semver"
)

// IsTemplate reports whether a file starts with a catalog template of any kind.
func IsTemplate(fsys fs.FS, name string) bool {
	for raw, err := range catalog.Documents(fsys, name) {
		var head struct{ Schema string }
		return err == nil && json.Unmarshal(raw.JSON, &head) == nil && (head.Schema == schemaSemver || strings.HasPrefix(head.Schema, "olm.template."))
	}
	return false
}

// FromTemplate builds the catalog that one of opm's basic or semver templates describes.
func FromTemplate(ctx context.Context, fsys fs.FS, name string, pull Puller, options Options) (*Result, error) {
	documents, err := manifest.ReadFile(fsys, name, manifest.Lenient)
	if err != nil {
		return nil, err
	}
	if len(documents) != 1 {
		return nil, &manifest.Error{File: name, Cause: "a template is exactly one document"}
	}
	t := field{document: documents[0], value: documents[0].Value}
	return compose(ctx, options, func(into *composition) error {
		into.findings = slices.Clone(t.document.Warnings)
		switch schema := t.get("schema"); schema.value {
		case schemaBasic:
			return renderBasic(ctx, t, pull, into)
		case schemaSemver:
			return renderSemver(ctx, t, pull, into)
		default:
			return schema.errorf("templates of schema %v are not supported", schema.value).WithFix("Use %s or %s.", schemaBasic, schemaSemver)
		}
	})
}

// field is a value of a template and its place. As in opm, the case of keys does not count.
type field struct {
	document *manifest.Document
	path     []any
	value    any
}

func (f field) child(step, value any) field {
	return field{f.document, append(slices.Clip(f.path), step), value}
}

func (f field) keys() []string {
	fields, _ := f.value.(map[string]any)
	return slices.Sorted(maps.Keys(fields))
}

func (f field) get(name string) field {
	fields, _ := f.value.(map[string]any)
	for _, key := range f.keys() {
		if strings.EqualFold(key, name) {
			return f.child(key, fields[key])
		}
	}
	return f.child(name, nil)
}

func (f field) text() string {
	text, _ := f.value.(string)
	return text
}

func (f field) errorf(format string, args ...any) *manifest.Error {
	return f.document.Errorf(f.path, format, args...)
}

// only wants a mapping with none but the named keys, or nothing.
func (f field) only(names ...string) error {
	if _, ok := f.value.(map[string]any); !ok && f.value != nil {
		return f.errorf("a mapping with %s is expected", strings.Join(names, ", "))
	}
	seen := map[string]bool{}
	for _, key := range f.keys() {
		if !slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, key) }) {
			return f.child(key, nil).errorf("unknown key %s", key).WithFix("Use %s.", strings.Join(names, ", "))
		}
		if seen[strings.ToLower(key)] {
			return f.child(key, nil).errorf("%s is given twice, in different cases", key)
		}
		seen[strings.ToLower(key)] = true
	}
	return nil
}

func (f field) items() ([]field, error) {
	values, ok := f.value.([]any)
	if !ok && f.value != nil {
		return nil, f.errorf("a list is expected")
	}
	items := make([]field, len(values))
	for i, value := range values {
		items[i] = f.child(i, value)
	}
	return items, nil
}

// renderBasic passes blobs through, and fills in each bundle from its image.
func renderBasic(ctx context.Context, t field, pull Puller, into *composition) error {
	entries, err := t.get("entries").items()
	if err != nil {
		return err
	}
	var images []string
	var unowned []any
	for _, entry := range entries {
		switch schema, owner := entry.get("schema").text(), entry.get("package").text(); {
		case schema == "":
			return entry.errorf("the entry has no schema")
		case schema == catalog.SchemaBundle:
			properties, _ := entry.get("properties").items()
			related, _ := entry.get("relatedImages").items()
			if entry.get("image").text() == "" || owner != "" || len(properties)+len(related) > 0 {
				return entry.errorf("a bundle of a basic template has an image, and no package, properties or relatedImages")
			}
			images = append(images, entry.get("image").text())
		case schema == catalog.SchemaPackage:
			into.add(entry.get("name").text(), entry.value)
		case owner == "":
			unowned = append(unowned, entry.value)
		default:
			into.add(owner, entry.value)
		}
	}
	byImage, err := pullAll(ctx, pull, images)
	if err != nil {
		return err
	}
	for _, bundles := range oldestFirst(byImage) {
		into.addBundles(bundles)
	}
	if len(into.blobs) == 0 {
		return t.get("entries").errorf("the template has no package")
	}
	into.add(slices.Min(slices.Collect(maps.Keys(into.blobs))), unowned...)
	return nil
}
