package engine_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
)

// statefulSet takes further fields of its spec, each followed by a comma, and its claim template's metadata and size.
func statefulSet(spec, template, size string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {%s serviceName: db, selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {terminationGracePeriodSeconds: 0, containers: [{name: db, image: "db:1"}]}},
  volumeClaimTemplates: [{metadata: %s, spec: {storageClassName: $NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}}}]}}`, spec, template, size)
}

func (w *world) statefulSet() target { return w.at("apps/v1/statefulsets", "db") }

func (w *world) pods() []string {
	var uids []string
	for _, pod := range must(w.admin.Typed.CoreV1().Pods(w.ns).List(w.t.Context(), metav1.ListOptions{}))(w.t).Items {
		if pod.DeletionTimestamp == nil {
			uids = append(uids, string(pod.UID))
		}
	}
	return uids
}

func (w *world) wantPods(want []string) {
	w.t.Helper()
	if got := w.pods(); len(want) == 0 || !slices.Equal(got, want) {
		w.t.Errorf("pods = %v, want %v", got, want)
	}
}

// provision gives a claim a volume, in a class that lets it grow.
func (w *world) provision(claim string) {
	w.at("storage.k8s.io/v1/storageclasses", "$NS").apply("admin",
		"{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: example.com/none, allowVolumeExpansion: true}")
	volume := w.at("/v1/persistentvolumes", "$NS")
	volume.namespace = ""
	volume.apply("admin", `{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS}, spec: {storageClassName: $NS, accessModes: [ReadWriteOnce],
  capacity: {storage: 1Gi}, hostPath: {path: /none}, claimRef: {namespace: $NS, name: `+claim+`}}}`)
}

func TestAStrategyChangesInPlace(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", deployment("web:1", ""), statefulSet("", "{name: data}", "1Gi")))
	pods := w.pods()
	next := w.release("2", deployment("web:1", "strategy: {type: Recreate},"), statefulSet("updateStrategy: {type: OnDelete},", "{name: data}", "1Gi"))
	change := w.install(next)
	w.wantRows(change, "update Deployment", "update StatefulSet")
	if diff := fmt.Sprint(change.Plans[0].Changes[0].Diff); !strings.Contains(diff, "spec.strategy.rollingUpdate") {
		t.Errorf("the diff lacks what is cleared: %s", diff)
	}
	w.deployment().want("spec.strategy", "map[type:Recreate]")
	w.wantPods(pods)
	w.settled(next)
}

func TestOnlyWhatIsInTheWayIsCleared(t *testing.T) {
	w := newWorld(t)
	with := func(container string) *release.Release {
		return w.release("1", strings.Replace(deployment("web:1", ""), "env: [{name: MODE, value: fast}],", container, 1))
	}
	first := with("livenessProbe: {exec: {command: [alive]}}, env: [{name: NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}],")
	w.install(first)
	uid := w.deployment().field("metadata.uid")
	const container = "/spec/template/spec/containers/0"
	w.deployment().patch("kubectl-edit", `[{"op": "replace", "path": "`+container+`/livenessProbe", "value": {"tcpSocket": {"port": 81}, "timeoutSeconds": 7}},
		{"op": "replace", "path": "`+container+`/env/0", "value": {"name": "NAME", "value": "by-hand"}}]`)
	w.wantRows(w.install(first), "update Deployment")
	w.deployment().want("metadata.uid", uid)
	got := w.deployment().field("spec.template.spec.containers")
	if strings.Contains(got, "tcpSocket") || strings.Contains(got, "by-hand") || !strings.Contains(got, "timeoutSeconds:7") {
		t.Errorf("containers = %s", got)
	}

	// A limit that someone has set is no other form of a request.
	w.deployment().patch("kubectl-edit", `[{"op": "add", "path": "`+container+`/resources/limits/memory", "value": "1Gi"}]`)
	hungry := w.release("2", strings.Replace(deployment("web:1", ""), "limits: {cpu: 0.5}", "requests: {memory: 2Gi}", 1))
	w.refused(w.plan(hungry), effect.FieldLost, "resources.limits")
}

func TestAnAccountThatLeavesTheSourceLeavesThePods(t *testing.T) {
	w := newWorld(t)
	account := "{apiVersion: v1, kind: ServiceAccount, metadata: {name: mighty}}"
	w.install(w.release("1", account, strings.Replace(deployment("web:1", ""), "nodeSelector:", "serviceAccountName: mighty, nodeSelector:", 1)))
	w.install(w.release("2", account, deployment("web:1", "")))
	w.deployment().want("spec.template.spec.serviceAccountName", "<nil>")
	w.apply(w.planRollback())
	w.install(w.release("3", account, strings.Replace(deployment("web:1", ""), "nodeSelector:", "serviceAccountName: '', nodeSelector:", 1)))
	w.deployment().want("spec.template.spec.serviceAccountName", "<nil>")
}

func TestAStatefulSetIsMadeAgainAroundItsPods(t *testing.T) {
	w := newWorld(t)
	w.provision("data-db-0")
	const policy = "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete},"
	w.install(w.release("1", statefulSet(policy, "{name: data}", "1Gi")))
	w.claim("data-db-0").eventually("status.phase", "Bound")
	w.statefulSet().patch("backup-tool", `{"metadata": {"labels": {"backup": "nightly"}}}`)
	pods, claim := w.pods(), w.claim("data-db-0").field("metadata.uid")

	larger := w.release("2", statefulSet(policy, "{name: data, labels: {chart: two}}", "5Gi"))
	w.wantRows(w.install(larger), "update PersistentVolumeClaim", "replace StatefulSet")
	w.claim("data-db-0").want("spec.resources.requests.storage", "5Gi")
	w.statefulSet().want("metadata.labels.backup", "nightly")
	w.statefulSet().want("spec.persistentVolumeClaimRetentionPolicy.whenDeleted", "Delete")
	w.settled(larger)

	w.wantRows(w.apply(w.planRollback()), "replace StatefulSet")
	w.claim("data-db-0").want("spec.resources.requests.storage", "5Gi")
	w.claim("data-db-0").want("metadata.uid", claim)
	w.wantPods(pods)
}

func TestAKilledReplacementIsFinishedWithNothingLost(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", statefulSet("", "{name: data}", "1Gi")))
	w.statefulSet().patch("autoscaler", `{"spec": {"replicas": 2}}`, "scale")
	w.statefulSet().eventually("status.readyReplicas", "2")
	pods := w.pods()

	next := w.release("2", statefulSet("", "{name: data, labels: {chart: two}}", "1Gi"))
	ctx, kill := context.WithCancel(t.Context())
	_, err := w.engine.Apply(ctx, w.plan(next), engine.ApplyOptions{Report: func(event progress.Event) {
		if event.Action == string(plan.Delete) {
			kill()
		}
	}})
	w.says(err, "canceled")
	w.statefulSet().eventuallyGone()
	w.refused(w.planUninstall(w.id()), plan.NotRemoved, "no owner")
	w.install(next)
	w.statefulSet().want("spec.replicas", "2")
	w.wantPods(pods)
	if r := must(w.engine.Record(t.Context(), w.id()))(t); len(r.Replaced) > 0 {
		t.Errorf("the record still has %v", r.Replaced)
	}
}

func TestANewSelectorRollsAStatefulSet(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", statefulSet("", "{name: data}", "1Gi")))
	w.install(w.release("2", strings.ReplaceAll(statefulSet("", "{name: data}", "1Gi"), "{app: db}", "{app: db, tier: data}")))
	w.at("/v1/pods", "db-0").want("metadata.labels.tier", "data")

	w.install(w.release("3", strings.NewReplacer("{app: db}", "{app: db, tier: data}", "serviceName: db", "serviceName: peers").Replace(statefulSet("", "{name: data}", "1Gi"))))
	w.at("/v1/pods", "db-0").eventually("spec.subdomain", "peers")
}

func TestClaimsThatCannotFollowTheirTemplateBlock(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", statefulSet("", "{name: data}", "1Gi")))
	w.refused(w.plan(w.release("2", statefulSet("", "{name: data}", "5Gi"))), plan.ClaimTemplateChanged, "data-db-0 cannot grow to 5Gi")
	w.refused(w.plan(w.release("2", strings.Replace(statefulSet("", "{name: data}", "1Gi"), "ClassName: $NS", "ClassName: fast", 1))), plan.ClaimTemplateChanged, "storageClassName")
	renamed := w.release("2", statefulSet("", "{name: files}", "1Gi"))
	w.refused(w.plan(renamed), plan.ClaimTemplateChanged, "empty volumes")
	w.install(renamed, allow(plan.ClaimTemplateChanged))
	w.claim("data-db-0").want("metadata.deletionTimestamp", "<nil>")
	w.claim("files-db-0").eventually("metadata.name", "files-db-0")
}

func TestOnlyWhatHoldsNothingIsReplacedUnasked(t *testing.T) {
	w := newWorld(t)
	binding := func(role string) string {
		return fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: b},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %s}}`, role)
	}
	secret := func(kind string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: s}, type: " + kind + "}"
	}
	service := func(spec string) string {
		return "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {" + spec + " ports: [{port: 80}]}}"
	}
	w.install(w.release("1", binding("view"), job("seed", "job:1"), secret("Opaque"), service("clusterIP: None,"), deployment("web:1", "")))
	w.at("batch/v1/jobs", "seed").eventually("status.succeeded", "1")
	w.secret("s").patch("application", `{"stringData": {"master": "only-copy"}}`)

	harmless := w.release("2", binding("edit"), job("seed", "job:2"), secret("Opaque"), service("clusterIP: None,"), deployment("web:1", ""))
	w.wantRows(w.install(harmless), "replace RoleBinding", "replace Job")
	w.settled(harmless)

	drastic := w.release("3", binding("edit"), job("seed", "job:2"), secret("example.com/keys"), service(""), strings.ReplaceAll(deployment("web:1", ""), "{app: web}", "{app: www}"))
	w.refused(w.plan(drastic), plan.ImmutableField, "Secret/$NS/s", "headless", "stops all its pods")
	w.install(drastic, allow(plan.ImmutableField))
	w.secret("s").want("data.master", "b25seS1jb3B5")
	if address := w.at("/v1/services", "web").field("spec.clusterIP"); address == "None" {
		t.Error("the Service is still headless")
	}
	w.settled(drastic)
}

