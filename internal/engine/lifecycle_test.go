package engine_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testkit"
)

func (w *world) wantHistory(want ...string) {
	w.t.Helper()
	var got []string
	for _, rev := range must(w.engine.Record(w.t.Context(), w.id()))(w.t).Revisions {
		got = append(got, fmt.Sprintf("%d %s %s %s", rev.Number, rev.Operation, rev.Info.Version, rev.Status))
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("history = %q, want %q", got, want)
	}
}

func (w *world) recordSecrets() int {
	w.t.Helper()
	count := 0
	for _, secret := range must(w.admin.Typed.CoreV1().Secrets(w.ns).List(w.t.Context(), metav1.ListOptions{}))(w.t).Items {
		if strings.HasPrefix(string(secret.Type), "davit.dev/") {
			count++
		}
	}
	return count
}

func TestInstallUpgradeRollBackUninstall(t *testing.T) {
	w := newWorld(t)
	widgets := crd("", version("v1", true, "size"))
	const claim = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
	first := w.release("1.0.0", deployment("web:1", ""), configMap("old", "a: b"), configMap("both", "a: b, dropped: x"), widgets, claim)
	w.wantRows(w.install(first), "create CustomResourceDefinition", "create ConfigMap", "create ConfigMap", "create PersistentVolumeClaim", "create Deployment")
	w.deployment().want("status.readyReplicas", "1")
	w.settled(first)
	w.widget("v1").apply("user", widget("v1", "size: large"))

	second := w.release("2.0.0", deployment("web:2", ""), configMap("both", "a: c"), widgets)
	upgrade := w.install(second)
	w.wantRows(upgrade, "update ConfigMap", "update Deployment", "delete ConfigMap", "keep PersistentVolumeClaim")
	if got, want := fmt.Sprint(upgrade.Plans[0].Changes[1].Diff), "[{spec.template.spec.containers[web].image web:1 web:2}]"; got != want {
		t.Errorf("diff = %s, want %s", got, want)
	}
	w.configMap("old").wantGone()
	w.configMap("both").want("data", "map[a:c]")
	w.settled(second)

	w.wantRows(w.apply(w.planRollback()), "create ConfigMap", "update ConfigMap", "adopt PersistentVolumeClaim", "update Deployment")
	w.configMap("both").want("data", "map[a:b dropped:x]")
	w.wantHistory("1 install 1.0.0 superseded", "2 upgrade 2.0.0 superseded", "3 rollback 1.0.0 deployed")
	w.settled(first)

	w.wantRows(w.apply(w.planUninstall(w.id())), "delete Deployment", "delete ConfigMap", "delete ConfigMap", "keep PersistentVolumeClaim", "keep CustomResourceDefinition")
	w.deployment().wantGone()
	w.widget("v1").want("spec.size", "large")
	if n := w.recordSecrets(); n != 0 {
		t.Errorf("%d record Secrets are left", n)
	}
	if _, err := w.engine.PlanUninstall(t.Context(), engine.Request{}, w.id()); !errors.Is(err, engine.ErrNotInstalled) {
		t.Errorf("a second uninstall: %v", err)
	}

	w.install(second)
	w.widget("v1").want("spec.size", "large")
	if mark := release.MarkOf(w.crd().get()); !mark.OwnedBy(w.id()) || mark.LeftBy != "" {
		t.Errorf("the CRD's mark after a reinstall = %+v", mark)
	}
	w.settled(second)
}

func TestRecordKeepsTenRevisions(t *testing.T) {
	w := newWorld(t)
	for i := range 12 {
		w.install(w.release(fmt.Sprint(i), configMap("c", fmt.Sprintf("round: x%d", i))))
	}
	revisions := must(w.engine.Record(t.Context(), w.id()))(t).Revisions
	if len(revisions) != 10 || revisions[0].Number != 3 || w.recordSecrets() != 11 {
		t.Errorf("%d revisions from number %d in %d Secrets, want 10 from 3 in 11", len(revisions), revisions[0].Number, w.recordSecrets())
	}
}

