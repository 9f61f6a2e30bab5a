package backup

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// writeNew fills a private temporary file, and then gives it the first free name.
func writeNew(path string, fill func(io.Writer) error) (string, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", errors.New("it is not a regular file; name a file to create")
	}
	temp, err := writeBeside(path, fill)
	if err != nil {
		return "", err
	}
	defer os.Remove(temp)
	name, extension := path, filepath.Ext(path)
	for n := 2; ; n++ {
		err := publish(temp, name)
		if err == nil {
			syncFolder(filepath.Dir(path))
		}
		if !errors.Is(err, fs.ErrExist) {
			return name, err
		}
		name = fmt.Sprintf("%s.%d%s", strings.TrimSuffix(path, extension), n, extension)
	}
}

// writeBeside fills a private temporary file in the folder of path, and returns its name once it is on the disk.
func writeBeside(path string, fill func(io.Writer) error) (string, error) {
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*.tmp")
	if err != nil {
		return "", err
	}
	buffered := bufio.NewWriterSize(temp, 1<<16)
	if err = fill(buffered); err == nil {
		err = errors.Join(buffered.Flush(), temp.Sync())
	}
	if err := errors.Join(err, temp.Close()); err != nil {
		return "", errors.Join(err, os.Remove(temp.Name()))
	}
	return temp.Name(), nil
}

// publish links where the file system can, because a link fails if the name is
// taken and a rename would not.
func publish(temp, name string) error {
	if err := os.Link(temp, name); err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	if _, err := os.Lstat(name); err == nil {
		return fs.ErrExist
	}
	return os.Rename(temp, name)
}

// syncFolder makes a new name survive a power cut. Not every system can.
func syncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
}
