package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/davit-k8s/davit/internal/engine/ready"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// hook is a Hook that this run reaches.
type hook struct {
	*Claim
	spec  release.Hook
	live  *unstructured.Unstructured
	write Write
	row   Change
}

func (h *hook) removal() *Departure { return &Departure{Place: h.Place, By: h.By, Unmarked: true} }

// removable is false for what holds data or asks to be kept, which is applied in place.
func (h *hook) removable() bool { return !h.HoldsData() && !h.Keep }

// remade reports whether the hook's object is deleted before it is applied, as Helm does. That is for a hook that
// runs something. Making any other again would only stop its pods, void its tokens, or erase what others keep in it.
func (h *hook) remade() bool {
	switch {
	case !h.removable():
		return false
	case h.live == nil || !h.IsBuiltIn() || h.Group == "batch" || h.IsCore("Pod"):
		return true
	}
	return h.write.Action != "" && !h.IsWorkload() && !h.IsCore("ServiceAccount") && h.Owners(h.live).Exclusive()
}

// operationOn returns what the run is to one component, or "" if it is nothing.
func (d *Draft) operationOn(component string) record.Operation {
	working := d.state.Record.Working()
	if d.plan.Operation == record.Install || d.plan.Operation == record.Uninstall || working == nil {
		return d.plan.Operation
	}
	stamp := d.plan.Release.Stamps[component]
	// It may have had another name.
	has := func(r record.Revision) bool {
		return slices.Contains(slices.Collect(maps.Values(r.Info.Stamps)), stamp)
	}
	switch {
	case stamp == "":
	case !has(*working) && working.Info.Stamps[component] == "":
		return record.Install
	case !slices.ContainsFunc(d.state.Record.Revisions, func(r record.Revision) bool { return r.Number >= working.Number && !has(r) }):
		return ""
	}
	return d.plan.Operation
}

// events returns the hook events before and after what the run does to a component.
func (d *Draft) events(component string) (pre, post release.HookEvent) {
	switch d.operationOn(component) {
	case "":
		return "", ""
	case record.Install:
		return release.PreInstall, release.PostInstall
	case record.Rollback:
		return release.PreRollback, release.PostRollback
	case record.Uninstall:
		return release.PreDelete, release.PostDelete
	default:
		return release.PreUpgrade, release.PostUpgrade
	}
}

// hooksOf returns a component's hooks for this operation, in order. Repairing drift runs none.
func (d *Draft) hooksOf(c release.Component) []*hook {
	if !d.by.Revised || d.plan.Options.NoHooks {
		return nil
	}
	pre, post := d.events(c.Name)
	var hooks []*hook
	for _, spec := range c.Hooks {
		if slices.Contains(spec.Events, pre) || slices.Contains(spec.Events, post) {
			h := &hook{spec: spec, Claim: newClaim(d.by, d.target.placeOf(spec.Manifest), release.Object{
				Manifest: spec.Manifest, Keep: keptByPolicy(spec.Manifest),
			})}
			if d.plan.Operation == record.Uninstall && d.isGone(h.Namespace) {
				d.note(HookNamespaceGone.On(h.String(), "not run, because namespace %s has been deleted", h.Namespace).
					WithFix("Whatever it would have cleaned up outside that namespace stays."))
				continue
			}
			_, h.Patient = d.target.coming[spec.Manifest.GroupVersionKind()]
			h.live = d.state.Live[h.Ref]
			h.write, h.row = h.Against(h.live), Change{Action: RunHook, Ref: h.Ref}
			d.note(slices.DeleteFunc(h.write.Findings, func(f finding.Finding) bool { return !f.Blocks() && h.remade() })...)
			hooks = append(hooks, h)
		}
	}
	slices.SortStableFunc(hooks, func(a, b *hook) int {
		return cmp.Or(cmp.Compare(a.spec.Weight, b.spec.Weight), cmp.Compare(a.Name, b.Name))
	})
	return hooks
}

// isGone is true of a namespace in which nothing can be created any more.
func (d *Draft) isGone(namespace string) bool {
	live, read := d.state.Live[release.NamespaceRef(namespace)]
	return read && (live == nil || live.GetDeletionTimestamp() != nil)
}

// runHooks schedules one event's hooks, one after another. A run killed among
// them repeats them all: a later hook may need what an earlier one made.
func (d *Draft) runHooks(l lane, c *component, event release.HookEvent, follows after) after {
	key := c.Name + "/" + string(event)
	done := d.plan.Resumes && slices.Contains(d.state.Record.HooksDone, key)
	var cleanUp []Op
	ran := false
	for _, h := range c.hooks {
		if !slices.Contains(h.spec.Events, event) {
			continue
		}
		removable, remove := h.removable(), h.removal()
		if !done {
			ran = true
			row := h.row
			row.Note = string(event)
			row.remark(h.row.Note)
			l.show(row)
			onFailure := slices.Clone(cleanUp)
			if h.remade() {
				follows = l.step(follows, remove)
			}
			if removable && slices.Contains(h.spec.Delete, release.OnFailure) {
				onFailure = append(onFailure, remove)
			}
			follows = l.step(l.step(follows, h.Claim), Await{Place: h.Place, Judge: ready.Completed}, onFailure...)
		}
		switch {
		case removable && (slices.Contains(h.spec.Delete, release.OnSuccess) || event == release.PostDelete):
			cleanUp = append(cleanUp, remove)
		case event == release.PreDelete || event == release.PostDelete:
			d.lastly = append(d.lastly, &Departure{Place: h.Place, By: h.By, Keep: h.Keep})
		}
	}
	if ran {
		follows = l.step(follows, HooksDone{Key: key})
	}
	for _, remove := range slices.Backward(cleanUp) {
		follows = l.step(follows, remove)
	}
	return follows
}
