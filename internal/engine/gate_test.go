package engine_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testkit"
)

// anchor is an object that every revision of a test keeps.
var anchor = configMap("anchor", "")

func (w *world) claim(name string) target  { return w.at("/v1/persistentvolumeclaims", name) }
func (w *world) secret(name string) target { return w.at("/v1/secrets", name) }

func (w *world) namespace(name string) target {
	t := w.at("/v1/namespaces", name)
	t.namespace = ""
	return t
}

func (t target) eventuallyGone() {
	t.w.t.Helper()
	testkit.Eventually(t.w.t, func() error {
		if t.get() != nil {
			return fmt.Errorf("%s %s is still there", t.resource.Resource, t.name)
		}
		return nil
	})
}

// ownerReferences spells a list of owners for a manifest.
func ownerReferences(owners ...target) string {
	var all []string
	for _, owner := range owners {
		u := owner.get()
		all = append(all, fmt.Sprintf("{apiVersion: %s, kind: %s, name: %s, uid: %s}", u.GetAPIVersion(), u.GetKind(), u.GetName(), u.GetUID()))
	}
	return "ownerReferences: [" + strings.Join(all, ", ") + "]"
}

func claim(name string, owners ...target) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, %s},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name, ownerReferences(owners...))
}

// eventuallyServed waits until a new engine finds the API of a document.
func (w *world) eventuallyServed(document string) {
	w.t.Helper()
	testkit.Eventually(w.t, func() error {
		w.engine = engine.New(must(kube.New(w.cluster.Config))(w.t), w.ns)
		return w.plan(w.release("1", anchor, document)).Findings.Err()
	})
}

// fails applies a plan that was sound when it was made, and is not any more.
func (w *world) fails(change *engine.Change, words ...string) {
	w.t.Helper()
	w.check(change.Findings.Err())
	_, err := w.engine.Apply(w.t.Context(), change, engine.ApplyOptions{Timeout: testkit.Timeout})
	w.says(err, append(words, "changed since the plan")...)
}

func TestVolumesAreGuardedThroughAChainOfOwners(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", anchor, configMap("owner", "")))
	w.configMap("between").apply("controller", "{apiVersion: v1, kind: ConfigMap, metadata: {name: between, "+ownerReferences(w.configMap("owner"))+"}}")
	w.claim("data").apply("controller", claim("data", w.configMap("between")))
	w.refused(w.plan(w.release("2", anchor)), effect.VolumesLost, "ConfigMap/$NS/owner", "$NS/data")
	w.refused(w.planUninstall(w.id(), allow(effect.VolumesLost)), finding.BackupRequired)

	// With a second owner that stays, the claim stays too.
	w.claim("data").apply("controller", claim("data", w.configMap("between"), w.configMap("anchor")))
	w.refused(w.planUninstall(w.id()), effect.VolumesLost)
	change := w.install(w.release("2", anchor))
	if note := change.Plans[0].Changes[0].Note; note != "takes along ConfigMap "+w.ns+"/between" {
		t.Errorf("note = %q", note)
	}
	w.configMap("between").eventuallyGone()
	w.claim("data").want("metadata.deletionTimestamp", "<nil>")
}

func TestAnOwnedNamespaceBlocksAPrune(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", anchor, "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}"))
	role := w.at("rbac.authorization.k8s.io/v1/clusterroles", "$NS")
	w.namespace("$NS-tenant").apply("controller", "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-tenant, "+ownerReferences(role)+"}}")
	w.refused(w.plan(w.release("2", anchor)), effect.DependentsLost, "Namespace $NS-tenant")

	// The remedy works.
	w.namespace("$NS-tenant").patch("kubectl-patch", `{"metadata": {"ownerReferences": null}}`)
	w.install(w.release("2", anchor))
	role.wantGone()
}

func TestTheGateRunsAgainJustBeforeTheWrite(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", anchor, configMap("owner", "")))
	prune := w.plan(w.release("2", anchor))
	w.claim("data").apply("controller", claim("data", w.configMap("owner")))
	w.fails(prune, "VolumesLost", "$NS/data")
	w.configMap("owner").want("metadata.name", "owner")
}

func TestAHookIsNotMadeAgainOverItsClaim(t *testing.T) {
	w := newWorld(t)
	at := func(version string) *release.Release {
		rel := w.release(version, anchor)
		rel.Components[0].Hooks = []release.Hook{w.hook(job("seed", "job:1"), release.PreInstall, 0), w.hook(configMap("state", "v: v"+version), release.PreInstall, 0)}
		for i := range rel.Components[0].Hooks {
			rel.Components[0].Hooks[i].Events = []release.HookEvent{release.PreInstall, release.PreUpgrade}
		}
		return rel
	}
	w.install(at("1"))
	w.configMap("state").patch("application", `{"data": {"cursor": "42"}}`)
	w.install(at("2"))
	w.configMap("state").want("data", "map[cursor:42 v:v2]")

	w.claim("data").apply("job", claim("data", w.at("batch/v1/jobs", "seed")))
	w.refused(w.plan(at("3")), effect.VolumesLost, "Job/$NS/seed")
}

