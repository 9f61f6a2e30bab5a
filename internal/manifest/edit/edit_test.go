package edit_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/manifest/edit"
)

func valueOf(t *testing.T, text string) any {
	t.Helper()
	d, err := edit.Parse(text)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	value, err := d.Value()
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func pathOf(text string) []any {
	var path []any
	for step := range strings.SplitSeq(text, ".") {
		if len(step) == 1 && step[0] <= '9' {
			path = append(path, int(step[0]-'0'))
		} else {
			path = append(path, step)
		}
	}
	return path
}

// edited makes each move of "FROM>TO FROM>TO", and then asks for a value.
func edited(t *testing.T, text, moves string, value any) (string, error) {
	t.Helper()
	d, err := edit.Parse(text)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	for move := range strings.FieldsSeq(moves) {
		from, to, _ := strings.Cut(move, ">")
		if err := d.Move(pathOf(from), pathOf(to)); err != nil {
			return "", err
		}
	}
	err = d.Set(value)
	return d.String(), err
}

func TestEdits(t *testing.T) {
	for _, tc := range []struct{ name, before, moves, after string }{
		{"a plain scalar", "--- # top\na:   v1   # why\n\nb: x\n", "", "--- # top\na:   v2   # why\n\nb: x\n"},
		{"quotes stay", "a: 'v1'\nb: \"é\\\"\"\nc: \"v1\"", "", "a: 'v2'\nb: \"é\\\"\"\nc: \"v2\""},
		{"after other alphabets", "{é: ü, a: v1}\n", "", "{é: ü, a: v2}\n"},
		{"text that would read as a boolean", "a: x\n", "", "a: \"on\"\n"},
		{"an anchor", "a: &v v1\nb: *v\n", "", "a: &v v2\nb: *v\n"},
		{"an alias alone", "a: &v v1\nb: *v\n", "", "a: &v v1\nb: v2\n"},
		{"a rename", "s:\n  # about\n  old: 0x10 # note\n  z: 1\n", "s.old>s.new", "s:\n  # about\n  new: 0x10 # note\n  z: 1\n"},
		{"a rename in a shared mapping", "a: &m\n  old: 1\nb:\n  <<: *m\n", "a.old>a.new b.old>b.new", "a: &m\n  new: 1\nb:\n  <<: *m\n"},
		{"into a list", "l:\n- op: Read # r\n  z: 1\n", "l.0.op>l.0.ops.0", "l:\n- ops: [Read] # r\n  z: 1\n"},
		{"down", "s:\n    # about\n    a: |\n        x\n\n        y\n    z: 1\n", "s.a>s.b.c", "s:\n    b:\n        # about\n        c: |\n            x\n\n            y\n    z: 1\n"},
		{"up", "s:\n  c:\n    id: 'x' # n\n    k: 1\n  z: 1\n", "s.c.id>s.id", "s:\n  c:\n    k: 1\n  id: 'x' # n\n  z: 1\n"},
		{"into itself", "a: x # n\nz: 1\n", "a>a.v", "a:\n  v: x # n\nz: 1\n"},
		{"out of itself", "a:\n  v: x # n\nz: 1\n", "a.v>a", "a: x # n\nz: 1\n"},
		{"a swap", "a: 1 # one\nb: 2 # two\n", "a>t b>a t>b", "b: 1 # one\na: 2 # two\n"},
		{"a drop", "a: 1\n# stays\nb:\n  c: [1,\n    2] # too\n\nz: 1\n", "", "a: 1\n# stays\n    # too\n\nz: 1\n"},
		{"a drop beside a dash", "- a: 1\n  b: 2\n", "", "- b: 2\n"},
		{"the only key", "a:\n  b: 1\nz: 1\n", "", "a: {}\nz: 1\n"},
		{"in flow", "a: {b: 1, c: 2, d: 3}\n", "", "a: {c: 2, e: [x]}\n"},
		{"a new map", "a:\n  l:\n  - x\n", "", "a:\n  l:\n  - x\n  m:\n    k:\n    - p: 1\n"},
		{"in place of a null", "a: # n\nz: 1\n", "", "a: # n\n  k: 1\nz: 1\n"},
		{"an item in front", "l:\n  - b # n\n", "", "l:\n  - a\n  - b # n\n"},
		{"an item less", "l:\n  - a # 1\n  - b # 2\n  - c # 3\n", "", "l:\n  - a # 1\n  # 2\n  - c # 3\n"},
		{"an item less, after one that changes", "- op: add # 1\n  at: a\n- op: remove\n  at: b\n", "", "- op: add # 1\n  at: c\n"},
		{"items on both sides", "- b # n\n", "", "- a\n- b # n\n- c\n"},
		{"a literal", "p: |- # n\n    a: v1\n\n    b: 1\nz: 1\n", "", "p: |- # n\n    a: v2\n\n    b: 1\nz: 1\n"},
		{"after kept blank lines", "a: |+\n  x\n\n", "", "a: |+\n  x\n\nb: 1\n"},
		{"a variable keeps its quotes", "a: {p: \"${P}\"}\nz: 1\n", "", "z: 1\nb:\n  p: \"${P}\"\n"},
		{"text that would read as a merge", "a: x\n", "", "a: \"<<\"\n"},
		{"into flow", "a: 1 # n\nb: {}\n", "a>b.c", "# n\nb: {c: 1}\n"},
		{"JSON's own escapes", `{"u": "a\/\ud83d\ude00", "a": "v1"}`, "", `{"u": "a\/\ud83d\ude00", "a": "v2"}`},
		{"JSON", "{\n\t\"a\": \"v1\",\n\t\"old\": 1,\n\t\"gone\": 2\n}\n", "old>new", "{\n\t\"a\": \"v2\",\n\t\"new\": 1,\n\t\"m\": {\n\t\t\"k\": true\n\t}\n}\n"},
	} {
		for ends, newline := range map[string]string{"LF": "\n", "CRLF": "\r\n"} {
			t.Run(tc.name+", "+ends, func(t *testing.T) {
				before, after := "\ufeff"+strings.ReplaceAll(tc.before, "\n", newline), "\ufeff"+strings.ReplaceAll(tc.after, "\n", newline)
				if got, err := edited(t, before, tc.moves, valueOf(t, after)); got != after || err != nil {
					t.Errorf("got %q, %v\nwant %q", got, err, after)
				}
			})
		}
	}
}

func TestASharedMappingCannotChangeInOnePlace(t *testing.T) {
	if got, err := edited(t, "a: &m {k: 1}\nb: *m\n", "", valueOf(t, "{a: {j: 1}, b: {k: 1}}")); err == nil {
		t.Errorf("got %q", got)
	}
}

// writer makes a document in every style, and remembers the lines of each entry of a block mapping.
type writer struct {
	*rand.Rand
	lines   []string
	entries []entry
	keys    int
}

type entry struct {
	path       string
	first, end int
}

func (w *writer) pick(choices ...string) string { return choices[w.IntN(len(choices))] }

func (w *writer) mapping(path, lead, indent string, depth int) {
	for range 2 + w.IntN(3) {
		if lead == indent && w.IntN(4) == 0 {
			w.lines = append(w.lines, w.pick("", indent+"# a comment: 'x'"))
		}
		w.keys++
		key, first := fmt.Sprint("k", w.keys), len(w.lines)
		head := lead + w.pick(key, key, `"`+key+`"`) + w.pick(":", ":", " :")
		comment, deeper := w.pick("", "", "  # note"), indent+w.pick("  ", "    ")
		switch choice := w.IntN(8); {
		case choice < 2 && depth < 3:
			w.lines = append(w.lines, head+w.pick("", " &"+key)+comment)
			w.mapping(path+key+".", deeper, deeper, depth+1)
		case choice == 2 && depth < 3:
			w.lines = append(w.lines, head+comment)
			dash := w.pick(indent, deeper)
			for i := range 1 + w.IntN(2) {
				w.mapping(fmt.Sprint(path, key, ".", i, "."), dash+"- ", dash+"  ", depth+1)
			}
		case choice == 3:
			w.lines = append(w.lines, head+" "+w.pick("|", ">-")+comment, deeper+"text: # no comment", "", deeper+"  - more")
		case choice == 4:
			w.lines = append(w.lines, head+" "+w.pick("two", "[two,", "'two"))
			w.lines = append(w.lines, deeper+map[byte]string{'o': "lines", ',': "lines]"}[w.lines[first][len(w.lines[first])-1]])
			if strings.Contains(w.lines[first], "'") {
				w.lines[first+1] += "'"
			}
		default:
			w.lines = append(w.lines, head+w.pick(" 0o17", "   yes", ` "a\"#b"`, " 'it''s'", " {a: 1,b: [ 2 ]}", " é ü", "", " !!str 1", " []")+comment)
		}
		w.entries, lead = append(w.entries, entry{path + key, first, len(w.lines)}), indent
	}
}

func parentIn(value any, path []any) map[string]any {
	for _, step := range path[:len(path)-1] {
		if index, isIndex := step.(int); isIndex {
			value = value.([]any)[index]
		} else {
			value = value.(map[string]any)[step.(string)]
		}
	}
	return value.(map[string]any)
}

// Whatever is done to one entry, every line outside it stays, byte for byte and in order.
func TestUntouchedBytesStay(t *testing.T) {
	for seed := range uint64(3000) {
		w := &writer{Rand: rand.New(rand.NewPCG(seed, 17))} //nolint:gosec // The cases must be the same in every run.
		w.mapping("", "", "", 0)
		newline := w.pick("\n", "\r\n")
		text, chosen := strings.Join(w.lines, newline)+newline, w.entries[w.IntN(len(w.entries))]
		want, path := valueOf(t, text), pathOf(chosen.path)
		parent, key, moves := parentIn(want, path), path[len(path)-1].(string), ""
		old := parent[key]
		switch delete(parent, key); w.IntN(6) {
		case 0:
			parent["renamed"], moves = old, chosen.path+">"+strings.TrimSuffix(chosen.path, key)+"renamed"
		case 1:
			want.(map[string]any)["moved"], moves = map[string]any{"here": old}, chosen.path+">moved.here"
		case 2:
			parent[key] = valueOf(t, w.pick("other", "7", "{p: {q: [1, {r: s}]}}", `"two\nlines\n"`, "[a]"))
		case 3:
			parent[key], parent["added"] = old, valueOf(t, w.pick("other", "{p: [{q: 1}]}", `"two\nlines"`))
		}
		got, err := edited(t, text, moves, want)
		if err != nil || !reflect.DeepEqual(valueOf(t, got), want) {
			t.Fatalf("seed %d, %s: %v\n%s\nbecame\n%s", seed, chosen.path, err, text, got)
		}
		if strings.Count(got, "# note") != strings.Count(text, "# note") || strings.Count(got, "# a comment") != strings.Count(text, "# a comment") {
			t.Fatalf("seed %d, %s: the comments of\n%s\nare not those of\n%s", seed, chosen.path, text, got)
		}
		rest := strings.Split(got, newline)
		for i, line := range w.lines {
			// A comment above the entry moves with it, and the line after it may take over its dash.
			beside := i == chosen.first-1 && moves != "" || i >= chosen.end && i <= chosen.end+1 && !strings.HasPrefix(strings.TrimSpace(w.lines[chosen.first]), "k") && strings.Contains(w.lines[chosen.first], "- ")
			if i >= chosen.first && i < chosen.end || beside || line == "" {
				continue
			}
			at := slices.Index(rest, line)
			if at < 0 {
				t.Fatalf("seed %d, %s: the line %q of\n%s\nis not in\n%s", seed, chosen.path, line, text, got)
			}
			rest = rest[at+1:]
		}
	}
}
