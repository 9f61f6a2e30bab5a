package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"unicode"
	"unicode/utf8"

	yaml "go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Write prints objects as a YAML stream, each after a line of ---. Equal
// objects give equal bytes.
func Write(w io.Writer, objects ...*unstructured.Unstructured) error {
	for _, object := range objects {
		text, err := Marshal(object.Object)
		if err == nil {
			_, err = fmt.Fprintf(w, "---\n%s", text)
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

// JSON is json.Marshal that leaves <, > and & as they are, so that version ranges stay readable.
func JSON(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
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
		for _, key := range slices.Sorted(maps.Keys(value)) {
			entries = append(entries, yaml.MapItem{Key: key, Value: sorted(value[key])})
		}
		return entries
	case []any:
		for i, item := range value {
			value[i] = sorted(item)
		}
	}
	return value
}
