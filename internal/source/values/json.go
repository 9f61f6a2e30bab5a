package values

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"
)

// bytesKey is the only key of a map that stands for a string which is not UTF-8, and stores it in base64.
const bytesKey = "davit.dev/bytes"

// MarshalJSON writes the merged values, a float always with a point. Templates
// can tell 1 from 1.0, so recorded values must come back with their types.
func (t *Tree) MarshalJSON() ([]byte, error) {
	return json.Marshal(mapScalars(t.root, func(scalar any) any {
		if text, ok := scalar.(string); ok && !utf8.ValidString(text) {
			return map[string][]byte{bytesKey: []byte(text)}
		}
		number, ok := scalar.(float64)
		if !ok {
			return scalar
		}
		text := strconv.FormatFloat(number, 'f', -1, 64)
		if !strings.Contains(text, ".") {
			text += ".0"
		}
		return json.Number(text)
	}))
}

// UnmarshalJSON reads what MarshalJSON wrote, as one layer named "recorded".
func (t *Tree) UnmarshalJSON(data []byte) error {
	value, err := decodeJSON(data)
	if err != nil {
		return fmt.Errorf("read recorded values: %w", err)
	}
	fields, ok := restoreBytes(value).(map[string]any)
	if !ok && value != nil {
		return errors.New("read recorded values: they are not a map")
	}
	*t = *New(Layer{Origin: Origin{Layer: "recorded"}, Values: fields})
	return nil
}

// restoreBytes changes node in place, and returns it.
func restoreBytes(node any) any {
	switch node := node.(type) {
	case map[string]any:
		if text, ok := node[bytesKey].(string); ok && len(node) == 1 {
			if data, err := base64.StdEncoding.DecodeString(text); err == nil {
				return string(data)
			}
		}
		for key, child := range node {
			node[key] = restoreBytes(child)
		}
	case []any:
		for i, child := range node {
			node[i] = restoreBytes(child)
		}
	}
	return node
}

// decodeJSON reads one value, keeping integers exact.
func decodeJSON(data []byte) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("text follows the value")
	}
	return mapScalars(value, func(scalar any) any {
		number, ok := scalar.(json.Number)
		if !ok {
			return scalar
		}
		if integer, err := number.Int64(); err == nil {
			return integer
		}
		if float, err := number.Float64(); err == nil {
			return float
		}
		return number.String()
	}), nil
}

// exactFloats is the size up to which a float represents every integer.
const exactFloats = 1 << 53

// Floats returns a copy of v with its integers as floats, which is how Helm
// reads a file and so what charts are written for. An integer that a float
// cannot represent stays as it is.
func Floats(v any) any {
	return mapScalars(v, func(scalar any) any {
		if integer, ok := scalar.(int64); ok && -exactFloats <= integer && integer <= exactFloats {
			return float64(integer)
		}
		return scalar
	})
}

// ForCharts returns a copy of all with the types that charts are written for.
// Those expect every number as a float, but a float of seven digits prints with
// an exponent, so long whole numbers are integers.
func ForCharts(all map[string]any) map[string]any {
	return mapScalars(all, func(scalar any) any {
		scalar = Floats(scalar)
		if number, ok := scalar.(float64); ok && hasExponent(number) {
			return int64(number)
		}
		return scalar
	}).(map[string]any)
}
