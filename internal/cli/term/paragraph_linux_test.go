package term

import (
	"bufio"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestANarrowTerminalGetsACommandOnOneLine(t *testing.T) {
	screen, terminal := openTerminal(t, 20)
	t.Setenv("TERM", "xterm")
	w := NewWriter(terminal)
	if columns, _ := w.size(); columns != 20 {
		t.Fatalf("the terminal has %d columns, want 20", columns)
	}
	const fix = "Remove it first: davit crd delete a.example.com --backup FILE. Then run helm uninstall shop -n shop"
	w.Paragraph("  ", fix)
	got, err := bufio.NewReader(screen).ReadString('\n')
	if want := "  " + fix + "\r\n"; err != nil || got != want {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

// openTerminal returns the two ends of a pseudo-terminal: screen reads what is written to terminal.
func openTerminal(t *testing.T, columns uint16) (screen, terminal *os.File) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skipf("needs a pseudo-terminal: %v", err)
	}
	t.Cleanup(func() { screen.Close() })
	fd := int(screen.Fd())
	if err := unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0); err != nil {
		t.Fatal(err)
	}
	if err := unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: columns}); err != nil {
		t.Fatal(err)
	}
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	if err != nil {
		t.Fatal(err)
	}
	terminal, err = os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { terminal.Close() })
	return screen, terminal
}
