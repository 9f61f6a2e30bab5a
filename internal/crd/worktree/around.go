package worktree

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/manifest"
)

// filesAround returns the kustomizations in the paths' work trees, and the other manifests there that the paths leave out. hidden is those of them that are below the paths.
// It passes over what cannot be read, since that is not among the files to convert.
func filesAround(paths []string) (found, others, hidden []string) {
	var given []string
	for _, path := range paths {
		real, _ := resolve(path)
		given = append(given, real)
	}
	for _, root := range workTreesOf(paths) {
		_ = filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
			if err != nil || d.IsDir() && d.Name() == ".git" {
				return fs.SkipDir
			}
			if isKustomization(path) {
				found = append(found, path)
			} else if d.Type().IsRegular() && manifest.HasExtension(path) && !isTaken(path, given) {
				others = append(others, path)
			}
			return nil
		})
	}
	slices.Sort(found)
	slices.Sort(others)
	others = slices.Compact(others)
	hidden = slices.DeleteFunc(slices.Clone(others), func(file string) bool {
		return !slices.ContainsFunc(given, func(path string) bool { return isWithin(file, path) })
	})
	return slices.Compact(found), others, hidden
}

// isTaken reports whether converting some paths takes in a file.
func isTaken(file string, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		return isWithin(file, path) && !strings.Contains(file[len(path):], string(filepath.Separator)+".")
	})
}

func workTreesOf(paths []string) (roots []string) {
	for _, path := range paths {
		real, _ := resolve(path)
		if info, err := os.Stat(real); err == nil && !info.IsDir() {
			real = filepath.Dir(real)
		}
		root, inGit := workTreeOf(real)
		here, _ := resolve(".")
		// The path may be a clone within the tree that the user is in.
		if around, hereInGit := workTreeOf(here); (hereInGit || !inGit) && !filepath.IsAbs(path) && isWithin(real, around) {
			roots = append(roots, around)
		}
		roots = append(roots, root)
	}
	slices.Sort(roots)
	return slices.Compact(roots)
}

// workTreeOf returns the Git work tree that a folder is in, or else the folder. A submodule is part of the tree around it.
func workTreeOf(dir string) (root string, inGit bool) {
	root = dir
	for above := dir; above != filepath.Dir(above); above = filepath.Dir(above) {
		if info, err := os.Lstat(filepath.Join(above, ".git")); err == nil {
			// In a submodule it is a file.
			if root, inGit = above, true; info.IsDir() {
				break
			}
		}
	}
	return root, inGit
}
