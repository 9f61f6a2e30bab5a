package lint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/parallel"
)

// blob is a document of a file-based catalog, as it is written.
type blob struct {
	schema, pkg, name string
	place             catalog.Place

	defaultChannel string
	entries        []catalog.Entry
	// version is a bundle's, with its release. It is empty if it cannot be read.
	version      string
	deprecations []catalog.Deprecation
}

func (b *blob) at(path ...any) spot { return spotOf(b.place, path...) }

type bundleFields struct {
	Image         string
	Properties    []release.Property
	RelatedImages []v1alpha1.RelatedImage
}

func (l *linter) checkBlobs(ctx context.Context) error {
	blobs, err := parallel.Map(ctx, parallel.Cores(), l.written.BlobFiles, func(_ context.Context, file string) (blobs []*blob, _ error) {
		for raw, err := range catalog.Documents(l.written.FS, file) {
			if err != nil {
				l.reportUnreadable(file, err)
			} else if b := l.readBlob(raw); b != nil {
				blobs = append(blobs, b)
			}
		}
		return blobs, nil
	})
	byPackage := map[string][]*blob{}
	for _, b := range slices.Concat(blobs...) {
		byPackage[b.pkg] = append(byPackage[b.pkg], b)
	}
	for name, blobs := range byPackage {
		l.checkDeclared(name, blobs)
	}
	return err
}

// readBlob returns nil for a blob of another schema, or one that says too little to be placed.
func (l *linter) readBlob(raw manifest.Raw) *blob {
	b := &blob{place: catalog.Place{File: raw.File, Line: raw.Line}}
	for _, f := range raw.Warnings {
		l.report(spot{file: f.File, line: f.Line}, f)
	}
	if err := b.identify(raw.JSON); err != nil {
		f := FileInvalid.On(raw.File, "%v", err)
		if b.schema == "" {
			f = f.WithFix("If the file is no part of the catalog, list it in .indexignore.")
		}
		l.report(b.at(), f)
		return nil
	}
	switch b.schema {
	case catalog.SchemaPackage:
		var fields struct {
			DefaultChannel, Description string
			Icon                        *catalog.Icon
			Properties                  []release.Property
		}
		l.decode(b, raw, &fields)
		b.pkg, b.defaultChannel = b.name, fields.DefaultChannel
	case catalog.SchemaChannel:
		var fields struct {
			Entries    []catalog.Entry
			Properties []release.Property
		}
		l.decode(b, raw, &fields)
		b.entries = fields.Entries
	case catalog.SchemaBundle:
		var fields bundleFields
		if l.decode(b, raw, &fields) {
			l.checkBundleBlob(b, &fields)
		}
	case catalog.SchemaDeprecations:
		var fields struct{ Entries []catalog.Deprecation }
		l.decode(b, raw, &fields)
		b.deprecations = fields.Entries
	default:
		return nil
	}
	if b.name == "" && b.schema != catalog.SchemaDeprecations || b.pkg == "" {
		l.report(b.at(), FileInvalid.On(raw.File, "the %s blob lacks its name or package", b.schema))
		return nil
	}
	return b
}

// identify reads the three keys that every blob has. As in opm, their case does not count.
func (b *blob) identify(text []byte) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(text, &fields); errors.As(err, new(*json.SyntaxError)) {
		return fmt.Errorf("the document is not JSON: %w", err)
	}
	targets, spelt := map[string]*string{"schema": &b.schema, "package": &b.pkg, "name": &b.name}, map[string]string{}
	var problems []error
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		lower := strings.ToLower(key)
		if spelt[lower] != "" {
			problems = append(problems, fmt.Errorf("the keys %s and %s differ only in case", spelt[lower], key))
		}
		if spelt[lower] = key; targets[lower] != nil && json.Unmarshal(fields[key], targets[lower]) != nil {
			problems = append(problems, fmt.Errorf("%s is not text; put it in quotes", key))
		}
	}
	if b.schema == "" {
		return errors.New("the document has no schema")
	}
	return errors.Join(problems...)
}

// decode fills in what it can, and reports the first value that does not fit.
func (l *linter) decode(b *blob, raw manifest.Raw, into any) bool {
	err := json.Unmarshal(raw.JSON, into)
	if err != nil {
		cause, path := misfit(err)
		l.report(b.at(path...), FileInvalid.On(raw.File, "%s %s: %s", b.schema, b.name, cause))
	}
	return err == nil
}

// misfit puts an error of encoding/json in the catalog's terms, with the top-level key if it is known.
func misfit(err error) (cause string, path []any) {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err.Error(), nil
	}
	if wrong.Field == "" {
		return "the value cannot be of type " + wrong.Value, nil
	}
	keys := strings.Split(wrong.Field, ".")
	for i, key := range keys {
		keys[i] = strings.ToLower(key[:1]) + key[1:]
	}
	return strings.Join(keys, ".") + " cannot be of type " + wrong.Value, []any{keys[0]}
}
