package mirror

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// maxManifests bounds one image, counting each use: indexes inside indexes multiply.
const maxManifests = 1000

// Artifact is one image, chart, catalog or file, and its place in a mirror.
// Archives store it as JSON, so a field is never renamed or given a new meaning.
type Artifact struct {
	// Source is the repository that the mirror stands in for, if there is one.
	Source string `json:"source,omitempty"`
	// URL is set for the content of one. It has no credentials and no query.
	URL string `json:"url,omitempty"`
	// Path is the repository, below the mirror's prefix.
	Path     string        `json:"path"`
	Tag      string        `json:"tag"`
	Manifest v1.Descriptor `json:"manifest"`
	// Attached is its signatures, attestations and bills of materials.
	Attached []Attachment `json:"attached,omitempty"`
	Catalog  *Catalog     `json:"catalog,omitempty"`
}

// Attachment belongs to the manifest with the digest Subject: by its Tag, or if it has none as a referrer.
type Attachment struct {
	Subject  v1.Hash       `json:"subject"`
	Tag      string        `json:"tag,omitempty"`
	Manifest v1.Descriptor `json:"manifest"`
}

// Cargo is artifacts that are ready to be copied: every manifest has been read, and no layer.
type Cargo struct {
	Artifacts []Artifact

	mu        sync.Mutex
	manifests map[v1.Hash]*node
	blobs     map[v1.Hash]blob
	// scratch is a folder that lasts, and archive a file that stays open, until Close.
	scratch string
	archive *os.File
}

// node is a manifest and what it names.
type node struct {
	raw      []byte
	children []v1.Descriptor
	blobs    []v1.Descriptor
}

type blob struct {
	size int64
	open func(context.Context) (io.ReadCloser, error)
}

func newCargo() *Cargo { return &Cargo{manifests: map[v1.Hash]*node{}, blobs: map[v1.Hash]blob{}} }

// Close releases the cargo's files.
func (c *Cargo) Close() {
	// Both contain only copies, so an error in closing them loses nothing.
	if c.archive != nil {
		_ = c.archive.Close()
	}
	_ = os.RemoveAll(c.scratch)
}

// Size is the bytes of all layers and configurations, each counted once.
func (c *Cargo) Size() (total int64) {
	for _, b := range c.blobs {
		total += b.size
	}
	return total
}

// take notes a manifest and all below it. raw is the manifest, if it has been read.
func (c *Cargo) take(ctx context.Context, from origin, digest v1.Hash, raw []byte) error {
	return c.takeUpTo(ctx, from, digest, raw, new(maxManifests))
}

func (c *Cargo) takeUpTo(ctx context.Context, from origin, digest v1.Hash, raw []byte, left *int) (err error) {
	if *left--; *left < 0 {
		return fmt.Errorf("its indexes list more than the limit of %d manifests", maxManifests)
	}
	if raw == nil {
		if raw, err = from.manifest(ctx, digest); err != nil {
			return fmt.Errorf("manifest %s: %w", digest, err)
		}
	}
	n, err := parseNode(raw)
	if err != nil {
		return fmt.Errorf("manifest %s: %w", digest, err)
	}
	c.mu.Lock()
	c.manifests[digest] = n
	for _, d := range n.blobs {
		if _, known := c.blobs[d.Digest]; !known {
			c.blobs[d.Digest] = blob{size: d.Size, open: func(ctx context.Context) (io.ReadCloser, error) { return from.Blob(ctx, d.Digest) }}
		}
	}
	c.mu.Unlock()
	for _, child := range n.children {
		if err := c.takeUpTo(ctx, from, child.Digest, nil, left); err != nil {
			return err
		}
	}
	return nil
}

func parseNode(raw []byte) (*node, error) {
	var fields struct {
		SchemaVersion int             `json:"schemaVersion"`
		Manifests     []v1.Descriptor `json:"manifests"`
		Config        *v1.Descriptor  `json:"config"`
		Layers        []v1.Descriptor `json:"layers"`
	}
	if err := json.Unmarshal(raw, &fields); err != nil {
		return nil, err
	}
	if fields.SchemaVersion != 2 {
		return nil, fmt.Errorf("it is of schema %d, which current registries and nodes do not take", fields.SchemaVersion)
	}
	n := &node{raw: raw, children: fields.Manifests}
	// A foreign layer is at its URL, not in the registry.
	n.blobs = slices.DeleteFunc(fields.Layers, func(d v1.Descriptor) bool { return !d.MediaType.IsDistributable() && len(d.URLs) > 0 })
	if fields.Config != nil {
		n.blobs = append(n.blobs, *fields.Config)
	}
	return n, nil
}

// below lists a manifest and all that it contains, each after its own contents.
func (c *Cargo) below(top v1.Descriptor) (manifests []v1.Descriptor) {
	c.mu.Lock()
	n := c.manifests[top.Digest]
	c.mu.Unlock()
	for _, child := range n.children {
		manifests = append(manifests, c.below(child)...)
	}
	return append(manifests, top)
}

// Name is what the artifact is known by where it came from.
func (a Artifact) Name() string {
	switch {
	case a.URL != "":
		return a.URL
	case a.Source == "":
		return a.Path + ":" + a.Tag
	case a.Tag == digestTag(a.Manifest.Digest):
		return a.Source + "@" + a.Manifest.Digest.String()
	}
	return a.Source + ":" + a.Tag
}

// digestTag keeps a registry from collecting an image that is known only by its digest.
func digestTag(digest v1.Hash) string { return "digest-" + digest.Hex[:min(len(digest.Hex), 64)] }

func (a Artifact) roots() []v1.Descriptor {
	roots := []v1.Descriptor{a.Manifest}
	for _, attached := range a.Attached {
		roots = append(roots, attached.Manifest)
	}
	return roots
}
