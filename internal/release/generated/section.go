package generated

import (
	"regexp"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/release"
)

var (
	iniHeader = regexp.MustCompile(`^\s*\[\[?[^][]+\]\]?\s*$`)
	// nameLine says whom an item of a list is for.
	nameLine = regexp.MustCompile(`^[\s-]*"?(?i:name|username|user|login|id|alias)"?\s*[:=]\s*"?([^",\s]+)`)
)

// SectionAt returns the headings that a position in a configuration file stands under: an INI header, and the
// lines above it that are indented less. An item of a list goes by its name, and a flat file by a caption.
func SectionAt(text string, at int) string {
	lines := strings.Split(text, "\n")
	own := strings.Count(text[:at], "\n")
	var headings []string
	level, list := depthOf(lines[own], " \t-"), -1
	for i := own; i >= 0; i-- {
		line, indent := strings.TrimSpace(lines[i]), depthOf(lines[i], " \t")
		if line == "" || line[0] == '#' || line[0] == ';' {
			continue
		}
		if iniHeader.MatchString(line) && i < own && indent <= level {
			if strings.HasPrefix(line, "[[") {
				line += nameIn(lines[i+1:], -1)
			}
			headings = append(headings, line)
			break
		}
		switch isItem := strings.HasPrefix(line, "- ") || line == "{" && indent > 0; {
		case isItem && indent < level && indent != list:
			if depthOf(lines[i], " \t-") < level && line != "{" {
				headings = append(headings, strings.Trim(line, "- :"))
			}
			// The list's own key may be indented as far as its items are.
			headings, level, list = append(headings, "-"+nameIn(lines[i:], indent)), indent+1, indent
		case !isItem && indent < level && i < own && line != "{" && (line[0] != '}' || indent != list):
			headings, level = append(headings, strings.Trim(line, `"':={[ `)), indent
		}
	}
	if len(headings) == 0 {
		return captionOf(lines[:own])
	}
	slices.Reverse(headings)
	return strings.Trim(strings.Join(headings, "/"), "/")
}

// captionOf returns the last comment or name among the lines of a file that has no headings, in their last paragraph.
func captionOf(lines []string) string {
	for _, line := range slices.Backward(lines) {
		if line == "" || line[0] == '#' || nameLine.MatchString(line) {
			return line
		}
	}
	return ""
}

func depthOf(line, padding string) int { return len(line) - len(strings.TrimLeft(line, padding)) }

// nameIn returns the name in the item that starts some lines, and lasts while they are indented further than it is.
func nameIn(lines []string, indent int) string {
	for i, line := range lines {
		if i > 0 && strings.TrimSpace(line) != "" && (depthOf(line, " \t") <= indent || iniHeader.MatchString(line)) {
			break
		}
		if name := nameLine.FindStringSubmatch(line); name != nil {
			return name[1]
		}
	}
	return ""
}

// Address is where a value stands in a text.
type Address struct{ Section, Label string }

// AddressOf returns a recorded place's.
func AddressOf(place release.Place) Address {
	return Address{Section: place.Section, Label: place.Label}
}

// OtherSite reports whether two generated values are known to come from different calls in one chart.
func OtherSite(a, b string) bool {
	chart, _, known := strings.Cut(a, ":")
	return known && a != b && strings.HasPrefix(b, chart+":")
}

// In reports whether a text has a line with that label in that section.
func (a Address) In(text string) bool {
	at := 0
	for line := range strings.Lines(text) {
		if a != (Address{}) && strings.Contains(line, a.Label) && SectionAt(text, at) == a.Section {
			return true
		}
		at += len(line)
	}
	return false
}

// Like reports whether two addresses may be of one setting, reworded: they are in one section, and their labels begin and end alike.
func (a Address) Like(b Address) bool {
	first := func(of Address) Address {
		return Address{Label: of.Label[:strings.IndexFunc(of.Label+" ", func(r rune) bool { return r < 128 && !isName(byte(r)) })]}
	}
	return a == (Address{}) || b == (Address{}) || a.Section == b.Section && a.HasLabelLike(b) && first(a).HasLabelLike(first(b))
}

// HasLabelLike reports whether the last word of one label is a part of the other's.
func (a Address) HasLabelLike(b Address) bool {
	last := func(label string) string {
		return strings.ToLower(label[strings.LastIndexFunc(label, func(r rune) bool { return r < 128 && !isName(byte(r)) })+1:])
	}
	// In a URL, the word before a password is its user's name.
	return strings.Contains(last(a.Label), last(b.Label)) || strings.Contains(last(b.Label), last(a.Label)) || strings.Contains(a.Label, "//") && strings.Contains(b.Label, "//")
}

// Apart reports whether addresses in two versions of a text are surely not one that was renamed, since either version has both.
func Apart(a Address, text string, b Address, other string) bool {
	return a.Section != b.Section && (a.In(other) || b.In(text))
}
