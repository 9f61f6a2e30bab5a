package plan_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// scenario is one row of a table: a past, a run, the cluster's answers, and the plan that must result.
// No table looks at the wording of a cause, a fix or a note.
type scenario struct {
	name  string
	given []event

	// The run installs a source, or uninstalls the install of that name.
	install   source
	uninstall string
	options   plan.Options

	// Each answer is given only if the planner asks for it.
	verdicts map[string]plan.Verdict
	crd      plan.CRDFacts
	// inTheWay is a field that the server refuses beside the manifest.
	inTheWay string
	// cannotGrow has the server refuse to enlarge claims, and cannotList hides who owns what.
	cannotGrow, cannotList bool

	// changes is every row, as "ACTION OBJECT", in any order.
	changes []string
	// findings is every finding, as "SEVERITY CODE OBJECT", in any order. A waived one has "waived" for its severity.
	findings []string
	// order is chains such as "A < B < C", in which each step must wait for the one before it.
	order []string
	// unordered is chains that the plan must not enforce. A single step must not be in the plan.
	unordered []string
	// then is values by "OBJECT KEY KEY...", once the plan's writes are made.
	then map[string]string
}

func run(t *testing.T, scenarios []scenario) {
	t.Parallel()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			w := newWorld(t, s.given...)
			p := w.plan(s)
			same(t, "changes", s.changes, changesOf(p))
			same(t, "findings", s.findings, findingsOf(p.Findings))
			checkOrder(t, p, s)
			if len(s.then) > 0 {
				w.play(p)
			}
			for where, want := range s.then {
				name, path, _ := strings.Cut(where, " ")
				if got := field(w.find(name), path); got != want {
					t.Errorf("%s = %s, want %s", where, got, want)
				}
			}
		})
	}
}

func same(t *testing.T, what string, want, got []string) {
	t.Helper()
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// plan takes a run through the planner's stages, as the engine does.
func (w *world) plan(s scenario) *plan.Plan {
	w.t.Helper()
	var rel *release.Release
	if s.uninstall != "" {
		rel = w.releases[w.record(release.ID{Namespace: home, Name: s.uninstall}).Latest().Digest]
	} else {
		rel = s.install(w)
	}
	target := plan.NewTarget(rel, w.cluster, nil)
	state := w.state(rel.ID, target, s.options.Leftovers)
	for range 10 {
		var draft *plan.Draft
		var err error
		if s.uninstall != "" {
			draft = plan.NewUninstall(target, state, s.options)
		} else {
			draft, err = plan.NewDraft(target, state, s.options)
		}
		if w.check(err); !draft.Lacks().Any() {
			return draft.Finish(w.answer(s, draft.Review(w.answer(s, draft.Questions()))))
		}
		w.supply(&state, draft.Lacks())
	}
	w.t.Fatal("the draft still lacks what it has been given")
	return nil
}

func (w *world) answer(s scenario, q plan.Questions) plan.Answers {
	var a plan.Answers
	for _, dryRun := range q.DryRuns {
		verdict := s.verdicts[short(dryRun.String())]
		if s.inTheWay != "" {
			verdict.Cleared = dryRun.Siblings(dryRun.After, []string{s.inTheWay}, 0)
		}
		a.Verdicts = with(a.Verdicts, dryRun.Ref, verdict)
	}
	for _, change := range q.CRDs {
		a.CRDs = with(a.CRDs, change.Live.Name, s.crd)
	}
	for _, leaving := range q.Leaving {
		a.CRDs = with(a.CRDs, leaving.Name, plan.CRDFacts{Objects: s.crd.Objects, Detachable: leaving.Detaching && s.crd.Detachable})
	}
	for namespace, scope := range q.Scopes {
		graph := w.graph(scope)
		if s.cannotList {
			graph = effect.Graph{Unseen: []string{"persistentvolumeclaims"}}
		}
		a.Graphs = with(a.Graphs, namespace, graph)
	}
	for _, remade := range q.Remade {
		var claims []plan.ClaimFacts
		for _, claim := range w.list("PersistentVolumeClaim") {
			facts := plan.ClaimFacts{Unstructured: claim}
			if s.cannotGrow && remade.GrowsTo(claim) != "" {
				facts.Refusal = "its class does not allow expansion"
			}
			claims = append(claims, facts)
		}
		a.Claims = with(a.Claims, release.RefOf(remade.Live), claims)
	}
	return a
}

func changesOf(p *plan.Plan) []string {
	var rows []string
	for _, change := range p.Changes {
		rows = append(rows, string(change.Action)+" "+short(change.String()))
	}
	return rows
}

func findingsOf(list finding.List) []string {
	var all []string
	for _, f := range list {
		if f.Waived {
			f.Severity = "waived"
		}
		all = append(all, fmt.Sprint(f.Severity, " ", f.Code, " ", short(f.Object)))
	}
	return all
}

// nameOf gives a step's name in the tables: what it does, and to what.
func nameOf(step plan.Step) string {
	kind := reflect.TypeOf(step.Do).Name()
	switch op := step.Do.(type) {
	case *plan.Claim:
		if op.IsCRD() {
			return "apply CRD " + versionsOf(op.Manifest)
		}
		return "apply " + short(op.String())
	case *plan.Departure:
		if op.Orphans {
			return "orphan " + short(op.String())
		}
		return "remove " + short(op.String())
	case plan.Begin, plan.End:
		return kind + " " + step.Component
	case plan.EnsureNamespace:
		return kind + " " + op.Name
	case plan.HooksDone:
		return kind + " " + op.Key
	case plan.ReviseCRD:
		return kind + " " + versions.Storage(op.As)
	case fmt.Stringer:
		return kind + " " + short(op.String())
	}
	return kind
}

// versionsOf lists a CRD's versions as widgets takes them, with a star on the storage version.
func versionsOf(crd *unstructured.Unstructured) string {
	typed, err := versions.FromUnstructured(crd)
	if err != nil {
		return err.Error()
	}
	var names []string
	for _, version := range typed.Spec.Versions {
		if version.Storage {
			version.Name += "*"
		}
		names = append(names, version.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// checkOrder follows the edges between steps. Their places in the list promise nothing, since steps run side by side.
func checkOrder(t *testing.T, p *plan.Plan, s scenario) {
	t.Helper()
	var listing strings.Builder
	for i, step := range p.Steps {
		fmt.Fprintln(&listing, i, nameOf(step), step.After)
		if slices.ContainsFunc(step.After, func(earlier int) bool { return earlier >= i }) {
			t.Fatalf("step %d waits for a later one:\n%s", i, &listing)
		}
	}
	for _, chain := range s.order {
		if !hasChain(p.Steps, chain) {
			t.Errorf("want %s, in:\n%s", chain, &listing)
		}
	}
	for _, chain := range s.unordered {
		if hasChain(p.Steps, chain) {
			t.Errorf("do not want %s, in:\n%s", chain, &listing)
		}
	}
}

func hasChain(steps []plan.Step, chain string) bool {
	names := strings.Split(chain, " < ")
	// matched[i] is how many of the names are found, in order, on a path that ends at step i.
	matched := make([]int, len(steps))
	for i, step := range steps {
		for _, earlier := range step.After {
			matched[i] = max(matched[i], matched[earlier])
		}
		if nameOf(step) == names[matched[i]] {
			matched[i]++
		}
		if matched[i] == len(names) {
			return true
		}
	}
	return false
}
