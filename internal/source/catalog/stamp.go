package catalog

import (
	"encoding/binary"
	"hash"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"time"
)

// stamp sums up the names, sizes and times of the files that an index was made from.
type stamp struct {
	sum hash.Hash
	// unsure means that the files could change without changing the sum.
	unsure  bool
	now     time.Time
	scratch []byte
	// folder is where the catalog is on this machine, if it is.
	folder string
}

func (s *stamp) add(name string, info fs.FileInfo, err error) {
	if err != nil {
		s.sum.Write([]byte(name + "\x00missing\x00"))
		return
	}
	// The time of change, unlike that of modification, cannot be set back.
	changed := changeTime(info)
	s.scratch = append(append(s.scratch[:0], name...), 0)
	for _, n := range []int64{info.Size(), info.ModTime().UnixNano(), changed.UnixNano()} {
		s.scratch = binary.AppendVarint(s.scratch, n)
	}
	s.sum.Write(s.scratch)
	s.unsure = s.unsure || !s.settled(changed)
}

// settled is false while a second write, within one tick of the file system's clock, would leave the same times.
func (s *stamp) settled(changed time.Time) bool {
	tick := 20 * time.Millisecond
	if changed.Nanosecond() == 0 {
		tick = 2 * time.Second
	}
	return !changed.IsZero() && s.now.Sub(changed).Abs() >= tick
}

// addFile also records that a file is missing.
func (s *stamp) addFile(fsys fs.FS, name string) {
	info, err := fs.Stat(fsys, name)
	s.add(name, info, err)
}

// addDir adds the files directly in a folder, and reports whether it could be listed.
func (s *stamp) addDir(fsys fs.FS, dir string) bool {
	infos, err := s.list(fsys, dir)
	if err != nil {
		return false
	}
	s.sum.Write([]byte(dir + "/\x00"))
	for _, info := range infos {
		if info.Mode().Type() == fs.ModeSymlink {
			s.addFile(fsys, path.Join(dir, info.Name()))
		} else {
			s.add(info.Name(), info, nil)
		}
	}
	return true
}

// list opens a folder on this machine by its path, which takes a quarter less time than an os.Root does. No content is read that way.
func (s *stamp) list(fsys fs.FS, dir string) (infos []fs.FileInfo, err error) {
	if s.folder != "" {
		// O_NONBLOCK keeps a named pipe from blocking, and spares Go four system calls.
		opened, err := os.OpenFile(filepath.Join(s.folder, dir), os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return nil, err
		}
		defer func() { _ = opened.Close() }()
		return opened.Readdir(-1)
	}
	entries, err := fs.ReadDir(fsys, dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			infos = append(infos, info)
		}
	}
	return infos, err
}
