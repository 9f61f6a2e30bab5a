//go:build !linux

package catalog

import "io/fs"

func listKinds(fsys fs.FS, dir string) ([]fs.DirEntry, error) { return fs.ReadDir(fsys, dir) }
