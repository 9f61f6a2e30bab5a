package rules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

type action string

const (
	move         action = "move"
	drop         action = "drop"
	defaultValue action = "default"
	set          action = "set"
	refuse       action = "refuse"
)

type rule struct {
	action        action
	path, to      Path
	value         any
	compute, when *expression
	message       string
	file          string
	line          int
}

// Move is a value that has gone from one path to another, perhaps changing on the way.
type Move struct{ From, To Path }

// Result is an object after its rules.
type Result struct {
	Object map[string]any
	// Moves lets an editor keep the text of what has moved.
	Moves []Move
}

// RefusalError is why a rule does not let an object be converted. It contains none of the object's values.
type RefusalError struct {
	Cause string
	// Rule is FILE:LINE, and At the value in the object.
	Rule string
	At   Path
	// Stated means that a refuse rule has said so.
	Stated bool
}

func (r *RefusalError) Error() string { return fmt.Sprintf("%s (%s)", r.Cause, r.Rule) }

// Apply runs the rules in order, over a copy of an object. A nil Conversion has none. The error is a *RefusalError unless ctx has ended.
func (c *Conversion) Apply(ctx context.Context, object map[string]any) (Result, error) {
	return c.apply(ctx, &run{Result: Result{Object: object}})
}

// ApplyToPart is Apply for a patch, in which an absent field says nothing. So no rule adds what the patch lacks.
func (c *Conversion) ApplyToPart(ctx context.Context, patch map[string]any) (Result, error) {
	return c.apply(ctx, &run{Result: Result{Object: patch}, partial: true})
}

// Writes returns the paths whose values the rules may change. A wildcard is "[*]" or ".*", and an index is "[*]" too.
func (c *Conversion) Writes() [][]string {
	var all [][]string
	for _, r := range c.rules {
		for _, path := range []Path{r.path, r.to} {
			steps := make([]string, len(path))
			for i, step := range path {
				if _, isIndex := step.(int); isIndex {
					step = everyItem
				}
				steps[i] = fmt.Sprint(step)
			}
			if r.action != refuse && len(steps) > 0 {
				all = append(all, steps)
			}
		}
	}
	return all
}

// Subjects returns, by FILE:LINE, one path that each rule looks at. It leaves out moves and drops, since the proof shows what those have missed.
func (c *Conversion) Subjects() map[string]Path {
	paths := map[string]Path{}
	for _, r := range c.rules {
		path := slices.Clone(r.path)
		for i, step := range path {
			if _, isKey := step.(string); step == everyValue {
				path[i] = "key"
			} else if !isKey {
				path[i] = 0
			}
		}
		if r.action != move && r.action != drop {
			paths[r.place()] = path
		}
	}
	return paths
}

func (r rule) place() string { return fmt.Sprintf("%s:%d", r.file, r.line) }

// run is one object on its way through the rules.
type run struct {
	Result
	partial bool
	budget  uint64
}

func (c *Conversion) apply(ctx context.Context, r *run) (Result, error) {
	r.Object, r.budget = runtime.DeepCopyJSON(r.Object), celconfig.RuntimeCELCostBudget
	if c == nil {
		return r.Result, nil
	}
	for _, rule := range c.rules {
		matches := rule.path.Matches(r.Object)
		if rule.action == drop {
			// An item that goes shifts those after it.
			slices.Reverse(matches)
		}
		for _, at := range matches {
			switch err := r.do(ctx, rule, at); {
			case ctx.Err() != nil:
				return Result{}, context.Cause(ctx)
			case err != nil:
				return Result{}, &RefusalError{Cause: err.Error(), Rule: rule.place(), At: at, Stated: errors.As(err, new(stated))}
			}
		}
	}
	return r.Result, nil
}

// stated is the message of a refuse rule.
type stated string

func (s stated) Error() string { return string(s) }

