package oracle_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/testcluster"
)

// sequence is a run of operations on two installs, with the model of what the cluster should contain.
// Everything that it makes is in its own namespaces or has its name.
type sequence struct {
	t       *testing.T
	name    string
	random  *rand.Rand
	cluster *testcluster.Cluster
	davit   *davit
	count   *tally

	installs [2]*install
	// class is the storage class of all its sources' claims.
	class string
	// lastOwner is the install that last had an object in its source.
	lastOwner map[key]*install
	planted   []planted
	// owned lists the planted objects that have an owner.
	owned []key

	tracked map[key]bool
	// live is the last snapshot, with what actors have written since.
	live snapshot

	played, serial int
	steps          []string
	lastOutput     string
}

type install struct {
	namespace, name, pkg string
	format               format
	// current is nil while it is not installed.
	current source
	history []revision
}

type revision struct {
	number int
	source source
}

func newSequence(t *testing.T, number int, cluster *testcluster.Cluster, binary string, count *tally) *sequence {
	random := rand.New(rand.NewPCG(*seed, uint64(number)))
	s := &sequence{
		t: t, name: fmt.Sprint("sequence-", number), random: random, cluster: cluster, davit: newDavit(t, cluster, binary), count: count,
		class:     pick(random, []string{growingClass, growingClass, growingClass, fixedClass}),
		lastOwner: map[key]*install{}, tracked: map[key]bool{}, live: snapshot{},
	}
	first := &install{namespace: s.name, name: "one", pkg: "app", format: pick(random, []format{asManifests, asChart, asStack, asStack})}
	second := &install{namespace: s.name, name: "two", pkg: pick(random, []string{"app", "app", "other"}), format: first.format}
	if first.format == asStack {
		second.pkg, second.format = "other", asChart
	}
	s.create(parse("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", s.name), "kubectl-create")
	if random.IntN(2) == 0 {
		second.namespace, second.name = s.name+"-second", first.name
		s.create(parse("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", second.namespace), "kubectl-create")
	}
	s.installs = [2]*install{first, second}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("The steps, with the storage class %s:\n%s\n\nThe last run printed:\n%s\nTo play this sequence alone:\n  %s",
				s.class, strings.Join(s.steps, "\n"), s.lastOutput, replay(number))
		}
	})
	return s
}

func replay(number int) string {
	command := fmt.Sprintf("go test ./test/oracle -seed %d -sequence %d", *seed, number)
	if *program != "" {
		command += " -davit " + *program
	}
	return command
}

func (s *sequence) other(in *install) *install {
	if in == s.installs[0] {
		return s.installs[1]
	}
	return s.installs[0]
}

func (s *sequence) logf(format string, args ...any) {
	s.steps = append(s.steps, fmt.Sprintf(format, args...))
}

func (s *sequence) play() {
	for s.played < sequenceLength && s.step(s.choose()) {
	}
}

// step carries an operation out among the other actors. It reports whether the sequence can go on,
// which it cannot from a state that no source describes.
func (s *sequence) step(op *operation) bool {
	s.logf("%s of %s/%s (%s %s)", op.kind, op.install.namespace, op.install.name, op.install.format, op.install.pkg)
	for _, line := range op.from.changes(op.to) {
		s.logf("  %s", line)
	}
	for k := range op.to {
		s.track(k)
	}
	if op.kind == adopt {
		for _, k := range sorted(op.from) {
			if op.install.current[k] == nil {
				s.applyByHand(op.from[k])
			}
		}
		s.settle(func(snapshot) {})
	}
	if s.random.IntN(4) == 0 {
		s.disown()
	}
	for range s.random.IntN(3) {
		s.plant(s.random, plantedBetween, op.targets())
	}
	if op.kind == adopt && s.random.IntN(3) == 0 {
		forgetful := *op
		forgetful.kind = withoutAdopt
		if s.run(&forgetful, s.expect(&forgetful), nil).status == done {
			return true // A Namespace needs no --adopt.
		}
	}

	o := s.run(op, s.expect(op), s.choosePause(op))
	if o.status == failed {
		// The next run finishes, unless what was planted stands in its way.
		e := s.expect(op)
		e.verdict = min(e.verdict, undecided)
		return s.run(op, e, nil).status == done
	}
	return o.status == done || op.kind != adopt
}

// choosePause decides whether actors plant data after the run has made its plan. They do so only
// where it cannot yet have made its last check of their objects: no check could see a later write.
func (s *sequence) choosePause(op *operation) *pause {
	// The actors have their own stream, so that later steps do not depend on whether the pause came.
	random := rand.New(rand.NewPCG(s.random.Uint64(), 0))
	targets := op.targets()
	if len(targets) == 0 || random.IntN(5) >= 2 {
		return nil
	}
	p := &pause{action: func() {
		for range 1 + random.IntN(2) {
			s.plant(random, plantedDuring, targets)
		}
	}}
	for k, part := range op.to {
		if part.shape == gate && op.from[k] != nil {
			p.at = k.name
		}
	}
	return p
}

// run runs davit once, judges it, and brings the model up to date.
func (s *sequence) run(op *operation, e expectation, p *pause) *outcome {
	in := op.install
	var args []string
	switch op.kind {
	case uninstall:
		args = []string{"uninstall", in.name}
	case rollback:
		args = []string{"rollback", in.name, strconv.Itoa(op.revision)}
	case adopt:
		args = []string{"install", op.to.write(s.t, in.format, in.pkg), "--name", in.name, "--adopt"}
	default:
		args = []string{"install", op.to.write(s.t, in.format, in.pkg), "--name", in.name}
	}
	s.played++
	s.count.add(byOperation, op.kind)
	s.count.add(byExpectation, e.verdict.String())
	o := s.davit.run(append(args, "-n", in.namespace), p)
	s.count.add(byStatus, fmt.Sprint("exit ", o.status))
	s.logf("  run %d, %s: exit %d; expected %s", s.played, op.kind, o.status, e)
	s.lastOutput = o.output
	if o.paused && e.verdict == harmless {
		e.verdict = min(s.expect(op).verdict, undecided)
	}
	s.judge(op, o, e)
	if o.status != done {
		return o
	}

	for k := range op.from {
		s.lastOwner[k] = in
	}
	if op.kind == uninstall {
		in.current, in.history = nil, nil
		return o
	}
	in.current = op.to
	if len(o.Installs) != 1 {
		s.t.Fatalf("the result lists %d installs", len(o.Installs))
	}
	if n := o.Installs[0].Revision; n > 0 && (len(in.history) == 0 || n > in.history[len(in.history)-1].number) {
		in.history = append(in.history, revision{n, op.to})
	}
	return o
}