func TestLargeCRDsThatCompressPoorly(t *testing.T) {
	w := newWorld(t)
	large := func(v string) *release.Release {
		var crds []string
		for i := range 8 {
			var noise strings.Builder
			for noise.Len() < 700<<10 {
				noise.WriteString(rand.Text())
			}
			crds = append(crds, fmt.Sprintf(`{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "k%ds.$NS.test"},
  "spec": {"group": "$NS.test", "scope": "Namespaced", "names": {"kind": "K%d", "plural": "k%ds"}, "versions": [{"name": "v1", "served": true, "storage": true,
  "schema": {"openAPIV3Schema": {"type": "object", "description": "%s %s"}}}]}}`, i, i, i, v, &noise))
		}
		return w.release(v, crds...)
	}
	first := large("1.0.0")
	w.install(first)
	w.install(large("2.0.0"))
	w.apply(w.planRollback())
	if got := w.at("apiextensions.k8s.io/v1/customresourcedefinitions", "k7s.$NS.test").field("spec.versions"); !strings.Contains(got, "description:1.0.0 ") {
		t.Errorf("the CRD was not rolled back: %.100s", got)
	}
	if chunks := must(w.engine.Record(t.Context(), w.id()))(t).Latest().Body.Chunks; chunks < 4 {
		t.Errorf("the record has %d chunks; the test means to need several", chunks)
	}
	w.settled(first)
	w.apply(w.planUninstall(w.id(), plan.Options{DeleteCRDs: true}))
}

func TestLostRecordIsRebuiltFromMarks(t *testing.T) {
	w := newWorld(t)
	lose := func() {
		w.check(w.admin.Typed.CoreV1().Secrets(w.ns).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: record.HeadLabel}))
	}
	const service = `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}`
	w.install(w.release("1.0.0", deployment("web:1", ""), service, configMap("old", "a: b")))
	lose()
	change := w.install(w.release("2.0.0", deployment("web:1", ""), service))
	w.wantRows(change, "delete ConfigMap")
	if !change.Findings.Has(plan.RecordRebuilt) {
		t.Errorf("findings = %v", change.Findings)
	}
	w.wantRows(w.plan(w.release("3.0.0", deployment("web:1", ""))), "delete Service")
	lose()
	w.wantRows(w.apply(w.planUninstall(w.id())), "delete Deployment", "delete Service")
	if n := w.recordSecrets(); n != 0 {
		t.Errorf("%d record Secrets are left", n)
	}
}

// applyUntil applies a change, and cancels it with cause at the first event that matches.
func (w *world) applyUntil(change *engine.Change, cause error, options engine.ApplyOptions, matches func(progress.Event) bool) error {
	ctx, cancel := context.WithCancelCause(w.t.Context())
	defer cancel(nil)
	options.Timeout = testkit.Timeout
	options.Report = func(event progress.Event) {
		if matches(event) {
			cancel(cause)
		}
	}
	_, err := w.engine.Apply(ctx, change, options)
	return err
}

func TestAWaitSaysWhatIsPendingAndTheNextRunResumes(t *testing.T) {
	w := newWorld(t)
	w.cluster.NeedControllers(t)
	stuck := w.release("1.0.0", deployment("web:never-ready", ""))
	err := w.applyUntil(w.plan(stuck), engine.ErrTimeout, engine.ApplyOptions{}, func(e progress.Event) bool { return len(e.Details) > 0 })
	w.says(err, "timed out", "Deployment/$NS/web: 0 of 1 replicas ready", "pod web-")
	w.wantHistory("1 install 1.0.0 failed")
	if again := w.plan(stuck).Plans[0]; !again.Resumes || again.Revision != 1 {
		t.Errorf("the next plan resumes: %t, revision %d", again.Resumes, again.Revision)
	}
	w.install(w.release("1.0.1", deployment("web:1", "")))
	w.wantHistory("1 install 1.0.0 failed", "2 install 1.0.1 deployed")
}

