package controller

import (
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/release"
)

// job is the work towards one goal. Its fields are under the mutex of Runs.
type job struct {
	key      string
	progress Progress
	// stop ends the run and waits for it. It is nil if there never was one.
	stop func()
	// busy means that writes are in flight, which seen does not have yet.
	busy bool
	// seen is what the plan and its run know of each object; heard, what watches have told since.
	seen, heard map[release.Ref]stamp
	failures    int
	// Something that undoes each repair is answered ever more slowly.
	repairs    int
	quietUntil time.Time
	// obstacle is set while the run, if there is one, is not of the goal's Plan. setbacks counts those in a row,
	// and hurried ends the pause.
	obstacle *Progress
	setbacks int
	hurried  bool
}

// stamp is one state of an object.
type stamp struct {
	version    string
	generation int64
	gone       bool
}

func stampsOf(live map[release.Ref]*unstructured.Unstructured) map[release.Ref]stamp {
	stamps := make(map[release.Ref]stamp, len(live))
	for ref, object := range live {
		if stamps[ref] = (stamp{gone: true}); object != nil {
			stamps[ref] = stamp{version: object.GetResourceVersion(), generation: object.GetGeneration()}
		}
	}
	return stamps
}

func (s stamp) newerThan(known stamp) bool {
	if s.gone && known.gone {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(s.version, known.version)
	return err != nil || order > 0
}

// drifted reports whether someone else has changed an object. A run that waits
// follows statuses by itself, and is begun again only for more than that.
func (j *job) drifted() bool {
	for ref, heard := range j.heard {
		seen, known := j.seen[ref]
		if known && heard.newerThan(seen) && (j.progress.Stage != Waiting || heard.gone || heard.generation != seen.generation) {
			return true
		}
	}
	return false
}

// current reports whether the job's progress still stands.
func (j *job) current(key string, now time.Time) bool {
	switch again := &j.progress.Again; {
	case j.key != key || !again.IsZero() && !now.Before(*again):
		return false
	case j.obstacle != nil && !j.busy && (j.hurried || !now.Before(j.obstacle.Again)):
		return false
	case j.busy || !j.drifted():
		return true
	case now.Before(j.quietUntil):
		*again = j.quietUntil
		return true
	}
	return false
}

// pace delays the next repair, if this plan is one. A repair changes a revision that is deployed or still awaited.
func (j *job) pace(p *plan.Plan, now time.Time) {
	if len(p.Changes) == 0 || p.Records && !p.Resumes {
		return
	}
	if j.repairs++; now.Sub(j.quietUntil) > truce {
		j.repairs = 0
	}
	j.quietUntil = now.Add(Pause(j.repairs))
}

// report is the progress towards the goal itself.
func (j *job) report() Progress {
	if j.obstacle == nil {
		return j.progress
	}
	p := *j.obstacle
	if again := j.progress.Again; j.busy || !again.IsZero() && again.Before(p.Again) {
		// A busy run announces its end.
		p.Again = again
	}
	return p
}

// rolledBack returns the obstacle if that is a run that was undone, and its pause is not over.
func (j *job) rolledBack(now time.Time) *Progress {
	if j.obstacle != nil && j.obstacle.RolledBack && now.Before(j.obstacle.Again) {
		return j.obstacle
	}
	return nil
}

func (j *job) retryLater() {
	j.progress.Again = time.Now().Add(Pause(j.failures))
	j.failures++
}