func TestScalingDownKeepsClaims(t *testing.T) {
	w := newWorld(t)
	at := func(replicas int, whenScaled string) *release.Release {
		return w.release("1", statefulSet(fmt.Sprintf("replicas: %d, persistentVolumeClaimRetentionPolicy: {whenScaled: %s},", replicas, whenScaled), "{name: data}", "1Gi"))
	}
	w.install(at(1, "Delete"))
	w.install(at(2, "Delete"))
	w.refused(w.planRollback(), effect.VolumesLost, "scaling it down", "data-db-1")
	w.refused(w.plan(w.release("1", statefulSet("replicas: 2, ordinals: {start: 1}, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete},", "{name: data}", "1Gi"))),
		effect.VolumesLost, "data-db-0")

	if row := w.install(at(1, "Retain")).Plans[0].Changes[0]; row.Effect.Pods != 1 {
		t.Errorf("effect = %+v, want one pod", row.Effect)
	}
	w.at("/v1/pods", "db-1").eventuallyGone()
	w.claim("data-db-1").want("metadata.deletionTimestamp", "<nil>")
}

// tenant returns an engine that has only the rights that grant gives it.
func (w *world) tenant() *engine.Engine {
	return engine.New(must(kube.New(w.cluster.As(w.t, w.ns).Config))(w.t), w.ns)
}

func (w *world) grant(resources ...string) {
	role := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Name: strings.Join(resources, "-")}, Rules: []rbacv1.PolicyRule{{APIGroups: []string{"*"}, Resources: resources, Verbs: []string{"*"}}}}
	must(w.admin.Typed.RbacV1().Roles(w.ns).Create(w.t.Context(), role, metav1.CreateOptions{}))(w.t)
	must(w.admin.Typed.RbacV1().RoleBindings(w.ns).Create(w.t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name}, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: role.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: w.ns}},
	}, metav1.CreateOptions{}))(w.t)
}

func TestWhatCannotBeSeenIsNotTakenToBeSafe(t *testing.T) {
	w := newWorld(t)
	tenant := w.tenant()
	uninstallSays := func(words string) {
		t.Helper()
		testkit.Eventually(t, func() error {
			change, err := tenant.PlanUninstall(t.Context(), engine.Request{}, w.id())
			if err == nil && (!change.Findings.Blocking().Has(effect.EffectUnknown) || !strings.Contains(change.Findings.Err().Error(), words)) {
				err = fmt.Errorf("findings = %v, want %q", change.Findings, words)
			}
			return err
		})
	}
	// A ConfigMap would just stay, since the tenant cannot see who uses it.
	w.install(w.release("1", "{apiVersion: v1, kind: Service, metadata: {name: anchor}, spec: {clusterIP: None}}"))
	w.grant("secrets", "leases", "services")
	uninstallSays("PersistentVolumeClaim cannot be listed")

	inner := w.at("/v1/serviceaccounts", "inner")
	inner.apply("controller", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: inner, "+ownerReferences(w.at("/v1/services", "anchor"))+"}}")
	w.claim("data").apply("controller", claim("data", inner))
	w.grant("persistentvolumeclaims")
	uninstallSays("ServiceAccount/" + w.ns + "/inner, which cannot be read")
}

func TestABackupHoldsWhatGoesAlong(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", anchor, configMap("owner", "")))
	file := filepath.Join(t.TempDir(), "saved.jsonl")
	key := func(name string) {
		w.secret(name).apply("controller", "{apiVersion: v1, kind: Secret, metadata: {name: "+name+", "+ownerReferences(w.configMap("owner"))+"}, stringData: {key: "+name+"}}")
	}
	key("early")
	prune := w.plan(w.release("2", anchor), plan.Options{Backup: file})
	w.wantRows(prune, "backup ConfigMap", "backup Secret", "delete ConfigMap")
	key("late")
	w.apply(prune)
	for _, encoded := range []string{"ZWFybHk=", "bGF0ZQ=="} {
		if !strings.Contains(string(must(os.ReadFile(file))(t)), encoded) {
			t.Errorf("the backup lacks the value %s", encoded)
		}
	}
}