func job(name, image string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {backoffLimit: 0,
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: %q}]}}}}`, name, image)
}

func TestAFailedJobIsRunAgain(t *testing.T) {
	w := newWorld(t)
	failing := w.release("1", job("seed", "job:always-fails"))
	failing.Components[0].Readiness = []release.ReadinessRule{{
		Group: "batch", Kind: "Job", Ready: "status.succeeded > 0", Failed: "status.conditions.exists(c, c.type == 'Failed')",
	}}
	_, err := w.engine.Apply(t.Context(), w.plan(failing), engine.ApplyOptions{Timeout: testkit.Timeout})
	w.says(err, "Job/$NS/seed", "Failed")
	w.wantHistory("1 install 1 failed")
	w.wantRows(w.plan(failing), "replace Job")

	suspended := strings.Replace(job("later", "job:1"), "backoffLimit: 0", "suspend: true", 1)
	fixed := w.release("2", job("seed", "job:1"), suspended, job("endless", "job:never-ready"))
	w.install(fixed)
	w.at("batch/v1/jobs", "seed").eventually("status.succeeded", "1")
	w.settled(fixed)
}

func (w *world) hook(document string, event release.HookEvent, weight int, deletion ...release.HookDeletion) release.Hook {
	return release.Hook{Manifest: w.objects(document)[0], Events: []release.HookEvent{event}, Weight: weight, Delete: deletion}
}

// writesSince lists the engine's writes to objects other than its record and lock.
func (w *world) writesSince(before int) []string {
	var writes []string
	for _, r := range w.cluster.Writes(w.t)[before:] {
		write := r.Verb + " " + r.Name
		// A conflict repeats a write.
		if r.Resource != "secrets" && r.Resource != "leases" && (len(writes) == 0 || writes[len(writes)-1] != write) {
			writes = append(writes, write)
		}
	}
	return writes
}

func TestHooks(t *testing.T) {
	w := newWorld(t)
	rel := w.release("1.0.0", configMap("main", "a: b"))
	rel.Components[0].Hooks = []release.Hook{
		w.hook(job("prepare", "job:1"), release.PreInstall, 5, release.OnSuccess),
		w.hook(configMap("settings", "a: b"), release.PreInstall, -1),
		w.hook(job("announce", "job:1"), release.PostInstall, 0),
		w.hook(job("upgrade", "job:1"), release.PreUpgrade, 0),
		w.hook(job("drain", "job:1"), release.PreDelete, 0),
	}
	w.install(rel)
	if got, want := w.writesSince(0), []string{"patch settings", "patch prepare", "delete prepare", "patch main", "patch announce"}; !slices.Equal(got, want) {
		t.Errorf("writes = %q, want %q", got, want)
	}
	w.settled(rel)

	before := len(w.cluster.Writes(t))
	w.apply(w.planUninstall(w.id()))
	if got := w.writesSince(before); got[0] != "patch drain" || !slices.Contains(got, "delete main") {
		t.Errorf("writes = %q, want the hook before the deletion", got)
	}
}

func TestAHookCannotHoldAnUninstallForEver(t *testing.T) {
	w := newWorld(t)
	rel := w.release("1", configMap("main", "a: b"))
	rel.Components[0].Hooks = []release.Hook{w.hook(job("drain", "job:always-fails"), release.PreDelete, 0)}
	w.install(rel)
	_, err := w.engine.Apply(t.Context(), w.planUninstall(w.id()), engine.ApplyOptions{Timeout: testkit.Timeout})
	w.says(err, "Job/$NS/drain")
	w.apply(w.planUninstall(w.id(), plan.Options{NoHooks: true}))
	w.configMap("main").wantGone()

	rel.Namespace += "-doomed"
	rel.Namespaces = []release.Namespace{{Name: rel.Namespace}}
	w.install(rel)
	w.check(w.admin.Typed.CoreV1().Namespaces().Delete(t.Context(), rel.Namespace, metav1.DeleteOptions{}))
	if change := w.apply(w.planUninstall(rel.ID)); !change.Findings.Has(plan.HookNamespaceGone) {
		t.Errorf("findings = %v", change.Findings)
	}
}

func TestRollbackOnFailure(t *testing.T) {
	w := newWorld(t)
	failing := func(v string, event release.HookEvent) *engine.Change {
		rel := w.release(v, configMap("main", "version: v"+v), configMap("extra", ""))
		rel.Components[0].Hooks = []release.Hook{w.hook(job("check", "job:always-fails"), event, 0, release.OnFailure)}
		return w.plan(rel)
	}
	options := engine.ApplyOptions{Timeout: testkit.Timeout, RollbackOnFailure: true}
	_, err := w.engine.Apply(t.Context(), failing("0", release.PostInstall), options)
	w.says(err, "Job/$NS/check", "was removed again")
	w.configMap("main").wantGone()

	w.install(w.release("1", configMap("main", "version: v1")))
	_, err = w.engine.Apply(t.Context(), failing("2", release.PostUpgrade), options)
	w.says(err, "Job/$NS/check", "was rolled back to revision 1")
	w.configMap("main").want("data.version", "v1")
	w.configMap("extra").wantGone()
	w.at("batch/v1/jobs", "check").wantGone()
	w.wantHistory("1 install 1 superseded", "2 upgrade 2 failed", "3 rollback 1 deployed")
}

func TestComponentsStartWhenTheirParentsAreReady(t *testing.T) {
	w := newWorld(t)
	rel := w.release("1.0.0")
	objects := func(documents ...string) []release.Object { return release.ObjectsOf(w.objects(documents...)...) }
	rel.Components = []release.Component{
		{Name: "child", DependsOn: []string{"disabled"}, Objects: objects(configMap("child", ""))},
		{Name: "disabled", DependsOn: []string{"parent"}},
		{Name: "parent", Objects: objects(configMap("parent", "")), Readiness: []release.ReadinessRule{{Kind: "ConfigMap", Ready: "data.state == 'up'"}}},
		{Name: "sibling", Objects: objects(configMap("sibling", ""))},
	}
	run := must(w.engine.Start(t.Context(), w.plan(rel).Plans[0], nil))(t)
	defer run.Close()
	if waits := must(run.Advance())(t); len(waits) != 1 || waits[0].Object.Name != "parent" {
		t.Fatalf("waits = %v, want the parent", waits)
	}
	w.configMap("sibling").want("kind", "ConfigMap")
	w.configMap("child").wantGone()

	w.configMap("parent").patch("controller", `{"data": {"state": "up"}}`)
	for len(must(run.Advance())(t)) > 0 {
		<-run.Wake()
	}
	w.configMap("child").want("kind", "ConfigMap")

	rel.Components[2].DependsOn = []string{"child"}
	w.refused(w.plan(rel), plan.ComponentCycle, "child → disabled → parent → child")
}

func TestOfTwoRunsOneWaits(t *testing.T) {
	w := newWorld(t)
	rel := w.release("1.0.0", configMap("main", "a: b"))
	first, second := w.plan(rel), w.plan(rel)
	run := must(w.engine.Start(t.Context(), first.Plans[0], nil))(t)

	locked, result := make(chan struct{}), make(chan error)
	go func() {
		_, err := w.engine.Apply(t.Context(), second, engine.ApplyOptions{Report: func(e progress.Event) {
			if e.Kind == progress.Locked {
				close(locked)
			}
		}})
		result <- err
	}()
	<-locked
	w.configMap("main").wantGone()
	must(run.Advance())(t)
	run.Close()
	if err := <-result; !errors.Is(err, engine.ErrStale) {
		t.Errorf("the second run: %v, want it to plan again", err)
	}
	w.settled(rel)
}

func TestDependencies(t *testing.T) {
	w := newWorld(t)
	base := w.release("1.0.0", crd("", version("v1", true, "size")), configMap("base", ""))
	base.Name, base.Package = "base", "base"
	app := w.release("1.0.0", widget("v1", "size: small"))
	app.DependsOn = []release.ID{base.ID}

	// The dependency's install is cut short. Installing the app alone finishes it.
	must(w.engine.Start(t.Context(), w.plan(base).Plans[0], nil))(t).Close()
	w.wantRows(w.install(app), "create CustomResourceDefinition", "create ConfigMap", "create Widget")
	w.refused(w.planUninstall(base.ID), plan.StillNeeded, "$NS/app depends on it")

	rival := w.release("1.0.0", configMap("fought-over", ""))
	other := w.release("1.0.0", configMap("fought-over", "by: other"))
	other.Name, other.Package = "other", "other"
	w.refused(must(w.engine.Plan(t.Context(), engine.Request{}, rival, other))(t), plan.OwnedByOther, "both app and other")
}
