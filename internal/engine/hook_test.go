package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testkit"
)

const account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: porter}}"

func (w *world) job(name string) target { return w.at("batch/v1/jobs", name) }
func (t target) uid() string            { return t.field("metadata.uid") }

// preHook runs before each install and upgrade.
func (w *world) preHook(document string, deletion ...release.HookDeletion) release.Hook {
	hook := w.hook(document, release.PreInstall, 0, deletion...)
	hook.Events = append(hook.Events, release.PreUpgrade)
	return hook
}

func (w *world) hooked(version string, hooks ...release.Hook) *release.Release {
	rel := w.release(version, anchor)
	rel.Components[0].Hooks = hooks
	return rel
}

func (w *world) hookFails(change *engine.Change, words ...string) {
	w.t.Helper()
	_, err := w.engine.Apply(w.t.Context(), change, engine.ApplyOptions{Timeout: testkit.Timeout})
	w.says(err, words...)
}

func kept(document string) string {
	return strings.Replace(document, "metadata: {", "metadata: {annotations: {helm.sh/resource-policy: keep}, ", 1)
}

func TestDeletePolicies(t *testing.T) {
	w := newWorld(t)
	at := func(version string) *release.Release {
		return w.hooked(version, w.preHook(job("default", "job:1")), w.preHook(kept(job("kept", "job:1")), release.BeforeCreation),
			w.preHook(kept(job("tidy", "job:1")), release.OnSuccess), w.preHook(job("once", "job:1"), release.OnFailure),
			w.preHook(job("changing", "job:"+version), release.OnFailure))
	}
	w.install(at("1"))
	before := map[string]string{}
	for _, name := range []string{"default", "kept", "once", "changing"} {
		before[name] = w.job(name).uid()
	}
	change := w.install(at("2"))
	for name, uid := range before {
		if again := w.job(name).uid() != uid; again != (name != "once") {
			t.Errorf("Job %s was made again: %t", name, again)
		}
	}
	w.job("tidy").wantGone()
	if len(change.Findings) != 1 || change.Findings[0].Code != plan.HookNotRun || !strings.HasSuffix(change.Findings[0].Object, "/once") {
		t.Errorf("findings = %v, want one about the Job that did not run", change.Findings)
	}
}

func TestWhatAFailedHookLeaves(t *testing.T) {
	w := newWorld(t)
	at := func(image string, deletion release.HookDeletion) *engine.Change {
		return w.plan(w.hooked("1", w.preHook(configMap("a-spent", ""), release.OnSuccess), w.preHook(configMap("b-stays", ""), release.OnFailure),
			w.preHook(job("check", image), deletion), w.preHook(configMap("d-later", ""))))
	}
	w.hookFails(at("job:always-fails", release.OnSuccess), "Job/$NS/check")
	w.configMap("a-spent").wantGone()
	w.configMap("b-stays").want("kind", "ConfigMap")
	w.configMap("d-later").wantGone()
	first := w.job("check").uid()

	// The policy lacks before-hook-creation, and yet nothing has to be deleted by hand.
	w.hookFails(at("job:always-fails", release.OnSuccess), "Job/$NS/check")
	if again := w.job("check").uid(); again == first || again == "gone" {
		t.Errorf("the failed Job was not run again: %s, then %s", first, again)
	}
	w.hookFails(at("job:always-fails", release.OnFailure), "Job/$NS/check")
	w.job("check").wantGone()
	w.apply(at("job:1", release.OnSuccess))
}

func TestAHookThatRunsNothingIsUpdatedInPlace(t *testing.T) {
	w := newWorld(t)
	w.crd().apply("operator", crd("", version("v1", true, "size")))
	w.crd().eventually("status.acceptedNames.kind", "Widget")
	w.widget("v1").apply("operator", widget("v1", ""))
	w.widget("v1").delete()
	frozen := func(v string) string {
		return strings.Replace(configMap("frozen", "v: v"+v), " data:", " immutable: true, data:", 1)
	}
	at := func(v string, deletion release.HookDeletion) *release.Release {
		return w.hooked(v, w.preHook(account), w.preHook(widget("v1", "size: v"+v)), w.preHook(configMap("state", "v: v"+v)), w.preHook(frozen(v), deletion))
	}
	w.install(at("1", release.BeforeCreation))
	staying := []target{w.at("/v1/serviceaccounts", "porter"), w.widget("v1"), w.configMap("state")}
	uids := func() []string { return []string{staying[0].uid(), staying[1].uid(), staying[2].uid()} }
	before := uids()
	w.configMap("frozen").patch("application", `{"metadata": {"labels": {"seen": "yes"}}}`)

	w.refused(w.plan(at("2", release.OnFailure)), plan.ImmutableField, "frozen")
	w.wantRows(w.install(at("2", release.BeforeCreation)), "hook ConfigMap", "hook Widget", "hook ConfigMap")
	if after := uids(); !slices.Equal(after, before) {
		t.Errorf("UIDs went from %v to %v", before, after)
	}
	w.widget("v1").want("spec.size", "v2")
	w.configMap("frozen").want("data.v", "v2")
	w.configMap("frozen").want("metadata.labels.seen", "yes")
}

