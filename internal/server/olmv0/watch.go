package olmv0

import (
	"errors"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/server/olmv0/catalogsource"
)

// watch starts a reconciler for each trigger. Every event goes through one
// function in events.go, which knows all that it concerns.
func (rc *reconciler) watch() error {
	rc.store.Listen(rc.catalogChanged)
	rc.Records.Listen(rc.recordChanged)
	rc.marked.Listen(rc.markedChanged)
	rc.unmarked.Listen(rc.unmarkedChanged)
	rc.copied.Listen(rc.copyChanged)
	return errors.Join(
		rc.Reconcile("clusterserviceversion", 8, rc.reconcileInstall, &rc.installs, controller.On(rc.Manager, &csv{}, rc.csvChanged)),
		rc.Reconcile("subscription", 8, rc.reconcileSubscription, &rc.subscriptions,
			controller.On(rc.Manager, &subscription{}, rc.subscriptionChanged), controller.On(rc.Manager, &installPlan{}, rc.planChanged),
			controller.On(rc.Manager, catalogsource.NewObject(), rc.catalogSourceChanged)),
		rc.Reconcile("operatorgroup", 2, rc.reconcileGroup, &rc.groups, controller.On(rc.Manager, &group{}, rc.groupChanged),
			controller.On(rc.Manager, &corev1.Namespace{}, rc.namespaceChanged)),
		rc.Reconcile("operatorcondition", 2, rc.reconcileCondition, &rc.conditions, controller.On(rc.Manager, &operatorsv2.OperatorCondition{}, rc.conditionChanged)),
		rc.Reconcile("operator", 1, rc.reconcileOperator, &rc.operators, controller.On(rc.Manager, &operatorsv1.Operator{}, rc.operatorChanged)),
		rc.Reconcile("copiedcsv", 2, rc.reconcileCopies, &rc.copies),
		rc.Reconcile("olmconfig", 1, rc.reconcileConfig, &rc.configs, controller.On(rc.Manager, &operatorsv1.OLMConfig{}, rc.configChanged)),
	)
}
