package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
)

func (w *world) wantNotes(change *engine.Change, words ...string) {
	w.t.Helper()
	var notes []string
	for _, row := range change.Plans[0].Changes {
		notes = append(notes, row.Note)
	}
	for _, word := range words {
		if !strings.Contains(strings.Join(notes, "\n"), word) {
			w.t.Errorf("no row says %q: %q", word, notes)
		}
	}
}

func TestWhatKubernetesDeletesWithoutAnOwnerIsShown(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}", "{apiVersion: v1, kind: Service, metadata: {name: outside}, spec: {ports: [{port: 80}]}}"))
	w.at("/v1/endpoints", "outside").apply("kubectl", "{apiVersion: v1, kind: Endpoints, metadata: {name: outside}, subsets: [{addresses: [{ip: 10.9.9.9}], ports: [{port: 80}]}]}")
	w.secret("token").apply("kubectl", fmt.Sprintf(`{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: token,
  annotations: {kubernetes.io/service-account.name: robot, kubernetes.io/service-account.uid: %s}}}`, w.at("/v1/serviceaccounts", "robot").field("metadata.uid")))
	w.wantNotes(w.planUninstall(w.id()), "takes along Endpoints", "takes along Secret")
}

func TestAnotherInstallsObjectIsNotTakenAlong(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", configMap("c", "a: b")))
	other := w.release("1", deployment("one", ""))
	other.Name, other.Package = "other", "other"
	w.install(other)
	w.deployment().patch("operator", fmt.Sprintf(`{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "c", "uid": %q}]}}`, w.configMap("c").field("metadata.uid")))
	w.refused(w.planUninstall(w.id()), effect.DependentsLost, "Deployment")
}

func TestABoundVolumeIsNotPointedAtAnotherClaim(t *testing.T) {
	w := newWorld(t)
	at := func(claim string) *release.Release {
		return w.release("1", fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
  storageClassName: $NS, hostPath: {path: /data}, claimRef: {name: %s, namespace: $NS}}}`, claim),
			fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s},
  spec: {storageClassName: $NS, volumeName: $NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, claim))
	}
	w.install(at("old"))
	w.claim("old").eventually("status.phase", "Bound")
	w.refused(w.plan(at("new")), effect.VolumesLost, "claimRef")
}

func TestWhatOthersSetWhereTheSourceSetNothingOutlivesAChange(t *testing.T) {
	w := newWorld(t)
	at := func(version, verb, data string) *release.Release {
		return w.release(version, configMap("c", data), fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role,
  metadata: {name: reader, labels: {v: v%s}}, rules: [{apiGroups: [''], resources: [secrets], verbs: [%s]}]}`, version, verb))
	}
	role := w.at("rbac.authorization.k8s.io/v1/roles", "reader")
	role.namespace = w.ns
	w.install(at("1", "get", "a: b"))
	role.patch("kubectl-edit", `{"rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"], "resourceNames": ["only"]}]}`)
	w.configMap("c").patch("kubectl-edit", `{"data": {"licence": "mine"}}`)
	change := w.install(at("2", "get", "a: b, licence: trial"))
	if w.wantNotes(change, "overwrites edits to data.licence"); !change.Findings.Has(plan.ValueReplaced) {
		t.Errorf("the licence was not saved: %v", change.Findings)
	}
	if rules := role.field("rules"); !strings.Contains(rules, "only") {
		t.Errorf("the role was widened to %s", rules)
	}
	w.settled(at("2", "get", "a: b, licence: trial"))
	w.wantNotes(w.plan(at("3", "list", "a: b, licence: trial")), "overwrites edits to rules")
}

