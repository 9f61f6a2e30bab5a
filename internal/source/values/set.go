package values

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/davit-k8s/davit/internal/remedy"
)

// Assignment puts one value at a path.
type Assignment struct {
	Path   Path
	Value  any
	Origin Origin
	// Append makes an index outside a list add one element. Otherwise the list
	// is padded with nulls.
	Append bool
	// merges lays the value over the tree as a file's would be. Path has only keys.
	merges bool
}

// Arg is one use of an option that sets a value: remedy.Set, remedy.SetString, remedy.SetLiteral, remedy.SetJSON or remedy.SetFile.
// They differ in how they read the text after the equals sign.
type Arg struct {
	Option remedy.Option
	Text   string
}

// Dialect is whose habits an Arg is read by.
type Dialect int

const (
	// Helm allows a=1,b=2 and a={x,y}. It knows true, false, null and integers.
	Helm Dialect = iota
	// Istio takes one pair a flag. It knows integers, floats and Go's booleans.
	Istio
)

// Parser turns Args into Assignments. The zero Parser follows Helm.
type Parser struct {
	Dialect Dialect
	// IsString, if set, names more paths whose values --set never types.
	IsString func(Path) bool
	// ReadFile serves --set-file.
	ReadFile func(name string) ([]byte, error)
}

// helmOrder is the order in which Helm applies the flags, however they were typed.
var helmOrder = []remedy.Option{remedy.SetJSON, remedy.Set, remedy.SetString, remedy.SetFile, remedy.SetLiteral}

// Parse reads args in the order in which they apply. Its errors never quote a value, which may be a secret.
func (p Parser) Parse(args ...Arg) ([]Assignment, error) {
	if p.Dialect == Helm {
		args = slices.SortedStableFunc(slices.Values(args), func(a, b Arg) int {
			return slices.Index(helmOrder, a.Option) - slices.Index(helmOrder, b.Option)
		})
	}
	var all []Assignment
	for _, arg := range args {
		if arg.Option == remedy.SetJSON && strings.HasPrefix(strings.TrimSpace(arg.Text), "{") {
			object, err := decodeJSON([]byte(arg.Text))
			if err != nil {
				return nil, fmt.Errorf("%s: want PATH=JSON, or one JSON object", arg.Option.Flag())
			}
			all = appendLeaves(all, nil, p.Dialect.numbers(object))
			continue
		}
		for rest := arg.Text; rest != ""; {
			assignment, after, err := p.cutPair(arg.Option, rest)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", arg.Option.Flag(), err)
			}
			all, rest = append(all, assignment), after
		}
	}
	return all, nil
}

// appendLeaves spreads a whole JSON object, so that it merges as a file would.
func appendLeaves(all []Assignment, path Path, node any) []Assignment {
	fields, _ := node.(map[string]any)
	if len(fields) == 0 && len(path) > 0 {
		return append(all, Assignment{Path: path, Value: node, Origin: Origin{Layer: remedy.SetJSON.Flag()}, merges: true})
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		all = appendLeaves(all, path.Join(Step{Name: key}), fields[key])
	}
	return all
}

func (p Parser) cutPair(option remedy.Option, text string) (Assignment, string, error) {
	ends := "=,"
	if p.Dialect == Istio || option == remedy.SetLiteral {
		ends = "="
	}
	equals := indexPathEnd(text, ends)
	if equals == len(text) || text[equals] == ',' {
		return Assignment{}, "", errors.New(`want PATH=VALUE; write \, for a comma that is part of a value`)
	}
	path, err := ParsePath(strings.TrimSpace(text[:equals]))
	if err != nil {
		return Assignment{}, "", err
	}
	a := Assignment{Path: path, Origin: Origin{Layer: option.Flag()}, Append: p.Dialect == Istio}
	text = text[equals+1:]
	var rest string
	switch {
	case option == remedy.SetLiteral:
		a.Value = text
	case option == remedy.SetJSON:
		a.Value, rest, err = cutJSON(text)
		a.Value = p.Dialect.numbers(a.Value)
	case p.Dialect == Istio:
		a.Value, err = p.scalar(option, path, strings.ReplaceAll(strings.TrimSpace(text), `\,`, ","))
	case strings.HasPrefix(text, "{"):
		a.Value, rest, err = p.cutList(option, path, text)
	default:
		end := indexUnescaped(text, ",")
		a.Value, err = p.scalar(option, path, unescape(text[:end]))
		rest = text[end:]
	}
	if err == nil && rest != "" && rest[0] != ',' {
		err = remedy.Add(errors.New("text follows the value"), "Use %s for JSON, and a comma between pairs.", remedy.SetJSON)
	}
	if err != nil {
		return Assignment{}, "", fmt.Errorf("%s: %w", path, err)
	}
	return a, strings.TrimPrefix(rest, ","), nil
}

