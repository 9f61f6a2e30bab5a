package iop

import (
	"encoding/json"
	"testing"
)

func TestFromHelm(t *testing.T) {
	for _, tc := range []struct{ chart, values, want string }{
		{"istiod", `{"env":{"A":"b"},"cni":{"enabled":true},"pilot":{"env":{"A":"c"}},"revision":"x"}`, `{"values":{"pilot":{"cni":{"enabled":true},"env":{"A":"c"}}}}`},
		{"istiod", `{"meshConfig":{"a":1},"global":{"tag":"1","istioNamespace":"x"},"revisionTags":["t"]}`, `{"meshConfig":{"a":1},"tag":"1","values":{"revisionTags":["t"]}}`},
		{"cni", `{"chained":false,"profile":"ambient","platform":"k3s"}`, `{"values":{"cni":{"chained":false},"global":{"platform":"k3s"},"profile":"ambient"}}`},
		{"ztunnel", `{"meshConfig":{"a":1},"tag":"1"}`, `{"values":{"ztunnel":{"meshConfig":{"a":1},"tag":"1"}}}`},
		{"base", `{"defaultRevision":"x"}`, `{"values":{"defaultRevision":"x"}}`},
		{"gateway", `{}`, `null`},
	} {
		var given map[string]any
		if err := json.Unmarshal([]byte(tc.values), &given); err != nil {
			t.Fatal(err)
		}
		spec, _ := FromHelm(tc.chart, given)
		if got, _ := json.Marshal(spec); string(got) != tc.want {
			t.Errorf("%s with %s: got %s, want %s", tc.chart, tc.values, got, tc.want)
		}
	}
}
