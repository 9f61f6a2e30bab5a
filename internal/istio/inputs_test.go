package istio

import (
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/istio/iop"
)

func TestLostInputs(t *testing.T) {
	type given = iop.Given
	gateway := []string{"Deployment/istio-system/edge"}
	for _, c := range []struct {
		name string
		inputChange
		want string
	}{
		{"a first install", inputChange{}, ""},
		{"no profile", inputChange{before: given{Profile: "demo", Sets: 1}, now: given{Sets: 1}}, "profile demo"},
		{"another profile", inputChange{before: given{Profile: "demo", Files: 1}, now: given{Profile: "default", Sets: 1}, pruned: gateway}, ""},
		{"the default profile, unsaid", inputChange{before: given{Profile: "default", Sets: 1}}, ""},
		{"no file", inputChange{before: given{Files: 1, Sets: 1}, now: given{Sets: 1}}, "from files"},
		{"no flag", inputChange{before: given{Sets: 2}}, "single fields"},
		{"one file of two, with a gateway", inputChange{before: given{Files: 2}, now: given{Files: 1}, pruned: gateway}, "edge"},
		{"one file of two, with no gateway", inputChange{before: given{Files: 2}, now: given{Files: 1}}, ""},
		{"a gateway edited out", inputChange{before: given{Files: 1}, now: given{Files: 1}, pruned: gateway}, ""},
		{"nothing known, nothing said", inputChange{recorded: true, pruned: gateway, unnamed: gateway}, "edge"},
		{"nothing known, another profile", inputChange{recorded: true, now: given{Profile: "minimal", Sets: 1}, pruned: gateway, unnamed: gateway}, ""},
		{"istioctl's, with a profile", inputChange{now: given{Profile: "default", Files: 1}, pruned: gateway, unnamed: gateway}, "istioctl"},
		{"back from a failure", inputChange{recorded: true, afterFailure: true, pruned: gateway, unnamed: gateway}, ""},
		{"nothing known, a gateway switched off", inputChange{now: given{Sets: 1}, pruned: gateway}, ""},
	} {
		if got := c.lost(); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
