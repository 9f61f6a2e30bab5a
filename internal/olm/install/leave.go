package install

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// Consequences says what becomes of the operators that the controller runs, once it is gone.
func Consequences(ctx context.Context, e *engine.Engine) (finding.List, error) {
	records, _, err := e.List(ctx)
	if err != nil {
		return nil, err
	}
	var findings finding.List
	for _, r := range records {
		if r.Latest().Info.Manager == nil {
			continue
		}
		// The record names the controller's catalog, and not its image, so the upgrade would look in some other catalog.
		takeOver := r.Install.Command("upgrade").With(remedy.Catalog.Is("IMAGE"), plan.DrivenElsewhere.Allow(""))
		findings = append(findings, OperatorLeftRunning.On(r.Install.String(), "keeps running, and is no longer upgraded or repaired").
			WithFix("To go on from the command line, with its catalog's image: %s", takeOver))
		status, err := e.Status(ctx, r.Install)
		if err != nil {
			findings = append(findings, CertificateNotRenewed.On(r.Install.String(), "any certificate that it has is no longer renewed; they cannot be listed: %v", err))
			continue
		}
		for _, issued := range status.Certificates {
			findings = append(findings, CertificateNotRenewed.On(issued.Secret.String(), "expires on %s, and is no longer renewed", issued.Expires.Format(time.DateOnly)).
				WithFix("Before then, bring the controller back: %s", remedy.Davit("olm", "install")))
		}
	}
	return findings, ctx.Err()
}

// Finalizing is an object whose deletion would wait for davit's controller.
type Finalizing struct {
	release.Ref
	resource  schema.GroupVersionResource
	finalizer string
}

// Finalized lists those. Upstream gives CSVs a finalizer of the same name, which is not davit's to clear.
func Finalized(ctx context.Context, cluster *kube.Client) ([]Finalizing, error) {
	var finalizing []Finalizing
	for _, kind := range []struct {
		Finalizing
		// mark, if set, is an annotation that only davit's controller writes.
		mark string
	}{
		{Finalizing{release.Ref{Kind: v1alpha1.ClusterServiceVersionKind}, v1alpha1.SchemeGroupVersion.WithResource("clusterserviceversions"), model.Finalizer}, model.InstallAnnotation},
		{Finalizing{release.Ref{Kind: api.KindExtension}, api.GroupVersion.WithResource("clusterextensions"), api.Finalizer}, ""},
	} {
		list, err := cluster.Metadata.Resource(kind.resource).List(ctx, metav1.ListOptions{LabelSelector: "!" + v1alpha1.CopiedLabelKey})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("list the %ss: %w", kind.Kind, err)
		}
		for _, object := range list.Items {
			if (kind.mark == "" || object.Annotations[kind.mark] != "") && slices.Contains(object.Finalizers, kind.finalizer) {
				kind.Namespace, kind.Name = object.Namespace, object.Name
				finalizing = append(finalizing, kind.Finalizing)
			}
		}
	}
	return finalizing, nil
}

// RefuseToDeleteCRDs names the objects whose deletion would uninstall an operator.
func RefuseToDeleteCRDs(finalizing []Finalizing) finding.List {
	var found finding.List
	for _, object := range finalizing {
		found = append(found, OperatorsRemain.On(object.String(), "would be deleted with OLM's CRDs, which uninstalls its operator").
			WithFix("Remove the operator first, or leave out %s to keep it running.", remedy.DeleteCRDs))
	}
	return found
}

// ClearFinalizers lets those objects, and so their namespaces, be deleted with no controller. It returns how many there were.
func ClearFinalizers(ctx context.Context, cluster *kube.Client) (int, error) {
	finalizing, err := Finalized(ctx, cluster)
	if err != nil {
		return 0, err
	}
	return len(finalizing), kube.Each(ctx, finalizing, func(ctx context.Context, object Finalizing) error {
		objects := cluster.Metadata.Resource(object.resource).Namespace(object.Namespace)
		err := kube.RetryOnConflict(ctx, func() error {
			live, err := objects.Get(ctx, object.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			others := slices.DeleteFunc(live.Finalizers, func(name string) bool { return name == object.finalizer })
			patch, err := json.Marshal(map[string]map[string]any{"metadata": {"resourceVersion": live.ResourceVersion, "finalizers": others}})
			if err == nil {
				_, err = objects.Patch(ctx, object.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			}
			return err
		})
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("clear the finalizer of %s: %w", object.Ref, err)
		}
		return nil
	})
}
