package chart

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
)

// decode reads one document with the parser that Helm uses, so that every
// scalar means what it means there, but without Helm's detour through JSON.
// Whole numbers come back as int64.
func decode(text string) (any, error) {
	var raw any
	if err := yamlv2.Unmarshal([]byte(text), &raw); err != nil {
		return nil, err
	}
	return plain(raw, 0)
}

// plain copies a value into the types of an unstructured object.
func plain(value any, depth int) (any, error) {
	const maxNesting = 1000
	if depth > maxNesting {
		return nil, fmt.Errorf("a value is nested more than %d deep", maxNesting)
	}
	switch value := value.(type) {
	case nil, bool, int64:
		return value, nil
	case string:
		return strings.ToValidUTF8(value, "\uFFFD"), nil
	case int:
		return int64(value), nil
	case uint64:
		return float64(value), nil
	case float64:
		return plainNumber(value)
	case map[any]any:
		return plainMap(value, depth)
	case map[string]any:
		return plainMap(value, depth)
	case []any:
		list := make([]any, len(value))
		for i, element := range value {
			var err error
			if list[i], err = plain(element, depth+1); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
	return nil, fmt.Errorf("a %T has no form in JSON", value)
}

func plainNumber(number float64) (any, error) {
	switch {
	case math.IsInf(number, 0) || math.IsNaN(number):
		return nil, errors.New("a number is not finite")
	case number == math.Trunc(number) && math.Abs(number) < math.MaxInt64:
		return int64(number), nil
	}
	return number, nil
}

func plainMap[K comparable](fields map[K]any, depth int) (any, error) {
	out := make(map[string]any, len(fields))
	for key, value := range fields {
		var name string
		switch key := any(key).(type) {
		case string:
			name = key
		case int, int64, bool:
			name = fmt.Sprint(key)
		case float64:
			name = strconv.FormatFloat(key, 'g', -1, 32)
		default:
			return nil, errors.New("a key is empty or is not a scalar")
		}
		var err error
		if out[name], err = plain(value, depth+1); err != nil {
			return nil, err
		}
	}
	return out, nil
}

// split cuts a stream where Helm does: at each line that starts with ---.
func split(stream string) []string {
	var documents []string
	rest := strings.TrimPrefix(strings.TrimLeft(stream, " \t\r\n"), "---")
	for rest != "" {
		document, after, found := strings.Cut(rest, "\n---")
		text := strings.TrimLeft(document, " \t\r\n")
		switch {
		case text == "":
		case found:
			// With the line's end that follows it, which spares a copy.
			documents = append(documents, rest[len(document)-len(text):len(document)+1])
		default:
			documents = append(documents, text+"\n")
		}
		rest = after
	}
	return documents
}
