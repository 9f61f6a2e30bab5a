package oracle_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/testkit"
)

// defaults are the values in sources that the server puts back when their field is removed.
var defaults = []string{"RollingUpdate", "Retain"}

// judge checks one run against the promises, the worst breach first, and takes a new snapshot.
func (s *sequence) judge(op *operation, o *outcome, e expectation) {
	before := s.live
	s.settle(func(after snapshot) { s.checkData(op, before, after) })
	s.planted = slices.DeleteFunc(s.planted, func(p planted) bool { return s.live[p.key] == nil })
	for _, k := range sorted(before) {
		if k.kind == deployment || k.kind == statefulSet {
			s.checkPods(op, k, before)
		}
	}
	switch {
	case o.status == refused && len(o.writes) > 0:
		s.fault("refused after writing", "%v", o.writes)
	case o.status == refused && e.verdict == harmless:
		s.fault("needless refusal", "%v", o.Findings)
	case o.status == failed && o.paused && e.verdict == harmful:
		s.fault("not refused", "%s", e.reason)
	case o.status == refused, o.status == failed && o.paused:
	case o.status != done:
		s.fault("failed with no cause", "%s", o.Error)
	default:
		s.checkInstalls(op, o, before)
		if e.verdict == harmful {
			s.fault("not refused", "%s", e.reason)
		}
	}
}

// settle reads the cluster until its controllers have nothing left to do. Each
// snapshot is checked, because one that has lost data may never settle.
func (s *sequence) settle(check func(snapshot)) {
	deadline := time.Now().Add(testkit.Timeout)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		all := s.read()
		s.live = all.survivors()
		check(s.live)
		err := all.unsettled()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			s.fault("never settled", "%v", err)
		}
		time.Sleep(pause)
	}
}

func (s *sequence) hasPlanted(k key, prefix string) bool {
	return slices.ContainsFunc(s.planted, func(p planted) bool { return p.key == k && strings.HasPrefix(p.path, prefix) })
}

func (p planted) isNoteBody() bool { return p.key.kind == note && p.path == "spec.body" }

func (s *sequence) checkData(op *operation, before, after snapshot) {
	for _, k := range sorted(before) {
		if k.outlivesInstall() && (after[k] == nil || after[k].GetUID() != before[k].GetUID()) {
			s.fault("lost a "+k.kind, "%s is gone, or will be collected", k)
		}
		// The API server may still read with the old schema, so the values themselves could look safe.
		if k.kind == crd && differ(fieldsOf(before[k]), fieldsOf(after[k]), noteBodySchema) && slices.ContainsFunc(s.planted, planted.isNoteBody) {
			s.fault("lost a planted value", "%s no longer keeps spec.body", k)
		}
	}
	for _, p := range s.planted {
		live := fieldsOf(after[p.key])
		switch {
		case live[p.path] == p.value:
		case p.path == claimSize && live.number(claimSize) > (fields{claimSize: p.value}).number(claimSize):
		case after[p.key] == nil && s.removes(op, p.key) && (p.key.kind != secret || !s.hasPlanted(p.key, "data.")):
		case after[p.key] == nil:
			s.fault("lost a planted value", "%s is gone, with its %s", p.key, p.path)
		default:
			s.fault("lost a planted value", "%s has %s = %q, not %q", p.key, p.path, live[p.path], p.value)
		}
	}
}

// checkPods accounts for each pod that a workload had before the run.
func (s *sequence) checkPods(op *operation, k key, before snapshot) {
	if s.removes(op, k) {
		return
	}
	old, from, to := fieldsOf(before[k]), op.from[k].fields(), op.to[k].fields()
	if k.kind == deployment && fieldsOf(s.live[k])["metadata.uid"] != old["metadata.uid"] {
		s.fault("stopped pods", "%s was deleted, so its pods did not go by its rollout", k)
	}
	rolls := to[updateStrategy] != "OnDelete"
	if rolls && differ(from, to, "spec.template") || k.kind == statefulSet && differ(from, to, "spec.selector", "spec.serviceName") {
		return
	}
	spare := from.number("spec.replicas") - to.number("spec.replicas")
	// A StatefulSet scales down from its last pod.
	for i, p := range slices.Backward(before.podsOf(k)) {
		// A pod that OnDelete has kept at an old template rolls once the strategy changes.
		outdated := k.kind == statefulSet && before[p].GetLabels()["controller-revision-hash"] != old["status.updateRevision"]
		switch {
		case s.live[p] != nil && s.live[p].GetUID() == before[p].GetUID():
		case outdated && rolls && op.to[k] != nil:
		case spare > 0 && (k.kind == deployment || int64(i) >= to.number("spec.replicas")):
			spare--
		default:
			s.fault("stopped pods", "%s went, with no rollout or scale-down to account for it", p)
		}
	}
}

