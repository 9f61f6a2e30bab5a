package olmv0

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/olm/model"
)

const (
	appCSV      = kindCSV + "/app.v1.0.0"
	findingCode = `{.status.requirementStatus[?(@.kind=="Finding")].name}`
)

func (n *tenant) ownedBy(owner string) string {
	return n.get(owner, `ownerReferences: [{"{"}apiVersion: {.apiVersion}, kind: {.kind}, name: {.metadata.name}, uid: {.metadata.uid}{"}"}]`)
}

func (n *tenant) claim(name, owner string) {
	n.t.Helper()
	n.apply(fmt.Sprintf("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, %s}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}", name, n.ownedBy(owner)))
}

func TestDeletingACSVLosesNoClaim(t *testing.T) {
	n := newTenant(t)
	n.install(app1)
	n.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: link, " + n.ownedBy(appCSV) + "}}")
	n.claim("direct", appCSV)
	n.claim("chained", "ConfigMap/link")
	n.claim("private", "Deployment/app")
	n.delete(appCSV)
	n.says("app", conditionBlocked, "VolumesLost: app.v1.0.0 has been deleted, and its uninstall is refused: …remove the ownerReferences…")
	if message := n.get(appCSV, "{.status.message}"); strings.Contains(message, "private") {
		t.Errorf("the status names a claim: %s", message)
	}

	// The last release wrote the same status without the code.
	n.patch(appCSV, `[{"op": "remove", "path": "/status/requirementStatus"}]`, "status")
	n.await(appCSV, findingCode, "VolumesLost")

	n.patch("PersistentVolumeClaim/private", `{"metadata": {"ownerReferences": null}}`)
	n.awaitGone(appCSV, "Deployment/app")
	n.want("ConfigMap/link", "{.kind}{.metadata.ownerReferences}", "ConfigMap")
	n.want("PersistentVolumeClaim?", "{range .items[*]}{.metadata.name}{.metadata.deletionTimestamp}:{.metadata.ownerReferences[*].name} {end}", "chained:link direct: private: ")
}

func TestAnOrphaningDeletionLeavesTheOperator(t *testing.T) {
	n := soleTenant(t)
	n.install(app1)
	before := n.pods()
	for _, unwatched := range []bool{false, true} {
		plan := n.planOf("app", "app.v1.0.0")
		if unwatched {
			rig.kill()
		}
		check(t, n.of(kindCSV).Delete(t.Context(), app1.name(), metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
		if unwatched {
			n.await(appCSV, "{.metadata.finalizers[*]}", model.Finalizer)
			startController(t)
		}
		n.awaitGone(appCSV)
		n.want("Deployment/app", "{.kind}{.metadata.ownerReferences}", "Deployment")

		n.says("app", conditionBlocked, "ClusterServiceVersionDeleted…")
		n.delete(plan)
		n.phase(app1.name(), "Succeeded")
		n.want("Deployment/app", "{.metadata.ownerReferences[*].uid}", n.get(appCSV, "{.metadata.uid}"))
		n.want("Pod?", "{.items[*].metadata.uid}", before)
	}
}

func TestDeletingACSVSavesTheEditsToItsConfigMaps(t *testing.T) {
	n, configured := newTenant(t), app1
	configured.shipped = []string{"{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: b}}"}
	n.install(configured)
	n.patch("ConfigMap/settings", `{"data": {"mine": "precious"}}`)
	n.delete(appCSV)
	n.awaitGone(appCSV, "ConfigMap/settings")
	n.want("ConfigMap?", "{.items[*].data.mine}{.items[*].data.a}", "precious")
}

func TestAnEditThatGoesWithADeploymentRaisesAnEvent(t *testing.T) {
	n := newTenant(t)
	n.install(app1)
	n.patch("Deployment/app", `[{"op": "add", "path": "/spec/template/spec/containers/0/env/-", "value": {"name": "LICENCE", "value": "only-copy"}}]`)
	n.delete(appCSV)
	n.await("Event?", `{.items[?(@.reason=="ChangeHasCost")].message}`, "delete by …/app: with values that others wrote: …LICENCE…")
}
