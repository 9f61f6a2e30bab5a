package ops

import (
	"context"
	"slices"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/suggest"
)

// Matches is the packages that a search has found.
type Matches struct {
	Packages []Match      `json:"packages"`
	Findings finding.List `json:"findings,omitempty"`
	// Catalogs counts those that were searched. Hint may name a package that was meant, if none matches.
	Catalogs int    `json:"-"`
	Hint     string `json:"-"`
}

// Match is one package, with the newest version of its default channel.
type Match struct {
	catalog.Summary
	Catalog string `json:"catalog"`
}

// Search returns the packages whose name, description, provider or keywords contain every word of a text.
func (c *Client) Search(ctx context.Context, named []string, text string) (*Matches, error) {
	catalogs, err := c.openCatalogs(ctx, named)
	if err != nil {
		return nil, err
	}
	found := &Matches{Packages: []Match{}, Catalogs: len(catalogs)}
	var names []string
	for _, one := range catalogs {
		done := c.busy("Reading " + one.Name() + " (the first time takes longest)")
		summaries, findings, err := one.Summaries(ctx)
		if done(); err != nil {
			return nil, err
		}
		for _, s := range summaries {
			names = append(names, s.Name)
		}
		for _, s := range catalog.Search(summaries, text) {
			found.Packages = append(found.Packages, Match{s, one.Name()})
		}
		found.Findings = slices.Concat(found.Findings, findings).Sorted()
	}
	if len(found.Packages) == 0 {
		found.Hint = suggest.DidYouMean(text, names)
	}
	return found, nil
}
