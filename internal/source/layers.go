package source

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/source/values"
)

// valuesFile is one file that -f gives.
type valuesFile struct {
	id values.File
	// name is for messages.
	name string
	// layers has one for each document.
	layers []values.Layer
}

// newJob layers the request's values over the recorded ones. A file that was given before replaces what it gave then.
func (l *Loader) newJob(ctx context.Context, req Request, recorded values.Ledger) (*job, error) {
	j := &job{Request: req, ledger: recorded}
	files, err := l.readValues(ctx, req.ValueFiles)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		j.ledger = j.ledger.Without(file.id)
	}
	j.values = j.ledger.Tree()
	for _, file := range files {
		own := values.New(file.layers...)
		switch {
		case !own.Empty():
			j.given.Files++
		case recorded.Has(file.id):
			j.emptiedFiles = append(j.emptiedFiles, file.name)
		default:
			j.emptyFiles = append(j.emptyFiles, file.name)
		}
		for _, layer := range file.layers {
			j.values.Add(layer)
		}
		j.ledger = j.ledger.WithFile(file.id, own)
	}
	assignments, err := values.Parser{ReadFile: func(location string) ([]byte, error) { return l.readSetFile(ctx, location) }}.Parse(req.Set...)
	if err == nil {
		err = j.values.Set(assignments...)
	}
	if err != nil {
		return nil, err
	}
	j.given.Sets, j.ledger = len(assignments), j.ledger.WithFlags(assignments, j.values)
	return j, nil
}

func (l *Loader) readValues(ctx context.Context, flags []string) ([]valuesFile, error) {
	var all []valuesFile
	for _, flag := range flags {
		for _, location := range splitLocations(flag) {
			files, err := l.Fetcher.Open(ctx, location)
			if err != nil {
				return nil, err
			}
			data, err := files.Bytes()
			if err != nil {
				return nil, err
			}
			file := valuesFile{id: identify(location, files), name: displayName(location, files)}
			if file.layers, err = values.Read("-f", file.name, data, manifest.Strict); err != nil {
				return nil, err
			}
			all = append(all, file)
		}
	}
	return all, nil
}

// splitLocations reads a,b as two files, as Helm does, unless the comma is part of one file's name or URL.
func splitLocations(flag string) []string {
	exists := func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	}
	parts := strings.Split(flag, ",")
	if exists(flag) || fetch.KindOf(flag) == fetch.URL && slices.ContainsFunc(parts, func(part string) bool {
		return fetch.KindOf(part) != fetch.URL && !exists(part)
	}) {
		return []string{flag}
	}
	return parts
}

// identify says how a later run will know the file. A pipe's name says nothing about its content.
func identify(typed string, files *fetch.Files) values.File {
	switch files.Kind {
	case fetch.URL:
		// The query may choose the file, and may contain a token, which must not be recorded.
		if !strings.Contains(files.Location, "?") {
			return values.File{Name: files.Location}
		}
	case fetch.Path:
		if info, err := os.Stat(typed); err == nil && info.Mode().IsRegular() && !isDescriptor(files.Location) {
			return values.File{Name: filepath.ToSlash(filepath.Clean(typed)), Path: files.Location}
		}
	}
	return values.Unnamed
}

func isDescriptor(path string) bool {
	return path == "/dev/stdin" || filepath.Base(filepath.Dir(path)) == "fd" && (strings.HasPrefix(path, "/dev/") || strings.HasPrefix(path, "/proc/"))
}

// readSetFile returns the bytes of a path, a URL or standard input, as they are.
func (l *Loader) readSetFile(ctx context.Context, location string) ([]byte, error) {
	if kind := fetch.KindOf(location); kind != fetch.URL && kind != fetch.Stdin {
		return manifest.ReadPath(location)
	}
	return l.Fetcher.ReadRaw(ctx, location)
}
