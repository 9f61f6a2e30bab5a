package convert

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/client-go/kubernetes/scheme"

	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/release"
)

// Target is the objects that kustomize applies a patch to. With no field set, the patch names its own.
type Target struct{ Group, Version, Kind string }

// TargetOf reads a selector of kustomize.
func TargetOf(selector any) Target {
	return Target{Group: cmp.Or(textAt(selector, "group"), textAt(selector, "apiGroup")), Version: textAt(selector, versionKey(selector)), Kind: textAt(selector, "kind")}
}

// mayMean takes the target's group and kind as regular expressions, as kustomize does.
func (t Target) mayMean(group, kind string) bool {
	matches := func(pattern, name string) bool {
		matched, _ := regexp.MatchString("^(?:"+pattern+")$", name)
		return pattern == "" || matched
	}
	return matches(t.Group, group) && matches(t.Kind, kind)
}

// versionKey allows for the references that have a group apart, and only a version as their apiVersion.
func versionKey(selector any) string {
	if version := textAt(selector, "apiVersion"); version != "" && !strings.Contains(version, "/") && cmp.Or(textAt(selector, "group"), textAt(selector, "apiGroup")) != "" {
		return "apiVersion"
	}
	return "version"
}

// selects returns the kinds that a target certainly means.
func (c *Converter) selects(t Target) []*kind {
	kinds := c.kindsOf(t.Group, t.Kind)
	if len(kinds) == 0 || t.Group == "" && (t.Kind == "" || len(kinds) > 1 || isBuiltIn(t.Kind)) {
		return nil
	}
	return kinds
}

// isBuiltIn reports whether Kubernetes has a kind of that name too, such as Service.
func isBuiltIn(name string) bool {
	for gvk := range scheme.Scheme.AllKnownTypes() {
		if gvk.Kind == name {
			return true
		}
	}
	return false
}

// retarget moves the version of a selector. Without a group, only kustomize's own keys say that a map is one.
func (d *document) retarget(fields map[string]any, at rules.Path, within release.Ref) {
	t := TargetOf(fields)
	if t.Version == "" || t.Group == "" && !slices.ContainsFunc(at[max(len(at)-2, 0):], isSelectorKey) {
		return
	}
	if d.checkLooseTarget(t, at); len(d.selects(t)) == 0 {
		return
	}
	var destinations []string
	for _, k := range having(d.selects(t), t.Version) {
		to, _ := d.destination(k, t.Version)
		destinations = append(destinations, cmp.Or(to, t.Version))
	}
	slices.Sort(destinations)
	switch destinations = slices.Compact(destinations); {
	case len(destinations) > 1:
		d.findings = append(d.findings, notConverted(d.file, d.lineOf(at), "version %s stays, because the kinds that it selects go to different versions", t.Version))
	case destinations[0] == t.Version:
	case len(at) > 0 && at[len(at)-1] == any("target") && !d.isBuilt(at):
		d.findings = append(d.findings, notConverted(d.file, d.lineOf(at), "version %s stays, because the objects that it selects are not at hand, and must change with it", t.Version))
	default:
		fields[versionKey(fields)] = destinations[0]
		d.noteReference(within, at, t.Version, destinations[0])
	}
}

// checkLooseTarget lists a selector that has an old version, and no plain kind to tell whether that is meant. A build proves those of a kustomization.
func (d *document) checkLooseTarget(t Target, at rules.Path) {
	mayMean := func(k *kind) bool {
		to, _ := d.destination(k, t.Version)
		return to != "" && to != t.Version && versions.Find(k.crd, t.Version) != nil && t.mayMean(k.crd.Spec.Group, k.crd.Spec.Names.Kind)
	}
	if !d.file.Built && len(d.selects(t)) == 0 && slices.ContainsFunc(d.kinds, mayMean) {
		d.findings = append(d.findings, notConverted(d.file, d.lineOf(at), "version %s stays, because the target names no one kind", t.Version))
	}
}

func isSelectorKey(step any) bool {
	return slices.Contains([]any{"target", "select", "reject", "source", "objref"}, step)
}

