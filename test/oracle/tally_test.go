package oracle_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// The headings under which things are counted.
const (
	byOperation    = "operations"
	byStatus       = "exit statuses"
	byExpectation  = "expected"
	plantedBetween = "planted between runs"
	plantedDuring  = "planted during runs"
	byFault        = "faults"
)

// tally counts what all sequences did, to show what a pass has covered.
type tally struct {
	mu     sync.Mutex
	counts map[string]map[string]int
}

func newTally() *tally { return &tally{counts: map[string]map[string]int{}} }

func (t *tally) add(heading, name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts[heading] == nil {
		t.counts[heading] = map[string]int{}
	}
	t.counts[heading][name]++
}

func (t *tally) operations() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.total(byOperation)
}

func (t *tally) total(heading string) (sum int) {
	for _, n := range t.counts[heading] {
		sum += n
	}
	return sum
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var text strings.Builder
	for _, heading := range []string{byOperation, byStatus, byExpectation, plantedBetween, plantedDuring, byFault} {
		fmt.Fprintf(&text, "%5d %s\n", t.total(heading), heading)
		for _, name := range slices.Sorted(maps.Keys(t.counts[heading])) {
			fmt.Fprintf(&text, "      %5d %s\n", t.counts[heading][name], name)
		}
	}
	return text.String()
}
