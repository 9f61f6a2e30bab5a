package cli

import (
	"slices"
	"strconv"
	"strings"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/remedy"
)

// wording gives a remedy's settings as flags. JSON and YAML are the same under any name of the program.
func (a *app) wording() remedy.Wording {
	w := remedy.Wording{Setting: remedy.Setting.Flag, Command: remedy.Command.String}
	if a.output == outputText {
		w.Command = func(c remedy.Command) string { return c.Line(a.self) }
	}
	return w
}

func (a *app) worded(findings finding.List) finding.List { return findings.Worded(a.wording()) }

// warn prints the findings that go with a result, beside it.
func (a *app) warn(findings finding.List) { printFindings(a.log, a.worded(findings)) }

// findingsOutput is the result of a command that has only findings to give.
type findingsOutput struct {
	Findings finding.List `json:"findings"`
}

// printFindings writes each finding as a heading, its cause and its fix, gravest first.
func printFindings(w *term.Writer, findings finding.List) {
	for _, f := range findings.Sorted() {
		w.Printf("%s %s", severityLabel(f), term.Bold.Of(string(f.Code)))
		if f.Object != "" {
			w.Printf(" %s", f.Object)
		}
		if place := placeIn(f); place != "" {
			w.Printf(" %s", term.Faint.Of(place))
		}
		w.Printf("\n")
		w.Paragraph("  ", f.Cause)
		if f.Fix != "" && !f.Waived {
			w.Paragraph("  ", "Fix: "+f.Fix)
		}
	}
}

func severityLabel(f finding.Finding) term.Text {
	switch {
	case f.Waived:
		return term.Yellow.Of("allowed")
	case f.Severity == finding.Blocking:
		return term.Red.Of("blocking")
	case f.Severity == finding.Warning:
		return term.Yellow.Of("warning")
	}
	return term.Cyan.Of("note")
}

// placeIn gives a finding's file and line in brackets, unless its object says as much.
func placeIn(f finding.Finding) string {
	place := f.File
	if f.Line > 0 {
		place += ":" + strconv.Itoa(f.Line)
	}
	if f.File == "" || place == f.Object {
		return ""
	}
	return "(" + place + ")"
}

const (
	// groupFrom is how many findings of one code make a group.
	groupFrom = 4
	// groupShown is how many of a group are listed, if the rest will be met again by the next run and lose no data.
	groupShown = 8
)

// printGrouped is printFindings with one heading for many findings of a code, and each fix once.
func printGrouped(w *term.Writer, findings finding.List) {
	for rest := findings.Sorted(); len(rest) > 0; {
		first := rest[0]
		alike := func(f finding.Finding) bool {
			return f.Code == first.Code && f.Severity == first.Severity && f.Waived == first.Waived
		}
		group := slices.DeleteFunc(slices.Clone(rest), func(f finding.Finding) bool { return !alike(f) })
		if rest = slices.DeleteFunc(rest, alike); len(group) < groupFrom {
			printFindings(w, group)
		} else {
			printGroup(w, group)
		}
	}
}

func printGroup(w *term.Writer, group finding.List) {
	first, shown := group[0], group
	if first.Blocks() && !first.LosesData && len(group) > groupShown+1 {
		shown = group[:groupShown]
	}
	w.Printf("%s %s, %d times\n", severityLabel(first), term.Bold.Of(string(first.Code)), len(group))
	var fixes []string
	for _, f := range shown {
		w.Paragraph("  ", strings.TrimPrefix(words(f.Object, placeIn(f))+": "+f.Cause, ": "))
		if fix := fixForAll(f); fix != "" && !f.Waived && !slices.Contains(fixes, fix) {
			fixes = append(fixes, fix)
		}
	}
	if more := len(group) - len(shown); more > 0 {
		w.Printf("  and %d more, which -o json lists\n", more)
	}
	for _, fix := range fixes {
		w.Paragraph("  ", "Fix: "+fix)
	}
}

// fixForAll widens a waiver of one object to its whole group. A loss of data is still accepted object by object.
func fixForAll(f finding.Finding) string {
	fix := f.Fix
	for _, setting := range f.Remedy.Settings() {
		if setting.Option == remedy.Allow && !f.LosesData {
			fix = strings.Replace(fix, setting.Flag(), f.Code.Allow("").Flag(), 1)
		}
	}
	return fix
}
