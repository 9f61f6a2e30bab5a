package observe

import (
	"context"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

// claimsOf returns a StatefulSet's claims, and asks the server whether those that must grow can.
func claimsOf(ctx context.Context, client, writer *kube.Client, remade plan.Remade) ([]plan.ClaimFacts, error) {
	resource := corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")
	var list *unstructured.UnstructuredList
	err := kube.Retry(ctx, func() (err error) {
		list, err = client.In(resource, remade.Live.GetNamespace()).List(ctx, metav1.ListOptions{})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("list the claims of %s, which must be made again: %w", release.RefOf(remade.Live), err)
	}
	var claims []plan.ClaimFacts
	for i := range list.Items {
		claim := plan.ClaimFacts{Unstructured: &list.Items[i]}
		if _, _, its := effect.ClaimOf(remade.Live, claim.GetName()); !its || claim.GetDeletionTimestamp() != nil {
			continue
		}
		if size := remade.GrowsTo(claim.Unstructured); size != "" {
			err := kube.Retry(ctx, func() error {
				_, err := writer.Patch(ctx, resource, claim.Unstructured, plan.Grown(claim.Unstructured, size), metav1.PatchOptions{FieldManager: fields.Carrier, DryRun: dry})
				return err
			})
			if kube.Transient(err) || ctx.Err() != nil {
				return nil, fmt.Errorf("ask whether claim %s can grow: %w", claim.GetName(), err)
			} else if err != nil {
				claim.Refusal = firstLine(err.Error())
			}
		}
		claims = append(claims, claim)
	}
	return claims, nil
}

// firstLine drops the diff of a whole spec that the server adds to some refusals.
func firstLine(message string) string {
	line, _, _ := strings.Cut(message, "\n")
	return line
}

// ListClaims returns the claims that are known, and those of more namespaces. A namespace that may not be listed has nil.
func ListClaims(ctx context.Context, client *kube.Client, known plan.Listing, namespaces []string) (plan.Listing, error) {
	all := plan.Listing{}
	maps.Copy(all, known)
	for _, namespace := range namespaces {
		var list *metav1.PartialObjectMetadataList
		err := kube.Retry(ctx, func() (err error) {
			list, err = client.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")).Namespace(namespace).List(ctx, metav1.ListOptions{})
			return err
		})
		switch {
		case apierrors.IsForbidden(err):
			all[namespace] = nil
		case err != nil:
			return nil, fmt.Errorf("list the claims in namespace %s: %w", namespace, err)
		default:
			all[namespace] = append([]metav1.PartialObjectMetadata{}, list.Items...)
		}
	}
	return all, nil
}
