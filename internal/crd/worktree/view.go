package worktree

import (
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing/fstest"

	"github.com/davit-k8s/davit/internal/manifest"
)

// view is the disk, as it is or as the conversion would leave it.
type view struct {
	fs.FS
	root      string
	changed   map[string]*File
	converted bool
	// added is files that the disk lacks.
	added fstest.MapFS
	// touched means that a changed file has been asked for.
	touched atomic.Bool
	// partial means that some of the objects cannot be built here.
	partial atomic.Bool
	// opened has the real path of each file that has been.
	opened sync.Map
}

// note marks the files that have been opened as built, unless the build has failed.
func (v *view) note(built map[string]bool, failure error) {
	v.opened.Range(func(real, _ any) bool {
		built[real.(string)] = built[real.(string)] || failure == nil
		return true
	})
}

// Open opens a file of the view.
func (v *view) Open(name string) (fs.File, error) {
	if strings.HasPrefix(name, overlayFolder) {
		return v.added.Open(name)
	}
	real, _ := resolve(filepath.Join(v.root, name))
	v.opened.Store(real, true)
	file := v.changed[real]
	if file != nil {
		v.touched.Store(true)
	}
	patched := file != nil && v.converted
	if !patched && !isKustomization(real) {
		return v.FS.Open(name)
	}
	data, err := manifest.ReadPath(real)
	if err == nil && patched {
		data, err = file.patched(data)
	}
	if err != nil {
		return nil, err
	}
	if isKustomization(real) {
		var partial bool
		if data, partial = buildable(filepath.Join(v.root, name), data); partial {
			v.partial.Store(true)
		}
	}
	return fstest.MapFS{name: {Data: data}}.Open(name)
}
