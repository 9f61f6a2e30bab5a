// Package prose words the counts and lists in messages.
package prose

import (
	"fmt"
	"strings"
)

// Count returns "1 object" or "2 objects".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Some lists the first few items, and counts the rest.
func Some(items []string, most int) string { return SomeOf(items[:min(len(items), most)], len(items)) }

// SomeOf lists the items that were kept of a larger number.
func SomeOf(kept []string, total int) string {
	text := strings.Join(kept, ", ")
	if total > len(kept) {
		text += fmt.Sprintf(" and %d more", total-len(kept))
	}
	return text
}

// Clip cuts a text that is longer than so many bytes, between two characters.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
