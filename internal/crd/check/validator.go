package check

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"

	"github.com/davit-k8s/davit/internal/crd/versions"
)

// validator treats objects as the API server does under one version of a CRD.
type validator struct {
	// structure is nil for a CRD from before structural schemas.
	structure *structural.Structural
	prunes    bool
	schema    validation.SchemaValidator
	rules     *cel.Validator
	scale     *scale
}

func newValidator(crd *versions.CRD, version string) (*validator, error) {
	v, err := compile(schemaOf(crd, version), !crd.Spec.PreserveUnknownFields)
	if err != nil {
		return nil, fmt.Errorf("read the schema of %s %s: %w", crd.Name, version, err)
	}
	v.scale = scaleOf(crd, version)
	return v, nil
}

func compile(external *props, prunes bool) (*validator, error) {
	external = external.DeepCopy()
	// A computed message could print a stored value, and differs for each object.
	visit(external, func(p *props) {
		for i := range p.XValidations {
			p.XValidations[i].MessageExpression = ""
		}
	})
	internal := &apiextensions.JSONSchemaProps{}
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(external, internal, nil); err != nil {
		return nil, err
	}
	schema, _, err := validation.NewSchemaValidator(internal)
	if err != nil {
		return nil, err
	}
	v := &validator{schema: schema, prunes: prunes}
	if v.structure, err = structural.NewStructural(internal); err != nil {
		if prunes {
			return nil, err
		}
		return v, nil
	}
	if prunes {
		if err := defaulting.PruneDefaults(v.structure); err != nil {
			return nil, err
		}
	}
	v.rules = cel.NewValidator(v.structure, true, celconfig.PerCallLimit)
	return v, nil
}

// Defaulter returns a function that adds a version's defaults to an object. It adds none if the schema cannot be read.
func Defaulter(crd *versions.CRD, version string) func(map[string]any) {
	return func(object map[string]any) {
		if v, err := newValidator(crd, version); err == nil {
			defaulting.Default(object, v.structure)
		}
	}
}

// Pruned returns an object without the fields that a version lacks, as that version. It is whole if the schema cannot be read.
func Pruned(crd *versions.CRD, version string, object *unstructured.Unstructured) *unstructured.Unstructured {
	pruned := object.DeepCopy()
	pruned.SetAPIVersion(crd.Spec.Group + "/" + version)
	if v, err := newValidator(crd, version); err == nil {
		v.prune(pruned.Object)
	}
	return pruned
}

// decode prunes and defaults an object in place, as reading it from etcd does.
func (v *validator) decode(object map[string]any) {
	v.prune(object)
	defaulting.Default(object, v.structure)
}

func (v *validator) prune(object map[string]any) {
	if v.prunes {
		pruning.Prune(object, v.structure, true)
		defaulting.PruneNonNullableNullsWithoutDefaults(object, v.structure)
	}
	// With dropInvalidFields set, malformed metadata is removed and no error is left to report.
	_ = objectmeta.Coerce(nil, object, v.structure, false, true)
}

// schemaErrors returns what an object breaks apart from CEL rules.
func (v *validator) schemaErrors(ctx context.Context, object map[string]any) field.ErrorList {
	embedded := objectmeta.Validate(ctx, nil, object, v.structure, false)
	for _, err := range embedded {
		// Several of these quote values.
		if err.Type == field.ErrorTypeInvalid {
			err.Detail = "is not valid in an embedded resource"
		}
	}
	return slices.Concat(
		validation.ValidateCustomResource(nil, object, v.schema),
		embedded,
		listtype.ValidateListSetsAndMaps(nil, v.structure, object),
		scaleErrors(v.scale, object),
	)
}

// ruleErrors returns the CEL rules that fail when an object is written back
// unchanged, which also runs those that compare with oldSelf.
func (v *validator) ruleErrors(ctx context.Context, object map[string]any) field.ErrorList {
	errs, _ := v.rules.Validate(ctx, nil, v.structure, object, object, celconfig.RuntimeCELCostBudget)
	return errs
}

// writable reports whether ratcheting lets an object be written over its old self.
func (v *validator) writable(ctx context.Context, object, old map[string]any) bool {
	pair := common.NewCorrelatedObject(object, old, &model.Structural{Structural: v.structure})
	if len(validation.ValidateCustomResourceUpdate(nil, object, old, v.schema, validation.WithRatcheting(pair))) > 0 ||
		len(objectmeta.Validate(ctx, nil, object, v.structure, false)) > 0 || len(scaleErrors(v.scale, object)) > 0 {
		return false
	}
	errs, _ := v.rules.Validate(ctx, nil, v.structure, object, old, celconfig.RuntimeCELCostBudget, cel.WithRatcheting(pair))
	return len(errs) == 0
}

// stopsRules reports whether the API server runs no CEL after this error.
func stopsRules(err *field.Error) bool {
	return slices.Contains([]field.ErrorType{
		field.ErrorTypeNotSupported, field.ErrorTypeRequired, field.ErrorTypeTooLong,
		field.ErrorTypeTooMany, field.ErrorTypeTypeInvalid,
	}, err.Type)
}