func TestALabelAddedToASelectorOutlivesAChangeBesideIt(t *testing.T) {
	w := newWorld(t)
	at := func(port int) *release.Release {
		return w.release("1", fmt.Sprintf(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: in},
  spec: {podSelector: {matchLabels: {app: web}}, ingress: [{ports: [{port: %d}]}]}}`, port))
	}
	policy := w.at("networking.k8s.io/v1/networkpolicies", "in")
	policy.namespace = w.ns
	w.install(at(80))
	policy.patch("kubectl-edit", `{"spec": {"podSelector": {"matchLabels": {"colour": "blue"}}}}`)
	w.install(at(81))
	policy.want("spec.podSelector.matchLabels.colour", "blue")
	w.settled(at(81))
}

func TestAReplacedDeploymentKeepsReplicasThatLeftTheSource(t *testing.T) {
	w := newWorld(t)
	at := func(app, replicas string) *release.Release {
		return w.release("1", fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {%s selector: {matchLabels: {app: %s}},
  template: {metadata: {labels: {app: %[2]s}}, spec: {containers: [{name: main, image: example.com/web}]}}}}`, replicas, app))
	}
	w.install(at("old", "replicas: 3,"))
	w.install(at("new", ""), allow(plan.ImmutableField))
	w.deployment().want("spec.replicas", "3")
}

func TestWhatAPlanKeepsIsNotTakenAlong(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", configMap("owner", "a: b"), secret("s", "a: b")))
	w.secret("s").patch("operator", fmt.Sprintf(`{"stringData": {"mine": "x"}, "metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": %q}]}}`,
		w.configMap("owner").field("metadata.uid")))
	w.refused(w.planUninstall(w.id()), effect.DependentsLost, "should stay")
}

func TestASelectorsKeysStayWhenTheSourceFirstSetsIt(t *testing.T) {
	w := newWorld(t)
	at := func(selector string) *release.Release {
		return w.release("1", "{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {"+selector+"ports: [{port: 80}]}}")
	}
	service := w.at("/v1/services", "s")
	w.install(at(""))
	service.patch("kubectl-edit", `{"spec": {"selector": {"track": "mine"}}}`)
	w.install(at("selector: {app: a}, "))
	service.want("spec.selector", "map[app:a track:mine]")
	w.settled(at("selector: {app: a}, "))
}

func TestASelectorsAddedKeyGoesWithItsPodsLabel(t *testing.T) {
	w := newWorld(t)
	at := func(version string) *release.Release {
		return w.release("1", "{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {selector: {app: web}, ports: [{port: 80}]}}",
			strings.Replace(deployment("web:"+version, ""), "{labels: {app: web}}", "{labels: {app: web, version: "+version+"}}", 1))
	}
	service := w.at("/v1/services", "s")
	w.install(at("v1"))
	service.patch("kubectl-edit", `{"spec": {"selector": {"version": "v1"}}}`)
	w.install(at("v1"))
	service.want("spec.selector", "map[app:web version:v1]")
	w.wantNotes(w.install(at("v2")), "spec.selector")
	service.want("spec.selector", "map[app:web]")
}

func TestFieldsThatAnUndoBroughtBackGoWithTheNextRevision(t *testing.T) {
	w := newWorld(t)
	at := func(image, args string) *release.Release {
		return w.release("1", strings.Replace(statefulSet("", "{name: data}", "1Gi"), `"db:1"`, image+args, 1), strings.Replace(deployment(image, ""), "env: [", strings.TrimPrefix(args+", env: [", ","), 1))
	}
	w.install(at("db:1", ", args: [--insecure]"))
	undo := `[{"op": "add", "path": "/spec/template/spec/containers/0/args", "value": ["--insecure"]}, {"op": "add", "path": "/spec/template/spec/containers/0/image", "value": "db:1"},
  {"op": "add", "path": "/metadata/annotations/davit.dev~1hash", "value": %q}]`
	first := release.MarkOf(w.deployment().get()).Hash
	w.install(at("db:2", ""))
	w.deployment().patch("kubectl", fmt.Sprintf(undo, first))
	w.statefulSet().patch("kubectl", fmt.Sprintf(undo, release.MarkOf(w.statefulSet().get()).Hash))
	w.install(at("db:3", ""))
	for _, workload := range []target{w.deployment(), w.statefulSet()} {
		if containers := workload.field("spec.template.spec.containers"); strings.Contains(containers, "insecure") {
			t.Errorf("%s has %s", workload.name, containers)
		}
	}
}

