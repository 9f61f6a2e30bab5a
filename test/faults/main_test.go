// Package faults_test runs the davit binary against a real control plane, through
// a proxy that goes wrong on purpose, and compares what etcd then stores with what
// an undisturbed run leaves. By default it takes a seeded sample. To try every
// fault at every write, and print the counts:
//
//	DAVIT_TEST_ALL=1 go test ./test/faults -timeout 3h -v
package faults_test

import (
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"text/tabwriter"

	"github.com/davit-k8s/davit/internal/cli"
	"github.com/davit-k8s/davit/internal/testkit"
)

var (
	seed     = flag.Uint64("seed", 1, "chooses the sample")
	only     = flag.String("journey", "", "the one journey to try every fault on")
	patience = flag.Duration("patience", testkit.Timeout, "how long a stage may go on with no change in the cluster")
)

// asDavit in the environment makes this binary davit.
const asDavit = "DAVIT_TEST_AS_DAVIT"

func TestMain(m *testing.M) {
	if os.Getenv(asDavit) != "" {
		// The end of its input is the end of the test, however that came about.
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(1)
		}()
		os.Exit(cli.Main())
	}
	os.Exit(m.Run())
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// anywhere aims at a write that the seed chooses, anew in each stage.
func anywhere(random *rand.Rand) aim {
	return func(_ int, writes []write) write { return writes[random.IntN(len(writes))] }
}

// sample gives each journey one case of each fault.
func sample(random *rand.Rand, among []*journey, faults ...fault) []*trial {
	var trials []*trial
	for _, j := range among {
		for _, f := range faults {
			trials = append(trials, &trial{journey: j, fault: f, aim: anywhere(random)})
		}
	}
	return trials
}

func TestASampleOfFaults(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(*seed, 0))
	trials := slices.Concat(
		sample(random, []*journey{byCommand}, killBefore, killAfter, refuse, interrupt),
		sample(random, []*journey{byWebhook, byRules}, killAfter),
		sample(random, []*journey{bySubscription}, killAfter, loseReply),
		sample(random, []*journey{byExtension}, killBefore, fail),
		sample(random, []*journey{byIstio}, killAfter),
	)
	// At the last write nothing is left to do but give up the lock.
	last := func(_ int, writes []write) write { return writes[len(writes)-1] }
	trials = append(trials, &trial{journey: byCommand, fault: killBefore, aim: last}, &trial{journey: byCommand, fault: fail, aim: last})
	// One write earlier, a removal has no object left that the Istio commands could find it by.
	lastButOne := func(_ int, writes []write) write { return writes[len(writes)-2] }
	trials = append(trials, &trial{journey: byIstio, fault: killAfter, aim: lastButOne}, &trial{journey: byIstio, fault: killBefore, aim: lastButOne})
	var count tally
	w := &wave{trials: trials, weather: []fault{expireTokens}, tally: &count}
	w.run(t)
	t.Log(&count)
	t.Run("a backup on a full disk", func(t *testing.T) { backUpOnAFullDisk(t, w.plane, w.controls[byCommand]) })
}

// TestEveryFault starts a control plane for each wave, because an API server grows with each CRD that it has seen.
func TestEveryFault(t *testing.T) {
	if os.Getenv("DAVIT_TEST_ALL") == "" {
		t.Skip("set DAVIT_TEST_ALL=1 to try every fault at every write")
	}
	const waveSize = 36
	journeys := slices.DeleteFunc(slices.Clone(journeys), func(j *journey) bool { return *only != "" && j.name != *only })
	if len(journeys) == 0 {
		t.Fatalf("there is no journey %s", *only)
	}
	var count tally
	defer func() { t.Log(&count) }()
	for _, j := range journeys {
		t.Run(j.name, func(t *testing.T) {
			defer func() { t.Log("so far:", &count) }()
			var writes [][]write
			t.Run("undisturbed", func(t *testing.T) { writes = scout(t, j) })
			var trials []*trial
			for _, f := range []fault{killBefore, killAfter, fail, loseReply, refuse, interrupt} {
				trials = append(trials, inTurn(j, f, writes)...)
			}
			// Mixed, so that the first wave already tries every kind of fault from end to end.
			rand.New(rand.NewPCG(*seed, 0)).Shuffle(len(trials), func(a, b int) { trials[a], trials[b] = trials[b], trials[a] })
			for i, some := range slices.Collect(slices.Chunk(trials, waveSize)) {
				t.Run(fmt.Sprint("wave-", i+1), func(t *testing.T) { (&wave{trials: some, tally: &count}).run(t) })
			}
		})
	}
	random := rand.New(rand.NewPCG(*seed, 0))
	for _, weather := range []fault{dropWatches, expireTokens, staleReads} {
		t.Run(string(weather), func(t *testing.T) {
			(&wave{trials: sample(random, journeys, none, none, none), weather: []fault{weather}, tally: &count}).run(t)
		})
	}
	t.Run(string(restart), func(t *testing.T) {
		(&wave{trials: sample(random, journeys, restart, restart, restart), tally: &count}).run(t)
	})
	t.Run("real-leases", func(t *testing.T) {
		(&wave{trials: sample(random, journeys, killAfter), realLeases: true, tally: &count}).run(t)
	})
}

// scout returns the writes of each stage of a journey.
func scout(t *testing.T, j *journey) [][]write {
	control := &trial{journey: j}
	(&wave{controls: map[*journey]*trial{j: control}, tally: &tally{}}).run(t)
	for i, writes := range control.writes {
		t.Logf("%s makes %d writes: %v", j.stages[i].name, len(writes), writes)
	}
	return control.writes
}

// inTurn returns the cases that between them have a fault at every write: the
// first at the first write of each stage, and so on.
func inTurn(j *journey, f fault, stages [][]write) []*trial {
	var writes [][]write
	for _, all := range stages {
		writes = append(writes, f.targets(all))
	}
	var trials []*trial
	for n := 0; slices.ContainsFunc(writes, func(of []write) bool { return n < len(of) }); n++ {
		// It need not go through the stages that have fewer writes and come last.
		shortened := len(writes)
		for n >= len(writes[shortened-1]) {
			shortened--
		}
		trials = append(trials, &trial{journey: j, fault: f, spared: len(writes) - shortened, aim: func(stage int, _ []write) write {
			if n < len(writes[stage]) {
				return writes[stage][n]
			}
			return write{}
		}})
	}
	return trials
}

// tally counts the stages that met a fault, by journey and by fault.
type tally struct {
	rows map[string]*row
	// unreached counts the faults aimed at a write that did not come.
	unreached int
	// stalls counts the commands that were run again because they lost their lock.
	stalls atomic.Int64
}

type row struct{ injected, survived int }

func (t *tally) add(survived bool, names ...string) {
	if t.rows == nil {
		t.rows = map[string]*row{}
	}
	for _, name := range names {
		if t.rows[name] == nil {
			t.rows[name] = &row{}
		}
		if t.rows[name].injected++; survived {
			t.rows[name].survived++
		}
	}
}

func (t *tally) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\n\tINJECTED\tSURVIVED")
	for _, name := range slices.Sorted(maps.Keys(t.rows)) {
		fmt.Fprintf(table, "%s\t%d\t%d\n", name, t.rows[name].injected, t.rows[name].survived)
	}
	_ = table.Flush()
	return fmt.Sprintf("%s%d more were aimed at a write that did not come; %d commands lost their lock, and were run again", &text, t.unreached, t.stalls.Load())
}
