package ready

import (
	"fmt"
	"maps"
	"strings"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// costLimit is the API server's own limit for one rule.
const costLimit = 1_000_000

type rule struct {
	source        release.ReadinessRule
	ready, failed cel.Program
}

func compile(source release.ReadinessRule) (rule, error) {
	env, err := cel.NewEnv(ext.Strings(), cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true))
	if err != nil {
		return rule{}, err
	}
	// Parsed and not type-checked: the variables are whatever fields the object has.
	program := func(expression string) (cel.Program, error) {
		ast, issues := env.Parse(expression)
		if issues.Err() != nil {
			return nil, issues.Err()
		}
		return env.Program(ast, cel.CostLimit(costLimit))
	}
	r := rule{source: source}
	if r.ready, err = program(source.Ready); err == nil && source.Failed != "" {
		r.failed, err = program(source.Failed)
	}
	return r, err
}

func (r rule) of(live *unstructured.Unstructured) State {
	if observed, found, _ := unstructured.NestedInt64(live.Object, "status", "observedGeneration"); found && observed < live.GetGeneration() {
		return State{Message: "its controller has not seen the change yet"}
	}
	variables := maps.Clone(live.Object)
	variables["self"] = live.Object
	if r.failed != nil {
		if value, _, _ := r.failed.Eval(variables); value == types.True {
			return State{Failed: true, Message: r.source.Failed + " is true"}
		}
	}
	value, _, err := r.ready.Eval(variables)
	if err != nil {
		// Usually a status that has not been written yet.
		return State{Message: fmt.Sprintf("waiting for %s (%v)", r.source.Ready, err)}
	}
	if value != types.True {
		return State{Message: r.unmetCondition(live) + "waiting for " + r.source.Ready}
	}
	return State{Ready: true}
}

// unmetCondition gives what the object itself says of a false condition that the rule names.
func (r rule) unmetCondition(live *unstructured.Unstructured) string {
	object, err := kstatus.GetObjectWithConditions(live.Object)
	if err != nil {
		return ""
	}
	for _, c := range object.Status.Conditions {
		named := strings.Contains(r.source.Ready, "'"+c.Type+"'") || strings.Contains(r.source.Ready, `"`+c.Type+`"`)
		if named && c.Status == "False" && c.Message != "" {
			return fmt.Sprintf("%s is False: %s; ", c.Type, c.Message)
		}
	}
	return ""
}
