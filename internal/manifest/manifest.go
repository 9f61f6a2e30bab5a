// Package manifest is the one reader of YAML and JSON, and the writer of YAML.
//
// It types scalars as kubectl does, accepts files as editors and shells save
// them, and says where a problem is. Its errors never quote a value, so they
// are safe to print for a Secret.
package manifest

import (
	"bytes"
	"fmt"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/davit-k8s/davit/internal/finding"
)

// Limits on input, set well above anything published.
const (
	// MaxSize bounds a file, or one document of a Stream.
	MaxSize = 128 << 20
	// maxValues bounds one document, whose parse tree is far larger than its text.
	maxValues = 4_000_000
	// maxAliased bounds the bytes that the aliases of one Batch expand to.
	maxAliased = 32 << 20
	maxDepth   = 500
	// maxFiles and maxFolderSize bound a folder.
	maxFiles      = 20_000
	maxFolderSize = 256 << 20
)

// Mode says what becomes of a mistake whose meaning can be guessed.
type Mode int

const (
	// Strict refuses it. It is for the user's own files.
	Strict Mode = iota
	// Lenient reads on as other tools do, with a warning. It is for published
	// files, which the user cannot fix.
	Lenient
)

// Document is one value of a YAML or JSON stream.
type Document struct {
	File string
	// Line is where the value starts, counted from 1.
	Line int
	// Value is made of map[string]any, []any, string, int64, float64, bool and
	// nil. No two parts of it share memory.
	Value any
	// Warnings is what lenient reading, and then decoding, let pass.
	Warnings finding.List

	mode           Mode
	mergeOverrides bool
	// tree parses the text again. Few callers ask for lines, and a parse tree is large.
	tree func() *yaml.Node
}

// FromValue returns a document for a value that was not read from text, and so has no lines.
func FromValue(source string, value any, mode Mode) *Document {
	return &Document{File: source, Value: value, mode: mode}
}

// Parse reads a stream of documents, leaving out the empty ones. file names it in messages.
func Parse(file string, data []byte, mode Mode) ([]*Document, error) {
	return new(Batch).Parse(file, data, mode)
}

// Parse is the function of that name, for one file of a batch.
func (b *Batch) Parse(file string, data []byte, mode Mode) ([]*Document, error) {
	if len(data) > MaxSize {
		return nil, tooLarge(file, 0)
	}
	text, err := Text(file, data)
	if err != nil {
		return nil, err
	}
	var documents []*Document
	values := converter{file: file, mode: mode, batch: b}
	for part := range splitDocuments(text) {
		parsed, err := values.documents(part)
		if err != nil {
			return nil, err
		}
		documents = append(documents, parsed...)
	}
	return documents, nil
}

func (c *converter) documents(part section) ([]*Document, error) {
	roots, err := part.parse(c.file)
	if err != nil {
		return nil, err
	}
	again := sync.OnceValues(func() ([]*yaml.Node, error) { return part.parse("") })
	var documents []*Document
	for i, root := range roots {
		c.warnings = nil
		value, err := c.value(root, 0)
		if err != nil {
			return nil, err
		}
		if value == nil {
			continue
		}
		documents = append(documents, &Document{
			File: c.file, Line: root.Line, Value: value, Warnings: c.warnings, mode: c.mode, mergeOverrides: c.batch.MergeOverrides,
			tree: func() *yaml.Node {
				roots, _ := again() // It parsed the first time.
				return roots[i]
			},
		})
	}
	return documents, nil
}

// Unmarshal decodes a file of at most one document into a struct, strictly.
func Unmarshal(file string, data []byte, into any) error {
	documents, err := Parse(file, data, Strict)
	switch {
	case err != nil || len(documents) == 0:
		return err
	case len(documents) > 1:
		return &Error{File: file, Line: documents[1].Line, Cause: "a second document starts here", Fix: "Keep one document in this file."}
	}
	return documents[0].Decode(into)
}

// Error is a problem at a place in a file.
type Error struct {
	File string
	// Line is 0 if it is not known.
	Line int
	// Path is the value at fault, as LineOf takes it, if there is one.
	Path  []any
	Cause string
	Fix   string
}

func (e *Error) Error() string {
	text := e.Cause
	switch {
	case e.Line > 0:
		text = fmt.Sprintf("%s:%d: %s", e.File, e.Line, text)
	case e.File != "":
		text = e.File + ": " + text
	}
	if e.Fix != "" {
		text += ". " + e.Fix
	}
	return text
}

// WithFix sets the next step and returns e.
func (e *Error) WithFix(format string, args ...any) *Error {
	e.Fix = fmt.Sprintf(format, args...)
	return e
}

func tooLarge(file string, line int) *Error {
	return &Error{File: file, Line: line, Cause: fmt.Sprintf("larger than the limit of %d MiB", MaxSize>>20), Fix: "Split it up."}
}

func countLines(text []byte) int { return bytes.Count(text, []byte("\n")) }
