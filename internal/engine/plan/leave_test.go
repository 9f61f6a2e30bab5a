package plan

import (
	"testing"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/release"
)

func TestAnObjectOutOfReachIsNotSkippedInSilence(t *testing.T) {
	state := State{
		Cluster: &release.Cluster{Silent: []string{"down.example.com"}},
		Record: &record.Record{Install: mine, Inventory: []record.Entry{
			{Ref: release.Ref{Group: "down.example.com", Kind: "Report", Name: "hidden"}},
			{Ref: release.Ref{Group: "removed.example.com", Kind: "Report", Name: "gone"}},
		}},
	}
	found := NewUninstall(nil, state, Options{}).Finish(Answers{}).Findings.Blocking()
	if len(found) != 1 || found[0].Code != NotRemoved || found[0].Object != "Report/hidden" {
		t.Errorf("findings = %v", found)
	}
}