func (r *run) do(ctx context.Context, rule rule, at Path) error {
	self, exists := at.In(r.Object)
	if !r.reaches(rule, at, self, exists) {
		return nil
	}
	item, _ := rule.path.item(at).In(r.Object)
	variables := map[string]any{"self": self, "item": item, "object": r.Object}
	// In a patch, a null asks for the field's removal, wherever that is now.
	erases := r.partial && exists && self == nil
	if rule.when != nil && !erases {
		holds, err := rule.when.evaluate(ctx, variables, &r.budget)
		if _, isBool := holds.(bool); err == nil && !isBool {
			err = errors.New("it gives neither true nor false")
		}
		if err != nil {
			return fmt.Errorf("the condition for %s fails: %w", rule.path, err)
		}
		if holds == false {
			return nil
		}
	}
	value := runtime.DeepCopyJSONValue(rule.value)
	if rule.action == move {
		value = self
	}
	if rule.compute != nil && (rule.action != move || self != nil) {
		var err error
		if value, err = rule.compute.evaluate(ctx, variables, &r.budget); err != nil {
			return fmt.Errorf("the expression for %s fails: %w", rule.path, err)
		}
	}
	return r.act(rule, at, value)
}

// reaches reports whether a rule has anything to do at a path, before its condition is asked.
func (r *run) reaches(rule rule, at Path, self any, exists bool) bool {
	switch rule.action {
	case defaultValue:
		parent, _ := at[:len(at)-1].In(r.Object)
		return !r.partial && self == nil && parent != nil
	case set:
		return !r.partial || self != nil || !exists && rule.when != nil
	case refuse:
		return self != nil
	default:
		return exists
	}
}

func (r *run) act(rule rule, at Path, value any) error {
	switch rule.action {
	case refuse:
		return stated(rule.message)
	case drop:
		at.Remove(r.Object)
	case move:
		if at.Remove(r.Object); value == nil && !r.partial {
			// It was not set.
			return nil
		}
		if err := cmp.Or(fitsMetadata(rule.to, value), r.land(at, rule.to.bind(rule.path, at), value)); err != nil {
			return fmt.Errorf("%s cannot move to %s: %w", rule.path, rule.to, err)
		}
	case set, defaultValue:
		_, err := at.Put(r.Object, value)
		if err := cmp.Or(fitsMetadata(at, value), err); err != nil {
			return fmt.Errorf("%s cannot be set: %w", rule.path, err)
		}
	}
	return nil
}

// land puts a value that has left one path at another. Maps merge, and nothing is overwritten.
func (r *run) land(from, to Path, value any) error {
	there, _ := to.In(r.Object)
	fields, isMap := value.(map[string]any)
	present, mapThere := there.(map[string]any)
	switch {
	case there == nil || mapThere && len(present) == 0 && from.Within(to):
		r.Moves = append(r.Moves, Move{From: from, To: to})
		_, err := to.Put(r.Object, value)
		return err
	case isMap && mapThere:
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			if err := r.land(from.To(key), to.To(key), fields[key]); err != nil {
				return err
			}
		}
	case value != nil && !reflect.DeepEqual(there, value):
		return errors.New("it has another value already")
	}
	return nil
}

// fitsMetadata checks a label or an annotation, which no CRD's schema does.
func fitsMetadata(at Path, value any) error {
	switch text, isText := value.(string); {
	case at[0] != "metadata" || value == nil:
	case !isText:
		return errors.New("the value is no text; convert it with string() or toJSON()")
	case at[1] == "labels" && len(validation.IsValidLabelValue(text)) > 0:
		return errors.New("the value is not fit for a label")
	}
	return nil
}

// Sources returns the paths that the rules take values from. It leaves out what is dropped only on a condition, which the new form may have too.
func (c *Conversion) Sources() []Path {
	var paths []Path
	for _, r := range c.rules {
		if r.action == move || r.action == drop && r.when == nil {
			paths = append(paths, r.path)
		}
	}
	return paths
}

// HasRules is false of nil, and of a conversion that changes only the version.
func (c *Conversion) HasRules() bool { return c != nil && len(c.rules) > 0 }

// Conditions returns the paths of the rules that have one.
func (c *Conversion) Conditions() (paths []Path) {
	for _, r := range c.rules {
		if r.when != nil {
			paths = append(paths, r.path)
		}
	}
	return paths
}