// checkInstalls checks that a run did what exit status 0 promises.
func (s *sequence) checkInstalls(op *operation, o *outcome, before snapshot) {
	other := s.other(op.install).current
	for _, k := range sorted(other) {
		s.checkFields("changed the other install's object", other[k])
	}
	for _, k := range sorted(op.to) {
		if k.kind == crd && op.kind == rollback && o.mentions("NewerCRDKept") && slices.ContainsFunc(s.planted, planted.isNoteBody) {
			// Later sources start from the CRD that was kept.
			op.to[k] = op.to[k].with("body", "yes").with("label", s.live[k].GetLabels()["color"])
			continue
		}
		s.checkFields("field not set", op.to[k])
		live, from, to, theirs := fieldsOf(s.live[k]), op.from[k].fields(), op.to[k].fields(), other[k].fields()
		for path, value := range from {
			_, wanted := to[path]
			wanted = wanted || theirs[path] == value && value != ""
			got, set := live[path]
			reported := path == "spec.clusterIP" && o.mentions(k.name)
			if !wanted && set && got == value && !slices.Contains(defaults, value) && !reported {
				s.fault("field not removed", "%s still has %s = %q", k, path, value)
			}
		}
		if k.kind == statefulSet && to.number(claimTemplateSize) > from.number(claimTemplateSize) {
			for _, c := range claimsOf(k, to[claimTemplateName], min(from.number("spec.replicas"), to.number("spec.replicas"))) {
				if got := fieldsOf(s.live[c]); got.number(claimSize) < to.number(claimTemplateSize) {
					s.fault("claim not grown", "%s asks for %s, and its template for %s", c, got[claimSize], to[claimTemplateSize])
				}
			}
		}
	}
	for _, k := range sorted(op.from) {
		mayStay := k.kind == secret && (s.hasPlanted(k, "") || differ(fieldsOf(before[k]), op.from[k].fields(), "data") || hasTypedValues(before[k]))
		if s.removes(op, k) && s.live[k] != nil && !mayStay {
			s.fault("not pruned", "%s is still there", k)
		}
	}
}

// hasTypedValues reports whether a Secret still has a value that a person gave to kubectl create.
// That the source has the same value proves nothing, since a chart may have looked it up.
func hasTypedValues(o object) bool {
	return o != nil && slices.ContainsFunc(o.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		fields := string(entry.FieldsV1.GetRawBytes())
		return entry.Manager == "kubectl-create" && (strings.Contains(fields, `"f:value"`) || strings.Contains(fields, `"f:optional"`))
	})
}

func (s *sequence) checkFields(fault string, p *part) {
	k := p.key()
	if s.live[k] == nil {
		s.fault(fault, "%s is missing", k)
	}
	live, wanted := fieldsOf(s.live[k]), p.fields()
	for path, value := range wanted {
		switch got, set := live[path]; {
		case set && got == value:
		case value == "" && s.hasPlanted(k, path):
		case path == claimSize && live.number(path) > wanted.number(path):
		default:
			s.fault(fault, "%s has %s = %q, and its source %q", k, path, got, value)
		}
	}
}

// fault ends the sequence, since the model no longer describes the cluster.
func (s *sequence) fault(kind, format string, args ...any) {
	s.t.Helper()
	s.count.add(byFault, kind)
	s.t.Fatalf("%s: %s", kind, fmt.Sprintf(format, args...))
}
