package engine_test

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testkit"
)

func TestTheRollbackOfAFailedRunKeepsTheValuesOfOthers(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", configMap("main", "own: one, edited: one, late: one"), configMap("same", "a: b"), deployment("web:1", "replicas: 1,")))
	w.configMap("main").patch("kubectl-patch", `{"data": {"added": "mine", "replaced": "mine", "edited": "mine"}}`)
	w.deployment().patch("kubectl", `{"spec": {"replicas": 3}}`)

	rel := w.release("2", configMap("main", "own: two, edited: two, late: two, added: mine, replaced: two, new: two"), configMap("same", "a: b"),
		configMap("extra", "a: b"), deployment("web:2", ""))
	rel.Components[0].Hooks = []release.Hook{w.hook(job("check", "job:always-fails"), release.PostUpgrade, 0, release.OnFailure)}
	edited := false
	found, err := w.engine.Apply(t.Context(), w.plan(rel), engine.ApplyOptions{Timeout: testkit.Timeout, RollbackOnFailure: true, Report: func(event progress.Event) {
		if !edited && event.Object.Kind == "Job" {
			edited = true
			w.configMap("main").patch("kubectl-patch", `{"data": {"late": "mine"}}`)
			w.configMap("same").patch("kubectl-patch", `{"data": {"a": "mine"}}`)
			w.configMap("extra").patch("kubectl-patch", `{"data": {"theirs": "mine"}}`)
		}
	}})

	w.says(err, "was rolled back to revision 1")
	w.says(fmt.Errorf("%v", found), "the edits are saved in ConfigMap extra-saved-")
	for key, value := range map[string]string{"own": "one", "added": "mine", "replaced": "mine", "edited": "mine", "late": "mine", "new": "<nil>"} {
		w.configMap("main").want("data."+key, value)
	}
	w.configMap("same").want("data.a", "mine")
	w.configMap("extra").wantGone()
	w.deployment().want("spec.replicas", "3")
}

func TestAPasswordThatTheSourceEmptiesIsSaved(t *testing.T) {
	w := newWorld(t)
	secret := func(value string) string {
		return `{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {password: "` + value + `"}}`
	}
	w.install(w.release("1", secret("b2xk")))

	change := w.install(w.release("2", secret("")))

	if !change.Findings.Has(plan.ValueReplaced) {
		t.Fatalf("findings = %v, want ValueReplaced", change.Findings)
	}
	w.secret(regexp.MustCompile(`db-saved-\w+`).FindString(fmt.Sprint(change.Findings))).want("data.password", "b2xk")
}

func TestTheRollbackOfAFailedRunTakesBackItsReplicas(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", deployment("web:1", "")))
	rel := w.release("2", deployment("web:2", "replicas: 3,"))
	rel.Components[0].Hooks = []release.Hook{w.hook(job("check", "job:always-fails"), release.PostUpgrade, 0, release.OnFailure)}

	_, err := w.engine.Apply(t.Context(), w.plan(rel), engine.ApplyOptions{Timeout: testkit.Timeout, RollbackOnFailure: true})

	w.says(err, "was rolled back to revision 1")
	w.deployment().want("spec.replicas", "1")
}
