package rules

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/internal/manifest"
)

// language is Kubernetes' own CEL, with its libraries and its limit on the cost of one evaluation.
var language = sync.OnceValues(func() (*cel.Env, error) {
	return environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()).StoredExpressionsEnv().Extend(
		cel.Variable("self", cel.DynType), cel.Variable("item", cel.DynType), cel.Variable("object", cel.DynType),
		encoder("toJSON", manifest.JSON), encoder("toYAML", yaml.Marshal),
	)
})

var errTooLarge = errors.New("its result is larger than an object may be")

// encoder declares a function that turns a value into a text.
func encoder(name string, encode func(any) ([]byte, error)) cel.EnvOption {
	return cel.Function(name, cel.Overload(name, []*cel.Type{cel.DynType}, cel.StringType, cel.UnaryBinding(func(value ref.Val) ref.Val {
		plain, err := plainOf(value)
		if err != nil {
			return types.WrapErr(err)
		}
		text, err := encode(plain)
		if err != nil {
			return types.WrapErr(err)
		}
		return types.String(text)
	})))
}

// expression is nil where a rule has none.
type expression struct{ program cel.Program }

func compile(text string, result *cel.Type) (*expression, error) {
	env, err := language()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(text)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("%s, at line %d and column %d of the expression", first.Message, first.Location.Line(), first.Location.Column()+1)
	}
	if got := ast.OutputType(); result != cel.DynType && !got.IsAssignableType(result) {
		return nil, fmt.Errorf("it gives %s, not %s", got, result)
	}
	program, err := env.Program(ast, cel.InterruptCheckFrequency(celconfig.CheckFrequency))
	return &expression{program}, err
}

// evaluate takes its cost out of the budget, which one object's expressions share.
func (e *expression) evaluate(ctx context.Context, variables map[string]any, budget *uint64) (any, error) {
	given := make(map[string]any, len(variables))
	for name, value := range variables {
		given[name] = ordered{}.NativeToValue(value)
	}
	result, details, err := e.program.ContextEval(ctx, given)
	if err != nil {
		return nil, withoutValue(err)
	}
	if cost := details.ActualCost(); cost != nil && *cost > *budget {
		return nil, errors.New("the rules exceed the cost limit for one object")
	} else if cost != nil {
		*budget -= *cost
	}
	return plainOf(result)
}

// withoutValue keeps only the errors of CEL that are known to quote no value.
func withoutValue(err error) error {
	if strings.HasPrefix(err.Error(), "no such key") {
		return errors.New("it reads a field that is absent; test for that with has(), or select it with .?")
	}
	known := []string{"no such overload", "type conversion error", "index out of", "operation cancelled", "division by zero", "integer overflow", errTooLarge.Error()}
	if slices.ContainsFunc(known, func(start string) bool { return strings.HasPrefix(err.Error(), start) }) {
		return err
	}
	return errors.New("a function cannot take the value")
}

// plainOf returns a result as JSON would decode it, sharing no memory with the object.
func plainOf(value ref.Val) (any, error) {
	// A list may contain one value many times over at little cost, so the copy has a limit of its own.
	room := int(celconfig.MaxRequestSizeBytes)
	return plainWithin(value, &room)
}

func plainWithin(value ref.Val, room *int) (_ any, err error) {
	text, _ := value.(types.String)
	if *room -= 1 + len(text); *room < 0 {
		return nil, errTooLarge
	}
	switch value := value.(type) {
	case types.Null:
		return nil, nil //nolint:nilnil // null is a value
	case types.Bool, types.Int, types.String:
		return value.Value(), nil
	case types.Double:
		if number := float64(value); number == math.Trunc(number) && math.Abs(number) < 1<<63 {
			return int64(number), nil
		} else if !math.IsNaN(number) && !math.IsInf(number, 0) {
			return number, nil
		}
	case traits.Lister:
		list := make([]any, value.Size().(types.Int))
		for i := 0; i < len(list) && err == nil; i++ {
			list[i], err = plainWithin(value.Get(types.Int(i)), room)
		}
		return list, err
	case traits.Mapper:
		fields := map[string]any{}
		for keys := value.Iterator(); keys.HasNext() == types.True && err == nil; {
			key := keys.Next()
			fields[fmt.Sprint(key.Value())], err = plainWithin(value.Get(key), room)
		}
		return fields, err
	}
	return nil, fmt.Errorf("it gives a %s that JSON does not have", value.Type().TypeName())
}
