package engine_test

import (
	"encoding/json"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/release"
)

// The file is the Secrets that davit wrote for two revisions of an install.
// Clusters have records like it, so it is never regenerated.
func TestARecordOfFormatOneAlwaysOpens(t *testing.T) {
	w := newWorld(t)
	var secrets []corev1.Secret
	w.check(json.Unmarshal(must(os.ReadFile("testdata/record-format-1.json"))(t), &secrets))
	for i := range secrets {
		must(w.admin.Typed.CoreV1().Secrets(w.ns).Create(t.Context(), &secrets[i], metav1.CreateOptions{}))(t)
	}
	id := release.ID{Namespace: "format-one", Name: "old"}
	r := must(w.engine.Record(t.Context(), id))(t)
	if working := r.Working(); working == nil || working.Number != 2 || working.Info.Version != "2.0.0" || len(r.Inventory) != 2 {
		t.Fatalf("the record reads as %+v", r)
	}

	back := w.apply(must(w.engine.PlanRollback(t.Context(), engine.Request{}, id, 0))(t))
	w.wantRows(back, "create Namespace", "hook ConfigMap", "create ConfigMap", "create ConfigMap")
	settings := w.configMap("settings")
	settings.namespace = id.Namespace
	settings.want("data.version", "1.0.0")
	w.wantRows(w.apply(w.planUninstall(id)), "keep ConfigMap", "keep ConfigMap", "delete ConfigMap")
}
