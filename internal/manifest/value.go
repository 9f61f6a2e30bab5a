package manifest

import (
	"encoding/base64"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/davit-k8s/davit/internal/finding"
)

// converter turns the parse trees of one file into values.
type converter struct {
	file     string
	mode     Mode
	warnings finding.List
	batch    *Batch
	// aliases is how many aliases are being expanded.
	aliases int
}

// valueOverhead is about what a value costs in memory beyond its text.
const valueOverhead = 32

func (c *converter) errorAt(node *yaml.Node, format string, args ...any) *Error {
	return &Error{File: c.file, Line: node.Line, Cause: fmt.Sprintf(format, args...)}
}

func (c *converter) value(node *yaml.Node, depth int) (any, error) {
	if depth > maxDepth {
		return nil, tooDeep(c.file, node.Line)
	}
	if err := c.charge(node); err != nil {
		return nil, err
	}
	switch node.Kind {
	case yaml.AliasNode:
		c.aliases++
		defer func() { c.aliases-- }()
		return c.value(node.Alias, depth+1)
	case yaml.MappingNode:
		return c.mapping(node, depth)
	case yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, child := range node.Content {
			var err error
			if list[i], err = c.value(child, depth+1); err != nil {
				return nil, err
			}
		}
		return list, nil
	default:
		return c.scalar(node)
	}
}

func (c *converter) charge(node *yaml.Node) error {
	if c.aliases == 0 {
		return nil
	}
	if c.batch.aliased.Add(int64(valueOverhead+len(node.Value))) > maxAliased {
		return c.errorAt(node, "aliases expand to more than the limit of %d MiB", maxAliased>>20).WithFix("Look for aliases of aliases, and write out what is needed.")
	}
	return nil
}

func (c *converter) mapping(node *yaml.Node, depth int) (map[string]any, error) {
	fields := make(map[string]any, len(node.Content)/2)
	// merged is the keys whose value came from a <<, and which a later line may set without repeating them.
	var merged map[string]bool
	for i := 0; i+1 < len(node.Content); i += 2 {
		value, err := c.value(node.Content[i+1], depth+1)
		if err != nil {
			return nil, err
		}
		if isMergeKey(node.Content[i]) {
			if merged == nil {
				merged = map[string]bool{}
			}
			if !c.merge(fields, merged, value) {
				return nil, c.errorAt(node, "<< must be given a mapping or a list of mappings")
			}
			continue
		}
		key, err := c.key(node.Content[i])
		if err != nil {
			return nil, err
		}
		if _, repeated := fields[key]; repeated && !merged[key] {
			if err := c.duplicate(node.Content[i], key); err != nil {
				return nil, err
			}
		}
		fields[key] = value
		delete(merged, key)
	}
	return fields, nil
}

// merge applies one <<. It wins over an earlier one, and within its list the first mapping wins.
func (c *converter) merge(fields map[string]any, merged map[string]bool, value any) bool {
	sources, isList := value.([]any)
	if !isList {
		sources = []any{value}
	}
	for _, source := range slices.Backward(sources) {
		inherited, ok := source.(map[string]any)
		if !ok {
			return false
		}
		for key, value := range inherited {
			if _, set := fields[key]; !set {
				fields[key], merged[key] = value, true
			} else if merged[key] || c.batch.MergeOverrides {
				fields[key] = value
			}
		}
	}
	return true
}

func isMergeKey(node *yaml.Node) bool { return node.Value == "<<" && node.Tag == "!!merge" }

// key returns a key as it is written. kubectl would turn the key y into "true",
// which nobody means.
func (c *converter) key(node *yaml.Node) (string, error) {
	if node.Kind == yaml.AliasNode {
		c.aliases++
		defer func() { c.aliases-- }()
		node = node.Alias
	}
	if node.Kind != yaml.ScalarNode {
		return "", c.errorAt(node, "a key is a mapping or a list, not text").
			WithFix("If this is a template, render it first; else put the value in quotes.")
	}
	return node.Value, c.charge(node)
}

func (c *converter) duplicate(node *yaml.Node, key string) error {
	if c.mode == Lenient {
		if c.aliases == 0 {
			c.warnings = append(c.warnings, DuplicateKey.On(c.file, "key %q is set twice; the last value is used", key).At(c.file, node.Line))
		}
		return nil
	}
	if key == "apiVersion" || key == "kind" {
		return c.errorAt(node, "key %q is set twice", key).WithFix("If a new object starts here, put a line of --- before it.")
	}
	return c.errorAt(node, "key %q is set twice", key).WithFix("Remove one of the two.")
}

func (c *converter) scalar(node *yaml.Node) (any, error) {
	if node.Style&yaml.TaggedStyle != 0 {
		switch node.Tag {
		case "!!binary":
			decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(node.Value), ""))
			if err != nil {
				return nil, c.errorAt(node, "a !!binary value is not base64")
			}
			return strings.ToValidUTF8(string(decoded), "\ufffd"), nil
		case "!!int", "!!float", "!!bool", "!!null":
			return plainScalar(node.Value), nil
		}
		if c.mode == Strict && !strings.HasPrefix(node.Tag, "!!") {
			return nil, c.errorAt(node, "a value starts with !, which YAML reads as a tag").WithFix("Put it in quotes.")
		}
	}
	if node.Style != 0 {
		return node.Value, nil
	}
	return plainScalar(node.Value), nil
}

// plainScalar types an unquoted value by the rules of YAML 1.1, as kubectl
// does. Timestamps, and infinities, which JSON lacks, stay text.
func plainScalar(text string) any {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return nil
	case "y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON":
		return true
	case "n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return false
	}
	if first := text[0]; first != '-' && first != '+' && first != '.' && (first < '0' || first > '9') {
		return text
	}
	digits := strings.ReplaceAll(text, "_", "")
	if whole, err := strconv.ParseInt(digits, 0, 64); err == nil {
		return whole
	}
	if strings.Trim(digits, "0123456789+-.eE") != "" {
		return text
	}
	number, err := strconv.ParseFloat(digits, 64)
	switch {
	case err != nil:
		return text
	case number == math.Trunc(number) && math.Abs(number) < 1<<63:
		// So it would be after kubectl's trip through JSON.
		return int64(number)
	}
	return number
}

// ValueOf returns what Parse would leniently make of a parse tree.
func ValueOf(node *yaml.Node) (any, error) {
	values := converter{mode: Lenient, batch: new(Batch)}
	return values.value(node, 0)
}
