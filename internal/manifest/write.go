package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	yaml "go.yaml.in/yaml/v2"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Write prints objects as a YAML stream, each after a line of ---. Equal
// objects give equal bytes.
func Write(w io.Writer, objects ...*unstructured.Unstructured) error {
	texts, errs := make([][]byte, len(objects)), make([]error, len(objects))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, object := range objects {
		group.Go(func() error {
			texts[i], errs[i] = Marshal(object.Object)
			return nil
		})
	}
	_ = group.Wait() // Errors are kept by position, so that the first is always the same.
	for i, object := range objects {
		err := errs[i]
		if err == nil {
			_, err = io.WriteString(w, "---\n")
		}
		if err == nil {
			_, err = w.Write(texts[i])
		}
		if err != nil {
			return fmt.Errorf("write %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

// Marshal returns a value as YAML in kubectl's style, with structs spelt by
// their json tags and all keys sorted.
func Marshal(value any) ([]byte, error) {
	if isPlain(value) {
		return yaml.Marshal(sorted(value))
	}
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	var plain any
	if err := utiljson.Unmarshal(data, &plain); err != nil {
		return nil, err
	}
	// The library leaves the key << unquoted, which makes it a merge. JSON is YAML too.
	if bytes.Contains(data, []byte(`"\u003c\u003c":`)) {
		return append(EscapeControls(data), '\n'), nil
	}
	return yaml.Marshal(sorted(plain))
}

// isPlain reports whether a trip through JSON would leave a value as it is, and whether it has no key <<.
func isPlain(value any) bool {
	switch value := value.(type) {
	case nil, bool, int64:
		return true
	case string:
		return utf8.ValidString(value)
	case float64:
		return !math.IsNaN(value) && value != math.Trunc(value)
	case []any:
		return value != nil && !slices.ContainsFunc(value, func(item any) bool { return !isPlain(item) })
	case map[string]any:
		for key, field := range value {
			if key == "<<" || !utf8.ValidString(key) || !isPlain(field) {
				return false
			}
		}
		return value != nil
	}
	return false
}

// JSON is json.Marshal that leaves <, > and & as they are, so that version ranges stay readable.
func JSON(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}

// Recode fills into with a value of another type, by way of encoding/json.
func Recode(value, into any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// EscapeControls returns JSON of the same meaning without the characters that
// encoding/json lets through and that a terminal would obey.
func EscapeControls(data []byte) []byte {
	obeyed := func(r rune) bool { return r > '~' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) }
	var escaped []byte
	for {
		at := bytes.IndexFunc(data, obeyed)
		if at < 0 {
			return append(escaped, data...)
		}
		r, size := utf8.DecodeRune(data[at:])
		escaped, data = fmt.Appendf(append(escaped, data[:at]...), `\u%04x`, r), data[at+size:]
	}
}

// sorted fixes the order of keys. The library's own order treats digits as
// numbers, by rules that a new release of it may change.
func sorted(value any) any {
	switch value := value.(type) {
	case map[string]any:
		entries := make(yaml.MapSlice, 0, len(value))
		for key, field := range value {
			entries = append(entries, yaml.MapItem{Key: key, Value: sorted(field)})
		}
		slices.SortFunc(entries, func(a, b yaml.MapItem) int { return strings.Compare(a.Key.(string), b.Key.(string)) })
		return entries
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = sorted(item)
		}
		return items
	}
	return value
}
