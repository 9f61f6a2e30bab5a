package engine_test

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testkit"
)

// database takes further fields of its spec, each followed by a comma.
func (w *world) database(image, spec string) *release.Release {
	return w.release("1", strings.Replace(statefulSet(spec, "{name: data}", "1Gi"), "db:1", image, 1))
}

func (w *world) podOf(app string) target {
	pods := must(w.admin.Typed.CoreV1().Pods(w.ns).List(w.t.Context(), metav1.ListOptions{LabelSelector: "app=" + app}))(w.t)
	return w.at("/v1/pods", pods.Items[0].Name)
}

// deleteInUse leaves a claim as it is while a pod has it mounted.
func (t target) deleteInUse() {
	t.patch("admin", `{"metadata": {"finalizers": ["example.com/in-use"]}}`)
	t.delete()
}

func TestARolloutDoesNotFinishAClaimsDeletion(t *testing.T) {
	w := newWorld(t)
	w.install(w.database("db:1", ""))
	planned := w.plan(w.database("db:2", ""))
	w.claim("data-db-0").deleteInUse()
	w.settled(w.database("db:1", ""))
	w.refused(w.plan(w.database("db:2", "")), effect.Terminating, "data-db-0")
	if status := must(w.engine.Status(t.Context(), w.id()))(t); status.Ready() || !strings.Contains(status.Objects[0].Message, "data-db-0") {
		t.Errorf("the status is %+v", status.Objects[0])
	}
	if found := w.planUninstall(w.id()).Findings; !found.Has(effect.Terminating) || found.Err() != nil {
		t.Errorf("got %v", found)
	}
	w.fails(planned, "Terminating", "data-db-0")
}

func TestARolloutDoesNotTakeAPodsClaim(t *testing.T) {
	w := newWorld(t)
	at := func(image, spec string) *release.Release {
		return w.release("1", deployment(image, spec), strings.ReplaceAll(deployment(image, ""), "web", "other"))
	}
	w.install(at("web:1", ""))
	planned := w.plan(at("web:2", ""))
	w.claim("work").apply("controller", claim("work", w.podOf("web")))

	rollout := w.plan(at("web:2", ""))
	if w.refused(rollout, effect.VolumesLost, "rolling its pods", "$NS/work"); len(rollout.Findings.Blocking()) != 1 {
		t.Errorf("the other Deployment is refused too: %v", rollout.Findings)
	}
	w.refused(w.plan(at("web:1", "replicas: 0,")), effect.VolumesLost, "scaling it down", "$NS/work")
	w.refused(w.plan(w.release("1", strings.Replace(deployment("web:1", ""), "nodeSelector: {kubernetes.io/os: linux},", "", 1))), effect.VolumesLost, "$NS/work")
	w.check(w.plan(at("web:1", "replicas: 2,")).Findings.Err())
	w.fails(planned, "VolumesLost", "$NS/work")
	w.claim("work").want("metadata.name", "work")
}

func TestScalingDownMindsOnlyThePodsThatGo(t *testing.T) {
	w := newWorld(t)
	at := func(replicas int) *release.Release { return w.database("db:1", fmt.Sprintf("replicas: %d,", replicas)) }
	w.install(at(2))
	w.claim("work").apply("controller", claim("work", w.at("/v1/pods", "db-0")))
	w.claim("data-db-0").deleteInUse()
	w.check(w.plan(at(1)).Findings.Err())
	w.refused(w.plan(at(0)), effect.VolumesLost, "$NS/work")
}

func TestResumingARolloutIsOne(t *testing.T) {
	w := newWorld(t)
	w.install(w.database("db:1", ""))
	w.install(w.database("db:2", "updateStrategy: {rollingUpdate: {partition: 1}},"))
	w.claim("work").apply("controller", claim("work", w.at("/v1/pods", "db-0")))
	w.refused(w.plan(w.database("db:2", "updateStrategy: {rollingUpdate: {partition: 0}},")), effect.VolumesLost, "$NS/work")
}

func TestARolloutBlocksOnClaimsThatCannotBeSeen(t *testing.T) {
	w := newWorld(t)
	w.install(w.database("db:1", ""))
	tenant := w.tenant()
	says := func(words string) {
		t.Helper()
		testkit.Eventually(t, func() error {
			change, err := tenant.Plan(t.Context(), engine.Request{}, w.database("db:2", ""))
			if err == nil && !strings.Contains(fmt.Sprint(change.Findings.Err()), words) {
				err = fmt.Errorf("findings = %v, want %q", change.Findings, words)
			}
			return err
		})
	}
	w.grant("secrets", "leases", "statefulsets")
	says("its claims cannot be listed")
	w.claim("work").apply("controller", claim("work", w.at("/v1/pods", "db-0")))
	w.grant("persistentvolumeclaims")
	says("db-0, which cannot be read")
}

func TestPodsWithNoClaimRollWithoutTheRightToListClaims(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", deployment("web:1", "")))
	w.grant("secrets", "leases", "deployments")
	tenant := w.tenant()
	testkit.Eventually(t, func() error {
		change, err := tenant.Plan(t.Context(), engine.Request{}, w.release("2", deployment("web:2", "")))
		if err != nil {
			return err
		}
		return change.Findings.Err()
	})
}

func TestAWorkloadsHistoryDoesNotTakeAClaimAlong(t *testing.T) {
	w := newWorld(t)
	with := func(image, limit string) *release.Release {
		return w.release("1", deployment(image, ""), `{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly}, spec: {schedule: "0 0 1 1 *", successfulJobsHistoryLimit: `+limit+`,
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: dump}]}}}}}}`)
	}
	w.install(with("web:1", "3"))
	job := w.at("batch/v1/jobs", "last-night")
	job.apply("kubectl", `{apiVersion: batch/v1, kind: Job, metadata: {name: last-night, ownerReferences: [{apiVersion: batch/v1, kind: CronJob, name: nightly, uid: `+
		w.at("batch/v1/cronjobs", "nightly").uid()+`}]}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: dump}]}}}}`)
	w.claim("dump").apply("operator", claim("dump", job))
	w.refused(w.plan(with("web:1", "0")), effect.VolumesLost, "dump")
	w.install(with("web:1", "5"))

	sets := must(w.admin.Typed.AppsV1().ReplicaSets(w.ns).List(t.Context(), metav1.ListOptions{}))(t)
	w.claim("cache").apply("operator", claim("cache", w.at("apps/v1/replicasets", sets.Items[0].Name)))
	w.refused(w.plan(with("web:2", "5")), effect.VolumesLost, "cache")
}
