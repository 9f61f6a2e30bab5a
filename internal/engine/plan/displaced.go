package plan

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/redact"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// savedFromAnnotation names the object whose overwritten values a copy contains.
const savedFromAnnotation = "davit.dev/saved-from"

// saveDisplaced has the values that others wrote in a Secret or a ConfigMap
// copied before they are overwritten. The copy is nobody's, so that it outlives the install.
func (c *Claim) saveDisplaced(w *Write, live *unstructured.Unstructured, keys []fields.Key) {
	cause := "the source sets %s, where someone else has written another value"
	if !c.IsCore("Secret") && !c.Policy.KeepsEdits {
		// An edit to a value that the source gave is put back. A value where it gave none is data.
		priors := c.Owners(live).Priors
		keys = slices.DeleteFunc(slices.Clone(keys), func(key fields.Key) bool {
			return valueAt(c.Manifest, key.Part, key.Name) != nil && slices.ContainsFunc(priors, func(prior *unstructured.Unstructured) bool { return text(prior, key.Part, key.Name) != "" })
		})
	}
	if release.MarkOf(live).LeftBy != "" {
		cause = "the source sets %s, where another value was left behind"
	}
	if slices.ContainsFunc(keys, func(key fields.Key) bool { return valueAt(c.Manifest, key.Part, key.Name) == nil }) {
		cause = "the source changes or lacks %s, where someone else has written a value"
	}
	// No record is left that could give these again.
	if dropped := fields.KeysIn(c.dropped(live)); len(dropped) > 0 && (c.IsCore("Secret") || c.IsCore("ConfigMap")) {
		keys, cause = slices.Concat(keys, dropped), "the source changes or lacks %s, where a value was left behind"
	}
	if own := c.ownPasswordsLost(w, live, keys); len(own) > 0 {
		keys, cause = slices.Concat(keys, own), "the source empties or changes %s, whose value may be in use"
	}
	if len(keys) == 0 || c.issued {
		return
	}
	paths := make([]string, len(keys))
	for i, key := range keys {
		paths[i] = key.String()
	}
	w.Copy = copyOf(live, keys)
	w.Findings = append(w.Findings, ValueReplaced.On(c.String(), cause+"; before a run overwrites that, it is saved in %s %s", prose.Some(paths, 3), c.Kind, w.Copy.GetName()).
		WithFix("If the old value is the right one, put it in the source. Then delete the copy."))
}

// ownPasswordsLost returns the other keys in which a Secret's value is emptied, or a generated value gives way to one that is given.
func (c *Claim) ownPasswordsLost(w *Write, live *unstructured.Unstructured, displaced []fields.Key) []fields.Key {
	if !generated.HasKeys(c.Ref) || c.By.Options.RollbackTo > 0 {
		return nil
	}
	had, gets := generated.FieldsOf(live), generated.FieldsOf(w.Manifest)
	return slices.DeleteFunc(fields.KeysIn(live), func(key fields.Key) bool {
		before, after := had[key.String()].Text, gets[key.String()].Text
		if _, set := gets[key.String()]; !set || before == "" || before == after || slices.Contains(displaced, key) {
			return true
		}
		return (after != "" || !c.IsCore("Secret")) && !c.losesGenerated(w, live, key.String(), before, after)
	})
}

// losesGenerated reports whether a key's new text lacks a value that a chart generated there, and has no other in its place.
func (c *Claim) losesGenerated(w *Write, live *unstructured.Unstructured, path, before, after string) bool {
	lost := func(text string) bool { return strings.Contains(before, text) && !strings.Contains(after, text) }
	// A list of passwords keeps generated ones when it loses one.
	lands := slices.ContainsFunc(c.By.generated, func(gen release.GeneratedValue) bool {
		return generated.Lands(gen, release.Place{Object: c.Ref, Path: path})
	})
	switch {
	case lands && (!c.IsCore("Secret") || len(minus(redact.Random(after), redact.Random(before))) > 0 || !slices.ContainsFunc(redact.Random(before), lost)):
		return false
	case !release.MarkOf(live).OwnedBy(c.By.ID):
		// Helm's record does not say what was generated, so a word that looks random counts: in a ConfigMap, only one that is a whole value.
		return len(c.By.inherited[c.Ref]) > 0 && slices.ContainsFunc(redact.Random(before), func(word string) bool { return lost(word) && (c.IsCore("Secret") || word == before) })
	case !c.By.hadCharts, c.IsCore("ConfigMap") && !slices.ContainsFunc(redact.Random(before), lost):
		return false
	case c.By.ValueStores == nil:
		w.Lack.ValueStores = true
		return false
	}
	return slices.ContainsFunc(generated.TextsAt(c.By.ValueStores.GeneratedValues, c.Ref, path), lost)
}