// patchesIn converts the patches and checks the field paths that a map of kustomize's or Flux's has. It returns the keys that it has seen to.
func (d *document) patchesIn(ctx context.Context, fields map[string]any, at rules.Path, within release.Ref) (done []string) {
	if patch, has := fields["patch"]; has && (fields["target"] != nil || slices.Contains(at, any("patches"))) {
		if t := TargetOf(fields["target"]); fields["target"] != nil && len(d.selects(t)) == 0 && !d.isBuilt(at.To("patch")) && strings.Contains(fmt.Sprint(patch), "kind:") && !slices.Contains(at, any("postRenderers")) {
			// A merge patch applies to whatever its target selects, and its own kind is a placeholder.
			d.listPatch(t, at, "its target names no one kind")
		}
		fields["patch"], done = d.inlinePatch(ctx, patch, at.To("patch"), TargetOf(fields["target"]), within), append(done, "patch")
	}
	if patches, has := fields["patchesStrategicMerge"].([]any); has {
		converted := make([]any, len(patches))
		for i, patch := range patches {
			converted[i] = d.inlinePatch(ctx, patch, at.To("patchesStrategicMerge", i), Target{}, within)
		}
		fields["patchesStrategicMerge"], done = converted, append(done, "patchesStrategicMerge")
	}
	if pointers, has := fields["jsonPointers"].([]any); has && len(d.selects(TargetOf(fields))) == 1 {
		// Argo CD's ignoreDifferences.
		converted := slices.Clone(pointers)
		for i, pointer := range pointers {
			if operation := d.operation(ctx, map[string]any{"path": pointer}, at.To("jsonPointers", i), d.selects(TargetOf(fields))[0], ""); operation != nil {
				converted[i] = operation["path"]
			}
		}
		fields["jsonPointers"], done = converted, append(done, "jsonPointers")
	}
	queries, _ := fields["jqPathExpressions"].([]any)
	for i := range queries {
		d.checkFieldPath(ctx, strings.TrimPrefix(textAt(queries, i), "."), at.To("jqPathExpressions", i), TargetOf(fields))
	}
	paths, _ := fields["fieldPaths"].([]any)
	for i, path := range paths {
		d.checkFieldPath(ctx, path, at.To("fieldPaths", i), TargetOf(fields["select"]))
	}
	if path, has := fields["fieldPath"]; has {
		d.checkFieldPath(ctx, path, at.To("fieldPath"), TargetOf(fields))
	}
	return done
}

// inlinePatch converts a patch that is written in place, as values or as a text.
func (d *document) inlinePatch(ctx context.Context, patch any, at rules.Path, t Target, within release.Ref) any {
	defer func(built bool) { d.file.Built = built }(d.file.Built)
	d.file.Built = d.isBuilt(at)
	text, isText := patch.(string)
	if !isText {
		return d.patch(ctx, patch, at, t)
	}
	inner, err := d.Convert(ctx, File{Name: d.file.Name, Text: text, Patch: &t, Built: d.file.Built})
	if len(inner.Hunks)+len(inner.Findings) == 0 && strings.Contains(text, "{{") {
		d.listPatch(t, at, "it is a template")
	}
	d.err = cmp.Or(d.err, err)
	for _, f := range inner.Findings {
		if f.Line += d.lineOf(at); !strings.Contains(text, "\n") {
			// It does not start below its key.
			f.Line--
		}
		d.findings = append(d.findings, f)
	}
	for _, o := range inner.Objects {
		d.objects = append(d.objects, Object{Ref: within, Line: d.lineOf(at), From: o.From, To: o.To, ByRules: o.ByRules, Reference: true})
	}
	return Patched(text, inner.Hunks)
}

// listPatch lists a patch that no build proves, if rules may change what it applies to.
func (d *document) listPatch(t Target, at rules.Path, why string) {
	if !d.file.Built && slices.ContainsFunc(d.rules, func(c *rules.Conversion) bool { return t.mayMean(c.Group, c.Kind) }) {
		d.findings = append(d.findings, notConverted(d.file, d.lineOf(at), "the patch stays as it is, because %s", why))
	}
}

// patch converts a strategic merge patch, or the operations of a JSON patch.
func (d *document) patch(ctx context.Context, patch any, at rules.Path, t Target) any {
	k, version := d.kindOf(patch)
	if selected := d.selects(t); k == nil && len(selected) == 1 {
		k, version = selected[0], t.Version
	}
	switch patch := patch.(type) {
	case map[string]any:
		if k == nil {
			return d.value(ctx, patch, at, release.Ref{})
		}
		fields := d.object(ctx, patch, at, k, version, true)
		// What it contains may refer to other kinds.
		converted := map[string]any{}
		for key, value := range fields {
			if converted[key] = value; key != "apiVersion" {
				converted[key] = d.value(ctx, value, at.To(key), release.Ref{Kind: k.crd.Spec.Names.Kind})
			}
		}
		return converted
	case []any:
		if k == nil {
			d.listPatch(t, at, "its target names no one kind")
		}
		operations := []any{}
		for i, operation := range patch {
			if fields, isMap := operation.(map[string]any); isMap && k != nil {
				if fields = d.operation(ctx, fields, at.To(i), k, version); fields == nil {
					continue
				}
				operation = fields
			}
			operations = append(operations, d.value(ctx, operation, at.To(i), release.Ref{}))
		}
		if len(operations) == 0 && len(patch) > 0 {
			// Some versions of kustomize refuse an empty patch, so it keeps an operation that does nothing.
			return []any{map[string]any{"op": "test", "path": "/kind", "value": k.crd.Spec.Names.Kind}}
		}
		return operations
	}
	return patch
}

