package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sync/errgroup"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

// Registry is where a mirror is kept.
type Registry struct {
	// Prefix is HOST or HOST/PATH.
	Prefix string
	// Fetcher has the credentials. It must have no mirrors and no policy.
	Fetcher *fetch.Fetcher
}

// Reference is an artifact's in the registry.
func (r *Registry) Reference(a Artifact) string { return r.Prefix + "/" + a.Path + ":" + a.Tag }

// Load copies whatever the registry lacks. Catalogs go last, so that however
// the run ends, none names what is not there.
func (r *Registry) Load(ctx context.Context, c *Cargo, progress *Progress) error {
	options := r.Fetcher.PushOptions(ctx)
	pusher, pushErr := remote.NewPusher(options...)
	puller, pullErr := remote.NewPuller(options...)
	if err := errors.Join(pushErr, pullErr); err != nil {
		return err
	}
	for _, catalogs := range []bool{false, true} {
		// A repository's artifacts go one by one: they share layers, and the tags that list referrers.
		byPath := map[string][]Artifact{}
		for _, a := range c.Artifacts {
			if (a.Catalog != nil) == catalogs {
				byPath[a.Path] = append(byPath[a.Path], a)
			}
		}
		err := kube.EachOf(ctx, parallel, slices.Sorted(maps.Keys(byPath)), func(ctx context.Context, path string) error {
			return r.loadRepository(ctx, delivery{cargo: c, progress: progress, pusher: pusher, puller: puller}, byPath[path])
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Registry) loadRepository(ctx context.Context, d delivery, artifacts []Artifact) (err error) {
	if d.repo, err = name.NewRepository(r.Prefix + "/" + artifacts[0].Path); err != nil {
		return err
	}
	for _, a := range artifacts {
		d.wrote = false
		if err := d.artifact(ctx, a); err != nil {
			return fmt.Errorf("copy %s to %s: %w", a.Name(), d.repo, r.Fetcher.Explain(err, d.repo))
		}
		d.progress.Finished(a, d.wrote)
	}
	return nil
}

// delivery writes to one repository.
type delivery struct {
	cargo    *Cargo
	progress *Progress
	pusher   *remote.Pusher
	puller   *remote.Puller
	repo     name.Repository
	wrote    bool
}

// artifact sets the tag last, so that nobody finds the image before its signatures.
func (d *delivery) artifact(ctx context.Context, a Artifact) error {
	tag := d.repo.Tag(a.Tag)
	// Whatever makes the question fail will make the write fail, with a better message.
	head, _ := d.puller.Head(ctx, tag)
	there := head != nil && head.Digest == a.Manifest.Digest
	if !there {
		if err := d.tree(ctx, a.Manifest, d.repo.Digest(a.Manifest.Digest.String())); err != nil {
			return err
		}
	}
	for _, attached := range a.Attached {
		attach := d.attachByTag
		if attached.Tag == "" {
			attach = d.attachReferrer
		}
		if err := attach(ctx, attached); err != nil {
			return fmt.Errorf("its signatures: %w", err)
		}
	}
	if there {
		return nil
	}
	return d.put(ctx, a.Manifest, tag)
}

// tree writes a manifest after all that it contains.
func (d *delivery) tree(ctx context.Context, top v1.Descriptor, as name.Reference) error {
	n := d.cargo.manifests[top.Digest]
	for _, child := range n.children {
		if err := d.tree(ctx, child, d.repo.Digest(child.Digest.String())); err != nil {
			return err
		}
	}
	var group errgroup.Group
	group.SetLimit(parallel)
	for _, b := range n.blobs {
		group.Go(func() error {
			if err := d.pusher.Upload(ctx, d.repo, d.layer(ctx, b)); err != nil {
				return fmt.Errorf("blob %s: %w", b.Digest, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return d.put(ctx, top, as)
}

// layer is opened only if the registry lacks it.
func (d *delivery) layer(ctx context.Context, b v1.Descriptor) v1.Layer {
	return &layer{digest: b.Digest, size: b.Size, open: func() (io.ReadCloser, error) { return d.cargo.read(ctx, b.Digest, d.progress) }}
}

func (d *delivery) put(ctx context.Context, m v1.Descriptor, as name.Reference) error {
	d.wrote = true
	return d.pusher.Put(ctx, as, rawManifest{d.cargo.manifests[m.Digest].raw, m.MediaType})
}

type rawManifest struct {
	raw       []byte
	mediaType types.MediaType
}

func (m rawManifest) RawManifest() ([]byte, error)        { return m.raw, nil }
func (m rawManifest) MediaType() (types.MediaType, error) { return m.mediaType, nil }

func (d *delivery) attachReferrer(ctx context.Context, a Attachment) error {
	index, err := remote.Referrers(d.repo.Digest(a.Subject.String()), remote.Reuse(d.puller), remote.WithContext(ctx))
	if err != nil {
		return err
	}
	listed, err := index.IndexManifest()
	if err != nil || slices.ContainsFunc(listed.Manifests, func(m v1.Descriptor) bool { return m.Digest == a.Manifest.Digest }) {
		return err
	}
	return d.tree(ctx, a.Manifest, d.repo.Digest(a.Manifest.Digest.String()))
}

// attachByTag adds to the signatures that the tag has, since some may have been made at the mirror.
func (d *delivery) attachByTag(ctx context.Context, a Attachment) error {
	tag := d.repo.Tag(a.Tag)
	present, err := d.puller.Get(ctx, tag)
	if fetch.IsMissing(err) {
		return d.tree(ctx, a.Manifest, tag)
	}
	if err != nil || present.Digest == a.Manifest.Digest {
		return err
	}
	theirs, parseErr := parseNode(present.Manifest)
	image, imageErr := present.Image()
	if err := errors.Join(parseErr, imageErr); err != nil {
		return err
	}
	var missing []mutate.Addendum
	for _, b := range d.cargo.manifests[a.Manifest.Digest].blobs {
		same := func(other v1.Descriptor) bool {
			return other.Digest == b.Digest && maps.Equal(other.Annotations, b.Annotations)
		}
		if !b.MediaType.IsConfig() && !slices.ContainsFunc(theirs.blobs, same) {
			missing = append(missing, mutate.Addendum{Layer: d.layer(ctx, b), MediaType: b.MediaType, Annotations: b.Annotations})
		}
	}
	if len(missing) == 0 {
		return nil
	}
	if image, err = mutate.Append(image, missing...); err != nil {
		return err
	}
	d.wrote = true
	return d.pusher.Push(ctx, tag, image)
}