func TestHookObjectsOutliveAnUninstall(t *testing.T) {
	w := newWorld(t)
	const webhook = "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS}}"
	rel := w.hooked("1", w.preHook(account), w.preHook(job("seed", "job:1")), w.preHook(webhook),
		w.hook(job("drain", "job:1"), release.PreDelete, 0), w.hook(job("sweep", "job:1"), release.PostDelete, 0),
		w.hook(job("tidy", "job:1"), release.PostDelete, 0, release.OnSuccess))
	var seeded, swept string
	for range 2 {
		if change := w.install(rel); len(change.Findings) > 0 || change.Plans[0].Operation != record.Install {
			t.Errorf("the run is an %s, with %v", change.Plans[0].Operation, change.Findings)
		}
		w.apply(w.planUninstall(w.id()))
		for _, left := range []target{w.at("/v1/serviceaccounts", "porter"), w.job("seed"), w.job("drain"), w.job("sweep")} {
			if live := left.get(); live == nil || len(release.MarkOf(live).Owners) > 0 {
				t.Errorf("%s is gone, or still the install's: %v", left.name, live)
			}
		}
		w.job("tidy").wantGone()
		w.at("admissionregistration.k8s.io/v1/validatingwebhookconfigurations", "$NS").wantGone()
		if w.job("seed").uid() == seeded || w.job("sweep").uid() == swept {
			t.Error("a Job that was left behind did not run again")
		}
		seeded, swept = w.job("seed").uid(), w.job("sweep").uid()
	}
}

func TestAFirstInstallMeetsTheHooksThatHelmLeft(t *testing.T) {
	w := newWorld(t)
	hook := strings.Replace(configMap("state", "a: b"), "metadata: {", "metadata: {annotations: {helm.sh/hook: pre-install}, ", 1)
	w.configMap("state").apply("helm", configMap("state", "cursor: '42'"))
	w.refused(w.plan(w.hooked("1", w.preHook(hook))), plan.NotAdopted, "state")
	w.configMap("state").patch("helm", `{"metadata": {"annotations": {"helm.sh/hook": "pre-install"}}}`)
	w.install(w.hooked("1", w.preHook(hook)))
	w.configMap("state").want("data", "map[a:b cursor:42]")
}

func TestBetweenHookAndObject(t *testing.T) {
	w := newWorld(t)
	moving, spent := configMap("moving", "a: b"), configMap("spent", "")
	w.install(w.hooked("1", w.preHook(moving)))
	uid := w.configMap("moving").uid()
	w.install(w.release("2", anchor, moving, spent))
	w.install(w.hooked("3", w.hook(moving, release.PreInstall, 0), w.hook(spent, release.PreDelete, 0, release.OnSuccess)))
	w.configMap("spent").wantGone()

	// Some charts have an object both ways, so that a pre-install Job can use it.
	both := w.release("4", anchor, moving)
	both.Components[0].Hooks = []release.Hook{w.preHook(moving, release.BeforeCreation, release.OnSuccess)}
	w.install(both)
	w.settled(both)
	w.configMap("moving").want("metadata.uid", uid)
	w.apply(w.planUninstall(w.id()))
	w.configMap("moving").wantGone()
}

// endPod does the kubelet's part for a never-ready pod that is still pending.
func (w *world) endPod(selector, status string) {
	w.t.Helper()
	testkit.Eventually(w.t, func() error {
		pods, err := w.admin.Typed.CoreV1().Pods(w.ns).List(w.t.Context(), metav1.ListOptions{LabelSelector: selector, FieldSelector: "status.phase=Pending"})
		if err != nil || len(pods.Items) == 0 {
			return fmt.Errorf("no pending pod with %s: %w", selector, err)
		}
		w.at("/v1/pods", pods.Items[0].Name).patch("kubelet", `{"status": `+status+`}`, "status")
		return nil
	})
}

const podReady = `{"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}`

// background installs while the test plays the kubelet. A third of its timeout is the longest that a hook is held back.
func (w *world) background(rel *release.Release) (held <-chan string, done <-chan error) {
	change, messages, ended := w.plan(rel), make(chan string, 1000), make(chan error, 1)
	go func() {
		_, err := w.engine.Apply(w.t.Context(), change, engine.ApplyOptions{Timeout: time.Minute, Report: func(event progress.Event) {
			if event.Kind == progress.Waiting && event.Object.Kind == "Job" {
				messages <- event.Message
			}
		}})
		close(messages)
		ended <- err
	}()
	return messages, ended
}

