package cli

import (
	"bytes"
	"encoding/json"
	"errors"

	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/internal/cli/term"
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

// printVerdict is print for a check, whose exit status says whether it has found problems.
func (a *app) printVerdict(data any, problems bool, text func(w *term.Writer)) error {
	if err := a.print(data, text); err != nil || !problems {
		return err
	}
	return errProblems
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

// orEmpty keeps an empty list from being printed as null.
func orEmpty[S ~[]E, E any](list S) S {
	if list == nil {
		return S{}
	}
	return list
}
