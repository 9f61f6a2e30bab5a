// Package relocate knows where a mirror keeps an image, and where objects name
// images. Whatever copies images and whatever rewrites them both ask here, so
// they cannot disagree. It does no I/O.
package relocate

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// Mirror says that the repositories under Source are also under Target. Each
// is HOST or HOST/PATH.
type Mirror struct {
	Source string `json:"source"`
	Target string `json:"target"`
}

// Valid reports whether both sides are a host, or a host and a path.
func (m Mirror) Valid() bool { return IsPrefix(m.Source) && IsPrefix(m.Target) }

// IsPrefix reports whether text is HOST or HOST/PATH.
func IsPrefix(text string) bool {
	_, err := name.NewRepository(text+"/a/b", name.StrictValidation)
	return err == nil && text != "" && !strings.Contains(text+"/", "//")
}

// Under reports whether a repository, spelt in full, is a prefix or lies below it.
func Under(repository, prefix string) bool {
	return strings.HasPrefix(spelt(repository)+"/", spelt(prefix)+"/")
}

// spelt gives Docker Hub the name that parsed references have.
func spelt(prefix string) string {
	if strings.HasPrefix(prefix+"/", "docker.io/") {
		return "index." + prefix
	}
	return prefix
}

// Mirrors is a set of them, in order of preference among equals.
type Mirrors []Mirror

// Places returns the mirrors' names for a repository, narrowest source first.
// One that is at a mirror already is not moved again.
func (all Mirrors) Places(repository string) []string {
	all = slices.Clone(all)
	slices.SortStableFunc(all, func(a, b Mirror) int { return len(spelt(b.Source)) - len(spelt(a.Source)) })
	var places []string
	for _, m := range all {
		arrived := func(other Mirror) bool {
			return Under(repository, other.Target) && Under(other.Target, m.Source)
		}
		if Under(repository, m.Source) && !slices.ContainsFunc(all, arrived) {
			places = append(places, m.Target+strings.TrimPrefix(spelt(repository), spelt(m.Source)))
		}
	}
	return places
}

// Image returns the name of an image at its first mirror, with its tag and
// digest as they were. An image that no mirror covers is returned as it is.
func (all Mirrors) Image(image string) string {
	ref, err := name.ParseReference(image)
	if err != nil {
		return image
	}
	places := all.Places(ref.Context().Name())
	if len(places) == 0 {
		return image
	}
	last := image[strings.LastIndexByte(image, '/')+1:]
	if i := strings.IndexAny(last, ":@"); i >= 0 {
		return places[0] + last[i:]
	}
	return places[0]
}

// Rules is how workloads are made to pull from mirrors. The zero value changes nothing.
type Rules struct {
	Mirrors Mirrors `json:"mirrors,omitempty"`
	// PullSecrets join the imagePullSecrets of each pod that pulls from a mirror.
	PullSecrets []string `json:"imagePullSecrets,omitempty"`
}

// Object returns an object that pulls from the mirrors: the same one if there
// is nothing to change, and else a copy.
func (r Rules) Object(object *unstructured.Unstructured) *unstructured.Unstructured {
	if len(r.Mirrors) == 0 || !slices.ContainsFunc(mentions(object), func(m mention) bool { return r.Mirrors.Image(m.image) != m.image }) {
		return object
	}
	object = object.DeepCopy()
	for _, m := range mentions(object) {
		if moved := r.Mirrors.Image(m.image); moved != m.image {
			m.set(moved)
			r.equip(m.pod)
		}
	}
	return object
}

func (r Rules) equip(pod map[string]any) {
	if pod == nil {
		return
	}
	for _, secret := range r.PullSecrets {
		if !slices.ContainsFunc(entries(pod["imagePullSecrets"]), func(entry map[string]any) bool { return entry["name"] == secret }) {
			listed, _ := pod["imagePullSecrets"].([]any)
			pod["imagePullSecrets"] = append(listed, map[string]any{"name": secret})
		}
	}
}

// Release is Object for all of a Release, hooks and tests included. Applying it twice changes nothing more.
func (r Rules) Release(rel *release.Release) *release.Release {
	if len(r.Mirrors) == 0 {
		return rel
	}
	moved, changed := *rel, false
	move := func(manifest **unstructured.Unstructured) {
		before := *manifest
		*manifest = r.Object(before)
		changed = changed || *manifest != before
	}
	moved.Components = slices.Clone(rel.Components)
	for i := range moved.Components {
		c := &moved.Components[i]
		c.Objects, c.Hooks, c.Tests = slices.Clone(c.Objects), slices.Clone(c.Hooks), slices.Clone(c.Tests)
		for j := range c.Objects {
			move(&c.Objects[j].Manifest)
		}
		for j := range c.Hooks {
			move(&c.Hooks[j].Manifest)
		}
		for j := range c.Tests {
			move(&c.Tests[j].Manifest)
		}
	}
	if !changed {
		return rel
	}
	if moved.Mirrored = true; moved.Fingerprint != "" {
		moved.Fingerprint = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, rel.Fingerprint, Images(&moved), r.PullSecrets)))
	}
	return &moved
}

// Images lists, sorted, the images that a Release's pods and operators will pull.
func Images(rel *release.Release) []string {
	var images []string
	eachManifest(rel, func(object *unstructured.Unstructured) {
		for _, m := range mentions(object) {
			if !m.incidental {
				images = append(images, m.image)
			}
		}
	})
	return sortedSet(images)
}

func eachManifest(rel *release.Release, visit func(*unstructured.Unstructured)) {
	for _, c := range rel.Components {
		for _, object := range c.Objects {
			visit(object.Manifest)
		}
		for _, hook := range slices.Concat(c.Hooks, c.Tests) {
			visit(hook.Manifest)
		}
	}
}
