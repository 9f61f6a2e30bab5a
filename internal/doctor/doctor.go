// Package doctor finds what is stuck or at risk in a cluster, and says why. It
// only reads: Diagnose gathers a Snapshot, Examine judges it with no I/O, and a
// Previewer tries the advice that would delete or replace something.
//
// OLM's APIs are read as upstream writes them, so the cluster may run upstream
// OLM, davit or neither.
package doctor

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/redact"
	"github.com/davit-k8s/davit/internal/release"
)

// stuckAfter is how long something may be under way, with no sign of a fault, before it counts as stuck.
const stuckAfter = 5 * time.Minute

// namesShown is how many of a list a message names.
const namesShown = 5

// The fixes of findings that only pass on what an object says of itself.
const (
	removeCause     = "Remove that cause. The controller then tries again by itself."
	startController = "Start OLM's controller. If the cluster has none, `davit olm install` installs one."
)

// API is the generation of OLM that an object belongs to. It is empty for neither.
type API string

// The generations.
const (
	V0 API = "v0"
	V1 API = "v1"
)

// Key names a finding within a report.
type Key struct {
	Code   finding.Code `json:"code"`
	Object string       `json:"object"`
}

// Finding is a finding with its place among the others, and its commands.
type Finding struct {
	finding.Finding
	OLM API `json:"olm,omitempty"`
	// Commands carry out Fix. There is none where fixing takes a decision or a value that only the user has.
	Commands []Command `json:"commands,omitempty"`
	// Refusal is what the preview of a command has met, so that the command is not given.
	Refusal finding.List `json:"refusal,omitempty"`
	// Look is a command that shows more, and changes nothing.
	Look *Command `json:"look,omitempty"`
	// CausedBy is the root cause, which comes earlier in the report.
	CausedBy *Key `json:"causedBy,omitempty"`

	namespace string
	// advice awaits its preview.
	advice *advice
	// suspects is the findings that would explain this one, if they are made.
	suspects []Key
}

func (f *Finding) key() Key { return Key{f.Code, f.Object} }

func (f *Finding) fix(format string, args ...any) *Finding {
	f.Finding = f.WithFix(format, args...)
	return f
}

func (f *Finding) also(format string, args ...any) *Finding {
	f.Finding = f.Or(format, args...)
	return f
}

// run gives commands that can lose no data and stop no operator. All others go through advise.
func (f *Finding) run(commands ...Command) *Finding {
	f.Commands = commands
	return f
}

func (f *Finding) look(command Command) *Finding {
	f.Look = &command
	return f
}

// after makes f a symptom of any finding about an object with one of the codes.
func (f *Finding) after(object release.Ref, codes ...finding.Code) *Finding {
	for _, code := range codes {
		f.suspects = append(f.suspects, Key{code, object.String()})
	}
	return f
}

// exam is one judging of a snapshot.
type exam struct {
	*Snapshot
	found []*Finding
}

func (e *exam) report(code finding.Code, object release.Ref, api API, format string, args ...any) *Finding {
	f := &Finding{Finding: code.On(object.String(), format, args...), OLM: api, namespace: object.Namespace}
	f.Cause = redact.Message(f.Cause)
	e.found = append(e.found, f)
	return f
}

func (e *exam) since(t time.Time) string { return duration.HumanDuration(e.taken.Sub(t)) }

func (e *exam) overdue(t time.Time) bool { return e.taken.Sub(t) > stuckAfter }

// Examine returns what is wrong. Each root cause is followed by its symptoms;
// the gravest comes first, and notes last. Given a namespace, it keeps only the
// findings about that namespace, their causes, and what could not be seen.
// Advice that needs a preview is not yet in them.
func Examine(s *Snapshot, namespace string) []*Finding {
	e := &exam{Snapshot: s}
	for _, check := range []func(){
		e.checkGroups, e.checkSubscriptions, e.checkPlans, e.checkCSVs, e.checkCopies, e.checkExtensions,
		e.checkRemovals, e.checkHolds, e.checkCatalogs, e.checkUpgrades, e.checkInstalls, e.checkDeployments, e.checkPulls,
		e.checkCRDs, e.checkWebhooks, e.checkGuard, e.checkAPIServices, e.checkCertificates, e.checkNamespaces, e.checkSight,
	} {
		check()
	}
	for _, f := range e.found {
		f.Cause, f.Fix, f.Remedy = oneLine(f.Cause), oneLine(f.Remedy.Word(s.options.Wording)), nil
		for i := range f.Commands {
			f.Commands[i].aim(s.options)
		}
		if f.advice != nil {
			for i := range f.advice.commands {
				f.advice.commands[i].aim(s.options)
			}
		}
		if f.Look != nil {
			f.Look.aim(s.options)
		}
	}
	var report []*Finding
	for _, family := range families(e.found) {
		if namespace == "" || slices.ContainsFunc(family, func(f *Finding) bool { return f.namespace == namespace || f.Code == NotSeen }) {
			report = append(report, family...)
		}
	}
	return report
}

// families groups each root cause with its symptoms. A finding can only be the
// symptom of one whose code comes earlier in Codes, so there is no cycle.
func families(found []*Finding) [][]*Finding {
	order := Codes()
	slices.SortStableFunc(found, func(a, b *Finding) int {
		return cmp.Or(cmp.Compare(slices.Index(order, a.Code), slices.Index(order, b.Code)), cmp.Compare(a.Object, b.Object), cmp.Compare(a.Cause, b.Cause))
	})
	var all [][]*Finding
	familyOf := map[Key]int{}
	for _, f := range found {
		at := len(all)
		for _, suspect := range f.suspects {
			if i, made := familyOf[suspect]; made {
				at = min(at, i)
			}
		}
		if at == len(all) {
			all = append(all, nil)
		} else {
			f.CausedBy = new(all[at][0].key())
		}
		all[at], familyOf[f.key()] = append(all[at], f), at
	}
	slices.SortStableFunc(all, func(a, b []*Finding) int { return cmp.Compare(gravity(b), gravity(a)) })
	return all
}

func gravity(family []*Finding) int {
	gravest := 0
	for _, f := range family {
		gravest = max(gravest, slices.Index([]finding.Severity{finding.Note, finding.Warning, finding.Blocking}, f.Severity))
	}
	return gravest
}

// oneLine keeps a message that someone put in the cluster from posing as a line of the report, or drowning it.
func oneLine(text string) string {
	const longest = 1500
	return prose.Clip(strings.Join(strings.Fields(text), " "), longest)
}

// explained joins a reason and a message, either of which may be empty.
func explained[S ~string](reason S, message string) string {
	if reason == "" || message == "" {
		return cmp.Or(string(reason), message, "no reason is given")
	}
	return string(reason) + ": " + message
}

func (e *exam) checkSight() {
	for what, reasons := range e.unseen {
		slices.Sort(reasons)
		f := e.report(NotSeen, release.Ref{}, "", "could not be read, so what depends on them was not checked: %s", reasons[0]).
			fix("Run doctor as a user who may get and list them, or again once the server answers.")
		if f.Object = what; len(reasons) > 1 {
			f.Cause += " (and others)"
		}
	}
}