func TestAChangeThatTheServerIgnoresIsReported(t *testing.T) {
	w := newWorld(t)
	w.crd().apply("someone", crd("", version("v1", true, "title"), version("v2", false, "title", "subtitle")))
	w.install(w.release("1", anchor))
	w.eventuallyServed(widget("v2", ""))
	change := w.install(w.release("2", anchor, widget("v2", "title: a, subtitle: b")))
	if got := fmt.Sprint(change.Findings); !change.Findings.Has(plan.ChangeIgnored) || !strings.Contains(got, "spec.subtitle") {
		t.Errorf("findings = %v", got)
	}
}

func TestAStatefulSetThatIsMadeAgainKeepsItsPullPolicyAndShowsWhatIsStored(t *testing.T) {
	w := newWorld(t)
	w.install(w.database("db:latest", ""))
	w.install(w.database("db:2", ""))
	pods := w.pods()
	next := w.database("db:2", "podManagementPolicy: Parallel, minReadySeconds: 0,")
	if diff := w.install(next).Plans[0].Changes[0].Diff; len(diff) != 1 || diff[0].Path != "spec.podManagementPolicy" {
		t.Errorf("the diff is %v", diff)
	}
	if now := w.pods(); !slices.Equal(now, pods) {
		t.Errorf("the pods %v became %v", pods, now)
	}
}