// operation converts one operation of a JSON patch. It returns nil for one on a field that the rules drop.
func (d *document) operation(ctx context.Context, given map[string]any, at rules.Path, k *kind, version string) map[string]any {
	converted := maps.Clone(given)
	for _, key := range []string{"from", "path"} {
		pointer, isText := given[key].(string)
		if !isText || !strings.HasPrefix(pointer, "/") {
			continue
		}
		steps := strings.Split(pointer[1:], "/")
		for i, step := range steps {
			steps[i] = strings.NewReplacer("~1", "/", "~0", "~").Replace(step)
		}
		moved, value, ok := d.follow(ctx, steps, given["value"], at, k, version)
		if !ok || moved == nil && given["from"] != nil {
			return given
		} else if moved == nil {
			return nil
		}
		for i, step := range moved {
			moved[i] = strings.NewReplacer("~", "~0", "/", "~1").Replace(step)
		}
		if converted[key] = "/" + strings.Join(moved, "/"); given["value"] != nil {
			converted["value"] = value
		}
	}
	return converted
}

// fieldStep is a step of kustomize's field paths or of jq's: a key in brackets, a choice of items, or a plain key.
var fieldStep = regexp.MustCompile(`\["?([^\]"=]+)"?\]|(\[[^\]]+\])|\[\]|([^.\[]+)`)

func (d *document) checkFieldPath(ctx context.Context, path any, at rules.Path, t Target) {
	text, _ := path.(string)
	if selected := d.selects(t); text != "" && len(selected) == 1 {
		var steps []string
		for _, match := range fieldStep.FindAllStringSubmatch(text, -1) {
			steps = append(steps, cmp.Or(match[1], match[2], match[3], "*"))
		}
		if moved, _, ok := d.follow(ctx, steps, nil, at, selected[0], t.Version); ok && !slices.Equal(moved, steps) {
			d.findings = append(d.findings, notConverted(d.file, d.lineOf(at), "the field path stays, although the field is now %s", cmp.Or(strings.Join(moved, "."), "dropped")))
		}
	}
}

// selectsItem reports whether a step of a JSON pointer or of a field path stands for a list's items.
func selectsItem(step string) bool {
	_, err := strconv.Atoi(step)
	return err == nil || step == "-" || step == "*" || strings.HasPrefix(step, "[") && strings.Contains(step, "=")
}

// follow returns where the rules take a value that is set at some steps, and what it becomes. It converts a patch that has only that value.
// The steps are nil if the rules drop it.
func (d *document) follow(ctx context.Context, steps []string, value any, at rules.Path, k *kind, version string) ([]string, any, bool) {
	path, items := make(rules.Path, len(steps)), slices.DeleteFunc(slices.Clone(steps), func(step string) bool { return !selectsItem(step) })
	for i, step := range steps {
		if path[i] = step; i > 0 && selectsItem(step) {
			path[i] = 0
		}
	}
	alone, _ := path.Put(nil, value) // Nothing is in its way.
	part := &document{Converter: d.Converter, file: d.file, offset: d.offset, text: d.text}
	// A path with no value is only followed.
	part.file.Built = part.file.Built || value == nil
	result := part.object(ctx, alone.(map[string]any), at, k, version, true)
	for _, f := range part.findings {
		f.Object = d.file.Name
		d.findings = append(d.findings, f)
	}
	for _, move := range part.moves {
		if from := move.From[len(at):]; path.Within(from) {
			path = move.To[len(at):].To(path[len(from):]...)
		}
	}
	converted, exists := path.In(result)
	if !exists && isHollow(result) {
		d.objects = append(d.objects, part.objects...)
		return nil, nil, true
	}
	moved := make([]string, len(path))
	for i, step := range path {
		if moved[i], _ = step.(string); step == any(0) && len(items) > 0 {
			moved[i], items = items[0], items[1:]
		}
	}
	if again, _ := path.Put(nil, converted); !exists || slices.Contains(moved, "") || !reflect.DeepEqual(withoutHollow(again), withoutHollow(result)) {
		d.findings = append(d.findings, notConverted(d.file, d.lineOf(at), "it names %s, which the rules do more with than move it", strings.Join(steps, ".")))
		return nil, nil, false
	}
	if d.err = cmp.Or(d.err, part.err); !slices.Equal(moved, steps) || !reflect.DeepEqual(value, converted) {
		d.objects = append(d.objects, part.objects...)
	}
	return moved, converted, true
}

// withoutHollow returns a value without the maps that a move has left empty.
func withoutHollow(value any) any {
	fields, isMap := value.(map[string]any)
	if !isMap {
		return value
	}
	kept := map[string]any{}
	for key, field := range fields {
		if !isHollow(field) {
			kept[key] = withoutHollow(field)
		}
	}
	return kept
}
