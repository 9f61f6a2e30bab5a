// Package prose words the counts and lists in messages.
package prose

import (
	"fmt"
	"strings"
	"unicode"
)

// Count returns "1 object" or "2 objects".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Some lists the first few items, and counts the rest.
func Some[T ~string](items []T, most int) string {
	kept := make([]string, min(len(items), most))
	for i := range kept {
		kept[i] = string(items[i])
	}
	return SomeOf(kept, len(items))
}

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

// Printable puts text on one line, without characters that cannot be seen.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// Size writes a number of bytes for people.
func Size(bytes int64) string {
	switch {
	case bytes >= 1<<30:
		return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
	case bytes >= 1<<20:
		return fmt.Sprintf("%d MiB", bytes>>20)
	case bytes >= 1<<10:
		return fmt.Sprintf("%d KiB", bytes>>10)
	}
	return fmt.Sprintf("%d bytes", bytes)
}
