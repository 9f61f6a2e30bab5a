package olmv1_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestDeletingAnExtensionLosesNoData(t *testing.T) {
	u := newUser(t)
	u.publish(line("1.0.0")...)
	u.apply(extension("app", "", ""))
	u.rests(app, "1.0.0")
	ownedBy := func(owner string) string {
		return u.get(owner, `ownerReferences: [{"{"}apiVersion: {.apiVersion}, kind: {.kind}, name: {.metadata.name}, uid: {.metadata.uid}{"}"}]`)
	}
	u.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-data, "+ownedBy(appExtension)+"}}",
		"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, "+ownedBy(appDeployment)+"}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}")
	u.delete(appExtension)
	u.await(appExtension, `{.status.conditions[?(@.type=="Progressing")].message}`, "VolumesLost…")
	if out, _ := u.davit(0, "status $NS-app -n $NS"); !strings.Contains(out, "uninstall blocked") || !strings.Contains(out, "VolumesLost") {
		t.Errorf("status says:\n%s", out)
	}

	u.patch("PersistentVolumeClaim/data", `{"metadata": {"ownerReferences": null}}`)
	u.awaitGone(appExtension, appDeployment)
	u.want("Namespace/$NS-data", "{.status.phase}{.metadata.ownerReferences}", "Active")
}

// It comes last of those that run alone, because the garbage collector takes up to half a minute to learn of a new kind.
func TestAnOrphaningDeletionLeavesTheOperator(t *testing.T) {
	u := soleUser(t)
	u.publish(withWebhook(line("1.0.0"))...)
	u.apply(extension("app", "", ""))
	u.rests(app, "1.0.0")
	u.apply(appResource)
	before := u.running()
	for _, unwatched := range []bool{false, true} {
		if unwatched {
			rig.stop()
		}
		must(0, u.of("ClusterExtension", "").Delete(t.Context(), u.expand(app), metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))(t)
		if unwatched {
			u.await(appExtension, "{.metadata.finalizers[*]}", "davit.dev/uninstall")
			startController()
		}
		u.awaitGone(appExtension)
		u.want(appDeployment, "{.metadata.ownerReferences}", "")
		if out, _ := u.davit(0, "status $NS-app -n $NS"); !strings.Contains(out, "is gone, so nothing upgrades or repairs it") {
			t.Errorf("status says:\n%s", out)
		}

		u.apply(extension("app", "", ""))
		u.rests(app, "1.0.0")
		u.want(appDeployment, "{.metadata.ownerReferences[*].uid}", u.get(appExtension, "{.metadata.uid}"))
		u.same("what runs", u.running(), before)
	}
	u.delete(appExtension)
	u.awaitGone(appExtension, appDeployment)
}
