package olmv0

import (
	"context"
	"slices"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/davit-k8s/davit/internal/server/controller"
)

// configName is the one OLMConfig that counts.
const configName = "cluster"

// config returns an empty OLMConfig if there is none.
func (rc *reconciler) config(ctx context.Context) (*operatorsv1.OLMConfig, error) {
	config := &operatorsv1.OLMConfig{}
	return config, client.IgnoreNotFound(rc.client.Get(ctx, client.ObjectKey{Name: configName}, config))
}

func (rc *reconciler) reconcileConfig(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	config, err := rc.config(ctx)
	if err != nil || config.Name == "" {
		return reconcile.Result{}, err
	}
	condition := metav1.Condition{
		Type: operatorsv1.DisabledCopiedCSVsConditionType, Status: metav1.ConditionFalse,
		Reason: "CopiedCSVsEnabled", Message: "Copied CSVs are enabled",
	}
	if !config.CopiedCSVsAreEnabled() {
		if _, err := rc.copied.Watch(ctx, csvKind); err != nil {
			return reconcile.Result{}, err
		}
		w, err := rc.cachedSnapshot(ctx)
		if err != nil {
			return reconcile.Result{}, err
		}
		condition.Reason, condition.Message = "CopiedCSVsDisabled", "Copies of the operators that watch all namespaces are being removed"
		if !slices.ContainsFunc(rc.copied.Labelled(v1alpha1.CopiedLabelKey), func(live *controller.Meta) bool {
			return w.ScopeIn(live.Labels[v1alpha1.CopiedLabelKey]).IsGlobal()
		}) {
			condition.Status, condition.Message = metav1.ConditionTrue, "No operator that watches all namespaces has a copied CSV"
		}
	}
	if !meta.SetStatusCondition(&config.Status.Conditions, condition) {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{}, rc.client.Status().Update(ctx, config)
}
