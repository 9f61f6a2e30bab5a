package check

import (
	"context"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/manifest"
)

// Prover says what the API server would make of single objects in one version of a CRD. It is safe for concurrent use.
type Prover struct {
	validator *validator
	schema    *props
}

// NewProver compiles a version's schema.
func NewProver(crd *versions.CRD, version string) (*Prover, error) {
	v, err := newValidator(crd, version)
	return &Prover{validator: v, schema: schemaOf(crd, version)}, err
}

// Pruned returns a copy of an object without the fields that the version lacks. Nulls stay, since they are no values.
func (p *Prover) Pruned(object map[string]any) map[string]any {
	pruned := runtime.DeepCopyJSON(withoutManagedFields(object))
	if p.validator.prunes {
		pruning.Prune(pruned, p.validator.structure, true)
	}
	return pruned
}

// Defaulted returns a copy of an object as the server would store it.
func (p *Prover) Defaulted(object map[string]any) map[string]any {
	stored, _ := p.Stored(object)
	return stored
}

// Stored is Defaulted, and the paths of the values that the server would drop.
func (p *Prover) Stored(object map[string]any) (stored map[string]any, dropped []string) {
	if stored = p.Pruned(object); !manifest.Equal(object, stored) {
		values, _ := withoutNulls(object).(map[string]any)
		dropped = p.Missing(values, p.Pruned(values))
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(stored, p.validator.structure)
	defaulting.Default(stored, p.validator.structure)
	return stored, dropped
}

// Missing returns, sorted, the paths at which one object has a value that another lacks or has otherwise.
func (p *Prover) Missing(one, other map[string]any) []string {
	paths := lostFields(withoutManagedFields(one), other, p.schema, "")
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Violation is a rule of the schema that an object breaks. It has none of the object's values.
type Violation struct {
	Path, Rule string
	// Required means that the value is missing.
	Required bool
}

// Violations returns why the server would not create an object that Defaulted has given.
func (p *Prover) Violations(ctx context.Context, object map[string]any) []Violation {
	errs := p.validator.schemaErrors(ctx, object)
	if !slices.ContainsFunc(errs, stopsRules) {
		var broken field.ErrorList
		broken, _ = p.validator.rules.Validate(ctx, nil, p.validator.structure, object, nil, celconfig.RuntimeCELCostBudget)
		errs = append(errs, broken...)
	}
	violations := make([]Violation, len(errs))
	for i, err := range errs {
		violations[i].Path, violations[i].Rule = describe(err, p.schema, object)
		violations[i].Required = err.Type == field.ErrorTypeRequired
	}
	return violations
}

// withoutNulls leaves out the fields that have no value to lose.
func withoutNulls(value any) any {
	switch value := value.(type) {
	case map[string]any:
		kept := make(map[string]any, len(value))
		for key, field := range value {
			if field != nil {
				kept[key] = withoutNulls(field)
			}
		}
		return kept
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = withoutNulls(item)
		}
		return items
	}
	return value
}
