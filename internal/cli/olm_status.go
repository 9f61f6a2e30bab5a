package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/doctor"
	"github.com/davit-k8s/davit/internal/door/controller"
	"github.com/davit-k8s/davit/internal/door/olminstall"
	"github.com/davit-k8s/davit/internal/door/olmv0/catalogsource"
	"github.com/davit-k8s/davit/internal/door/olmv1/api"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/sandbox"
)

type olmStatusOutput struct {
	*statusOutput
	Catalogs []catalogRow `json:"catalogs"`
}

type catalogRow struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	State     string `json:"state"`
	Message   string `json:"message,omitempty"`
}

func (a *app) olmStatusCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "Show the health of the controller, the package server and the catalogs",
		Example: "  davit olm status -o json | jq .healthy",
		Args:    exactArgs(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.olmStatus(cmd.Context()) },
	}
}

func (a *app) olmStatus(ctx context.Context) error {
	e, client, err := a.engine()
	if err != nil {
		return err
	}
	status, err := e.Status(ctx, olminstall.ID())
	if errors.Is(err, engine.ErrNotInstalled) {
		return errNoOLM
	}
	if err != nil {
		return err
	}
	result := olmStatusOutput{statusOutput: statusOf(status)}
	if result.Catalogs, err = catalogRows(ctx, client); err != nil {
		return err
	}
	result.unattended = status.Release.Origin.Location == "" && !controllerRunsElsewhere(ctx, client)
	result.conclude()
	if a.output == outputText {
		result.next = result.nextStep(ctx, &doctor.Previewer{Client: client, Engine: e})
	}
	return a.print(result, func(w *term.Writer) {
		result.print(w)
		if status.Release.Origin.Location == "" {
			w.Printf("\nNo pod runs the controller. Unless it runs elsewhere, start it with: davit controller\n")
		}
		if len(result.Catalogs) > 0 {
			table := term.NewTable("KIND", "NAMESPACE", "CATALOG", "STATE", "MESSAGE")
			for _, row := range result.Catalogs {
				table.Row(row.Kind, row.Namespace, row.Name, row.State, row.Message)
			}
			w.Printf("\n")
			w.Table(table)
		}
	})
}

// controllerRunsElsewhere goes by the controller's Lease. A sandbox runs its own, which takes none.
func controllerRunsElsewhere(ctx context.Context, client *kube.Client) bool {
	lease, err := client.Typed.CoordinationV1().Leases(olminstall.Namespace).Get(ctx, controller.LeaderLease, metav1.GetOptions{})
	if err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") != "" && lease.Spec.RenewTime != nil &&
		time.Since(lease.Spec.RenewTime.Time) < time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second {
		return true
	}
	return sandbox.Is(ctx, client.Metadata)
}

func catalogRows(ctx context.Context, client *kube.Client) ([]catalogRow, error) {
	rows := []catalogRow{}
	for _, kind := range []struct {
		name     string
		resource schema.GroupVersionResource
		stateOf  func(*unstructured.Unstructured) (state, message string)
	}{
		{v1alpha1.CatalogSourceKind, catalogsource.Resource(), catalogSourceState},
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
			row := catalogRow{Kind: kind.name, Namespace: object.GetNamespace(), Name: object.GetName()}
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
	case message != "" && !strings.HasPrefix(message, api.Pulling):
		return "TRANSIENT_FAILURE", message
	}
	return "CONNECTING", ""
}
