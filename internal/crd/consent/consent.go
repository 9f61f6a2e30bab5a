// Package consent is how a change to a CRD gets past the guard. Both of its forms are annotations on
// the stored CRD, because the API server can read those while the guard is down.
package consent

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
)

const (
	// Annotation is a user's consent, as "UID CODE[,CODE] EXPIRY".
	Annotation = "guard.davit.dev/allow"
	// Label goes with it. The API server sees a label for nothing, while each webhook's conditions cost it a copy of both schemas.
	Label = "guard.davit.dev/consented"
	// CheckedAnnotation lets one write through that davit has judged itself, as "UID/GENERATION/MANAGER".
	CheckedAnnotation = "guard.davit.dev/checked"

	// Lifetime is the longest that a consent lasts.
	Lifetime = time.Hour
	// clockSkew is how far the clock of whoever consents may be ahead of the guard's.
	clockSkew = 5 * time.Minute
	// deletionLifetime is that of davit's consent to its own deletion, which must outlast a clock that is behind.
	deletionLifetime = 5 * time.Minute

	fieldManager = "davit-guard"
)

// Consent lets some kinds of harm to one CRD's objects through, for a time.
type Consent struct {
	CRD   string         `json:"crd"`
	UID   types.UID      `json:"uid"`
	Codes []finding.Code `json:"codes"`
	Until time.Time      `json:"until"`
}

// New returns a consent that begins now.
func New(crd metav1.Object, lifetime time.Duration, codes ...finding.Code) Consent {
	return Consent{CRD: crd.GetName(), UID: crd.GetUID(), Codes: codes, Until: time.Now().Add(lifetime).UTC().Truncate(time.Second)}
}

// String returns the annotation's value.
func (c Consent) String() string {
	codes := make([]string, len(c.Codes))
	for i, code := range c.Codes {
		codes[i] = string(code)
	}
	return fmt.Sprintf("%s %s %s", c.UID, strings.Join(codes, ","), c.Until.Format(time.RFC3339))
}

// Of returns the consent that is in force on a stored CRD.
func Of(crd metav1.Object, now time.Time) (Consent, bool) {
	c, void := read(crd, now)
	return c, void == ""
}

// Void says why the consent on a stored CRD does not count. It is empty if there is none, or it counts.
func Void(crd metav1.Object, now time.Time) string {
	if _, has := crd.GetAnnotations()[Annotation]; !has {
		return ""
	}
	_, void := read(crd, now)
	return void
}

func read(crd metav1.Object, now time.Time) (c Consent, void string) {
	parts := strings.Split(crd.GetAnnotations()[Annotation], " ")
	if len(parts) != 3 {
		return c, "it is not of the form UID CODE EXPIRY"
	}
	until, err := time.Parse(time.RFC3339, parts[2])
	switch {
	case types.UID(parts[0]) != crd.GetUID():
		return c, "it names another UID"
	case shipped(crd, Annotation):
		return c, "it was applied together with the CRD's spec"
	case err != nil || until.Sub(now) > Lifetime+clockSkew:
		return c, "its expiry is not a time within the hour"
	case !now.Before(until):
		return c, "it has expired"
	}
	c = Consent{CRD: crd.GetName(), UID: crd.GetUID(), Until: until}
	for code := range strings.SplitSeq(parts[1], ",") {
		c.Codes = append(c.Codes, finding.Code(code))
	}
	return c, ""
}

// shipped reports whether an annotation came from whoever writes the CRD's spec. A chart can look up a UID, so that alone proves nothing.
func shipped(crd metav1.Object, annotation string) bool {
	return slices.ContainsFunc(crd.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		var owned struct {
			Spec     json.RawMessage `json:"f:spec"`
			Metadata struct {
				Annotations map[string]struct{} `json:"f:annotations"`
			} `json:"f:metadata"`
		}
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) != nil {
			return false
		}
		_, owns := owned.Metadata.Annotations["f:"+annotation]
		return owns && owned.Spec != nil
	})
}

// Give puts a consent on its CRD, in place of any other.
func Give(ctx context.Context, c *kube.Client, given Consent) error {
	crd := &metav1.ObjectMeta{Name: given.CRD, UID: given.UID}
	return kube.Retry(ctx, func() error {
		_, err := annotate(ctx, c, crd, map[string]*string{Annotation: new(given.String())})
		return err
	})
}

// Without returns a CRD's metadata with no consent, for a CRD that is made anew.
func Without(crd metav1.ObjectMeta) metav1.ObjectMeta {
	bare := crd.DeepCopy()
	delete(bare.Annotations, Annotation)
	delete(bare.Annotations, CheckedAnnotation)
	delete(bare.Labels, Label)
	return *bare
}

func definitions(c *kube.Client) metadata.ResourceInterface {
	return c.Metadata.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"))
}

// annotate sets or removes annotations, provided that the CRD has the same UID, and the same resourceVersion if that is given. It returns the new one.
func annotate(ctx context.Context, c *kube.Client, crd metav1.Object, annotations map[string]*string) (resourceVersion string, err error) {
	var patch struct {
		Metadata struct {
			UID             types.UID          `json:"uid"`
			ResourceVersion string             `json:"resourceVersion,omitempty"`
			Annotations     map[string]*string `json:"annotations"`
			Labels          map[string]*string `json:"labels,omitempty"`
		} `json:"metadata"`
	}
	patch.Metadata.UID, patch.Metadata.ResourceVersion, patch.Metadata.Annotations = crd.GetUID(), crd.GetResourceVersion(), annotations
	if value, changes := annotations[Annotation]; changes {
		if patch.Metadata.Labels = map[string]*string{Label: nil}; value != nil {
			patch.Metadata.Labels[Label] = new("true")
		}
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return "", err
	}
	patched, err := definitions(c).Patch(ctx, crd.GetName(), types.MergePatchType, body, metav1.PatchOptions{FieldManager: fieldManager})
	if err != nil {
		return "", fmt.Errorf("annotate CRD %s for the guard: %w", crd.GetName(), err)
	}
	return patched.ResourceVersion, nil
}
