package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func TestStreamReadsEverySavedForm(t *testing.T) {
	var want any
	if err := json.Unmarshal([]byte(cleanJSON), &want); err != nil {
		t.Fatal(err)
	}
	for name, text := range savedForms() {
		var got []any
		for raw, err := range Stream("f", iotest.OneByteReader(strings.NewReader(text)), Strict) {
			var value any
			if err != nil || raw.Unmarshal(&value) != nil {
				t.Fatal(name, err)
			}
			got = append(got, value)
		}
		if !reflect.DeepEqual(got, []any{want}) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestStreamGivesLines(t *testing.T) {
	long := strings.Repeat("x", 200_000)
	text := `{"version": "}\"{\\"}{"version": "b"}` + "\n\n{\n\"version\": \"" + long + "\"\n}\n---\nversion: 1.10\n---\n# c\nversion: " + long + "\n"
	var got []string
	for raw, err := range Stream("f", strings.NewReader(text), Strict) {
		var value settings
		if err != nil || raw.Unmarshal(&value) != nil {
			t.Fatal(err)
		}
		got = append(got, fmt.Sprintf("%d:%.4s", raw.Line, value.Version))
	}
	if want := []string{`1:}"{\`, "1:b", "3:xxxx", "7:1.10", "10:xxxx"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestStreamErrors(t *testing.T) {
	for want, input := range map[string]io.Reader{
		"f:2: invalid JSON: it ends before": strings.NewReader("{}\n{\"a\": {}"),
		"f:3: invalid JSON":                 strings.NewReader("{}\n{\"a\": 1,\n\"b\": \"c\" \"d\"}"),
		"f:3: parts is a number":            strings.NewReader("{}\n{\n\"parts\": 1}"),
		"f:4: invalid YAML: a tab":          strings.NewReader("a: 1\n---\na:\n\tb: 1\n"),
		"f:1: contains a zero byte":         strings.NewReader("{\x00}\x00"),
		"read f: connection lost":           io.MultiReader(strings.NewReader("a: 1\n"), iotest.ErrReader(errors.New("connection lost"))),
	} {
		var got error
		for raw, err := range Stream("f", input, Strict) {
			if got = err; err == nil {
				got = raw.Unmarshal(&settings{})
			}
		}
		if got == nil || !strings.HasPrefix(got.Error(), want) {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

// BenchmarkStream compares ways to cut a catalog into its blobs.
func BenchmarkStream(b *testing.B) {
	text := strings.Repeat(`{"schema": "olm.bundle", "properties": [{"value": {"data": "`+strings.Repeat("QUJD", 2000)+"\"}}]}\n", 500)
	b.Run("davit", func(b *testing.B) {
		b.SetBytes(int64(len(text)))
		for b.Loop() {
			for _, err := range Stream("f", strings.NewReader(text), Lenient) {
				if err != nil {
					b.Fatal(err)
				}
			}
		}
	})
	b.Run("json.Decoder", func(b *testing.B) {
		b.SetBytes(int64(len(text)))
		for b.Loop() {
			for decoder := json.NewDecoder(strings.NewReader(text)); decoder.More(); {
				if err := decoder.Decode(new(json.RawMessage)); err != nil {
					b.Fatal(err)
				}
			}
		}
	})
}
