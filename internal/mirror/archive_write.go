package mirror

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/gofrs/flock"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// packer appends to an archive that is being made.
type packer struct {
	cargo    *Cargo
	progress *Progress
	tar      *tar.Writer
	// written is the entries so far, and earlier those of the archive that is being replaced.
	written map[string]bool
	earlier archiveOrigin
	fetched bool
}

// WriteArchive makes the archive as path.partial and renames it. It fetches no
// blob that an interrupted run left there, or that an archive at path contains.
func (c *Cargo) WriteArchive(ctx context.Context, path string, progress *Progress) error {
	p := &packer{cargo: c, progress: progress, written: map[string]bool{}}
	old, err := os.Open(path)
	if err == nil {
		defer func() { _ = old.Close() }()
		if p.earlier = originOf(old); p.earlier[contentsFile].content == nil {
			return fmt.Errorf("%s exists, and is not a whole mirror archive\nRemove it, or choose another name", path)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := p.write(ctx, path+".partial"); err != nil {
		return err
	}
	_ = old.Close() // Windows replaces no file that is open. A nil file may be closed.
	return os.Rename(path+".partial", path)
}

func (p *packer) write(ctx context.Context, partial string) (err error) {
	lock := flock.New(partial + ".lock")
	if locked, err := lock.TryLock(); err != nil {
		return fmt.Errorf("write the archive: %w", err)
	} else if !locked {
		return fmt.Errorf("another run is writing %s", partial)
	}
	defer func() { _ = errors.Join(lock.Unlock(), os.Remove(lock.Path())) }()
	file, err := os.OpenFile(partial, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return fmt.Errorf("write the archive: %w", err)
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if err := p.resume(file); err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(file, 1<<20)
	p.tar = tar.NewWriter(buffered)
	if err := p.pack(ctx); err != nil {
		_ = buffered.Flush() // The next run checks what got there.
		return fmt.Errorf("%w\nRun the same command again to carry on", err)
	}
	return errors.Join(p.tar.Close(), buffered.Flush(), file.Sync())
}

// resume keeps the entries up to the first that is damaged or no longer wanted.
func (p *packer) resume(file *os.File) error {
	wanted := map[string]bool{}
	for digest := range p.cargo.blobs {
		wanted[blobName(digest)] = true
	}
	for digest := range p.cargo.manifests {
		wanted[blobName(digest)] = true
	}
	var end int64
	for _, e := range entriesOf(file) {
		if !wanted[e.name] || !e.sound() {
			break
		}
		p.written[e.name], end = true, e.end
	}
	_, err := file.Seek(end, io.SeekStart)
	return errors.Join(err, file.Truncate(end))
}

func (p *packer) pack(ctx context.Context) error {
	index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex}
	for _, a := range p.cargo.Artifacts {
		p.fetched = false
		for _, root := range a.roots() {
			if err := p.tree(ctx, root); err != nil {
				return fmt.Errorf("copy %s: %w", a.Name(), err)
			}
		}
		p.progress.Finished(a, p.fetched)
		listed := a.roots()
		listed[0].Annotations = map[string]string{"org.opencontainers.image.ref.name": a.Path + ":" + a.Tag}
		index.Manifests = append(index.Manifests, listed...)
	}
	return errors.Join(
		p.document("oci-layout", map[string]string{"imageLayoutVersion": "1.0.0"}),
		p.document("index.json", index),
		p.document(contentsFile, contents{APIVersion: apiVersion, Kind: archiveKind, Artifacts: p.cargo.Artifacts}),
	)
}

func (p *packer) tree(ctx context.Context, top v1.Descriptor) error {
	for _, m := range p.cargo.below(top) {
		n := p.cargo.manifests[m.Digest]
		for _, b := range n.blobs {
			if err := p.blob(ctx, b.Digest); err != nil {
				return fmt.Errorf("blob %s: %w", b.Digest, err)
			}
		}
		if err := p.add(blobName(m.Digest), int64(len(n.raw)), bytes.NewReader(n.raw)); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) blob(ctx context.Context, digest v1.Hash) error {
	name := blobName(digest)
	if err := ctx.Err(); err != nil || p.written[name] {
		return err
	}
	if e, had := p.earlier[name]; had && e.sound() {
		return p.add(name, e.content.Size(), e.open())
	}
	content, err := p.cargo.read(ctx, digest, p.progress)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	p.fetched = true
	return p.add(name, p.cargo.blobs[digest].size, content)
}

func (p *packer) document(name string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return p.add(name, int64(len(data)), bytes.NewReader(data))
}

func (p *packer) add(name string, size int64, content io.Reader) error {
	if p.written[name] {
		return nil
	}
	if err := p.tar.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644}); err != nil {
		return err
	}
	if _, err := io.Copy(p.tar, content); err != nil {
		return err
	}
	p.written[name] = true
	return p.tar.Flush()
}
