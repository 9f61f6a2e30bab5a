package term

import (
	"fmt"
	"slices"
	"strings"
)

// Live replaces the block of lines at the bottom of a terminal; other output
// scrolls above it. With no lines it removes the block. It does nothing where
// there is no terminal.
func (w *Writer) Live(lines ...Text) {
	if !w.terminal {
		return
	}
	columns, rows := w.size()
	// A block taller or wider than the screen could not be erased.
	if room := rows - 2; room > 0 && len(lines) > room {
		lines = append(slices.Clone(lines[:room]), Faint.Of(fmt.Sprintf("and %d more lines", len(lines)-room)))
	}
	painted := make([]string, len(lines))
	for i, line := range lines {
		painted[i] = w.paint(line.style, truncate(OneLine(line.text), columns-1))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	erase := w.eraseLive()
	w.live = painted
	w.emit(erase + w.drawLive())
}

func (w *Writer) eraseLive() string {
	if len(w.live) == 0 {
		return ""
	}
	return fmt.Sprintf("\r\x1b[%dA\x1b[J", len(w.live))
}

func (w *Writer) drawLive() string {
	if len(w.live) == 0 {
		return ""
	}
	return strings.Join(w.live, "\n") + "\n"
}
