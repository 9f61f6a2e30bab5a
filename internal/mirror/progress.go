package mirror

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"sync/atomic"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Progress follows a copy. Its counts may be read at any time.
type Progress struct {
	// Finished is told of each artifact, and whether any of it had to be copied. Calls may overlap.
	Finished func(a Artifact, copied bool)
	// Bytes is how many have been copied.
	Bytes atomic.Int64
}

var errDamaged = errors.New("its content does not match its digest")

// read opens a blob so that it is counted, and fails at its end unless it is what it should be.
func (c *Cargo) read(ctx context.Context, digest v1.Hash, progress *Progress) (io.ReadCloser, error) {
	b := c.blobs[digest]
	content, err := b.open(ctx)
	if err != nil {
		// Not wrapped, so that a source's refusal is not taken for the destination's.
		return nil, errors.New("read it from its source: " + err.Error())
	}
	return &checked{ReadCloser: content, digest: digest, left: b.size, sum: sha256.New(), progress: progress}, nil
}

type checked struct {
	io.ReadCloser
	digest   v1.Hash
	left     int64
	sum      hash.Hash
	progress *Progress
}

// Read does not pass on the last bytes of a bad blob, so that no receiver takes it for whole.
func (c *checked) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	c.left -= int64(n)
	_, _ = c.sum.Write(p[:n]) // A hash never fails.
	if ended := c.left <= 0 || errors.Is(err, io.EOF); ended && (c.left != 0 || fmt.Sprintf("%x", c.sum.Sum(nil)) != c.digest.Hex) {
		return 0, errDamaged
	}
	c.progress.Bytes.Add(int64(n))
	return n, err
}
