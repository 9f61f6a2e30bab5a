package catalog

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"io/fs"
	"path"
	"strings"
	"time"
)

// stamp sums up the names, sizes and times of the files that an index was made from.
type stamp struct {
	sum hash.Hash
	// unsure means that the files could change without changing the sum.
	unsure  bool
	now     time.Time
	scratch []byte
	// folders is what was listed, and earlier what the last stamp had.
	folders, earlier listings
}

// listings is, by folder, its identity and time of change and then its files' names, all joined
// by slashes. A folder that has not changed need not be listed again, which is half of a stamp's cost.
type listings map[string]string

// encode joins it all by zero bytes, which no name has. JSON would take a tenth of a warm search to read.
func (l listings) encode() (text []byte) {
	for dir, listing := range l {
		text = fmt.Appendf(text, "%s\x00%s\x00", dir, listing)
	}
	return text
}

func decodeListings(text string) listings {
	l := make(listings, strings.Count(text, "\x00")/2)
	for text != "" {
		dir, rest, _ := strings.Cut(text, "\x00")
		l[dir], text, _ = strings.Cut(rest, "\x00")
	}
	return l
}

// newStamp keeps what it lists, unless it has an earlier stamp's listings to go by.
func newStamp(now time.Time, earlier listings) *stamp {
	s := &stamp{sum: sha256.New(), now: now, earlier: earlier}
	if earlier == nil {
		s.folders = listings{}
	}
	return s
}

func (s *stamp) add(name string, info fs.FileInfo, err error) {
	if err != nil {
		s.sum.Write([]byte(name + "\x00missing\x00"))
		return
	}
	s.addTimes(name, info.Size(), info.ModTime(), changeTime(info))
}

// addTimes takes the time of change too, which unlike that of modification cannot be set back.
func (s *stamp) addTimes(name string, size int64, modified, changed time.Time) {
	s.scratch = append(append(s.scratch[:0], name...), 0)
	for _, n := range []int64{size, modified.UnixNano(), changed.UnixNano()} {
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
