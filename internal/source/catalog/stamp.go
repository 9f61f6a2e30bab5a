package catalog

import (
	"encoding/binary"
	"hash"
	"io/fs"
	"path"
	"time"
)

// stamp sums up the names, sizes and times of the files that an index was made from.
type stamp struct {
	sum hash.Hash
	// unsure means that the files could change without changing the sum.
	unsure  bool
	now     time.Time
	scratch []byte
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
	entries, err := fs.ReadDir(fsys, dir)
	if err != nil {
		return false
	}
	s.sum.Write([]byte(dir + "/\x00"))
	for _, e := range entries {
		if e.Type() == fs.ModeSymlink {
			s.addFile(fsys, path.Join(dir, e.Name()))
			continue
		}
		info, err := e.Info()
		s.add(e.Name(), info, err)
	}
	return true
}
