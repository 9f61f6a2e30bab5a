package ops

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/mirror"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

// Mirrored is what was copied.
type Mirrored struct {
	DryRun   bool              `json:"dryRun,omitempty"`
	Packages []MirroredPackage `json:"packages,omitempty"`
	Items    []MirroredItem    `json:"items"`
	// Skipped is the images that were left out on request.
	Skipped     []string     `json:"skipped,omitempty"`
	Bytes       int64        `json:"bytes"`
	CopiedBytes int64        `json:"copiedBytes"`
	Files       []string     `json:"files,omitempty"`
	Findings    finding.List `json:"findings,omitempty"`
}

// MirroredPackage is the versions of one package that a filtered catalog has.
type MirroredPackage struct {
	Name     string   `json:"name"`
	Versions []string `json:"versions"`
	Catalog  string   `json:"catalog"`
}

// MirroredItem is one thing that is copied.
type MirroredItem struct {
	// Kind is image, catalog or download.
	Kind   string `json:"kind"`
	Source string `json:"source"`
	Target string `json:"target,omitempty"`
	Digest string `json:"digest"`
	// Attached counts its signatures, attestations and bills of materials.
	Attached int  `json:"attached"`
	Copied   bool `json:"copied"`
}

func (r *Mirrored) list(cargo *mirror.Cargo, registry *mirror.Registry) {
	r.Bytes = cargo.Size()
	for _, a := range cargo.Artifacts {
		item := MirroredItem{Kind: "image", Source: a.Name(), Digest: a.Manifest.Digest.String(), Attached: len(a.Attached)}
		if registry.Prefix != "" {
			item.Target = registry.Reference(a)
		}
		if a.URL != "" {
			item.Kind = "download"
		}
		if a.Catalog != nil {
			item.Kind = "catalog"
			for _, p := range a.Catalog.Packages {
				r.Packages = append(r.Packages, MirroredPackage{Name: p.Name, Versions: p.Versions, Catalog: a.Catalog.Name})
			}
		}
		r.Items = append(r.Items, item)
	}
}

// reportCopy runs a copy, and tells of each item and of the bytes so far.
func (c *Client) reportCopy(r *Mirrored, run func(*mirror.Progress) error) error {
	var mu sync.Mutex
	finished := 0
	copying := &mirror.Progress{Finished: func(artifact mirror.Artifact, copied bool) {
		mu.Lock()
		defer mu.Unlock()
		r.Items[slices.IndexFunc(r.Items, func(item MirroredItem) bool {
			return item.Source == artifact.Name() && item.Digest == artifact.Manifest.Digest.String()
		})].Copied = copied
		outcome := "already there"
		if finished++; copied {
			outcome = "copied"
		}
		c.notify("[%d/%d] %s: %s", finished, len(r.Items), artifact.Name(), outcome)
	}}
	defer c.busy("Copying…")()
	ended := make(chan error)
	go func() { ended <- run(copying) }()
	for tick := time.Tick(200 * time.Millisecond); ; {
		select {
		case <-tick:
			c.busy(fmt.Sprintf("Copied %s of about %s", prose.Size(copying.Bytes.Load()), prose.Size(r.Bytes)))
		case err := <-ended:
			r.CopiedBytes = copying.Bytes.Load()
			return err
		}
	}
}

// Pinned returns the reference of the item's copy, by digest.
func (i MirroredItem) Pinned() string { return fetch.Pinned(i.Target, i.Digest) }
