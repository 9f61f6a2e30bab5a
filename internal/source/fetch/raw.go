package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/prose"
)

// ReadRaw returns the bytes of a URL or of standard input, with an archive left packed.
func (f *Fetcher) ReadRaw(ctx context.Context, location string) ([]byte, error) {
	if KindOf(location) == Stdin {
		return f.rawStdin()
	}
	public, _, _ := strings.Cut(Canonical(location), "?")
	body, err := f.Body(ctx, Download{URL: location})
	if err != nil {
		return nil, fmt.Errorf("download %s: %w", public, err)
	}
	defer func() { _ = body.Close() }()
	return readBounded(public, body)
}

func readBounded(name string, from io.Reader) ([]byte, error) {
	if from == nil {
		return nil, errors.New("there is no " + name + " to read")
	}
	data, err := io.ReadAll(io.LimitReader(from, manifest.MaxSize+1))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	if len(data) > manifest.MaxSize {
		return nil, fmt.Errorf("%s is larger than the limit of %s", name, prose.Size(manifest.MaxSize))
	}
	return data, nil
}