// indexPathEnd finds the first of ends that is not inside a selector.
func indexPathEnd(text, ends string) int {
	for i := 0; ; {
		if i += indexUnescaped(text[i:], ends+"["); i == len(text) || text[i] != '[' {
			return i
		}
		closing := i + indexUnescaped(text[i:], "]")
		if closing == len(text) {
			return i + indexUnescaped(text[i:], ends)
		}
		i = closing
	}
}

func (p Parser) cutList(option remedy.Option, path Path, text string) ([]any, string, error) {
	list := []any{}
	if rest, empty := strings.CutPrefix(text, "{}"); empty {
		return list, rest, nil
	}
	for text[0] != '}' {
		text = text[1:]
		end := indexUnescaped(text, ",}")
		if end == len(text) {
			return nil, "", errors.New("a { is not closed")
		}
		element, err := p.scalar(option, path, unescape(text[:end]))
		if err != nil {
			return nil, "", err
		}
		list, text = append(list, element), text[end:]
	}
	return list, text[1:], nil
}

func cutJSON(text string) (any, string, error) {
	if text = strings.TrimSpace(text); text == "" || text[0] == ',' {
		return nil, text, nil
	}
	var raw json.RawMessage
	if err := json.NewDecoder(strings.NewReader(text)).Decode(&raw); err != nil {
		return nil, "", errors.New("the value is not JSON; a string needs double quotes, kept from the shell")
	}
	value, err := decodeJSON(raw)
	return value, strings.TrimSpace(text[len(raw):]), err
}

func (p Parser) scalar(option remedy.Option, path Path, text string) (any, error) {
	switch {
	case option == remedy.SetFile && p.ReadFile == nil:
		return nil, errors.New("files cannot be read here")
	case option == remedy.SetFile:
		data, err := p.ReadFile(text)
		return string(data), err
	case option == remedy.SetString, p.IsString != nil && p.IsString(path):
		return text, nil
	}
	value := p.Dialect.Type(text)
	switch value.(type) {
	case int64, float64:
		// Istio's charts record the type, so a number stays one if it prints as typed.
		if p.Dialect == Istio && path[len(path)-1] == (Step{Name: "tag"}) && fmt.Sprint(Floats(value)) != text {
			return text, nil
		}
	}
	return value, nil
}

// numbers types the numbers in JSON. Helm's are floats, but one that would then print with an exponent stays an integer.
func (d Dialect) numbers(value any) any {
	return mapScalars(value, func(scalar any) any {
		if number, ok := Floats(scalar).(float64); ok && d == Helm && !hasExponent(number) {
			return number
		}
		return scalar
	})
}

// Type returns the value that --set makes of a scalar. Digits that no int64
// can represent stay a string.
func (d Dialect) Type(text string) any {
	integer, err := strconv.ParseInt(text, 10, 64)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return text
	case err == nil && (d == Istio || text == "0" || text[0] != '0'):
		return integer
	case d == Istio:
		if float, err := strconv.ParseFloat(text, 64); err == nil && !math.IsInf(float, 0) && !math.IsNaN(float) {
			return float
		}
		if boolean, err := strconv.ParseBool(text); err == nil {
			return boolean
		}
	case strings.EqualFold(text, "true"):
		return true
	case strings.EqualFold(text, "false"):
		return false
	case strings.EqualFold(text, "null"):
		return nil
	}
	return text
}
