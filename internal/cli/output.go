package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"

	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
)

// outputFormat is the value of -o.
type outputFormat string

const (
	outputText outputFormat = ""
	outputJSON outputFormat = "json"
	outputYAML outputFormat = "yaml"
)

func (f *outputFormat) String() string { return string(*f) }
func (f *outputFormat) Type() string   { return "format" }

func (f *outputFormat) Set(value string) error {
	if format := outputFormat(value); format == outputJSON || format == outputYAML {
		*f = format
		return nil
	}
	return errors.New("use json or yaml")
}

// print writes a command's result: data under -o, and otherwise whatever text writes.
func (a *app) print(data any, text func(w *term.Writer)) error {
	if a.output != outputText {
		return a.encode(data)
	}
	text(a.out)
	return a.out.Err()
}

// preamble is where to show what precedes a result. Under -o, standard output is for the result alone.
func (a *app) preamble() *term.Writer {
	if a.output != outputText {
		return a.log
	}
	return a.out
}

func (a *app) encode(data any) error {
	if a.output == outputJSON {
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(data); err != nil {
			return err
		}
		_, err := a.out.Write(manifest.EscapeControls(text.Bytes()))
		return err
	}
	// The library parses JSON as YAML, in which no control character may stand.
	text, err := json.Marshal(data)
	if err == nil {
		text, err = yaml.JSONToYAML(manifest.EscapeControls(text))
	}
	if err != nil {
		return err
	}
	_, err = a.out.Write(text)
	return err
}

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
		if place := placeOf(f); place != "" && place != f.Object {
			w.Printf(" %s", term.Faint.Of("("+place+")"))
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

func placeOf(f finding.Finding) string {
	if f.File != "" && f.Line > 0 {
		return f.File + ":" + strconv.Itoa(f.Line)
	}
	return f.File
}

// orEmpty keeps an empty list from being printed as null.
func orEmpty[S ~[]E, E any](list S) S {
	if list == nil {
		return S{}
	}
	return list
}