func TestAdoptionNamesWhatThePodsKeep(t *testing.T) {
	w := newWorld(t)
	must(w.admin.In(w.deployment().resource, w.ns).Create(t.Context(), w.objects(strings.Replace(deployment("web:1", ""), "env: [", "args: [--insecure], env: [", 1))[0], metav1.CreateOptions{}))(t)
	want := "keeps spec.template.spec.containers[web].args, which the source lacks"
	if found := w.install(w.release("1", deployment("web:1", "")), adopting).Plans[0].Findings; !slices.ContainsFunc(found, func(f finding.Finding) bool { return f.Cause == want }) {
		t.Errorf("got %v", found)
	}
}

func TestAPlanNamesAScaleToZeroThatItUndoes(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", deployment("web:1", "replicas: 2,")))
	w.deployment().patch("kubectl", `{"spec": {"replicas": 0}}`, "scale")
	w.wantNotes(w.plan(w.release("2", deployment("web:2", "replicas: 2,"))), "overwrites edits to spec.replicas")
}

func TestASecretThatTheSourceStillRefersToIsNotPruned(t *testing.T) {
	w := newWorld(t)
	reader := strings.Replace(deployment("web:1", ""), "env: [", "envFrom: [{secretRef: {name: needed}}, {secretRef: {name: extra, optional: true}}], env: [", 1)
	w.install(w.release("1", reader, secret("needed", "a: b"), secret("extra", "a: b")))
	w.wantNotes(w.install(w.release("2", reader)), "still refers to it")
	w.secret("needed").want("kind", "Secret")
	w.secret("extra").wantGone()
}

func TestWhatSomeoneDoesDuringAWaitFailsTheRun(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", deployment("web:1", ""), configMap("needed", "a: b"), configMap("going", "a: b")))
	change := w.plan(w.release("2", deployment("web:2", "minReadySeconds: 500,"), configMap("needed", "a: b")))
	var once sync.Once
	var edits sync.WaitGroup
	_, err := w.engine.Apply(t.Context(), change, engine.ApplyOptions{Timeout: time.Minute, RollbackOnFailure: true, Report: func(event progress.Event) {
		if event.Kind == progress.Waiting {
			once.Do(func() {
				edits.Go(func() {
					w.configMap("needed").delete()
					w.configMap("going").patch("kubectl-edit", `{"data": {"mine": "x"}}`)
					w.deployment().patch("kubectl-edit", `{"spec": {"minReadySeconds": 0}}`)
				})
			})
		}
	}})
	edits.Wait()
	w.says(err, "ConfigMap/$NS/needed", "deleted it", "spec.minReadySeconds")
	w.wantHistory("1 install 1 superseded", "2 upgrade 2 deployed")
	saved := must(w.admin.Typed.CoreV1().ConfigMaps(w.ns).List(t.Context(), metav1.ListOptions{}))(t)
	if !slices.ContainsFunc(saved.Items, func(copied corev1.ConfigMap) bool { return copied.Data["mine"] == "x" }) {
		t.Error("the key that was added to the pruned ConfigMap is lost")
	}
}

func TestAPersonsKeyIsSavedWhenTheSourceHadRepeatedItAndDropsIt(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", secret("s", "a: b")))
	w.secret("s").patch("kubectl-patch", `{"stringData": {"mine": "x"}}`)
	w.install(w.release("2", secret("s", "a: b, mine: x")))
	change := w.apply(w.planRollback())
	w.wantNotes(change, "removes data.mine")
	if len(change.Findings) != 1 {
		t.Fatalf("findings = %v", change.Findings)
	}
	words := strings.Fields(change.Findings[0].Cause)
	w.secret(words[len(words)-1]).want("data.mine", "eA==")
}

func TestWhatHeldBackPodsReadIsNotPruned(t *testing.T) {
	w := newWorld(t)
	at := func(name string) *release.Release {
		set := statefulSet("updateStrategy: {type: OnDelete},", "{name: data}", "1Gi")
		return w.release("1", configMap(name, "a: b"), strings.Replace(set, `"db:1"`, `"db:1", envFrom: [{configMapRef: {name: `+name+`}}]`, 1))
	}
	w.install(at("old"))
	w.install(at("new"))
	w.configMap("old").want("data.a", "b")
}

func TestACRDWithAnEmptyPropertyGetsTheServersReason(t *testing.T) {
	w := newWorld(t)
	valid := crd("", version("v1", true, "size"))
	w.install(w.release("1", valid))
	w.refused(w.plan(w.release("2", strings.Replace(valid, "size: {", "empty: null, size: {", 1))), plan.Rejected, "empty")
}

