// Package term writes text for people: tables, indented prose and colour. Text
// from catalogs, charts and clusters cannot drive the terminal through it.
package term

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"unicode"

	xterm "golang.org/x/term"
)

// Style is a colour or a weight.
type Style string

// The styles, as their SGR parameters.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Text is a piece of text with a style. Printf and tables accept it where they
// accept a string.
type Text struct {
	style Style
	text  string
}

// Of returns text in this style.
func (s Style) Of(text string) Text { return Text{style: s, text: text} }

// String gives the text without its style.
func (t Text) String() string { return t.text }

// Writer is an output stream, safe for concurrent use. It remembers its first
// failure, so that callers check once, with Err.
type Writer struct {
	out      io.Writer
	terminal bool
	colour   bool

	mu  sync.Mutex
	err error
	// live is the block that stays at the bottom of a terminal.
	live []string
}

// NewWriter uses colour only on a terminal, and never when NO_COLOR is set.
func NewWriter(out io.Writer) *Writer {
	terminal := IsTerminal(out) && os.Getenv("TERM") != "dumb" && enableEscapes(out)
	return &Writer{out: out, terminal: terminal, colour: terminal && os.Getenv("NO_COLOR") == ""}
}

// IsTerminal reports whether a stream is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && xterm.IsTerminal(int(file.Fd()))
}

// Terminal reports whether w can be redrawn.
func (w *Writer) Terminal() bool { return w.terminal }

// size returns the terminal's columns and rows, or zeros if there is none.
func (w *Writer) size() (columns, rows int) {
	if file, ok := w.out.(*os.File); ok && w.terminal {
		columns, rows, _ = xterm.GetSize(int(file.Fd()))
	}
	return columns, rows
}

// Write passes bytes through as they are. It is for JSON and YAML, which
// escape control characters themselves.
func (w *Writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.emit(w.eraseLive() + string(p) + w.drawLive())
	if w.err != nil {
		return 0, w.err
	}
	return len(p), nil
}

func (w *Writer) emit(text string) {
	if w.err == nil && text != "" {
		_, w.err = io.WriteString(w.out, text)
	}
}

// Err returns the first error that a write met.
func (w *Writer) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// Printf cleans each argument of control characters, and paints those that are Text.
func (w *Writer) Printf(format string, args ...any) {
	safe := make([]any, len(args))
	for i, arg := range args {
		switch arg.(type) {
		case int, int32, int64, uint64, float64, bool:
			safe[i] = arg
		default:
			text := textOf(arg)
			safe[i] = w.paint(text.style, Clean(text.text))
		}
	}
	_, _ = fmt.Fprintf(w, format, safe...) // Err reports it.
}

// Paragraph prints text on indented lines. It leaves wrapping to the terminal, which copies a line
// that it has wrapped as one: a fix, a cause or a message from the cluster may contain a command.
func (w *Writer) Paragraph(indent string, text any) {
	styled := textOf(text)
	for line := range strings.SplitSeq(strings.TrimRight(Clean(styled.text), "\n"), "\n") {
		if line == "" {
			w.Printf("\n")
			continue
		}
		w.Printf("%s%s\n", indent, styled.style.Of(line))
	}
}

func (w *Writer) paint(style Style, text string) string {
	if !w.colour || style == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

func textOf(value any) Text {
	if text, ok := value.(Text); ok {
		return text
	}
	return Text{text: fmt.Sprint(value)}
}

// Clean replaces whatever could move the cursor, change colours or reorder
// text. Newlines and tabs stay.
func Clean(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return unicode.ReplacementChar
		}
		return r
	}, strings.ReplaceAll(text, "\r\n", "\n"))
}

// OneLine is Clean, with spaces for newlines and tabs.
func OneLine(text string) string {
	return strings.NewReplacer("\n", " ", "\t", " ").Replace(Clean(text))
}
