package iop

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/internal/source/values"
)

// shape is what a value must look like. A null fits every shape.
type shape interface {
	check(v *validator, at values.Path, value any)
}

type (
	// fields is a map with known keys.
	fields map[string]shape
	mapOf  struct{ element shape }
	listOf struct{ element shape }
	oneOf  []string
	// kube is a Kubernetes type that a chart passes on as it is.
	kube[T any] struct{}
	// leaf is a shape that is judged whole.
	leaf struct {
		want string
		fits func(any) bool
	}
)

var (
	anything  = leaf{"anything", func(any) bool { return true }}
	anyMap    = leaf{"a map", is[map[string]any]}
	boolean   = leaf{"true or false", is[bool]}
	text      = leaf{"a string", is[string]}
	number    = leaf{"a number", func(v any) bool { return !math.IsNaN(numberIn(v)) }}
	integer   = leaf{"a whole number", func(v any) bool { return isWhole(v, math.MinInt32, math.MaxInt32) }}
	count     = leaf{"a whole number that is not negative", func(v any) bool { return isWhole(v, 0, math.MaxUint32) }}
	intOrText = leaf{"a whole number or a string", func(v any) bool { return is[string](v) || integer.fits(v) }}
	duration  = leaf{"a duration such as 30m", func(v any) bool {
		s, _ := v.(string)
		_, err := time.ParseDuration(s)
		return err == nil
	}}
	ipRanges = leaf{`"*" or a string of CIDR ranges with commas between`, func(v any) bool {
		return v == "" || v == "*" || allItems(v, func(item string) bool {
			_, err := netip.ParsePrefix(item)
			return err == nil
		})
	}}
	portList = leaf{`"*" or a string of ports with commas between`, func(v any) bool {
		return allItems(v, func(item string) bool {
			_, err := strconv.ParseUint(item, 10, 16)
			return item == "" || item == "*" || err == nil
		})
	}}
)

func (l leaf) check(v *validator, at values.Path, value any) {
	if !l.fits(value) {
		v.mistyped(at, l.want, value)
	}
}

func (f fields) check(v *validator, at values.Path, value any) {
	given, ok := value.(map[string]any)
	if !ok {
		v.mistyped(at, "a map", value)
	}
	for key, child := range given {
		if s, known := f[key]; known {
			v.fit(s, at.Join(values.Step{Name: key}), child)
		} else {
			v.unknownValue(at.Join(values.Step{Name: key}), sortedKeys(f))
		}
	}
}

func (m mapOf) check(v *validator, at values.Path, value any) {
	given, ok := value.(map[string]any)
	if !ok {
		v.mistyped(at, "a map", value)
	}
	for key, child := range given {
		v.fit(m.element, at.Join(values.Step{Name: key}), child)
	}
}

func (l listOf) check(v *validator, at values.Path, value any) {
	given, ok := value.([]any)
	if !ok {
		v.mistyped(at, "a list", value)
	}
	for i, child := range given {
		v.fit(l.element, at.Join(values.Step{Kind: values.Index, Index: i}), child)
	}
}

func (o oneOf) check(v *validator, at values.Path, value any) {
	if name, _ := value.(string); !slices.Contains(o, name) && !is[int64](value) {
		v.invalid(at, "must be one of %s", strings.Join(o, ", "))
	}
}

func (kube[T]) check(v *validator, at values.Path, value any) {
	data, err := json.Marshal(value)
	if err == nil {
		err = yaml.UnmarshalStrict(data, new(T))
	}
	if err != nil {
		_, cause, _ := strings.Cut(err.Error(), "json: ")
		v.invalid(at, "is not a valid %s: %s", strings.TrimPrefix(fmt.Sprintf("%T", *new(T)), "v1."), cause)
	}
}

func is[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

// numberIn returns a value's number, or NaN. Protobuf's JSON lets one be quoted.
func numberIn(value any) float64 {
	switch value := value.(type) {
	case int64:
		return float64(value)
	case float64:
		return value
	case string:
		if n, err := strconv.ParseFloat(value, 64); err == nil {
			return n
		}
	}
	return math.NaN()
}

func isWhole(value any, least, most float64) bool {
	n := numberIn(value)
	return n == math.Trunc(n) && least <= n && n <= most
}

func allItems(value any, valid func(string) bool) bool {
	list, ok := value.(string)
	return ok && !slices.ContainsFunc(strings.Split(list, ","), func(item string) bool { return !valid(item) })
}

// describe names a value's type. Messages never quote what may be a secret.
func describe(value any) string {
	switch value.(type) {
	case map[string]any:
		return "a map"
	case []any:
		return "a list"
	case string:
		return "this string"
	case bool:
		return "a boolean"
	}
	return "this number"
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
