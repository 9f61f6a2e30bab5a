package worktree

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/manifest"
)

// maxOpaque is the size from which a file that is no manifest is not searched.
const maxOpaque = 1 << 20

func isSmall(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Size() <= maxOpaque
}

// File is what a conversion makes of one file. It has the changed lines only, so a large tree takes little memory.
type File struct {
	Name string
	convert.Converted
	// Sum identifies the content that was converted.
	Sum [sha256.Size]byte

	real string
	// temporary has the new content, once that is written.
	temporary string
}

// Convert reads the files at and below some paths, and returns those that change or have a finding. It writes nothing.
func Convert(ctx context.Context, converter *convert.Converter, paths ...string) ([]*File, error) {
	entries, err := find(paths)
	if err != nil {
		return nil, err
	}
	trees := workTreesOf(paths)
	converter.HasFolder = func(source, path string) bool { return isSource(trees, source) && folderIn(trees, path) != "" }
	files, indexes := make([]*File, len(entries)), make([]int, len(entries))
	for i := range indexes {
		indexes[i] = i
	}
	err = kube.EachOf(ctx, runtime.GOMAXPROCS(0), indexes, func(ctx context.Context, i int) error {
		if entries[i].opaque != "" && !isSmall(entries[i].real) {
			return nil
		}
		data, err := manifest.ReadPath(entries[i].real)
		if err != nil && entries[i].opaque != "" {
			return nil
		}
		if err == nil {
			files[i], err = entries[i].convert(ctx, converter, data)
		}
		return err
	})
	return slices.DeleteFunc(files, func(f *File) bool { return f == nil || len(f.Hunks)+len(f.Findings)+len(f.Overlays) == 0 }), err
}

// ConvertText converts the content of a file that has no place on disk.
func ConvertText(ctx context.Context, converter *convert.Converter, name string, data []byte) (*File, []byte, error) {
	file, err := (&entry{name: name}).convert(ctx, converter, data)
	if err != nil {
		return nil, nil, err
	}
	converted, err := file.patched(data)
	return file, converted, err
}

// encodingOf keeps a byte-order mark as a character, so that it is written back.
func encodingOf(data []byte) encoding.Encoding {
	if !manifest.IsUTF16(data) {
		return encoding.Nop
	}
	return unicode.UTF16(unicode.Endianness(data[0] == 0xff), unicode.IgnoreBOM)
}

func (e *entry) convert(ctx context.Context, converter *convert.Converter, data []byte) (*File, error) {
	file := &File{Name: e.name, real: e.real, Sum: sha256.Sum256(data)}
	text, err := encodingOf(data).NewDecoder().Bytes(data)
	if e.opaque == "" && (err != nil || bytes.IndexByte(text, 0) >= 0 || !utf8.Valid(text)) {
		file.Findings = finding.List{convert.NotConverted.On(e.name, "it is not read, because it is not UTF-8 text").WithFix("Save it as UTF-8, and run again.")}
		return file, nil //nolint:nilerr // The other files can still be converted.
	}
	given := convert.File{Name: e.name, Text: string(text), Opaque: e.opaque, Patch: e.patch, Resource: e.resource, MayBePart: e.mayBePart, Built: e.patch != nil || isKustomization(e.name)}
	if e.inChart && bytes.Contains(text, []byte("{{")) {
		given.Opaque = "it is a template"
	}
	file.Converted, err = converter.Convert(ctx, given)
	return file, err
}

func (f *File) patched(data []byte) ([]byte, error) {
	if len(f.Hunks) == 0 {
		return data, nil
	}
	text, err := encodingOf(data).NewDecoder().Bytes(data)
	if err != nil {
		return nil, err
	}
	return encodingOf(data).NewEncoder().Bytes([]byte(convert.Patched(string(text), f.Hunks)))
}

// Write replaces each file in one step, and none until all have been written beside their places.
func Write(ctx context.Context, files []*File) error {
	files = slices.DeleteFunc(slices.Clone(files), func(f *File) bool { return len(f.Hunks) == 0 })
	defer func() {
		for _, f := range files {
			if f.temporary != "" {
				_ = os.Remove(f.temporary)
			}
		}
	}()
	if err := kube.EachOf(ctx, runtime.GOMAXPROCS(0), files, func(_ context.Context, f *File) error { return f.stage() }); err != nil {
		return fmt.Errorf("%w\nNo file was changed.", err)
	}
	// A kustomization says which version its patches are for, so the next run after a kill needs it to go last.
	for _, last := range []bool{false, true} {
		err := kube.Each(ctx, files, func(_ context.Context, f *File) error {
			if isKustomization(f.real) != last {
				return nil
			}
			if err := os.Rename(f.temporary, f.real); err != nil {
				return fmt.Errorf("replace %s: %w\nFix that, and run again to convert the rest.", f.Name, err)
			}
			f.temporary = ""
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *File) stage() error {
	info, err := os.Stat(f.real)
	if err != nil {
		return err
	}
	data, err := manifest.ReadPath(f.real)
	if err != nil {
		return err
	}
	if sha256.Sum256(data) != f.Sum {
		return fmt.Errorf("%s has changed since the plan was made; run the same command again", f.Name)
	}
	if data, err = f.patched(data); err != nil {
		return err
	}
	base := filepath.Base(f.real)
	temporary, err := os.CreateTemp(filepath.Dir(f.real), "."+strings.ToValidUTF8(base[:min(len(base), 100)], "")+".*.tmp")
	if err == nil {
		f.temporary = temporary.Name()
		_, err = temporary.Write(data)
		keepOwner(temporary, info)
		err = errors.Join(err, temporary.Chmod(info.Mode().Perm()), temporary.Close())
	}
	if err != nil {
		return fmt.Errorf("write beside %s: %w", f.Name, err)
	}
	return nil
}
