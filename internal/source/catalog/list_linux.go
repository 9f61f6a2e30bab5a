package catalog

import (
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// listKinds is fs.ReadDir for a caller that needs only names and types. A folder
// under an os.Root would otherwise cost a system call for each entry.
func listKinds(fsys fs.FS, dir string) ([]fs.DirEntry, error) {
	opened, err := fsys.Open(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = opened.Close() }()
	file, onDisk := opened.(*os.File)
	if !onDisk {
		return fs.ReadDir(fsys, dir)
	}
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	plain := os.NewFile(uintptr(fd), file.Name()) //nolint:gosec // A descriptor is not negative.
	defer func() { _ = plain.Close() }()
	entries, err := plain.ReadDir(-1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}
