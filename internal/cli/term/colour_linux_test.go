package term

import (
	"os"
	"testing"
)

func TestWhenATerminalGetsColour(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Skipf("needs a pseudo-terminal: %v", err)
	}
	defer terminal.Close()
	for _, c := range []struct {
		kind, noColour  string
		redraws, colour bool
	}{{"xterm", "", true, true}, {"xterm", "1", true, false}, {"dumb", "", false, false}} {
		t.Setenv("TERM", c.kind)
		t.Setenv("NO_COLOR", c.noColour)
		if w := NewWriter(terminal); w.Terminal() != c.redraws || w.colour != c.colour {
			t.Errorf("TERM=%s NO_COLOR=%s: redraws is %t, and colour %t", c.kind, c.noColour, w.Terminal(), w.colour)
		}
	}
}
