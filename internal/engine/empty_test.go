package engine_test

import (
	"fmt"
	"testing"
)

// Charts write {} and [] for what is not set, and the server stores neither.
func TestEmptyValuesComeAndGo(t *testing.T) {
	w := newWorld(t)
	const (
		empty = "nodeSelector: {}, tolerations: [], affinity: {},"
		full  = "nodeSelector: {kubernetes.io/os: linux}, tolerations: [{key: spot}],"
		null  = "nodeSelector: null, tolerations: null,"
	)
	for _, pod := range []string{"", empty, full, empty, "", full, null} {
		rel := w.release("1", fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {%s containers: [{name: web, image: "web:1"}]}}}}`, pod))
		w.install(rel)
		selector, tolerations := "<nil>", "<nil>"
		if pod == full {
			selector, tolerations = "map[kubernetes.io/os:linux]", "[map[key:spot]]"
		}
		w.deployment().want("spec.template.spec.nodeSelector", selector)
		w.deployment().want("spec.template.spec.tolerations", tolerations)
		w.deployment().want("status.observedGeneration", w.deployment().field("metadata.generation"))
		w.settled(rel)
	}
}
