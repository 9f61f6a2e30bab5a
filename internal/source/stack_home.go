package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/source/stack"
)

// stackHome is where a stack file is, which its relative paths start from.
type stackHome struct {
	// files is the stack's folder; for a stack from a URL or a pipe, the file alone.
	files *fetch.Files
	// name is the stack file's in files, and display is what messages call it.
	name, display string
	// dir is the folder on disk, if there is one.
	dir string
}

func (l *Loader) homeOf(ctx context.Context, j *job) (*stackHome, error) {
	h := &stackHome{files: j.files, name: stackFile(j.files), display: displayName(j.Source, j.files)}
	if j.files.File == "" {
		h.display = strings.TrimSuffix(h.display, "/") + "/" + h.name
	}
	if j.files.Kind != fetch.Path {
		return h, nil
	}
	file := j.files.Location
	if j.files.File == "" {
		file = filepath.Join(file, h.name)
	}
	// An archive has no such file, and a pipe is not a regular one.
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || filepath.Base(file) != h.name {
		return h, nil //nolint:nilerr // It has no folder on disk.
	}
	var err error
	h.dir = filepath.Dir(file)
	if j.files.File != "" {
		h.files, err = l.Fetcher.Open(ctx, h.dir)
	}
	return h, err
}

func (h *stackHome) read() (*stack.Stack, stack.Lock, error) {
	data, err := h.readFile(h.name)
	if err != nil {
		return nil, stack.Lock{}, err
	}
	parsed, err := stack.Parse(h.display, data)
	if err != nil {
		return nil, stack.Lock{}, err
	}
	data, err = h.readFile(stack.LockName(h.name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, stack.Lock{}, err
	}
	if err == nil && len(bytes.TrimSpace(data)) == 0 {
		return nil, stack.Lock{}, fmt.Errorf("%s is empty, so every pin would be lost\nRestore it, or delete it to choose versions afresh", stack.LockName(h.display))
	}
	lock, err := stack.ParseLock(stack.LockName(h.display), data)
	return parsed, lock, err
}

func (h *stackHome) readFile(name string) ([]byte, error) {
	if h.dir != "" {
		return manifest.ReadBytes(os.DirFS(h.dir), name)
	}
	return manifest.ReadBytes(h.files.FS, name)
}

func (h *stackHome) readRules(c *stack.Component) (rules.Set, error) {
	if c.Rules == "" {
		return nil, nil
	}
	name := path.Clean(c.Rules)
	if !fs.ValidPath(name) {
		return nil, fmt.Errorf("the rules %s are outside the stack's folder\nCopy them into it, so that they go wherever the stack does", c.Rules)
	}
	data, err := h.readFile(name)
	if err != nil {
		return nil, fmt.Errorf("read the rules: %w", err)
	}
	return rules.Parse(name, data)
}

// isPath reports whether a location in a stack file names a file. The working
// directory has no say in that.
func (h *stackHome) isPath(location string) bool {
	outer, _, _ := strings.Cut(location, "//")
	_, err := fs.Stat(h.files.FS, path.Clean(outer))
	return err == nil || strings.HasPrefix(location, ".") || filepath.IsAbs(location)
}

// locate points a job at a component's source and catalog.
func (h *stackHome) locate(j *job, c *stack.Component) (err error) {
	if c.Catalog != "" {
		j.Catalogs = []string{""}
		if j.Catalogs[0], err = h.resolve(c.Catalog); err != nil {
			return err
		}
	}
	// A bare word is a package, if there is a catalog to say so.
	if c.Catalog != "" && c.Source == installName(c.Source) {
		j.isPackage = true
		return nil
	}
	if h.isPath(c.Source) && h.files.File == "" {
		j.besideStack = true
		if j.files = h.inside(j, path.Clean(c.Source)); j.files != nil {
			return nil
		}
	}
	j.isPackage = !h.isPath(c.Source) && c.Source == installName(c.Source)
	if !j.isPackage {
		j.Source, err = h.resolve(c.Source)
	}
	return err
}

// inside returns a folder in the stack's own, or a file of a packed stack.
func (h *stackHome) inside(j *job, name string) *fetch.Files {
	if files := j.within(h.files, name); files != nil || h.dir != "" {
		return files
	}
	if _, err := fs.Stat(h.files.FS, name); err != nil {
		return nil
	}
	files := j.within(h.files, path.Dir(name))
	files.File = path.Base(name)
	return files
}

// resolve returns a location that means the same from any working directory.
// Only a stack on disk may name what is on disk.
func (h *stackHome) resolve(location string) (string, error) {
	switch isPath := h.isPath(location); {
	case isPath && h.dir != "" && filepath.IsAbs(location):
		return location, nil
	case isPath && h.dir != "":
		return h.dir + string(filepath.Separator) + location, nil
	case isPath && h.files.Kind == fetch.URL && h.files.File != "":
		base, err := url.Parse(h.files.Location)
		if err == nil {
			base, err = base.Parse(location)
		}
		return fmt.Sprint(base), err
	case isPath:
		return "", fmt.Errorf("%s is not part of this stack, and a stack that is not a file on disk may not read the disk", location)
	}
	outer, _, _ := cutSubfolder(location)
	if reachesDisk(location) || outer != "" && reachesDisk(outer) {
		return "", fmt.Errorf("there is no %s beside the stack file\nPaths start from the stack's folder, not the working directory", location)
	}
	return location, nil
}

// reachesDisk reports whether fetching a location would read this machine. What
// looks like a path and does not exist may be a chart in a repository that Helm knows.
func reachesDisk(location string) bool {
	if kind := fetch.KindOf(location); kind == fetch.URL || kind == fetch.Image {
		return false
	}
	_, err := os.Lstat(filepath.Clean(location))
	return err == nil || location == "-" || !filepath.IsLocal(location)
}

// LockFile is a stack's lock, as it should be on disk.
type LockFile struct {
	Path string
	data []byte
}

// lockFile returns nil if the lock is as it should be, or has nowhere to go.
func (h *stackHome) lockFile(old stack.Lock, pins stack.Pins) (*LockFile, error) {
	if h.dir == "" || maps.Equal(old.Components, pins) {
		return nil, nil
	}
	data, err := stack.Lock{Components: pins}.Marshal()
	return &LockFile{Path: filepath.Join(h.dir, stack.LockName(h.name)), data: data}, err
}

// Write replaces the file in one step.
func (f *LockFile) Write() error {
	temporary, err := os.CreateTemp(filepath.Dir(f.Path), ".davit-lock-")
	if err == nil {
		defer func() { _ = os.Remove(temporary.Name()) }()
		_, err = temporary.Write(f.data)
		err = errors.Join(err, temporary.Chmod(0o644), temporary.Close())
	}
	if err == nil {
		err = os.Rename(temporary.Name(), f.Path)
	}
	if err != nil {
		return fmt.Errorf("write the lock file %s: %w", f.Path, err)
	}
	return nil
}