func TestNothingIsMadeThatTheClusterWouldCollect(t *testing.T) {
	w := newWorld(t)
	exported := w.release("1", `{apiVersion: v1, kind: ConfigMap, metadata: {name: c, ownerReferences: [{apiVersion: v1, kind: Secret, name: gone, uid: 5e0c7f6e}]}}`)
	w.install(exported)
	w.configMap("c").want("metadata.ownerReferences", "<nil>")
	w.settled(exported)

	token := `{apiVersion: v1, kind: Secret, metadata: {name: token, annotations: {kubernetes.io/service-account.name: bot}}, type: kubernetes.io/service-account-token}`
	w.refused(w.plan(w.release("2", configMap("c", ""), token)), plan.ObjectMalformed, "bot")
	w.install(w.release("2", configMap("c", ""), token, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: bot}}"))
	w.install(w.release("3", token))
	w.at("/v1/serviceaccounts", "bot").want("kind", "ServiceAccount")
}

func TestAPlanNamesTheEndpointsThatANewSelectorOverwrites(t *testing.T) {
	w := newWorld(t)
	at := func(selector string) *release.Release {
		return w.release("1", "{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {"+selector+"ports: [{port: 80}]}}")
	}
	w.install(at(""))
	w.at("/v1/endpoints", "s").apply("admin", "{apiVersion: v1, kind: Endpoints, metadata: {name: s}, subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]}")
	w.wantNotes(w.plan(at("selector: {app: a}, ")), "takes along Endpoints")
}

func TestAReplacementNamesTheEditsThatItOverwrites(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", statefulSet("", "{name: data}", "1Gi")))
	w.statefulSet().patch("kubectl-set", `[{"op": "add", "path": "/spec/template/spec/containers/0/image", "value": "db:hotfix"}]`)
	w.wantNotes(w.plan(w.release("2", statefulSet("podManagementPolicy: Parallel,", "{name: data}", "1Gi"))), "overwrites edits to spec.template.spec.containers[db].image")
}

func TestAFalseOrEmptyValueThatSomeoneRemovedIsPutBack(t *testing.T) {
	w := newWorld(t)
	rel := w.release("1", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}, automountServiceAccountToken: false}",
		"{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: p}, spec: {podSelector: {}, ingress: [{from: [{podSelector: {}}]}]}}",
		strings.Replace(deployment("web:1", "paused: false, minReadySeconds: 0,"), "containers: [", "hostNetwork: false, volumes: [], containers: [", 1))
	w.install(rel)
	account, policy := w.at("/v1/serviceaccounts", "a"), w.at("networking.k8s.io/v1/networkpolicies", "p")
	policy.namespace = w.ns
	account.patch("kubectl-edit", `{"automountServiceAccountToken": null}`)
	policy.patch("kubectl-edit", `{"spec": {"ingress": [{"from": [{"namespaceSelector": {}}]}]}}`)
	w.deployment().patch("kubectl-edit", `{"metadata": {"labels": {"mine": "x"}}}`)
	w.wantRows(w.install(rel), "update ServiceAccount", "update NetworkPolicy")
	account.want("automountServiceAccountToken", "false")
	policy.want("spec.ingress", "[map[from:[map[podSelector:map[]]]]]")
	w.settled(rel)
}

func TestAnEditIsPutBackWhereAnEarlierInstallerHadTheDefaults(t *testing.T) {
	w := newWorld(t)
	manifest := strings.Replace(deployment("web:1", ""), "value: fast", "valueFrom: {fieldRef: {fieldPath: status.podIP}}", 1)
	must(w.admin.In(w.deployment().resource, w.ns).Create(t.Context(), w.objects(manifest)[0], metav1.CreateOptions{FieldManager: "helm"}))(t)
	rel := w.release("1", manifest)
	rel.Components[0].Inherited = w.objects(manifest)
	if found := w.install(rel, adopting).Findings; len(found) > 0 {
		t.Errorf("got %v", found)
	}
	w.deployment().patch("kubectl-edit", `[{"op": "add", "path": "/spec/template/spec/containers/0/env/0/valueFrom/fieldRef/fieldPath", "value": "status.hostIP"}]`)
	if w.install(rel); !strings.Contains(w.deployment().field("spec.template.spec.containers"), "status.podIP") {
		t.Error("the edit stayed")
	}
}

