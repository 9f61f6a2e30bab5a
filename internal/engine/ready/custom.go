package ready

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// conditionsOf reads conditions in the shapes that operators write: a list or a
// map by type, with a status that is a string in any case or a boolean.
func conditionsOf(live *unstructured.Unstructured) []kstatus.BasicCondition {
	var all []kstatus.BasicCondition
	add := func(kind string, item any) {
		fields, isMap := item.(map[string]any)
		if !isMap {
			fields = map[string]any{"status": item}
		}
		text := func(key string) string {
			value, _ := fields[key].(string)
			return value
		}
		c := kstatus.BasicCondition{Type: cmp.Or(text("type"), kind), Reason: text("reason"), Message: text("message")}
		switch strings.ToLower(fmt.Sprint(fields["status"])) {
		case "true":
			c.Status = "True"
		case "false":
			c.Status = "False"
		case "unknown":
			c.Status = "Unknown"
		case "degraded":
			c.Status = "Degraded"
		default:
			return
		}
		all = append(all, c)
	}
	given, _, _ := unstructured.NestedFieldNoCopy(live.Object, "status", "conditions")
	switch given := given.(type) {
	case []any:
		for _, item := range given {
			add("", item)
		}
	case map[string]any:
		for _, kind := range slices.Sorted(maps.Keys(given)) {
			add(kind, given[kind])
		}
	}
	return all
}

func conditionOf(live *unstructured.Unstructured, kind string) *kstatus.BasicCondition {
	all := conditionsOf(live)
	if i := slices.IndexFunc(all, func(c kstatus.BasicCondition) bool { return c.Type == kind }); i >= 0 {
		return &all[i]
	}
	return nil
}

// conventional returns a custom resource with its status in the one shape that kstatus reads.
func conventional(live *unstructured.Unstructured) *unstructured.Unstructured {
	var conditions []any
	for _, c := range conditionsOf(live) {
		conditions = append(conditions, map[string]any{"type": c.Type, "status": string(c.Status), "reason": c.Reason, "message": c.Message})
	}
	status := map[string]any{"conditions": conditions}
	given, _, _ := unstructured.NestedFieldNoCopy(live.Object, "status", "observedGeneration")
	switch given := given.(type) {
	case int64:
		status["observedGeneration"] = given
	case string:
		// Some operators keep a hash here, which may be all digits.
		if n, err := strconv.ParseInt(given, 10, 64); err == nil && n <= live.GetGeneration() {
			status["observedGeneration"] = n
		}
	}
	object := maps.Clone(live.Object)
	object["status"] = status
	return &unstructured.Unstructured{Object: object}
}

// ofCustomResource goes by the Ready condition. With none, kstatus finds nothing
// wrong, so the other common ways to say "not working" are read too.
func ofCustomResource(live *unstructured.Unstructured) State {
	usual := byKstatus(conventional(live))
	if !usual.Ready || conditionOf(live, "Ready") != nil {
		return usual
	}
	phase, _, _ := unstructured.NestedString(live.Object, "status", "phase")
	isReady, saysReady, _ := unstructured.NestedBool(live.Object, "status", "ready")
	wanted := number(live, number(live, 0, "status", "replicas"), "spec", "replicas")
	switch available, running := conditionOf(live, "Available"), number(live, wanted, "status", "readyReplicas"); {
	case available != nil && available.Status == "False":
		return State{Message: unavailable(available)}
	case running < wanted:
		return State{Message: fmt.Sprintf("%d of %d replicas ready", running, wanted)}
	case saysReady && !isReady:
		return State{Message: "status.ready is false"}
	case phase == "Failed" || phase == "Error":
		return State{Message: "its phase is " + phase}
	}
	return usual
}

// unavailable words an Available condition that is not true, or is nil.
func unavailable(c *kstatus.BasicCondition) string {
	if c == nil || c.Reason+c.Message == "" {
		return "not Available"
	}
	return "not Available: " + strings.TrimPrefix(reason(c.Reason, c.Message), ": ")
}

// The ways in which operators say that something is wrong, and for which no run waits: they may be about a part that it does not change.
var (
	badIfTrue  = strings.Fields("Degraded Failed Failure Error ReconcileError ReconcileFailed ReleaseFailed NotReady")
	badIfFalse = strings.Fields("Available Healthy Reconciled ReconcileSuccess Synced Accepted Programmed")
	badStates  = strings.Fields("failed failure error degraded unhealthy red")
)

// complaint returns what a custom resource's status says is wrong with it, or "".
func complaint(live *unstructured.Unstructured) string {
	ready := conditionOf(live, "Ready")
	for _, c := range conditionsOf(live) {
		// Some operators leave an old failure in place, so beside Ready only a degradation counts.
		failed := c.Status == "True" && slices.Contains(badIfTrue, c.Type) && (ready == nil || c.Type == "Degraded")
		if failed || c.Status == "Degraded" || c.Status == "False" && slices.Contains(badIfFalse, c.Type) {
			return reason(fmt.Sprintf("%s is %s", c.Type, c.Status), cmp.Or(c.Message, c.Reason))
		}
	}
	for _, path := range []string{"phase", "state", "status", "health", "health.status"} {
		said, _, _ := unstructured.NestedString(live.Object, strings.Split("status."+path, ".")...)
		if slices.Contains(badStates, strings.ToLower(said)) {
			return fmt.Sprintf("status.%s is %s", path, said)
		}
	}
	return ""
}
