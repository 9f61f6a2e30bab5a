package dependents

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/pager"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
)

// referrerKinds is the kinds that name others' versions in their own fields.
var referrerKinds = []string{
	"Application.argoproj.io", "Kustomization.kustomize.toolkit.fluxcd.io", "HelmRelease.helm.toolkit.fluxcd.io", "ResourceSet.fluxcd.controlplane.io",
	"HorizontalPodAutoscaler.autoscaling", "VerticalPodAutoscaler.autoscaling.k8s.io", "ScaledObject.keda.sh",
	"ValidatingWebhookConfiguration." + admissionv1.GroupName, "MutatingWebhookConfiguration." + admissionv1.GroupName,
	"ValidatingAdmissionPolicy." + admissionv1.GroupName, "MutatingAdmissionPolicy." + admissionv1.GroupName,
}

// referrer has the fields in which any of those kinds does so.
type referrer struct {
	Spec struct {
		ScaleTargetRef, TargetRef, ParamKind metav1.TypeMeta
		MatchConstraints                     struct{ ResourceRules []admissionv1.Rule }
	}
	Webhooks []struct{ Rules []admissionv1.Rule }
	Status   struct {
		Resources []schema.GroupVersionKind
		Inventory struct{ Entries []struct{ ID, V string } }
	}
}

func (f *Found) findReferrers(ctx context.Context, c *kube.Client) error {
	cluster, err := c.Cluster(ctx)
	if err != nil {
		return err
	}
	for _, kind := range referrerKinds {
		api, served := cluster.Find(schema.ParseGroupKind(kind))
		if !served {
			continue
		}
		list := pager.New(func(ctx context.Context, options metav1.ListOptions) (page runtime.Object, err error) {
			err = kube.Retry(ctx, func() (err error) {
				page, err = c.In(api.Resource, "").List(ctx, options)
				return err
			})
			return page, err
		})
		err := list.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
			f.read(item.(*unstructured.Unstructured))
			return nil
		})
		if apierrors.IsForbidden(err) || apierrors.IsInternalError(err) {
			f.miss(api.Resource.GroupResource())
		} else if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("list %s: %w", api.Resource.GroupResource(), err)
		}
	}
	return nil
}

func (f *Found) read(object *unstructured.Unstructured) {
	var r referrer
	_ = manifest.Recode(object.Object, &r) // A field of another type is left empty, and the rest are still read.
	ref := release.RefOf(object)
	for _, applied := range r.Status.Resources {
		f.Add(ArgoApplication, ref, applied)
	}
	for _, entry := range r.Status.Inventory.Entries {
		// The ID is NAMESPACE_NAME_GROUP_KIND.
		if parts := strings.Split(entry.ID, "_"); len(parts) >= 4 {
			f.Add(FluxInventory, ref, schema.GroupVersionKind{Group: parts[len(parts)-2], Version: entry.V, Kind: parts[len(parts)-1]})
		}
	}
	f.Add(Autoscaler, ref, r.Spec.ScaleTargetRef.GroupVersionKind())
	f.Add(Autoscaler, ref, r.Spec.TargetRef.GroupVersionKind())
	f.Add(Admission, ref, r.Spec.ParamKind.GroupVersionKind())
	f.addRules(ref, r.Spec.MatchConstraints.ResourceRules)
	for _, webhook := range r.Webhooks {
		f.addRules(ref, webhook.Rules)
	}
}

// addRules notes a webhook or a policy that matches a CRD's objects only in some versions.
func (f *Found) addRules(ref release.Ref, rules []admissionv1.Rule) {
	for _, crd := range f.crds {
		var named []string
		for _, rule := range rules {
			if slices.Contains(rule.APIGroups, crd.Spec.Group) && slices.ContainsFunc(rule.Resources, func(resource string) bool { return isOf(resource, crd) }) {
				named = append(named, rule.APIVersions...)
			}
		}
		if slices.Sort(named); len(named) > 0 && named[0] != "*" {
			f.List = append(f.List, Dependent{Role: Admission, Object: ref, CRD: crd.Name, Versions: slices.Compact(named)})
		}
	}
}

func isOf(resource string, crd *versions.CRD) bool {
	resource, _, _ = strings.Cut(resource, "/")
	return resource == "*" || resource == crd.Spec.Names.Plural
}
