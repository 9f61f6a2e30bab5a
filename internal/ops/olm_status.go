package ops

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/olm/install"
	"github.com/davit-k8s/davit/internal/sandbox"
)

// OLMStatus is how davit's own controller and package server stand, with the cluster's catalogs.
type OLMStatus struct {
	*InstallStatus
	Catalogs []CatalogStatus `json:"catalogs"`
	// NoPods means that the install has no pod for the controller, which may run elsewhere.
	NoPods bool `json:"-"`
}

// CatalogStatus is how a CatalogSource or a ClusterCatalog stands.
type CatalogStatus struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	State     string `json:"state"`
	Message   string `json:"message,omitempty"`
}

// OLMStatus only reads. advise is as in a StatusRequest.
func (c *Cluster) OLMStatus(ctx context.Context, advise bool) (*OLMStatus, error) {
	found, err := c.engine.Status(ctx, install.ID())
	if errors.Is(err, engine.ErrNotInstalled) {
		return nil, errNoOLM
	}
	if err != nil {
		return nil, err
	}
	s := &OLMStatus{InstallStatus: statusOf(found), NoPods: found.Release.Origin.Location == ""}
	if s.Catalogs, err = catalogStatuses(ctx, c.kube); err != nil {
		return nil, err
	}
	s.unattended = s.NoPods && !controllerRunsElsewhere(ctx, c.kube)
	if s.conclude(); advise {
		s.Advice = s.nextStep(ctx, c.previewer(&previews{noCatalogs: true}))
	}
	return s, nil
}

// controllerRunsElsewhere goes by the controller's Lease. A sandbox runs its own, which takes none.
func controllerRunsElsewhere(ctx context.Context, client *kube.Client) bool {
	lease, err := client.Typed.CoordinationV1().Leases(install.Namespace).Get(ctx, olm.Controller, metav1.GetOptions{})
	if err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") != "" && lease.Spec.RenewTime != nil &&
		time.Since(lease.Spec.RenewTime.Time) < time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second {
		return true
	}
	return sandbox.Is(ctx, client.Metadata)
}

func catalogStatuses(ctx context.Context, client *kube.Client) ([]CatalogStatus, error) {
	rows := []CatalogStatus{}
	for _, kind := range []struct {
		name     string
		resource schema.GroupVersionResource
		stateOf  func(*unstructured.Unstructured) (state, message string)
	}{
		{v1alpha1.CatalogSourceKind, v1alpha1.SchemeGroupVersion.WithResource("catalogsources"), catalogSourceState},
		{api.KindCatalog, api.GroupVersion.WithResource("clustercatalogs"), clusterCatalogState},
	} {
		list, err := client.In(kind.resource, "").List(ctx, metav1.ListOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("list the %ss: %w", kind.name, err)
		}
		for _, object := range list.Items {
			row := CatalogStatus{Kind: kind.name, Namespace: object.GetNamespace(), Name: object.GetName()}
			if row.State, row.Message = kind.stateOf(&object); row.State == "" {
				row.State, row.Message = "UNKNOWN", "no controller has read it yet"
			}
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func catalogSourceState(source *unstructured.Unstructured) (state, message string) {
	state, _, _ = unstructured.NestedString(source.Object, "status", "connectionState", "lastObservedState")
	message, _, _ = unstructured.NestedString(source.Object, "status", "message")
	return state, message
}

// clusterCatalogState uses a CatalogSource's words, so that one script can wait for both kinds.
func clusterCatalogState(object *unstructured.Unstructured) (state, message string) {
	var c api.ClusterCatalog
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &c) != nil || len(c.Status.Conditions) == 0 {
		return "", ""
	}
	progress := meta.FindStatusCondition(c.Status.Conditions, api.TypeProgressing)
	if progress != nil && progress.Reason != api.ReasonSucceeded {
		message = progress.Message
	}
	switch {
	case c.Spec.AvailabilityMode == api.Unavailable:
		return "UNAVAILABLE", "spec.availabilityMode switches it off"
	case meta.IsStatusConditionTrue(c.Status.Conditions, api.TypeServing):
		return "READY", message
	case meta.IsStatusConditionFalse(c.Status.Conditions, api.TypeServing):
		return "TRANSIENT_FAILURE", message
	}
	return "CONNECTING", ""
}
