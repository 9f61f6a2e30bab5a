package fetch

import (
	"context"
	"fmt"
	"io"

	"github.com/davit-k8s/davit/internal/prose"
)

const (
	mib = 1 << 20
	gib = 1 << 30
)

// Limits bounds what one location may cost.
type Limits struct {
	// Download is the most bytes of one download, or of one image's layers.
	Download int64
	// Stream is the most bytes of a plain file that is kept in memory.
	Stream int64
	// Unpacked is the most bytes that an archive or an image may expand to.
	Unpacked int64
	// Expansion is how many times its own size anything may expand, past the first 64 MiB.
	Expansion int64
	// Files is the most entries of an archive or an image.
	Files int
}

// DefaultLimits is well above the largest public catalogs.
func DefaultLimits() Limits {
	return Limits{Download: 2 * gib, Stream: 256 * mib, Unpacked: 8 * gib, Expansion: 500, Files: 250_000}
}

// LimitError says that input is past a limit.
type LimitError struct {
	// Excess completes "it ...".
	Excess string
}

func (e *LimitError) Error() string {
	return "it " + e.Excess + ", which is past davit's limit\nIf you trust it, unpack it yourself and give davit the directory."
}

// budget is a number of bytes, and the error for going past it.
type budget struct {
	left int64
	err  *LimitError
}

func sizeBudget(limit int64) *budget {
	return &budget{left: limit, err: &LimitError{Excess: "is larger than " + prose.Size(limit)}}
}

func (l Limits) unpackBudget(packed int64) budget {
	allowed := min(l.Unpacked, 64*mib+packed*l.Expansion)
	return budget{left: allowed, err: &LimitError{Excess: fmt.Sprintf("expands from %s to more than %s", prose.Size(packed), prose.Size(allowed))}}
}

func (b *budget) spend(n int64) error {
	if n > b.left {
		return b.err
	}
	b.left -= n
	return nil
}

// meter returns a reader that fails once the budget is spent or the context ends.
func (b *budget) meter(ctx context.Context, r io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		n, err := r.Read(p)
		if overspent := b.spend(int64(n)); overspent != nil {
			return 0, overspent
		}
		return n, err
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
