package build

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/davit-k8s/davit/internal/remedy"
)

const (
	catalogFile = "catalog.json"
	// draftPrefix makes a draft hidden, so that one which a killed build left is never read.
	draftPrefix = ".davit-build-"
)

// packagesIn lists the folders that a build wrote. Hidden entries, such as
// .git, are nobody's business. Anything else makes it fail.
func packagesIn(out string) ([]string, error) {
	entries, err := os.ReadDir(out)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if inside, _ := os.ReadDir(filepath.Join(out, entry.Name())); !entry.IsDir() || len(inside) != 1 || inside[0].Name() != catalogFile {
			return nil, remedy.Add(fmt.Errorf("%s contains %s, which is no part of a built catalog", out, entry.Name()), "Give %s a new or empty folder", remedy.Out)
		}
		names = append(names, entry.Name())
	}
	return names, nil
}

func newDraft(out string) (string, error) {
	if _, err := packagesIn(out); err != nil {
		return "", err
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return "", err
	}
	return os.MkdirTemp(out, draftPrefix)
}

func writePackage(folder string, frame []any, bundles *os.File) error {
	if err := os.Mkdir(folder, 0o755); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(folder, catalogFile))
	if err != nil {
		return err
	}
	if err = writeBlobs(file, frame...); err == nil && bundles != nil {
		if _, err = bundles.Seek(0, io.SeekStart); err == nil {
			_, err = io.Copy(file, bundles)
		}
	}
	return errors.Join(err, file.Close())
}

// replace puts a draft's packages in the place of those in out.
func replace(out, draft string) error {
	old, oldErr := packagesIn(out)
	fresh, freshErr := packagesIn(draft)
	if err := errors.Join(oldErr, freshErr); err != nil {
		return err
	}
	for _, name := range old {
		if err := os.RemoveAll(filepath.Join(out, name)); err != nil {
			return err
		}
	}
	for _, name := range fresh {
		if err := os.Rename(filepath.Join(draft, name), filepath.Join(out, name)); err != nil {
			return err
		}
	}
	return nil
}
