package resolve

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/blang/semver/v4"
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

// Rules come from the internet, so each has a limit for one bundle, and another
// for all the bundles of a resolution, after which it matches no more of them.
const (
	ruleCostEach  = 200_000
	ruleCostTotal = 20_000_000
)

var ruleEnv = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("properties", cel.ListType(cel.MapType(cel.StringType, cel.DynType))),
		cel.Function("semver_compare", cel.Overload("semver_compare_dyn_dyn",
			[]*cel.Type{cel.DynType, cel.DynType}, cel.IntType, cel.BinaryBinding(compareVersions))),
	)
})

func compareVersions(a, b ref.Val) ref.Val {
	left, errLeft := semver.ParseTolerant(fmt.Sprint(a.Value()))
	right, errRight := semver.ParseTolerant(fmt.Sprint(b.Value()))
	if err := errors.Join(errLeft, errRight); err != nil {
		return types.WrapErr(err)
	}
	return types.Int(left.Compare(right))
}

// rule is a CEL constraint over a bundle's properties.
type rule struct {
	text     string
	program  cel.Program
	verdicts map[*node]bool
	spent    uint64
}

func compileRule(text string) (*rule, error) {
	env, err := ruleEnv()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(text)
	if issues.Err() != nil {
		return nil, fmt.Errorf("the rule `%s` does not compile: %s", text, issues.Errors()[0].Message)
	}
	if !ast.OutputType().IsExactType(cel.BoolType) {
		return nil, fmt.Errorf("the rule `%s` does not yield true or false", text)
	}
	program, err := env.Program(ast, cel.CostLimit(ruleCostEach))
	if err != nil {
		return nil, fmt.Errorf("the rule `%s`: %w", text, err)
	}
	return &rule{text: text, program: program, verdicts: map[*node]bool{}}, nil
}

// satisfiedBy reports whether a bundle satisfies the rule. It is false if the evaluation fails.
func (r *rule) satisfiedBy(b *node) bool {
	verdict, known := r.verdicts[b]
	if known || r.spent > ruleCostTotal {
		return verdict
	}
	properties := make([]map[string]any, 0, len(b.Properties))
	for _, p := range b.Properties {
		var value any
		if json.Unmarshal(p.Value, &value) == nil {
			properties = append(properties, map[string]any{"type": p.Type, "value": value})
		}
	}
	out, details, err := r.program.Eval(map[string]any{"properties": properties})
	if cost := details.ActualCost(); cost != nil {
		r.spent += *cost
	}
	r.verdicts[b] = err == nil && out == types.True
	return r.verdicts[b]
}
