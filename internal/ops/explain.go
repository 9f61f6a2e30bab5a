package ops

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/source/values"
)

// Explanation says which layer, file and line set some values. Its findings may block: an invalid configuration needs it most.
type Explanation struct {
	Values   []values.Explanation
	Findings finding.List
}

// WriteText writes the values for people.
func (e *Explanation) WriteText(w io.Writer) error { return values.WriteExplanations(w, e.Values) }

// Explain explains the values of a chart or a stack at or below a path, or all if that is empty.
func (c *Client) Explain(ctx context.Context, r RenderRequest, at string) (*Explanation, error) {
	loaded, err := c.load(ctx, r.Source)
	if err != nil {
		return nil, err
	}
	findings := waive(loaded.Findings, r.Waivers)
	if loaded.Values == nil {
		return nil, cmp.Or(findings.Err(), errors.New("only the layered values of a chart or a stack can be explained, and this source is neither"))
	}
	tree, err := loaded.Values()
	if err != nil {
		return nil, err
	}
	return explain(tree.Explain, at, findings)
}

func explain(of func(values.Path) ([]values.Explanation, error), at string, findings finding.List) (*Explanation, error) {
	path, err := parsePath(at)
	if err != nil {
		return nil, err
	}
	explained, err := of(path)
	return &Explanation{Values: orEmpty(explained), Findings: findings}, err
}

// parsePath takes an empty text for the root.
func parsePath(text string) (values.Path, error) {
	if text == "" {
		return nil, nil
	}
	path, err := values.ParsePath(text)
	if err != nil {
		return nil, RequestError{err}
	}
	return path, nil
}
