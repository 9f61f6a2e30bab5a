package controller

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

func TestWhenAPlanIsMadeAgain(t *testing.T) {
	now, known := time.Now(), stamp{version: "100", generation: 1}
	for _, c := range []struct {
		name        string
		job         job
		seen, heard stamp
		again       bool
	}{
		{"its own write", job{progress: Progress{Stage: Done}}, known, known, false},
		{"an event from before it", job{progress: Progress{Stage: Done}}, known, stamp{version: "99", gone: true}, false},
		{"a later state", job{progress: Progress{Stage: Done}}, known, stamp{version: "1000", generation: 1}, true},
		{"a deletion that the watch missed", job{progress: Progress{Stage: Done}}, known, stamp{gone: true}, true},
		{"what it pruned", job{progress: Progress{Stage: Done}}, stamp{gone: true}, stamp{version: "101", gone: true}, false},
		{"a status that the run follows", job{progress: Progress{Stage: Waiting}}, known, stamp{version: "101", generation: 1}, false},
		{"an edit while it waits", job{progress: Progress{Stage: Waiting}}, known, stamp{version: "101", generation: 2}, true},
		{"a status after it gave up", job{progress: Progress{Stage: Stalled}}, known, stamp{version: "101", generation: 1}, true},
		{"a write in flight", job{busy: true}, known, stamp{version: "101", generation: 2}, false},
		{"a fight", job{quietUntil: now.Add(time.Second)}, known, stamp{version: "101", generation: 2}, false},
		{"a retry or a renewal that is due", job{progress: Progress{Again: now}}, known, known, true},
		{"a refused goal in its pause", job{obstacle: &Progress{Again: now.Add(time.Second)}}, known, known, false},
		{"a refused goal that is due", job{obstacle: &Progress{Again: now}}, known, known, true},
		{"a refused goal that is hurried", job{obstacle: &Progress{Again: now.Add(time.Second)}, hurried: true}, known, known, true},
		{"a repair in flight under a refused goal", job{obstacle: &Progress{Again: now}, busy: true}, known, known, false},
		{"another goal", job{key: "old", busy: true}, known, known, true},
	} {
		ref := release.Ref{Kind: "Deployment", Name: "app"}
		c.job.seen, c.job.heard = map[release.Ref]stamp{ref: c.seen}, map[release.Ref]stamp{ref: c.heard}
		if again := !c.job.current("", now); again != c.again {
			t.Errorf("%s: planning again is %t", c.name, again)
		}
	}
}

func TestRepairsInARowComeEverMoreSlowly(t *testing.T) {
	now, changes := time.Now(), make([]plan.Change, 1)
	for name, c := range map[string]struct {
		plan *plan.Plan
		slow bool
	}{
		"of a deployed revision": {&plan.Plan{Changes: changes}, true},
		"of one that is awaited": {&plan.Plan{Changes: changes, Records: true, Resumes: true}, true},
		"new revisions":          {&plan.Plan{Changes: changes, Records: true}, false},
		"looks that find none":   {&plan.Plan{Records: true, Resumes: true}, false},
	} {
		var j job
		for range 3 {
			j.pace(c.plan, now)
		}
		if slow := j.quietUntil.Equal(now.Add(Pause(2))); slow != c.slow {
			t.Errorf("%s: quiet until %v", name, j.quietUntil)
		}
	}
}

func TestWhatAnAnnotationWaives(t *testing.T) {
	for _, c := range []struct {
		value  string
		tenant bool
		want   string
	}{
		{"ObjectInvalid@2.0.0", true, "[ObjectInvalid]"},
		{"NotAdopted@v2.0.0, ObjectInvalid@2.0.0", false, "[NotAdopted ObjectInvalid]"},
		{"NotAdopted@2.0.0,OwnedByOther@2.0.0,DrivenElsewhere@2.0.0", true, "[]"},
		{"ObjectInvalid@1.0.0,ObjectInvalid,Nonsense@2.0.0,", false, "[]"},
		{"ValueDropped@2.0.0,VolumesLost@2.0.0,Terminating@2.0.0", false, "[]"},
	} {
		if got := fmt.Sprint(model.Allowance{Version: "2.0.0", Tenant: c.tenant}.Waivers(c.value)); got != c.want {
			t.Errorf("%q waives %s, want %s", c.value, got, c.want)
		}
	}
}

func TestAdviceNeedsNoFlagAndNamesNoStoredObject(t *testing.T) {
	a := model.Allowance{Version: "2.0.0", Tenant: true, On: release.Ref{Group: "operators.coreos.com", Kind: "Subscription", Namespace: "data", Name: "db"}}
	const crd = "CustomResourceDefinition/dbs.example.com"
	got := Describe(Advise(a, finding.List{
		check.ValueDropped.On(crd, "Db other/secret would lose a field").Discreetly("1 object").WithFix("Use %s.", check.ValueDropped.Allow(crd)),
		check.ObjectInvalid.On(crd, "Db other/secret is invalid").Discreetly("1 object").WithFix("Use %s.", check.ObjectInvalid.Allow(crd)),
		plan.NotAdopted.On(crd, "exists").WithFix("Add %s.", remedy.Adopt),
	}))
	for words, wanted := range map[string]bool{
		"davit crd backup dbs.example.com --to FILE": true, "ask an administrator": true,
		"kubectl annotate subscription.operators.coreos.com/db -n data --overwrite davit.dev/allow=ObjectInvalid@2.0.0": true,
		"other/secret": false, "--allow": false, "--adopt": false,
	} {
		if strings.Contains(got, words) != wanted {
			t.Errorf("%q should be there: %t, in:\n%s", words, wanted, got)
		}
	}
}
