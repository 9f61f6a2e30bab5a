package backup

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func fixture(t testing.TB) string {
	text, err := os.ReadFile(filepath.Join("testdata", "v1.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func objectsIn(t *testing.T, text string) ([]map[string]any, error) {
	path := filepath.Join(t.TempDir(), "backup.jsonl")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	var objects []map[string]any
	for e, err := range read(path) {
		if err != nil {
			return objects, err
		}
		if e.object != nil {
			objects = append(objects, e.object.Object)
		}
	}
	return objects, nil
}

func TestReadsFilesAsPeopleSaveThem(t *testing.T) {
	text := fixture(t)
	want, err := objectsIn(t, text)
	if err != nil || len(want) != 3 || !reflect.DeepEqual(want[1]["spec"], map[string]any{"size": int64(9007199254740993)}) {
		t.Fatalf("as written: %v, %v", want, err)
	}
	wide := []byte{0xff, 0xfe}
	for _, b := range []byte(text) {
		wide = append(wide, b, 0)
	}
	for name, text := range map[string]string{
		"12.0 for 12":     regexp.MustCompile(`(":\d+)([,}])`).ReplaceAllString(text, "$1.0$2"),
		"blank lines":     strings.ReplaceAll(text, "\n", "\n  \n"),
		"escapes":         strings.ReplaceAll(text, "db-17", `d\u0062-17`),
		"mark and CRLF":   "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16":          string(wide),
		"no last newline": strings.TrimSpace(text),
		"indented":        strings.ReplaceAll(text, `,"`, ",\n  \""),
	} {
		if got, err := objectsIn(t, text); !reflect.DeepEqual(got, want) || err != nil {
			t.Errorf("%s: %v, %v", name, got, err)
		}
	}
}

func TestRefusesWhatIsNotWhole(t *testing.T) {
	text := fixture(t)
	without := func(line int) string {
		return strings.Join(slices.Delete(strings.SplitAfter(text, "\n"), line, line+1), "")
	}
	for _, tc := range []struct{ text, want string }{
		{"", "it is empty"},
		{"kind: ConfigMap\n", "not a backup"},
		{strings.Replace(text, `"version":1`, `"version":3`, 1), "use a newer davit"},
		{"// exported\n" + text, "no comments"},
		{"[" + strings.ReplaceAll(strings.TrimSpace(text), "\n", ",\n") + "]", "no array"},
		{strings.Replace(text, `"version":1`, `"version":"1"`, 1), "version is text"},
		{strings.Replace(text, "db-17", "F\xf6hre", 1), "backup.jsonl:4: is not UTF-8"},
		{strings.Replace(text, `"Widget","metadata"`, `"Widget ","metadata"`, 1), `kind "Widget "`},
		{without(5), "cut short"},
		{text[:len(text)/2], "backup.jsonl:"},
		{without(3), "should contain 1 CRDs and 3 objects, but has 1 and 2"},
		{without(1), "does not follow its CRD"},
		{text + text, "goes on after its end"},
	} {
		if _, err := objectsIn(t, tc.text); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("got %v, want %q", err, tc.want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(fixture(f))
	f.Add(`{"format":"davit-crd-backup","version":1} {"object":null} {"end":{}}`)
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := objectsIn(t, text); err == nil && len(got) > len(text) {
			t.Errorf("%d objects came of %d bytes", len(got), len(text))
		}
	})
}
