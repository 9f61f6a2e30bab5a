package term

import (
	"strings"
	"testing"
)

func TestSpareColumnsGoOnlyIfThatMakesATableFit(t *testing.T) {
	for room, want := range map[int]string{4: "A B C D", 3: "A B D", 2: "A D", 1: "A B C D"} {
		table := NewTable("A", "B", "C", "D")
		table.Spare = []string{"C", "ABSENT", "B"}
		table.Row("a", "b", "c", "d")
		var got []string
		for _, row := range table.narrowed(func(t *Table) bool { return len(t.rows[0]) <= room }).rows {
			for _, cell := range row {
				got = append(got, cell.text)
			}
		}
		if want += " " + strings.ToLower(want); strings.Join(got, " ") != want {
			t.Errorf("with room for %d: got %q, want %q", room, got, want)
		}
	}
}
