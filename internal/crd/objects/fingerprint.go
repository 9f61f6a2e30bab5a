package objects

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
)

// Fingerprint identifies a set of things, in whatever order they are added.
type Fingerprint [sha256.Size]byte

// Add adds one thing, given as values that JSON can encode.
func (f *Fingerprint) Add(parts ...any) error {
	text, err := json.Marshal(parts)
	sum := sha256.Sum256(text)
	subtle.XORBytes(f[:], f[:], sum[:])
	return err
}

// Identify returns the fingerprint of the objects that a CRD has now, by their UIDs and generations.
func Identify(ctx context.Context, c *kube.Client, crd *versions.CRD) (Fingerprint, error) {
	var all Fingerprint
	for object, err := range AllMeta(ctx, c, crd) {
		if err == nil {
			err = all.Add(object.UID, object.Generation)
		}
		if err != nil {
			return Fingerprint{}, err
		}
	}
	return all, nil
}

// SameContent reports whether two objects are equal but for their apiVersion and metadata.
func SameContent(a, b *unstructured.Unstructured) bool {
	content := func(u *unstructured.Unstructured) map[string]any {
		fields := maps.Clone(u.Object)
		delete(fields, "apiVersion")
		delete(fields, "metadata")
		return fields
	}
	return reflect.DeepEqual(content(a), content(b))
}
