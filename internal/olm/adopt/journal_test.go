package adopt

import (
	"strings"
	"testing"
)

func TestJournalFormats(t *testing.T) {
	j, err := decodeJournal([]byte(`{"format":1,"stage":"adopted","stopped":[{"namespace":"olm","name":"olm-operator","replicas":2}],
		"saved":[{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"ClusterRole","metadata":{"name":"aggregate-olm-view"}}]}`))
	if err != nil || j.Stage != adopted || j.Stopped[0].Name != olmOperator || j.Stopped[0].Replicas != 2 || j.Saved[0].GetName() != "aggregate-olm-view" {
		t.Errorf("format 1 reads as %+v, %v", j, err)
	}
	if _, err := decodeJournal([]byte(`{"format":2}`)); err == nil || !strings.Contains(err.Error(), "use a newer davit") {
		t.Errorf("format 2 gives %v", err)
	}
}
