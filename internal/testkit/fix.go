package testkit

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	shellWord = `(?:'[^']*'|[^\s'` + "`" + `]*[^\s'.,:` + "`" + `])+`
	switches  = `--(?:adopt|diff|dry-run|force|keep-objects|no-deps|only-crds|overwrite|repair|skip-crds)\b`
	flag      = `(?:` + switches + `|(?:--[a-z-]+|-[nf]\b)(?: ` + shellWord + `)?)`
)

// printedStep matches a command, which follows a colon, a backquote or "Run", or else some flags in a row.
var printedStep = regexp.MustCompile(`(?:: |` + "`" + `|Run )((?:davit|kubectl)(?: ` + shellWord + `)+)|((?:leave out )?` + flag + `(?: ` + flag + `)*)`)

// Unwaived returns what davit printed about the findings of a code that are not waived.
func Unwaived(printed, code string) []string {
	return regexp.MustCompile(`(?m)^(?:blocking|warning|note|Error:) `+code+`\b.*(?:\n  .*)*`).FindAllString(printed, -1)
}

// Steps returns the commands and the flags in the fixes that davit printed for a code, word for word.
// If a fix offers a choice, starts picks the steps by how they begin.
func Steps(t testing.TB, printed, code string, starts ...string) []string {
	t.Helper()
	var steps []string
	for _, text := range Unwaived(printed, code) {
		fix := text[max(strings.Index(text, "\n  Fix: "), strings.Index(text, "\n"), 0):]
		for _, match := range printedStep.FindAllStringSubmatch(fix, -1) {
			step := match[1] + match[2]
			picked := len(starts) == 0 || slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(step, start) })
			if picked && !slices.Contains(steps, step) {
				steps = append(steps, step)
			}
		}
	}
	if len(steps) < max(len(starts), 1) {
		t.Fatalf("the fix of %s has the steps %q, want %q, in:\n%s", code, steps, starts, printed)
	}
	return steps
}
