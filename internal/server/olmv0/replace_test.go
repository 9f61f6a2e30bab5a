package olmv0

import (
	"fmt"
	"testing"
)

func TestAnAnnotationCrossesAGapAndTheOldCSVTakesNothingAlong(t *testing.T) {
	n := newTenant(t)
	n.install(app1)
	deployment := n.get("Deployment/app", "{.metadata.uid}")
	n.await("OperatorCondition/app.v1.0.0", "{.kind}", "OperatorCondition")
	n.apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: key, ownerReferences:
  [{apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, name: app.v1.0.0, uid: %q}]}}`, n.get(kindCSV+"/app.v1.0.0", "{.metadata.uid}")))
	n.publish(app3.with(func(o *operator) { o.replaces = "" }))
	n.says("app", conditionHeld, "UpgradeEdgeMissing…davit.dev/allow=UpgradeEdgeMissing@3.0.0")

	n.patch("Subscription/app", `{"metadata": {"annotations": {"davit.dev/allow": "UpgradeEdgeMissing@3.0.0"}}}`)
	n.phase("app.v3.0.0", "Succeeded")
	n.want("Deployment/app", "{.metadata.uid}", deployment)
	n.awaitGone(kindCSV+"/app.v1.0.0", "OperatorCondition/app.v1.0.0")
	n.want("Secret/key", "{.metadata.name} {.metadata.ownerReferences}", "key ")
}
