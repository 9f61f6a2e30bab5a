package fields_test

import (
	"fmt"
	"testing"

	"github.com/davit-k8s/davit/internal/engine/fields"
)

func TestHideEnv(t *testing.T) {
	variable := map[string]any{"name": "PW", "value": "secret"}
	for _, c := range []struct {
		path  string
		value any
		want  string
	}{
		{"spec.containers[c].env[PW].value", "secret", "(hidden)"},
		{"spec.containers[c].env[PW]", variable, "map[name:PW value:(hidden)]"},
		{"spec.containers[c]", map[string]any{"env": []any{variable}, "image": "x"}, "map[env:[map[name:PW value:(hidden)]] image:x]"},
		{"spec.tolerations[0].value", "spot", "spot"},
	} {
		if got := fmt.Sprint(fields.HideEnv(c.path, c.value)); got != c.want {
			t.Errorf("%s = %s, want %s", c.path, got, c.want)
		}
	}
}