func TestAVolumeThatSomeoneRetainsStaysSo(t *testing.T) {
	w := newWorld(t)
	rel := w.release("1", `{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS},
  spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], storageClassName: $NS, persistentVolumeReclaimPolicy: Delete, nfs: {server: nfs.invalid, path: /}}}`)
	w.install(rel)
	volume := w.at("/v1/persistentvolumes", "$NS")
	volume.namespace = ""
	volume.patch("kubectl-patch", `{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}`)
	w.install(rel)
	volume.want("spec.persistentVolumeReclaimPolicy", "Retain")
}

func TestANewStatefulSetDoesNotScaleDownOrphansWithTheirClaims(t *testing.T) {
	w := newWorld(t)
	at := func(replicas int) *release.Release {
		return w.release("1", statefulSet(fmt.Sprintf("replicas: %d, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete},", replicas), "{name: data}", "1Gi"))
	}
	w.install(at(2))
	w.check(w.admin.Typed.AppsV1().StatefulSets(w.ns).Delete(t.Context(), "db", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	w.statefulSet().eventuallyGone()
	w.refused(w.plan(at(1)), effect.VolumesLost, "data-db-1")
	w.install(at(2))
}

func TestAPausedDeploymentThatIsReplacedStartsItsPods(t *testing.T) {
	w := newWorld(t)
	at := func(app string) *release.Release {
		return w.release("1", fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {selector: {matchLabels: {app: %s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: c, image: "x:1"}]}}}}`, app))
	}
	deployment := w.at("apps/v1/deployments", "a")
	w.install(at("a"))
	deployment.patch("kubectl-rollout", `{"spec": {"paused": true}}`)
	w.install(at("b"), allow(plan.ImmutableField))
	deployment.want("status.readyReplicas", "1")
}

func TestAStatefulSetIsNotMadeAgainAcrossItsPartition(t *testing.T) {
	w := newWorld(t)
	at := func(policy, image string) *release.Release {
		set := statefulSet("replicas: 2, updateStrategy: {rollingUpdate: {partition: 1}}, podManagementPolicy: "+policy+",", "{name: data}", "1Gi")
		return w.release("1", strings.Replace(set, "db:1", image, 1))
	}
	w.install(at("OrderedReady", "db:1"))
	w.refused(w.plan(at("Parallel", "db:2")), plan.ImmutableField, "partition")
	w.install(at("Parallel", "db:1"))
}

func TestACRDIsNotDeletedUnderAnotherInstallsObject(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", crd("", version("v1", true, "size"))))
	other := w.release("1", widget("v1", "size: big"))
	other.Name, other.Package = "other", "other"
	w.install(other)
	w.refused(w.planUninstall(w.id(), plan.Options{DeleteCRDs: true, Backup: t.TempDir() + "/backup"}), plan.StillNeeded, "other")
}

func TestAPlanNamesWhatGoesAlongOfAnyKindAnywhere(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", configMap("c", "a: b"), "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}"))
	owned := func(apiVersion, kind, name, uid string) string {
		return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s}]", apiVersion, kind, name, uid)
	}
	role := must(w.admin.Typed.RbacV1().ClusterRoles().Get(t.Context(), w.ns, metav1.GetOptions{}))(t)
	w.at("/v1/services", "front").apply("operator", "{apiVersion: v1, kind: Service, metadata: {name: front, "+
		owned("rbac.authorization.k8s.io/v1", "ClusterRole", w.ns, string(role.UID))+"}, spec: {ports: [{port: 80}]}}")
	w.at("/v1/pods", "worker").apply("operator", "{apiVersion: v1, kind: Pod, metadata: {name: worker, "+
		owned("v1", "ConfigMap", "c", w.configMap("c").field("metadata.uid"))+"}, spec: {containers: [{name: c, image: worker}]}}")
	w.wantNotes(w.planUninstall(w.id()), "takes along Service", "stops 1 pod; takes along Pod")
}

func TestANewWorkloadDoesNotTakeOthersPodsUnasked(t *testing.T) {
	w := newWorld(t)
	orphan := func(name string) {
		w.at("apps/v1/replicasets", name).apply("kubectl", `{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: `+name+`, labels: {app: web, pod-template-hash: abc}},
  spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: old}]}}}}`)
	}
	rel := w.release("1", deployment("web:1", ""))
	orphan("web-abc")
	if change := w.plan(rel); change.Findings.Err() != nil {
		t.Errorf("what its former self left is refused: %v", change.Findings)
	}
	orphan("legacy")
	w.refused(w.plan(rel), plan.NotAdopted, "ReplicaSet legacy")
	w.wantNotes(w.install(rel, adopting), "takes over ReplicaSet legacy")
}

func TestAWorkloadWithNoReplicasKeepsItsOrphansRunning(t *testing.T) {
	w := newWorld(t)
	rel := w.release("1", deployment("web:1", ""), statefulSet("", "{name: data}", "1Gi"))
	w.install(rel)
	for _, workload := range []target{w.deployment(), w.statefulSet()} {
		workload.patch("kubectl", `{"spec": {"replicas": 3}}`, "scale")
		workload.eventually("status.readyReplicas", "3")
		if err := w.admin.In(workload.resource, w.ns).Delete(t.Context(), workload.name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}); err != nil {
			t.Fatal(err)
		}
		workload.eventuallyGone()
	}
	pods := w.pods()
	w.wantNotes(w.plan(w.release("2", deployment("web:1", "replicas: 1,"))), "stops 2 pods")
	w.wantNotes(w.install(rel), "keeps 3 replicas")
	if w.settled(rel); !slices.Equal(w.pods(), pods) {
		t.Errorf("the pods %v became %v", pods, w.pods())
	}
}

func TestAnExportedVolumeBindsToItsNewClaim(t *testing.T) {
	w := newWorld(t)
	rel := w.release("1", `{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
  storageClassName: $NS, hostPath: {path: /data}, claimRef: {name: data, namespace: $NS, uid: gone, resourceVersion: "7"}}}`,
		`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, annotations: {pv.kubernetes.io/bind-completed: "yes"}},
  spec: {storageClassName: $NS, volumeName: $NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	w.install(rel)
	w.claim("data").eventually("status.phase", "Bound")
	w.settled(rel)
}