// dropped returns what the install itself had set on an object that it left behind, and no longer wants.
func (c *Claim) dropped(live *unstructured.Unstructured) *unstructured.Unstructured {
	if mark := release.MarkOf(live); mark.LeftBy != c.By.String() || mark.Package != c.By.Package || len(mark.Owners) > 0 {
		return &unstructured.Unstructured{}
	}
	return c.Owners(live).Dropped(c.Manifest)
}

func copyOf(live *unstructured.Unstructured, keys []fields.Key) *unstructured.Unstructured {
	saved := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": live.GetKind()}}
	for _, key := range keys {
		_ = unstructured.SetNestedField(saved.Object, text(live, key.Part, key.Name), key.Part, key.Name)
	}
	// The name comes from the content, so a run that is repeated makes no second copy. The UID keeps it from giving a value away.
	saved.SetUID(live.GetUID())
	name := fmt.Sprintf("%.200s-saved-%.8s", live.GetName(), hashOf(saved))
	saved.SetUID("")
	saved.SetNamespace(live.GetNamespace())
	saved.SetName(name)
	saved.SetAnnotations(map[string]string{savedFromAnnotation: live.GetName()})
	return saved
}

// noteKeys names, in a Secret's row, the keys that go, the generated ones that get another value, and those that a rollback changes. A diff hides them all.
func (d *Draft) noteKeys(o *object) {
	var changed []string
	for _, diff := range o.row.Diff {
		if strings.HasPrefix(diff.Path, "data.") && diff.From != nil && diff.To != nil {
			changed = append(changed, diff.Path)
		}
	}
	regenerated := slices.DeleteFunc(slices.Clone(changed), func(path string) bool {
		return d.plan.Release == nil || !slices.ContainsFunc(d.plan.Release.GeneratedValues, func(gen release.GeneratedValue) bool {
			return slices.ContainsFunc(gen.Places, func(at release.Place) bool { return at.Object == o.Ref && at.Path == path && at.Replaced != "" })
		})
	})
	if len(changed) > 0 && d.plan.Options.RollbackTo > 0 {
		o.row.remark("takes " + prose.Some(changed, 5) + " back to the earlier revision")
	} else if len(regenerated) > 0 {
		o.row.remark("generates " + prose.Some(regenerated, 5) + " anew")
	}
	if gone := slices.DeleteFunc(slices.Clone(o.write.Removed), func(path string) bool { return !strings.HasPrefix(path, "data.") }); len(gone) > 0 && o.row.Action == Update {
		o.row.remark("removes " + prose.Some(gone, 20))
	}
}

// noteOverwritten names, in an object's row, the values of others that its write replaces and that the row does not name yet.
func (o *object) noteOverwritten(result *unstructured.Unstructured) {
	if result == nil || o.live == nil || o.IsCRD() && !o.Owners(o.live).EditedByHand() || len(o.write.Drift) > 0 {
		return
	}
	paths := slices.DeleteFunc(o.Owners(o.live).Overwritten(result), func(path string) bool {
		return slices.ContainsFunc(o.write.Removed, func(removed string) bool { return path == removed || strings.HasPrefix(path, removed+".") })
	})
	if len(paths) > 0 {
		o.row.charge("overwrites edits to " + prose.Some(paths, 3))
	}
}

// aggregatedAway returns the rules that others gave a ClusterRole which gains an aggregationRule. Kubernetes then replaces them.
func aggregatedAway(live, after *unstructured.Unstructured, owners fields.Owners) []string {
	if live.GetKind() != "ClusterRole" || live.Object["aggregationRule"] != nil || after.Object["aggregationRule"] == nil {
		return nil
	}
	emptied := after.DeepCopy()
	emptied.Object["rules"] = []any{}
	return slices.DeleteFunc(owners.Overwritten(emptied), func(path string) bool { return !strings.HasPrefix(path, "rules") })
}