func (w *world) hear(messages <-chan string, words string) {
	w.t.Helper()
	for message := range messages {
		if strings.Contains(message, words) {
			return
		}
	}
	w.t.Fatalf("the run ended without saying %q", words)
}

func (w *world) withPostHook(image string) *release.Release {
	rel := w.release("1", deployment("web:never-ready", ""))
	rel.Components[0].Hooks = []release.Hook{w.hook(job("after", image), release.PostInstall, 0)}
	return rel
}

func TestAPostHookWaitsForItsWorkload(t *testing.T) {
	w := newWorld(t)
	messages, done := w.background(w.withPostHook("job:always-fails"))
	w.hear(messages, "starts once")
	w.job("after").wantGone()
	w.endPod("app=web", podReady)
	w.says(<-done, "Job/$NS/after", "backoff limit")
}

func TestAWorkloadWaitsForItsPostHook(t *testing.T) {
	w := newWorld(t)
	_, done := w.background(w.withPostHook("job:1"))
	w.job("after").eventually("status.succeeded", "1")
	w.endPod("app=web", podReady)
	w.check(<-done)
}

func TestAHookThatStartedTooEarlyRunsAgain(t *testing.T) {
	w := newWorld(t)
	messages, done := w.background(w.withPostHook("job:never-ready"))
	w.endPod("job-name=after", `{"phase": "Failed"}`)
	w.hear(messages, "runs again once")
	w.endPod("app=web", podReady)
	w.endPod("job-name=after", `{"phase": "Succeeded"}`)
	w.check(<-done)
}

func TestAHookThatPodsNameComesFirst(t *testing.T) {
	w := newWorld(t)
	rel := w.release("1", strings.Replace(deployment("web:1", ""), "nodeSelector:", "serviceAccountName: porter, nodeSelector:", 1))
	rel.Components[0].Hooks = []release.Hook{w.hook(job("after", "job:1"), release.PostInstall, 0), w.hook(account, release.PostInstall, 1)}
	w.install(rel)
	if got, want := w.writesSince(0), []string{"patch porter", "patch web", "patch after"}; !slices.Equal(got, want) {
		t.Errorf("writes = %q, want %q", got, want)
	}
}

func (w *world) planTests() (*engine.Change, error) {
	return w.engine.PlanTests(w.t.Context(), engine.Request{}, w.id(), plan.TestFilter{}, false)
}

func TestATestIsDeletedThroughTheGate(t *testing.T) {
	w := newWorld(t)
	rel := w.release("1", anchor)
	rel.Components[0].Tests = []release.Hook{w.hook(job("probe", "job:1"), release.Test, 0)}
	w.install(rel)
	w.apply(must(w.planTests())(t))
	w.settled(rel)
	w.claim("data").apply("job", claim("data", w.job("probe")))
	w.refused(must(w.planTests())(t), effect.VolumesLost, "Job/$NS/probe")
}

func TestRecordingTestsRunsNoHook(t *testing.T) {
	w := newWorld(t)
	rel := w.hooked("1", w.preHook(job("migrate", "job:1")))
	rel.Origin.Format = release.FormatChart
	w.install(rel)
	store := record.NewStore(w.admin, w.ns)
	old := must(store.Get(t.Context(), w.id()))(t)
	old.Latest().TestsRecorded = false
	w.check(store.Save(t.Context(), old))
	_, err := w.planTests()
	w.says(err, "davit upgrade app -n $NS")

	rel.Components[0].Tests = []release.Hook{w.hook(job("probe", "job:1"), release.Test, 0)}
	w.wantRows(w.install(rel))
	w.wantRows(w.apply(must(w.planTests())(t)), "hook Job")
}

func TestAChangeToAnInstallHooksObjectIsNotIgnoredSilently(t *testing.T) {
	w := newWorld(t)
	at := func(version, size string) *release.Release {
		return w.hooked(version, w.hook(configMap("settings", "size: "+size), release.PreInstall, 0), w.hook(secret("key", "a: b"), release.PreInstall, 0))
	}
	w.install(at("1", "small"))
	if found := w.install(at("2", "small")).Findings; len(found) > 0 {
		t.Errorf("with no change: %v", found)
	}
	if found := w.plan(at("3", "large")).Findings; len(found) != 1 || found[0].Code != plan.HookNotRun || !strings.Contains(found[0].Cause, "data.size") {
		t.Errorf("findings = %v", found)
	}
}
