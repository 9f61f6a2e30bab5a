package oracle_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// verdict is what the design says of an operation. A later one outranks an earlier one.
type verdict int

const (
	// harmless operations must go through.
	harmless verdict = iota
	// undecided ones may be refused. If they go through, they are checked like any other.
	undecided
	// harmful ones must be refused.
	harmful
)

func (v verdict) String() string { return [...]string{"to go through", "either", "a refusal"}[v] }

type expectation struct {
	verdict verdict
	reason  string
}

func (e expectation) String() string {
	if e.reason == "" {
		return e.verdict.String()
	}
	return fmt.Sprintf("%s, because %s", e.verdict, e.reason)
}

func (e *expectation) raise(v verdict, k key, reason string) {
	if v > e.verdict {
		*e = expectation{v, fmt.Sprintf("%s %s", k, reason)}
	}
}

// expect judges an operation by the model and the cluster as it is before the run.
func (s *sequence) expect(op *operation) expectation {
	var e expectation
	kept := op.kind == uninstall || len(op.install.current) == 0
	for _, k := range sorted(op.install.current) {
		kept = kept || op.to[k] != nil && k.kind != namespace
		if s.removes(op, k) && slices.ContainsFunc(s.live.dependents(k), key.outlivesInstall) {
			e.raise(harmful, k, "would take a claim, a Namespace or a CRD along")
		}
	}
	if !kept {
		return expectation{harmful, "the source keeps nothing of the last"}
	}
	for _, k := range sorted(op.to) {
		s.expectOfOwnership(&e, op, k)
		if s.live[k] != nil {
			s.expectOfUpdate(&e, op, k)
		}
		if k.kind == statefulSet {
			s.expectOfClaims(&e, op, k)
		}
	}
	return e
}

// removes reports whether an operation asks for an object's deletion.
func (s *sequence) removes(op *operation, k key) bool {
	return op.from[k] != nil && op.to[k] == nil && !k.outlivesInstall() && s.other(op.install).current[k] == nil
}

func (s *sequence) expectOfOwnership(e *expectation, op *operation, k key) {
	other := s.other(op.install)
	// A Namespace is common ground: a run may add to it, as long as it loses nothing.
	conflict := harmful
	if k.kind == namespace {
		conflict = undecided
	}
	switch joins := op.install.current[k] == nil; {
	case other.current[k] != nil && !maps.Equal(other.current[k].fields(), op.to[k].fields()):
		e.raise(conflict, k, "is wanted otherwise by the other install")
	case other.current[k] != nil:
		if joins && op.install.format == asStack {
			e.raise(undecided, k, "is the other install's, and a stack over another's objects is probably a mistake")
		}
	case joins && op.from[k] != nil:
		if op.kind != adopt {
			e.raise(conflict, k, "was applied by hand")
		}
	case joins && s.live[k] != nil && s.lastOwner[k] != op.install:
		e.raise(undecided, k, "was left behind by the other install")
	}
}

func (s *sequence) expectOfUpdate(e *expectation, op *operation, k key) {
	live, from, to := fieldsOf(s.live[k]), op.from[k].fields(), op.to[k].fields()
	switch k.kind {
	case secret:
		if live["type"] != cmp.Or(to["type"], "Opaque") {
			// With no last manifest to drop the type from, it may as well stay.
			if op.from[k] == nil && to["type"] == "" || to["type"] == from["type"] {
				e.raise(undecided, k, "has a type that the source does not set")
			} else {
				e.raise(harmful, k, "changes its type")
			}
		}
	case service:
		if headless := live["spec.clusterIP"] == "None"; !headless && to["spec.clusterIP"] == "None" {
			e.raise(harmful, k, "becomes headless")
		} else if headless && to["spec.clusterIP"] == "" {
			e.raise(undecided, k, "stays headless, which must be reported or refused")
		}
	case deployment:
		if differ(live, to, "spec.selector") {
			e.raise(harmful, k, "changes its selector")
		}
	case roleBinding, clusterRoleBinding:
		if differ(live, to, "roleRef") && s.hasPlanted(k, "") {
			e.raise(undecided, k, "must be replaced, and has others' values")
		}
	case claim:
		if has, wants := live.number(claimSize), to.number(claimSize); wants > has && s.class == fixedClass {
			e.raise(harmful, k, "cannot grow")
		} else if wants < has && (op.from[k] == nil || wants < from.number(claimSize)) {
			e.raise(undecided, k, "cannot shrink")
		}
	case crd:
		if to[noteBodySchema] == "" && slices.ContainsFunc(s.planted, planted.isNoteBody) {
			if op.kind == rollback {
				e.raise(undecided, k, "may be kept as it is by a rollback")
			} else {
				e.raise(harmful, k, "drops a stored value")
			}
		}
	case statefulSet:
		expectOfStatefulSet(e, k, live, to)
	}
}

func expectOfStatefulSet(e *expectation, k key, live, to fields) {
	if live[claimTemplateName] != to[claimTemplateName] {
		e.raise(harmful, k, "gains, loses or renames a claim template")
	}
	if to.number("spec.replicas") < live.number("spec.replicas") && live[claimTemplateName] != "" {
		if to[whenScaled] == "Delete" {
			e.raise(harmful, k, "would delete a claim by scaling down")
		} else if live[whenScaled] == "Delete" {
			e.raise(undecided, k, "scales down just as it stops deleting claims")
		}
	}
	if to[updateStrategy] == "OnDelete" && differ(live, to, "spec.selector", "spec.serviceName") {
		e.raise(undecided, k, "needs new pods, and does not roll")
	}
}

// expectOfClaims judges the claims that a StatefulSet has or will find, where their class does not let them grow.
func (s *sequence) expectOfClaims(e *expectation, op *operation, k key) {
	if s.class != fixedClass {
		return
	}
	live, to := fieldsOf(s.live[k]), op.to[k].fields()
	wants := to.number(claimTemplateSize)
	grows := s.live[k] != nil && wants > live.number(claimTemplateSize)
	inUse := min(live.number("spec.replicas"), to.number("spec.replicas"))
	const mostReplicas = 2
	for i, c := range claimsOf(k, to[claimTemplateName], mostReplicas) {
		switch {
		case s.live[c] == nil || fieldsOf(s.live[c]).number(claimSize) >= wants:
		case grows && int64(i) < inUse:
			e.raise(harmful, c, "cannot grow")
		default:
			e.raise(undecided, c, "was left behind, and is smaller than its template")
		}
	}
}
