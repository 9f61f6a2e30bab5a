package catalogs

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/registry"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

func loadFiles(ctx context.Context, c *Catalog) (*Content, error) {
	digest, err := digestOf(c.Files)
	if err != nil {
		return nil, err
	}
	return index(ctx, c.Files, digest, catalog.Options{Name: c.Name()})
}

func loadServer(ctx context.Context, address string) (*Content, error) {
	listed, err := registry.Read(ctx, address)
	if err != nil {
		return nil, err
	}
	return &Content{Catalog: listed, Digest: listed.Digest, Loaded: time.Now()}, nil
}

// loadImage gives content, or else the image that must be run to get it.
func (s *Store) loadImage(ctx context.Context, c *Catalog) (content *Content, run string, err error) {
	files, err := c.fetcher.ImageFolder(ctx, c.Image, c.Folder)
	if err != nil {
		return nil, "", err
	}
	pinned := fetch.Pinned(c.Image, files.Digest)
	if c.Folder == "" && files.Labels[fetch.ConfigsLabel] == "" {
		return nil, c.fetcher.Mirrored(pinned), nil
	}
	s.mu.Lock()
	content = s.contentFrom(files.Entry)
	s.mu.Unlock()
	if content != nil {
		return content, "", nil
	}
	content, err = index(ctx, files.FS, files.Digest, catalog.Options{Name: pinned, CacheDir: s.indexFolder(files.Entry), CacheKey: files.Digest})
	if err == nil {
		content.entry = files.Entry
	}
	return content, "", err
}

// index reads all of a catalog once, so that a broken one is never served and no request waits for parsing.
func index(ctx context.Context, fsys fs.FS, digest string, options catalog.Options) (*Content, error) {
	opened, err := catalog.Open(fsys, options)
	if err != nil {
		return nil, err
	}
	_, findings, err := opened.Summaries(ctx)
	if err != nil {
		return nil, err
	}
	return &Content{Catalog: opened, Digest: digest, Loaded: time.Now(), Findings: findings}, nil
}

func (s *Store) indexFolder(entry string) string {
	return filepath.Join(s.fetcher.CacheDir(), "served-catalogs", filepath.Base(entry))
}

// evict frees the disk of content that no catalog has any more. Those who
// still read it keep its file open.
func (s *Store) evict(entry string) {
	if entry != "" {
		_ = errors.Join(os.Remove(entry), os.RemoveAll(s.indexFolder(entry))) // What stays costs only space.
	}
}

func digestOf(fsys fs.FS) (string, error) {
	sum := sha256.New()
	err := fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := fsys.Open(name)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		size, err := io.Copy(sum, file)
		fmt.Fprintf(sum, "\x00%s\x00%d\x00", name, size)
		return err
	})
	return fmt.Sprintf("sha256:%x", sum.Sum(nil)), err
}
