package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// ReadFile parses one file.
func ReadFile(fsys fs.FS, name string, mode Mode) ([]*Document, error) {
	data, err := ReadBytes(fsys, name)
	if err != nil {
		return nil, err
	}
	return Parse(name, data, mode)
}

// ReadBytes returns the content of a file of at most MaxSize.
func ReadBytes(fsys fs.FS, name string) ([]byte, error) {
	// Ask before opening: to open a named pipe is to wait for its writer.
	info, err := fs.Stat(fsys, name)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, &Error{File: name, Cause: "is not a regular file"}
	case info.Size() > MaxSize:
		return nil, tooLarge(name, 0)
	}
	file, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return readLimited(name, file, info.Size())
}

// ReadPath returns the content, of at most MaxSize, of a file or a pipe that the user named.
func ReadPath(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return readLimited(name, file, 0)
}

// ReadText is ReadPath and then Text.
func ReadText(name string) ([]byte, error) {
	data, err := ReadPath(name)
	if err != nil {
		return nil, err
	}
	return Text(name, data)
}

func readLimited(file string, r io.Reader, expected int64) ([]byte, error) {
	buffer := bytes.NewBuffer(make([]byte, 0, max(expected, 0)+bytes.MinRead))
	if _, err := buffer.ReadFrom(io.LimitReader(r, MaxSize+1)); err != nil {
		return nil, fmt.Errorf("read %s: %w", file, err)
	}
	if buffer.Len() > MaxSize {
		return nil, tooLarge(file, 0)
	}
	return buffer.Bytes(), nil
}

// ReadDir parses the files that Files lists.
func ReadDir(fsys fs.FS, dir string, mode Mode) ([]*Document, error) {
	names, err := Files(fsys, dir)
	if err != nil {
		return nil, err
	}
	// The sum comes first, since links can give one large file many names.
	var size int64
	for _, name := range names {
		if info, err := fs.Stat(fsys, name); err == nil && info.Size() <= MaxSize {
			size += info.Size()
		}
	}
	if size > maxFolderSize {
		return nil, &Error{File: dir, Cause: fmt.Sprintf("contains more than the limit of %d MiB", maxFolderSize>>20), Fix: "Name a folder further down."}
	}
	var (
		all   []*Document
		batch Batch
	)
	for _, name := range names {
		data, err := ReadBytes(fsys, name)
		if err != nil {
			return nil, err
		}
		documents, err := batch.Parse(name, data, mode)
		if err != nil {
			return nil, err
		}
		all = append(all, documents...)
	}
	return all, nil
}

// Files lists the YAML and JSON files in a folder and below it, in order of
// name, without ignored files.
func Files(fsys fs.FS, dir string) ([]string, error) {
	var (
		names    []string
		visit    fs.WalkDirFunc
		followed bool
	)
	visit = func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case name != dir && IsIgnored(name):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case entry.Type() == fs.ModeSymlink && leavesForAFolder(fsys, name):
			return &Error{File: name, Cause: "is a link that leads outside the folder", Fix: "Copy what it leads to, or list both folders in a stack."}
		case entry.Type() == fs.ModeSymlink && !followed && leadsToAHiddenFolder(fsys, name):
			followed = true
			defer func() { followed = false }()
			return fs.WalkDir(fsys, name, visit)
		case !entry.IsDir() && HasExtension(name):
			if names = append(names, name); len(names) > maxFiles {
				return &Error{File: dir, Cause: fmt.Sprintf("contains more than the limit of %d files", maxFiles), Fix: "Name a folder further down."}
			}
		}
		return nil
	}
	err := fs.WalkDir(fsys, dir, visit)
	return names, err
}

// leadsToAHiddenFolder is true of the links in a mounted ConfigMap. What any other link inside the tree leads to is read in its own place.
func leadsToAHiddenFolder(fsys fs.FS, link string) bool {
	target, _ := fs.ReadLink(fsys, link) // With none, it leads to no folder.
	info, err := fs.Stat(fsys, link)
	return err == nil && info.IsDir() && slices.ContainsFunc(strings.Split(target, "/"), func(part string) bool { return part != ".." && IsIgnored(part) })
}

// leavesForAFolder reports whether a link cannot be followed and is named as folders are, unlike LICENSE or notes.md.
func leavesForAFolder(fsys fs.FS, link string) bool {
	_, err := fs.Stat(fsys, link)
	name := path.Base(link)
	return err != nil && !errors.Is(err, fs.ErrNotExist) && path.Ext(name) == "" && name == strings.ToLower(name)
}

// HasExtension reports whether a file is named as YAML or JSON.
func HasExtension(name string) bool {
	switch strings.ToLower(path.Ext(name)) {
	case ".yaml", ".yml", ".json":
		return true
	}
	return false
}

// IsIgnored reports whether a file or folder is hidden, or was left by an
// editor, a merge or an operating system.
func IsIgnored(name string) bool {
	base := strings.ToLower(path.Base(name))
	switch path.Ext(base) {
	case ".swp", ".swo", ".bak", ".orig", ".rej", ".tmp":
		return true
	}
	switch base {
	case ".":
		return false
	case "__macosx", "thumbs.db", "desktop.ini":
		return true
	}
	return strings.HasPrefix(base, ".") || strings.HasPrefix(base, "#") || strings.HasPrefix(base, "~$") ||
		strings.HasSuffix(base, "~") || strings.HasSuffix(base, ":zone.identifier")
}
