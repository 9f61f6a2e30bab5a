package redact

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// mention matches a name that has a password's label anywhere in it. What follows the label is its group.
	mention = regexp.MustCompile(`(?i)(?:pass(?:word|wd|phrase)|\b(?:pg)?pass\b|pwd|token|credential|api_?key|secret_?key|netrc)([\w-]*)`)
	// literal matches a quoted text, with the sign that makes it a key if there is one, or a bare word.
	literal = regexp.MustCompile(`(?:""|''|` + inQuotes + `|([^\s"'()\[\]{}<>=:,;|\\]+))(\s*[:=])?`)
	// irregular matches a bare word that is neither a plain word nor a number.
	irregular = regexp.MustCompile(`\pL[\d!#%*?]|\d[\pL!#%*?]`)
)

// Nearby hides the quoted texts and the irregular words near each mention of a password, on its line or the one that continues it.
// It needs to know no syntax. It hides a word only where it stands, so taking a user's name for a password costs little.
func Nearby(text string) string {
	lines, pending := strings.Split(text, "\n"), false
	for i, line := range lines {
		labels := labelsIn(line)
		mentions := len(labels) > 0
		if pending {
			labels = append(labels, 0)
		}
		lines[i] = hideAround(line, labels)
		pending = mentions && (unclosed.MatchString(line) || endsOpen.MatchString(line) && !strings.Contains(lines[i], Hidden))
	}
	return strings.Join(lines, "\n")
}

// These match a line whose value may be still to come.
var (
	endsOpen = regexp.MustCompile(`(?i)(?:[=:,|>]|password|by)\s*$`)
	unclosed = regexp.MustCompile(`(?:[(\[][^)\]]*|\\)$`)
)

// labelsIn returns where a line mentions a password.
func labelsIn(line string) (offsets []int) {
	for _, at := range mention.FindAllStringSubmatchIndex(line, -1) {
		if !aboutCredential.MatchString(line[at[2]:at[3]]) {
			offsets = append(offsets, at[0])
		}
	}
	return offsets
}

func hideAround(line string, labels []int) string {
	// A whole file of JSON may be one line.
	const reach = 80
	if len(labels) == 0 {
		return line
	}
	for _, at := range slices.Backward(literal.FindAllStringIndex(line, -1)) {
		if slices.ContainsFunc(labels, func(label int) bool { return at[0] < label+reach && at[1] > label-reach }) {
			line = line[:at[0]] + hideLiteral(line[at[0]:at[1]]) + line[at[1]:]
		}
	}
	return line
}

func hideLiteral(whole string) string {
	match := literal.FindStringSubmatch(whole)
	value, bare, isKey := match[1]+match[2]+match[3], match[3] != "", match[4] != ""
	switch {
	case isKey, len(value) < shortest, setting.MatchString(value), bare && !irregular.MatchString(value):
		return whole
	case !bare && (mention.MatchString(value) || strings.Contains(value, Hidden)):
		// It is a label, or a statement of its own.
		return whole[:1] + literal.ReplaceAllStringFunc(value, hideLiteral) + whole[:1]
	}
	return strings.Replace(whole, value, Hidden, 1)
}
