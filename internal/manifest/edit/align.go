package edit

import "github.com/davit-k8s/davit/internal/manifest"

// firstExtra pairs each item of the shorter list with its likest in the longer, in order, and returns the first that is left over.
// An item that changes as others come or go thus keeps its own comments.
func firstExtra(longer, shorter []any) int {
	type pairing struct {
		likeness float64
		first    int
	}
	// The best pairing so far, for each number of items left over.
	best := make([]pairing, len(longer)-len(shorter)+1)
	best[0].first = len(longer)
	for i, item := range shorter {
		for extra := range best {
			best[extra].likeness += likeness(longer[i+extra], item)
			if extra > 0 && best[extra-1].likeness >= best[extra].likeness {
				best[extra] = pairing{best[extra-1].likeness, min(best[extra-1].first, i+extra)}
			}
		}
	}
	return best[len(best)-1].first
}

// likeness is 1 for equal values, and 0 for those with nothing in common.
func likeness(a, b any) float64 {
	if manifest.Equal(a, b) {
		return 1
	}
	aFields, _ := a.(map[string]any)
	bFields, _ := b.(map[string]any)
	sum := 0.0
	for key, field := range aFields {
		if other, has := bFields[key]; has {
			sum += likeness(field, other)
		}
	}
	return sum / float64(max(len(aFields), len(bFields), 1))
}
