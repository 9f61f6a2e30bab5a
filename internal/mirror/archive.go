package mirror

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/release/relocate"
	"github.com/davit-k8s/davit/internal/remedy"
)

// An archive is a plain tar of an OCI image layout. Its last entry, contentsFile,
// says where each artifact belongs; without that, it is unfinished.
const (
	archiveKind  = "MirrorArchive"
	contentsFile = "davit-mirror.json"
	blockSize    = 512
	// maxDocument bounds a manifest and the list of contents.
	maxDocument = 64 << 20
)

type contents struct {
	APIVersion string     `json:"apiVersion"`
	Kind       string     `json:"kind"`
	Artifacts  []Artifact `json:"artifacts"`
}

func blobName(digest v1.Hash) string { return "blobs/" + digest.Algorithm + "/" + digest.Hex }

// entry is a file of a tar, and the offset at which the next one starts.
type entry struct {
	name    string
	content *io.SectionReader
	end     int64
}

// entriesOf lists the files of a tar, up to the first that is cut short or cannot be read. It reads only headers.
func entriesOf(file *os.File) (entries []entry) {
	info, err := file.Stat()
	if err != nil {
		return nil
	}
	whole := io.NewSectionReader(file, 0, info.Size())
	for reader := tar.NewReader(whole); ; {
		header, err := reader.Next()
		if err != nil {
			return entries
		}
		start, _ := whole.Seek(0, io.SeekCurrent) // Asking cannot fail.
		end := start + (header.Size+blockSize-1)/blockSize*blockSize
		if end > info.Size() || end < start {
			return entries
		}
		entries = append(entries, entry{name: header.Name, content: io.NewSectionReader(file, start, header.Size), end: end})
	}
}

func (e entry) open() io.Reader { return io.NewSectionReader(e.content, 0, e.content.Size()) }

// sound reports whether the entry is a blob that matches its name.
func (e entry) sound() bool {
	digest, _, err := v1.SHA256(e.open())
	return err == nil && e.name == blobName(digest)
}

// archiveOrigin is an archive's entries, by name.
type archiveOrigin map[string]entry

func originOf(file *os.File) archiveOrigin {
	o := archiveOrigin{}
	for _, e := range entriesOf(file) {
		o[e.name] = e
	}
	return o
}

var errAbsent = errors.New("it is not in the archive")

func (o archiveOrigin) manifest(_ context.Context, digest v1.Hash) ([]byte, error) {
	e, ok := o[blobName(digest)]
	switch {
	case !ok:
		return nil, errAbsent
	case e.content.Size() > maxDocument || !e.sound():
		return nil, errDamaged
	}
	return io.ReadAll(e.open())
}

func (o archiveOrigin) Blob(_ context.Context, digest v1.Hash) (io.ReadCloser, error) {
	e, ok := o[blobName(digest)]
	if !ok {
		return nil, errAbsent
	}
	return io.NopCloser(e.open()), nil
}

// OpenArchive reads an archive's manifests. Layers are checked as they are copied.
func OpenArchive(ctx context.Context, path string) (_ *Cargo, err error) {
	c := newCargo()
	if c.archive, err = os.Open(path); err != nil {
		return nil, fmt.Errorf("read the archive: %w", err)
	}
	if err := c.readArchive(ctx, originOf(c.archive)); err != nil {
		c.Close()
		return nil, fmt.Errorf("read the archive %s: %w", path, err)
	}
	return c, nil
}

func (c *Cargo) readArchive(ctx context.Context, from archiveOrigin) error {
	listing, ok := from[contentsFile]
	if !ok {
		return remedy.Add(errors.New("it is cut short, compressed, or not made by davit mirror"), "Copy it again, or make one with %s", remedy.ToArchive)
	}
	data, err := io.ReadAll(io.LimitReader(listing.open(), maxDocument))
	if err != nil {
		return err
	}
	var listed contents
	// Another version's artifacts may not decode, and its version is the better message.
	err = json.Unmarshal(data, &listed)
	if listed.APIVersion != "" && (listed.APIVersion != apiVersion || listed.Kind != archiveKind) {
		return fmt.Errorf("its format is %s %s, and this davit reads %s %s\nUse the davit that made it", listed.Kind, listed.APIVersion, archiveKind, apiVersion)
	}
	if err != nil || listed.APIVersion == "" {
		return fmt.Errorf("%s is damaged\nCopy the archive again", contentsFile)
	}
	c.Artifacts = listed.Artifacts
	for _, a := range c.Artifacts {
		err := a.check()
		for _, root := range a.roots() {
			if err == nil {
				err = c.take(ctx, from, root.Digest, nil)
			}
		}
		if err != nil {
			return fmt.Errorf("%q: %w\nCopy the archive again", a.Path+":"+a.Tag, err)
		}
	}
	for digest := range c.blobs {
		if _, ok := from[blobName(digest)]; !ok {
			return fmt.Errorf("blob %s: %w\nCopy the archive again", digest, errAbsent)
		}
	}
	return nil
}

// check keeps an archive from naming a place outside the mirror's prefix.
func (a Artifact) check() error {
	const component = `[a-z0-9]+([._-]+[a-z0-9]+)*`
	matches := func(pattern, text string) bool {
		matched, _ := regexp.MatchString("^"+pattern+"$", text) // The patterns are sound.
		return matched
	}
	const tag = `\w[\w.-]*`
	valid := matches(component+"(/"+component+")*", a.Path) && matches(tag, a.Tag) && (a.Source == "" || relocate.IsPrefix(a.Source)) &&
		(a.Catalog == nil || len(validation.IsDNS1123Label(a.Catalog.Name)) == 0)
	for _, attached := range a.Attached {
		valid = valid && matches(tag, cmp.Or(attached.Tag, "none"))
	}
	if !valid {
		return errors.New("one of its names is not valid")
	}
	return nil
}
