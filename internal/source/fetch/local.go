package fetch

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

func (f *Fetcher) openPath(ctx context.Context, name string) (*Files, error) {
	info, err := os.Stat(name)
	if pathErr := new(fs.PathError); errors.As(err, &pathErr) {
		// The caller names the path, as the user typed it.
		return nil, pathErr.Err
	}
	if info.IsDir() {
		root, err := os.OpenRoot(name)
		if err != nil {
			return nil, err
		}
		return &Files{FS: root.FS(), Folder: name}, nil
	}
	if !info.Mode().IsRegular() {
		return f.openPipe(ctx, name, func() (*Files, error) {
			pipe, err := os.Open(name)
			if err != nil {
				return nil, err
			}
			defer pipe.Close()
			return f.openStream(ctx, pipe, filepath.Base(name))
		})
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	content := io.NewSectionReader(file, 0, info.Size())
	digest, _, err := v1.SHA256(io.NewSectionReader(file, 0, info.Size()))
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	head := make([]byte, sniffBytes)
	if n, _ := file.ReadAt(head, 0); !isArchive(head[:n]) {
		return oneFile(content, filepath.Base(name), digest.String(), info.ModTime()), nil
	}
	defer func() { _ = file.Close() }()
	return f.unpack(ctx, content, filepath.Base(name), digest.String(), Download{})
}

// openPipe reads a pipe once, and gives each caller its own copy of the result.
// A read that waits for its writer cannot be interrupted, so it is left behind.
func (f *Fetcher) openPipe(ctx context.Context, name string, read func() (*Files, error)) (*Files, error) {
	stored, repeated := f.pipes.LoadOrStore(name, &pipeContent{done: make(chan struct{})})
	content := stored.(*pipeContent)
	if !repeated {
		go func() {
			defer close(content.done)
			content.files, content.err = read()
		}()
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-content.done:
	}
	if content.err != nil {
		return nil, content.err
	}
	return new(*content.files), nil
}

type pipeContent struct {
	done  chan struct{}
	files *Files
	err   error
}

// openStream keeps a plain file in memory, because it may contain Secrets.
func (f *Fetcher) openStream(ctx context.Context, r io.Reader, name string) (*Files, error) {
	buffered := bufio.NewReader(r)
	head, err := buffered.Peek(sniffBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if isArchive(head) {
		return f.spool(ctx, buffered, name, Download{})
	}
	data, err := io.ReadAll(sizeBudget(f.options.Limits.Stream).meter(ctx, buffered))
	if err != nil {
		return nil, err
	}
	content := io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
	return oneFile(content, name, fmt.Sprintf("sha256:%x", sha256.Sum256(data)), time.Now()), nil
}

// spool writes a stream to disk, so that its checksum is known before anything parses it.
func (f *Fetcher) spool(ctx context.Context, r io.Reader, name string, d Download) (*Files, error) {
	file, discard, err := f.createTemporary()
	if err != nil {
		return nil, err
	}
	defer discard()
	sum, n, err := v1.SHA256(io.TeeReader(sizeBudget(f.options.Limits.Download).meter(ctx, r), cacheFile{file}))
	if err != nil {
		return nil, err
	}
	digest := sum.String()
	if want := d.digest(); want != "" && want != digest {
		return nil, &ChecksumError{Want: want, Got: digest}
	}
	return f.unpack(ctx, io.NewSectionReader(file, 0, n), name, digest, d)
}

func (f *Fetcher) unpack(ctx context.Context, content *io.SectionReader, name, digest string, d Download) (*Files, error) {
	key := d.cacheKey(digest)
	if files := f.cached(key); files != nil {
		return files, nil
	}
	return f.store(key, func(pack *packWriter) error {
		pack.Digest = digest
		err := f.newUnpacker(pack, content.Size(), d.Only).file(ctx, content, name)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("the archive is cut short: %w", err)
		}
		return err
	})
}

func oneFile(content *io.SectionReader, name, digest string, modified time.Time) *Files {
	return &Files{FS: newTree(content, modified, map[string]span{name: {Size: content.Size()}}), File: name, Digest: digest}
}
