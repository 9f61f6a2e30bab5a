package catalog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/davit-k8s/davit/internal/release"
)

// Channel is a set of bundles and the upgrade edges between them.
type Channel struct {
	Name string `json:"name"`
	// Entries may name a bundle that the package lacks, because it is broken:
	// its edges still give the channel its shape.
	Entries     []Entry            `json:"entries"`
	Properties  []release.Property `json:"properties,omitempty"`
	Deprecation string             `json:"deprecation,omitempty"`
	Place       Place              `json:"place,omitzero"`
	// ByVersion means that each entry replaces the one before, whatever its CSV says.
	ByVersion bool `json:"-"`
}

// Entry is a bundle in a channel, with the edges that lead to it.
type Entry struct {
	Name      string   `json:"name"`
	Replaces  string   `json:"replaces,omitempty"`
	Skips     []string `json:"skips,omitempty"`
	SkipRange string   `json:"skipRange,omitempty"`
}

// Follows returns a test of whether an edge leads from a bundle to e. A
// skipRange that does not parse contains no version.
func (e Entry) Follows() func(name string, version semver.Version) bool {
	inRange, err := ParseRange(e.SkipRange)
	return func(name string, version semver.Version) bool {
		if name == e.Name {
			return false
		}
		return name != "" && (e.Replaces == name || slices.Contains(e.Skips, name)) || err == nil && inRange(version)
	}
}

// Lists reports whether the channel has an entry of that name.
func (c *Channel) Lists(name string) bool {
	return slices.ContainsFunc(c.Entries, func(e Entry) bool { return e.Name == name })
}

// Heads names, sorted, the entries that no other replaces or skips. A sound
// channel has exactly one.
func (c *Channel) Heads() []string {
	passed := map[string]bool{}
	for _, e := range c.Entries {
		passed[e.Replaces] = true
		for _, name := range e.Skips {
			passed[name] = true
		}
	}
	var heads []string
	for _, e := range c.Entries {
		if !passed[e.Name] {
			heads = append(heads, e.Name)
		}
	}
	slices.Sort(heads)
	return heads
}

// Chain returns the entries from the head along replaces, without those that
// are skipped. It fails unless there is one head and no cycle.
func (c *Channel) Chain() ([]Entry, error) {
	heads := c.Heads()
	if len(heads) == 0 {
		return nil, fmt.Errorf("channel %s has no head: every entry is replaced or skipped", c.Name)
	}
	if len(heads) > 1 {
		return nil, fmt.Errorf("channel %s has several heads: %s", c.Name, strings.Join(heads, ", "))
	}
	entries, skipped := map[string]Entry{}, map[string]bool{}
	for _, e := range c.Entries {
		entries[e.Name] = e
		for _, name := range e.Skips {
			skipped[name] = true
		}
	}
	var chain []Entry
	seen := map[string]bool{}
	for e, ok := entries[heads[0]]; ok; e, ok = entries[e.Replaces] {
		if seen[e.Name] {
			return nil, fmt.Errorf("channel %s has a cycle of replaces through %s", c.Name, e.Name)
		}
		seen[e.Name] = true
		if !skipped[e.Name] {
			chain = append(chain, e)
		}
	}
	return chain, nil
}

// ParseRange reads a range as catalogs spell them, in skipRange and versionRange.
func ParseRange(text string) (inRange semver.Range, err error) {
	// The library panics on some malformed ranges, and for an empty
	// alternative returns a function that does.
	defer func() {
		if recover() != nil {
			inRange, err = nil, fmt.Errorf("%q is not a version range", text)
		}
	}()
	words := strings.Fields(text)
	for i, word := range words {
		if word == "||" && (i == 0 || i == len(words)-1 || words[i-1] == "||") {
			return nil, fmt.Errorf("%q is not a version range: an alternative is empty", text)
		}
	}
	if inRange, err = semver.ParseRange(text); err != nil || inRange == nil {
		return nil, fmt.Errorf("%q is not a version range", text)
	}
	return inRange, nil
}
