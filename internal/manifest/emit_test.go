package manifest

import (
	"math/rand/v2"
	"strings"
	"testing"

	yaml "go.yaml.in/yaml/v2"
)

func emitsAsTheLibrary(t *testing.T, value any) {
	t.Helper()
	if !isPlain(value) {
		return
	}
	want, _ := yaml.Marshal(sorted(value))
	if got, err := emit(value); err != nil || string(got) != string(want) {
		t.Fatalf("%#v\n got %q, %v\nwant %q", value, got, err, want)
	}
}

func TestEmitAgreesWithTheLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{
		"a", "word ", strings.Repeat("some more words ", 3), "\n", " ", "on", "1", ": ", ":", " #", "#", "'", `"`, "- ", "é", "😀", "\t", "\r", "\u2028", "+", "[", "---", "",
	}
	text := func() string {
		var text strings.Builder
		for range 1 + random.IntN(1+random.IntN(7)) {
			text.WriteString(pieces[random.IntN(1+random.IntN(len(pieces)))])
		}
		return text.String()
	}
	var value func(depth int) any
	mapping := func(depth int) any {
		fields := map[string]any{}
		for range random.IntN(4) {
			fields[[]string{"a", "bb", "c.d/e", text()}[random.IntN(4)]] = value(depth + 1)
		}
		return fields
	}
	value = func(depth int) any {
		switch kind := random.IntN(8); {
		case kind < 2 && depth < 5:
			return mapping(depth)
		case kind == 2 && depth < 5:
			return []any{value(depth + 1), value(depth + 1)}[:random.IntN(3)]
		case kind == 3:
			return []any{nil, true, int64(-5), 1.5}[random.IntN(4)]
		}
		return text()
	}
	for range 30_000 {
		emitsAsTheLibrary(t, mapping(0))
	}
}

func FuzzEmitAgreesWithTheLibrary(f *testing.F) {
	f.Add("key", "one\n\n  two\n")
	f.Fuzz(func(t *testing.T, key, text string) {
		emitsAsTheLibrary(t, map[string]any{key: text, "list": []any{text, map[string]any{key: text}}, "z": true})
	})
}
