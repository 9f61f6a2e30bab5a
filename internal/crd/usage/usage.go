// Package usage finds who still uses the versions of a CRD. No one source sees
// every client, so each says what it misses.
package usage

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

// VersionInUse is raised by RecentWriters.
var VersionInUse = finding.Define(finding.Definition{
	Code: "VersionInUse", Severity: finding.Blocking,
	Meaning: "A client has lately written a version that is about to go. It blocks `crd retire`; in an upgrade it is a warning.",
})

// DefaultSince is how long ago a write still counts as recent.
const DefaultSince = 7 * 24 * time.Hour

// Source is a kind of evidence.
type Source string

// The sources.
const (
	ManagedFields Source = "managedFields"
	Metrics       Source = "metrics"
	AuditLog      Source = "audit log"
)

// Limits says what a source cannot see.
func (s Source) Limits() string {
	switch s {
	case ManagedFields:
		return "shows no readers, no writes that changed nothing, and no writers of objects since deleted"
	case Metrics:
		return "has no names or times, covers one API server since it started, and counts Kubernetes and davit too"
	default:
		return "shows only what the audit policy records, on the servers and days that the file covers"
	}
}

// Client is what one source knows of one client's use of one version.
type Client struct {
	Version string `json:"version"`
	// Name is a field manager or a user. Metrics give none.
	Name   string `json:"name,omitempty"`
	Source Source `json:"source"`
	Writes bool   `json:"writes"`
	// Count is objects for managedFields, and requests otherwise.
	Count int       `json:"count"`
	Last  time.Time `json:"last,omitzero"`
}

// tally sums sightings by everything but their count and time.
type tally map[Client]Client

func (t tally) add(seen Client) {
	key := Client{Version: seen.Version, Name: seen.Name, Source: seen.Source, Writes: seen.Writes}
	known := t[key]
	if seen.Count += known.Count; known.Last.After(seen.Last) {
		seen.Last = known.Last
	}
	t[key] = seen
}

func (t tally) sorted() []Client {
	return slices.SortedFunc(maps.Values(t), func(a, b Client) int {
		return cmp.Or(cmp.Compare(a.Version, b.Version), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Does(), b.Does()))
	})
}

// Does returns "writes" or "reads".
func (c Client) Does() string {
	if c.Writes {
		return "writes"
	}
	return "reads"
}

// Traffic is the requests that one source has seen, for every CRD.
type Traffic struct {
	byCRD map[string]tally
	// Skipped counts the lines that could not be read.
	Skipped int
}

func (t *Traffic) add(crd string, seen Client) {
	if t.byCRD == nil {
		t.byCRD = map[string]tally{}
	}
	if t.byCRD[crd] == nil {
		t.byCRD[crd] = tally{}
	}
	t.byCRD[crd].add(seen)
}

// Of returns the clients of one CRD.
func (t Traffic) Of(crd string) []Client { return t.byCRD[crd].sorted() }

// Writers returns the field managers of a CRD's objects, by the version that they wrote.
func Writers(ctx context.Context, c *kube.Client, crd *versions.CRD) ([]Client, error) {
	writers := tally{}
	for object, err := range objects.AllMeta(ctx, c, crd) {
		if err != nil {
			return nil, err
		}
		counted := map[[2]string]bool{}
		for _, entry := range object.ManagedFields {
			version := versions.NameIn(entry.APIVersion)
			seen := Client{Version: version, Name: entry.Manager, Source: ManagedFields, Writes: true}
			if key := [2]string{version, entry.Manager}; !counted[key] {
				counted[key], seen.Count = true, 1
			}
			if entry.Time != nil {
				seen.Last = entry.Time.UTC()
			}
			writers.add(seen)
		}
	}
	return writers.sorted(), nil
}

// RecentWriters returns a finding for each named client that has written one of
// the given versions after a time.
func RecentWriters(crd *versions.CRD, clients []Client, after time.Time, leaving ...string) finding.List {
	var found finding.List
	for _, c := range clients {
		if c.Writes && c.Name != "" && c.Last.After(after) && slices.Contains(leaving, c.Version) {
			f := VersionInUse.On(release.CRDRef(crd.Name).String(), "%s wrote version %s at %s, according to %s", c.Name, c.Version, c.Last.Format(time.RFC3339), c.Source).
				WithFix("Move it to another version; its requests fail once %s is not served.", c.Version)
			if !check.TakesWritesBeyond(crd, leaving...) {
				f = f.WithFix("Stop it now, and move it to the new version afterwards. Until then, storage would not keep all that it writes there.")
			}
			found = append(found, f)
		}
	}
	return found
}
