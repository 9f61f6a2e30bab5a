package guardserver

import (
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/consent"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/guard"
)

func TestManyFindingsOfOneCodeHideNoOther(t *testing.T) {
	var found finding.List
	for i := range 2 * mostShown {
		found = append(found, check.ObjectInvalid.On("", "field %d", i), check.FieldNotCarried.On("", "field %d", i))
	}
	found = append(found, check.ValueDropped.On("", "the last"), check.FieldRemoved.On("", "the last"))
	for _, tc := range []struct {
		mode  guard.Mode
		given []finding.Code
		want  []string
	}{
		{guard.Enforce, nil, []string{"ValueDropped: the last"}},
		{guard.Warn, nil, []string{"ValueDropped", "FieldRemoved"}},
		{guard.Enforce, guard.Codes(), []string{"ValueDropped", "FieldRemoved"}},
	} {
		v := decide("widgets.example.com", found, consent.Consent{Codes: tc.given}, tc.mode)
		for _, want := range tc.want {
			if text := v.message + strings.Join(v.warnings, "\n"); !strings.Contains(text, want) {
				t.Errorf("%s with consent to %v lacks %s:\n%s", tc.mode, tc.given, want, text)
			}
		}
	}
}
