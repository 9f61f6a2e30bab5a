package consent

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
)

// Suffix ends the name of each of the guard's webhooks and policies.
const Suffix = ".guard.davit.dev"

// FromGuard reports whether a request failed because the guard refused it, or is down.
// The API server names the webhook or the policy only in its message.
func FromGuard(err error) bool { return err != nil && strings.Contains(err.Error(), Suffix) }

// Write changes or deletes a CRD, provided that it has a resourceVersion.
type Write func(resourceVersion string) error

// Vouch makes an update that davit has judged itself, with its user's waivers. If the guard stands in the way, the CRD
// is marked and the update made again. The mark serves one field manager until the spec changes, so it needs no clock.
func Vouch(ctx context.Context, c *kube.Client, crd metav1.Object, manager string, update Write) error {
	return pass(ctx, c, crd, CheckedAnnotation, checkedPrefix(crd)+manager, update)
}

// VouchDeletion is Vouch for a deletion, which has no field manager. It gets a short consent to a code.
func VouchDeletion(ctx context.Context, c *kube.Client, crd metav1.Object, code finding.Code, remove Write) error {
	return pass(ctx, c, crd, Annotation, New(crd, deletionLifetime, code).String(), remove)
}

func checkedPrefix(crd metav1.Object) string {
	return fmt.Sprintf("%s/%d/", crd.GetUID(), crd.GetGeneration())
}

func pass(ctx context.Context, c *kube.Client, crd metav1.Object, annotation, value string, write Write) error {
	if err := write(crd.GetResourceVersion()); !FromGuard(err) {
		return err
	}
	resourceVersion, err := annotate(ctx, c, crd, map[string]*string{annotation: &value})
	if err != nil {
		return err
	}
	return write(resourceVersion)
}