func TestALimitOnAJobIsJudgedByWhatItEnds(t *testing.T) {
	w := newWorld(t)
	with := func(spec string) *release.Release {
		return w.release("1", `{apiVersion: batch/v1, kind: Job, metadata: {name: load}, spec: {`+spec+`
  template: {spec: {restartPolicy: Never, containers: [{name: c, image: load}]}}}}`)
	}
	w.install(with(""))
	w.wantNotes(w.plan(with("activeDeadlineSeconds: 5,")), "stops its pods once it has run for 5 s")
	w.claim("loaded").apply("operator", claim("loaded", w.at("batch/v1/jobs", "load")))
	w.refused(w.plan(with("ttlSecondsAfterFinished: 0,")), effect.VolumesLost, "time to live")
}

func TestAKeptWorkloadKeepsWhatItReads(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", strings.Replace(deployment("web:1", ""), "env: [", "envFrom: [{secretRef: {name: needed}}], env: [", 1), secret("needed", "a: b")))
	w.deployment().patch("admin", `{"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}`)
	w.apply(w.planUninstall(w.id()))
	w.secret("needed").want("kind", "Secret")
}

func TestAPlanCountsThePodsThatAnAutoscalersMaximumStops(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", deployment("web:1", "replicas: 4,")))
	w.wantNotes(w.plan(w.release("2", deployment("web:1", "replicas: 4,"), `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
  spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`)), "stops 2 pods")
}

func TestAMisspeltFieldIsRefusedAsThatWithNoValueQuoted(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", secret("s", "p: first-value")))
	w.secret("s").patch("kubectl", `{"stringData": {"other": "theirs"}, "metadata": {"annotations": {"note": "earlier-value"}}}`)
	change := w.plan(w.release("2", "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringdata: {p: next-value}}"))
	if w.refused(change, plan.Rejected, "stringdata"); strings.Contains(fmt.Sprint(change.Findings), "-value") {
		t.Errorf("got %v", change.Findings)
	}
}
