package chart

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"
)

// agreesWithParser reports whether the fast path read the text, and fails if the parser reads it otherwise.
func agreesWithParser(t *testing.T, text string) bool {
	t.Helper()
	got, read := readBlocks(text)
	if want, err := decodeAny(text, 0); read && (err != nil || !reflect.DeepEqual(any(got), want)) {
		t.Fatalf("%.2000q\n got %.2000v\nwant %.2000v, %v", text, got, want, err)
	}
	return read
}

const generatedYAML = `# A comment.
kind: Widget
spec:
  description: |-
    One line.

      Another: # indented
  versions:
  - name: v1
    served: true
    note: A sentence that goes
      on in the next line.
    required:
    - name
    - 5
  - 'quoted': {}
  empty:
`

func TestBlocksAgreeWithTheParser(t *testing.T) {
	if !agreesWithParser(t, generatedYAML) {
		t.Error("ordinary YAML was left to the parser")
	}
	lines := []string{
		"a:", "b:", "a: x", "b: x y ", "c: |", "c: |-", "c: |+", "c: >", "c: |2", "- a:", "- a: x", "-  b: |", "- x", "-", "- - x", "- |", "- 1", "x", "", " ",
		"# c", "a: x # c", "a: x#c", "a: x: y", "a:x", "a: 'x", "y'", `a: "x`, `y"`, "a: [x,", "y]", "a: {}", "{a: b}", "on: No", "a: true", "1: 010", `"k": v`, `"k":`,
		"a: &n x", "b: &n", "a: *n", "<<: *n", "? a", ": b", "a: !!str 1", "\tx", "a:\tx", "\t", "\t# c", "---", "...", "%x", "a: é", "a: x\r", "a: - x", "a b: c", "a: x:",
		"a: 0", "a: -0", "a: 10", `a: ""`, "a: ^x", "- ^x: y", "a: on", "a: x[0], {y}",
	}
	random, read := rand.New(rand.NewPCG(1, 2)), 0
	for range 100_000 {
		text, indent := lines[random.IntN(9)], 0
		for range 1 + random.IntN(5) {
			indent = max(0, indent+[]int{0, 0, 0, 2, 2, -2, 1, -1, 4}[random.IntN(9)])
			text += "\n" + strings.Repeat(" ", indent) + lines[random.IntN(1+random.IntN(len(lines)))]
		}
		if agreesWithParser(t, text+[]string{"", "\n"}[random.IntN(2)]) {
			read++
		}
	}
	if read < 10_000 {
		t.Errorf("only %d texts took the fast path", read)
	}
}

func TestBlocksAgreeWithTheParserOnRealCharts(t *testing.T) {
	folder := os.Getenv("DAVIT_TEST_CHARTS")
	if folder == "" {
		t.Skip("needs real charts: set DAVIT_TEST_CHARTS")
	}
	charts, read := os.DirFS(folder), 0
	err := fs.WalkDir(charts, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.HasSuffix(name, ".yaml") {
			return err
		}
		data, err := fs.ReadFile(charts, name)
		for _, document := range split(string(data)) {
			if agreesWithParser(t, document) {
				read++
			}
		}
		return err
	})
	if err != nil || read == 0 {
		t.Errorf("%d documents took the fast path: %v", read, err)
	}
}

func FuzzBlocksAgreeWithTheParser(f *testing.F) {
	f.Add(generatedYAML)
	f.Add("a:\n- b: |\n    x\n\n  c: &n [1]\n  d: *n\n")
	f.Fuzz(func(t *testing.T, text string) { agreesWithParser(t, text) })
}