func TestAWriteThroughAnotherVersionErasesNothing(t *testing.T) {
	w := newWorld(t)
	w.crd().apply("someone", crd("", version("v1", true, "title", "body"), version("v2", false, "title")))
	w.eventuallyServed(widget("v2", ""))
	w.install(w.release("1", anchor, widget("v1", "title: a")))
	next := w.plan(w.release("2", anchor, widget("v2", "title: b")))
	w.widget("v1").patch("author", `{"spec": {"body": "precious"}}`)
	w.fails(next, "FieldLost")
	w.refused(w.plan(w.release("2", anchor, widget("v2", "title: b"))), effect.FieldLost, "spec.body")

	// Taking the mark off is a write too.
	w.widget("v1").patch("author", `{"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}`)
	w.apply(w.planUninstall(w.id()))
	w.widget("v1").want("spec", "map[body:precious title:a]")
}

func TestASourceCannotGiveAClaimAnOwner(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", anchor, claim("data")))
	w.refused(w.plan(w.release("2", anchor, claim("data", w.configMap("anchor")))), effect.VolumesLost, "ownerReferences")
}

func TestAnAutoscalersLimitIsAScaleDown(t *testing.T) {
	w := newWorld(t)
	at := func(most int, whenScaled string) *release.Release {
		return w.release("1", statefulSet("replicas: 2, persistentVolumeClaimRetentionPolicy: {whenScaled: "+whenScaled+"},", "{name: data}", "1Gi"),
			fmt.Sprintf(`{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: db},
  spec: {maxReplicas: %d, scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: db}}}`, most))
	}
	w.install(at(3, "Delete"))
	w.refused(w.plan(at(1, "Delete")), effect.VolumesLost, "data-db-1")
	w.install(at(1, "Retain"))
}

func TestAFieldChangesInACRDAndInItsOwnObjectAtOnce(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", crd("", version("v1", true, "size", "old")), widget("v1", "size: small, old: x")))
	next := w.release("2", crd("", strings.Replace(version("v1", true, "size", "new"), "size: {type: string}", "size: {type: integer}", 1)), widget("v1", "size: 3, new: x"))
	w.install(next)
	w.widget("v1").want("spec", "map[new:x size:3]")
	w.settled(next)

	w.widget("v1").patch("author", `{"spec": {"new": "mine"}}`)
	w.refused(w.plan(w.release("3", crd("", version("v1", true, "size")), widget("v1", "size: small"))), check.ValueDropped, "spec.new")
}

func TestAHiddenValueIsFoundAfterTheServerHasDroppedTheManagers(t *testing.T) {
	w := newWorld(t)
	defaulted := strings.Replace(version("v1", true, "title", "body", "tone"), "tone: {type: string", "tone: {default: plain, type: string", 1)
	w.crd().apply("someone", crd("", defaulted, version("v2", false, "title")))
	w.eventuallyServed(widget("v2", ""))
	w.install(w.release("1", anchor, widget("v2", "title: a")))
	w.widget("v1").patch("author", `{"spec": {"body": "precious"}, "metadata": {"managedFields": [{}]}}`)
	w.widget("v1").want("spec", "map[body:precious title:a tone:plain]")
	w.refused(w.plan(w.release("2", anchor, widget("v2", "title: b"))), effect.FieldLost, "erase spec.body, which")
	w.widget("v1").patch("author", `{"spec": {"body": null}}`)
	w.install(w.release("2", anchor, widget("v2", "title: b")))
}

func TestARunsOwnCRDErasesNothingInItsObjects(t *testing.T) {
	const keyed = "x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name],"
	v1 := func(list string) string {
		return strings.Replace(version("v1", true, "title", "body", "users"), "users: {type: string}",
			"users: {type: array, "+list+" items: {type: object, required: [name], properties: {name: {type: string}}}}", 1)
	}
	w := newWorld(t)
	w.install(w.release("1", crd("", v1(keyed)), widget("v1", "title: a, users: [{name: admin}]")))
	w.widget("v1").apply("team", widget("v1", "body: precious, users: [{name: bob}]"))
	w.refused(w.plan(w.release("2", crd("", v1(keyed), version("v2", false, "title")), widget("v2", "title: b"))), effect.FieldLost, "spec.body")

	w.fails(w.plan(w.release("2", crd("", v1("")), widget("v1", "title: b, users: [{name: admin}]"))), "FieldLost", "spec.users")
	w.widget("v1").want("spec.users", "[map[name:admin] map[name:bob]]")
}

func TestAnEditAfterThePlanIsNotOverwrittenUnseen(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", deployment("web:1", "replicas: 1,")))
	next := w.release("2", deployment("web:2", "replicas: 1,"))
	planned := w.plan(next)
	w.deployment().patch("kubectl", `{"spec": {"replicas": 3}}`, "scale")
	w.fails(planned, "ChangedMeanwhile", "spec.replicas")
	w.deployment().want("spec.replicas", "3")
	w.wantNotes(w.install(next), "overwrites edits to spec.replicas")
}
