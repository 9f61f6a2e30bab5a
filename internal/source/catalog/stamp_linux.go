package catalog

import (
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func changeTime(info fs.FileInfo) time.Time {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return time.Unix(stat.Ctim.Unix())
	}
	return info.ModTime()
}

// addDirAt is addDir for a folder below an open one, at one system call a file.
// A warm search does little else. It reports false, having perhaps added some
// files, if addDir must decide: for a link, or on any error.
func (s *stamp) addDirAt(parent fs.File, dir string) bool {
	file, ok := parent.(*os.File)
	if !ok {
		return false
	}
	at := int(file.Fd()) //nolint:gosec // A descriptor fits.
	var stat unix.Stat_t
	if unix.Fstatat(at, dir, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return false
	}
	changed := time.Unix(stat.Ctim.Unix())
	state := strconv.FormatUint(stat.Ino, 36) + "." + strconv.FormatInt(changed.UnixNano(), 36) + "/"
	listing := s.earlier[dir]
	if !strings.HasPrefix(listing, state) {
		names, err := namesAt(at, dir)
		if err != nil {
			return false
		}
		listing = state + strings.Join(names, "/")
	}
	if s.folders != nil && s.settled(changed) {
		s.folders[dir] = listing
	}
	s.sum.Write([]byte(dir + "/\x00"))
	for name := range strings.SplitSeq(listing[len(state):], "/") {
		if name == "" {
			break
		}
		if unix.Fstatat(at, dir+"/"+name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Mode&unix.S_IFMT == unix.S_IFLNK {
			return false
		}
		s.addTimes(name, stat.Size, time.Unix(stat.Mtim.Unix()), time.Unix(stat.Ctim.Unix()))
	}
	return true
}

// namesAt lists a folder, unless its path has a link in it.
func namesAt(parent int, dir string) (names []string, err error) {
	fd, err := unix.Openat2(parent, dir, &unix.OpenHow{
		Flags:   unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }()
	var buffer [8 << 10]byte
	for {
		n, err := unix.ReadDirent(fd, buffer[:])
		if err != nil || n == 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}
