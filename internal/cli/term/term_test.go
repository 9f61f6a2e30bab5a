package term

import (
	"strings"
	"testing"
)

func TestForeignTextCannotDriveTheTerminal(t *testing.T) {
	const foreign = "a\x1b[2Jb\rc\u009bd\u202ee"
	var out strings.Builder
	w := &Writer{out: &out, terminal: true}
	table := NewTable()
	table.Row(foreign, Red.Of(foreign))
	w.Table(table)
	w.Printf("%s %v\n", foreign, []string{foreign})
	w.Paragraph("", foreign)
	w.Live(Plain.Of(foreign))
	if got := strings.Count(out.String(), "a\ufffd[2Jb\ufffdc\ufffdd\ufffde"); got != 6 {
		t.Errorf("cleaned %d of 6 in %q", got, out.String())
	}
}

func TestTableAlignsByColumnsOnScreen(t *testing.T) {
	var out strings.Builder
	table := NewTable("NAME", "N", "NOTE")
	table.Row(Green.Of("日本語"), 10, "two\nlines")
	table.Row("é", 2, "")
	(&Writer{out: &out, colour: true}).Table(table)
	got := strings.NewReplacer("\x1b[1m", "", "\x1b[32m", "", "\x1b[0m", "").Replace(out.String())
	if want := "NAME    N   NOTE\n日本語  10  two lines\né       2\n"; got != want || got == out.String() {
		t.Errorf("got %q, want %q in colour", out.String(), want)
	}
}

func TestAPipeGetsPlainLines(t *testing.T) {
	var out strings.Builder
	w := NewWriter(&out)
	w.Live(Plain.Of("waiting"))
	w.Printf("%s\n", Red.Of("text"))
	if out.String() != "text\n" {
		t.Errorf("got %q", out.String())
	}
}

func TestOutputScrollsAboveTheLiveBlock(t *testing.T) {
	var out strings.Builder
	w := &Writer{out: &out, terminal: true}
	w.Live(Plain.Of("one"), Plain.Of("two"))
	w.Printf("done\n")
	w.Live()
	const erase = "\r\x1b[2A\x1b[J"
	if want := "one\ntwo\n" + erase + "done\none\ntwo\n" + erase; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestATableTooWideHasEachCellBesideItsTitle(t *testing.T) {
	table := NewTable("NAME", "CHANNEL", "VERSION", "NEXT STEP")
	table.Row("bookshop", "stable", "1.0.0", "")
	table.Row("ledger", "-", "2.0.0", "davit upgrade ledger")
	want := "name: bookshop  channel: stable\n  version: 1.0.0\nname: ledger  version: 2.0.0\n  next step: davit upgrade ledger\n"
	if got := new(Writer).labelled(table, 35); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
