package objects

import (
	"fmt"
	"slices"
	"strings"
	"sync"
)

// Failure is a write that the server refused.
type Failure struct {
	// Object is KIND NAMESPACE/NAME.
	Object string
	Err    error
}

// Failures gathers refused writes from concurrent workers: it counts them all
// and keeps the first few. The zero value is ready.
type Failures struct {
	mu    sync.Mutex
	count int
	first []Failure
}

// Add records a failure and returns how many there now are.
func (f *Failures) Add(object string, err error) int {
	const kept = 10
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.count++; len(f.first) < kept {
		f.first = append(f.first, Failure{Object: object, Err: err})
	}
	return f.count
}

// Err returns a *WriteError if anything failed, else nil.
func (f *Failures) Err(outcome string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.count == 0 {
		return nil
	}
	first := slices.SortedFunc(slices.Values(f.first), func(a, b Failure) int { return strings.Compare(a.Object, b.Object) })
	return &WriteError{Outcome: outcome, Count: f.count, First: first}
}

// WriteError says which objects could not be written.
type WriteError struct {
	// Outcome is what that means for the whole job.
	Outcome string
	Count   int
	First   []Failure
}

func (e *WriteError) Error() string {
	lines := []string{e.Outcome}
	for _, f := range e.First {
		lines = append(lines, fmt.Sprintf("%s: %v", f.Object, f.Err))
	}
	if more := e.Count - len(e.First); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(append(lines, "Fix the cause and run the same command again; it carries on from here."), "\n")
}
