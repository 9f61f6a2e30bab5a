package ready

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

func TestARuleThatWaitsQuotesTheConditionThatItNames(t *testing.T) {
	const expression = "status.conditions.exists(c, c.type == 'Available' && c.status == 'True')"
	r, err := compile(release.ReadinessRule{Ready: expression})
	if err != nil {
		t.Fatal(err)
	}
	for condition, want := range map[string]string{
		"Available": "Available is False: no endpoints; waiting for " + expression,
		"Degraded":  "waiting for " + expression,
	} {
		live := &unstructured.Unstructured{Object: map[string]any{"status": map[string]any{"conditions": []any{
			map[string]any{"type": condition, "status": "False", "message": "no endpoints"},
		}}}}
		if got := r.of(live); got != (State{Message: want}) {
			t.Errorf("with %s false: got %+v, want %q", condition, got, want)
		}
	}
}
