package plan

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/release"
)

// hooksDone reports whether the run that this one resumes got past an event's hooks.
func (d *Draft) hooksDone(c *component, event release.HookEvent) bool {
	return d.plan.Resumes && slices.Contains(d.state.Record.HooksDone, c.Name+"/"+string(event))
}

func (c *component) hooksAt(event release.HookEvent) []*hook {
	return slices.DeleteFunc(slices.Clone(c.hooks), func(h *hook) bool { return !slices.Contains(h.spec.Events, event) })
}

// runHooks schedules one event's hooks, one after another. A run killed among them repeats them
// all: a later hook may need what an earlier one made. Each is held back for the readiness steps, if there are any.
func (d *Draft) runHooks(l lane, c *component, event release.HookEvent, follows after, readiness ...int) after {
	hooks, done := c.hooksAt(event), d.hooksDone(c, event)
	var cleanUp []Op
	for i, h := range hooks {
		switch {
		case done:
		case h.twin:
			if o := d.find(h.Ref); o != nil {
				follows = slices.Concat(follows, d.apply(l, o, follows))
			}
		default:
			var due after
			if len(readiness) > 0 {
				// Only a hook that runs something can have changed what the workloads wait for.
				awaitsWorkloads := i == 0 || hooks[i-1].RunsToCompletion() || hooks[i-1].twin
				due = l.step(follows, HookDue{Ref: h.Ref, Readiness: readiness, AwaitsWorkloads: awaitsWorkloads}, cleanUp...)
				follows = due
			}
			follows = h.await(l, d.applyHook(l, h, event, follows), due, cleanUp)
		}
		switch {
		case h.deletes(release.OnSuccess):
			cleanUp = append(slices.Clip(cleanUp), h.removal())
		case d.plan.Operation == record.Uninstall && !h.twin:
			d.lastly = append(d.lastly, &Departure{Place: h.Place, By: h.By, Keep: tierOf(h.Ref) != gates})
		}
	}
	if len(hooks) > 0 && !done && event != release.Test {
		follows = l.step(follows, HooksDone{Key: c.Name + "/" + string(event)})
	}
	for _, remove := range slices.Backward(cleanUp) {
		follows = l.step(follows, remove)
	}
	return follows
}

// applyHook schedules the write of a hook's object. A hook that is left as it is gets no row.
func (d *Draft) applyHook(l lane, h *hook, event release.HookEvent, follows after) after {
	runs := h.RunsToCompletion()
	if runs || !h.IsBuiltIn() {
		follows = l.step(follows, Remake{Departure: h.removal(), If: h.remade})
	}
	row := h.row
	switch {
	case (h.scheduled || h.row.Action == "") && !runs && !h.deletes(release.OnSuccess) && event != release.Test:
		return l.step(follows, h.Claim)
	case h.inPlace && !h.scheduled && h.row.Action != "":
		follows = d.apply(l, h.object, follows)
		// The row is shown again below, as a hook's.
		d.plan.Changes = d.plan.Changes[:len(d.plan.Changes)-1]
		if row.Action == Replace {
			row.Note = "made again: " + row.Note
		}
	default:
		follows = l.step(follows, h.Claim)
	}
	h.scheduled = true
	note := row.Note
	row.Action, row.Ref, row.Note = RunHook, h.Ref, eventOf(h.Manifest, event)
	row.remark(note)
	l.show(row)
	return follows
}

// await schedules the wait for a hook's end. If it fails, the earlier hooks of its event are cleaned up as if all had gone well.
func (h *hook) await(l lane, follows, due after, cleanUp []Op) after {
	var onFailure []Op
	if h.spec.LogOnFailure && h.RunsToCompletion() {
		onFailure = append(onFailure, ShowLogs{h.Ref})
	}
	if h.deletes(release.OnFailure) {
		onFailure = append(onFailure, h.removal())
	}
	follows = l.step(follows, AwaitHook{Place: h.Place, Due: due}, append(onFailure, cleanUp...)...)
	if h.spec.LogOnSuccess && h.RunsToCompletion() {
		follows = l.step(follows, ShowLogs{h.Ref})
	}
	return follows
}

// supplyPods creates ahead of their turn the missing hooks that the component's pods name, and cannot start without.
func (d *Draft) supplyPods(l lane, c *component, event release.HookEvent, follows after) after {
	hooks := c.hooksAt(event)
	if len(hooks) == 0 || d.hooksDone(c, event) {
		return nil
	}
	named := c.namedByPods()
	var steps after
	for _, h := range hooks {
		if named[h.Ref] && h.live == nil && !h.twin {
			delete(named, h.Ref)
			steps = append(steps, l.step(follows, h.Claim)...)
		}
	}
	return steps
}

func (c *component) namedByPods() map[release.Ref]bool {
	named := map[release.Ref]bool{}
	for _, o := range c.in(workloads) {
		collectNamed(named, o.Namespace, o.Manifest.Object["spec"])
	}
	return named
}

// podReferences gives, for each field of a pod that names an object, that object's kind.
var podReferences = map[string]string{
	"serviceAccountName": "ServiceAccount", "serviceAccount": "ServiceAccount", "claimName": "PersistentVolumeClaim",
	"secretName": "Secret", "secret": "Secret", "secretRef": "Secret", "secretKeyRef": "Secret", "imagePullSecrets": "Secret",
	"configMap": "ConfigMap", "configMapRef": "ConfigMap", "configMapKeyRef": "ConfigMap",
}

// collectNamed adds the objects that a workload's spec, or a part of one, refers to.
func collectNamed(named map[release.Ref]bool, namespace string, value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			collectNamed(named, namespace, item)
		}
	case map[string]any:
		for field, child := range value {
			for _, name := range namesIn(child) {
				if kind := podReferences[field]; kind != "" {
					named[release.Ref{Kind: kind, Namespace: namespace, Name: name}] = true
				} else if field == "priorityClassName" {
					named[release.Ref{Group: "scheduling.k8s.io", Kind: "PriorityClass", Name: name}] = true
				}
			}
			collectNamed(named, namespace, child)
		}
	}
}

// namesIn reads a reference in any of its forms: NAME, {name: NAME}, or a list of those.
func namesIn(reference any) []string {
	var names []string
	switch reference := reference.(type) {
	case string:
		names = append(names, reference)
	case map[string]any:
		names = namesIn(reference["name"])
	case []any:
		for _, item := range reference {
			names = append(names, namesIn(item)...)
		}
	}
	return names
}

// eventOf names an event as the chart does. The first install of what Helm has installed runs the hooks of an upgrade.
func eventOf(hook *unstructured.Unstructured, event release.HookEvent) string {
	declared, asUpgrade := hook.GetAnnotations()["helm.sh/hook"], strings.Replace(string(event), "install", "upgrade", 1)
	if !strings.Contains(declared, string(event)) && strings.Contains(declared, asUpgrade) {
		return asUpgrade
	}
	return string(event)
}
