package cli

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/mirror"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/suggest"
)

// mirrorResult is what "mirror" prints.
type mirrorResult struct {
	DryRun   bool              `json:"dryRun,omitempty"`
	Packages []mirroredPackage `json:"packages,omitempty"`
	Items    []mirroredItem    `json:"items"`
	// Skipped is the images that --skip-image left out.
	Skipped     []string     `json:"skipped,omitempty"`
	Bytes       int64        `json:"bytes"`
	CopiedBytes int64        `json:"copiedBytes"`
	Files       []string     `json:"files,omitempty"`
	Findings    finding.List `json:"findings,omitempty"`
}

type mirroredPackage struct {
	Name     string   `json:"name"`
	Versions []string `json:"versions"`
	Catalog  string   `json:"catalog"`
}

type mirroredItem struct {
	// Kind is image, catalog or download.
	Kind   string `json:"kind"`
	Source string `json:"source"`
	Target string `json:"target,omitempty"`
	Digest string `json:"digest"`
	// Attached counts its signatures, attestations and bills of materials.
	Attached int  `json:"attached"`
	Copied   bool `json:"copied"`
}

func (r *mirrorResult) list(cargo *mirror.Cargo, registry *mirror.Registry) {
	r.Bytes = cargo.Size()
	for _, a := range cargo.Artifacts {
		item := mirroredItem{Kind: "image", Source: a.Name(), Digest: a.Manifest.Digest.String(), Attached: len(a.Attached)}
		if registry.Prefix != "" {
			item.Target = registry.Reference(a)
		}
		if a.URL != "" {
			item.Kind = "download"
		}
		if a.Catalog != nil {
			item.Kind = "catalog"
			for _, p := range a.Catalog.Packages {
				r.Packages = append(r.Packages, mirroredPackage{Name: p.Name, Versions: p.Versions, Catalog: a.Catalog.Name})
			}
		}
		r.Items = append(r.Items, item)
	}
}

// showCopy runs a copy, with a line for each item, and on a terminal the bytes so far.
func (a *app) showCopy(r *mirrorResult, run func(*mirror.Progress) error) error {
	var mu sync.Mutex
	finished := 0
	progress := &mirror.Progress{Finished: func(artifact mirror.Artifact, copied bool) {
		mu.Lock()
		defer mu.Unlock()
		r.Items[slices.IndexFunc(r.Items, func(item mirroredItem) bool {
			return item.Source == artifact.Name() && item.Digest == artifact.Manifest.Digest.String()
		})].Copied = copied
		outcome := "already there"
		if finished++; copied {
			outcome = "copied"
		}
		a.log.Printf("[%d/%d] %s: %s\n", finished, len(r.Items), artifact.Name(), outcome)
	}}
	ended := make(chan error)
	go func() { ended <- run(progress) }()
	for tick := time.Tick(200 * time.Millisecond); ; {
		select {
		case <-tick:
			a.log.Live(term.Faint.Of(fmt.Sprintf("Copied %s of about %s", fetch.Size(progress.Bytes.Load()), fetch.Size(r.Bytes))))
		case err := <-ended:
			a.log.Live()
			r.CopiedBytes = progress.Bytes.Load()
			return err
		}
	}
}

func (a *app) printMirror(r *mirrorResult, f *mirrorFlags) error {
	return a.print(r, func(w *term.Writer) {
		printFindings(a.log, r.Findings)
		for _, image := range r.Skipped {
			a.log.Printf("Left out %s\n", image)
		}
		if len(r.Packages) > 0 {
			table := term.NewTable("PACKAGE", "CATALOG", "VERSIONS")
			for _, p := range r.Packages {
				table.Row(p.Name, p.Catalog, strings.Join(p.Versions, ", "))
			}
			w.Table(table)
			w.Printf("\n")
		}
		if r.DryRun {
			table := term.NewTable("KIND", "SOURCE", "ATTACHED")
			for _, item := range r.Items {
				table.Row(item.Kind, item.Source, item.Attached)
			}
			w.Table(table)
			w.Printf("%s, %s. Nothing was written.\n", prose.Count(len(r.Items), "item"), fetch.Size(r.Bytes))
			return
		}
		copied := len(slices.DeleteFunc(slices.Clone(r.Items), func(item mirroredItem) bool { return !item.Copied }))
		w.Printf("Copied %d of %s (%s); %d there already.\n", copied, prose.Count(len(r.Items), "item"), fetch.Size(r.CopiedBytes), len(r.Items)-copied)
		w.Printf("Wrote %s\n", strings.Join(r.Files, ", "))
		if f.toArchive != "" {
			w.Printf("Next: davit mirror --from-archive %s --to REGISTRY\n", suggest.ShellWord(f.toArchive))
			return
		}
		w.Printf("Next: pass --mirror-settings %s to install, upgrade or olm install.\n", suggest.ShellWord(r.Files[0]))
		for _, item := range r.Items {
			if item.Kind == "catalog" && item.Copied {
				w.Printf("The filtered catalog has no signature. For a signature policy: cosign sign --key KEY %s\n", fetch.Pinned(item.Target, item.Digest))
			}
		}
	})
}
