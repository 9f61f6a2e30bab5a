package convert

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/release"
)

// value returns a part of a document with every object, reference and patch in it converted. It changes nothing in place.
// within is the object that the part belongs to.
func (d *document) value(ctx context.Context, value any, at rules.Path, within release.Ref) any {
	switch value := value.(type) {
	case map[string]any:
		return d.overlay(ctx, value, at, within)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = d.value(ctx, item, at.To(i), within)
		}
		return items
	case string:
		if old := d.mention(value, value); old != "" && !at.Within(at[:max(len(at)-len(lastApplied), 0)].To(lastApplied...)) {
			d.findings = append(d.findings, notConverted(d.file, d.lineOf(at), "%s stays, because it is part of a text or has no kind beside it", old))
		}
	}
	return value
}

func (d *document) mapping(ctx context.Context, given map[string]any, at rules.Path, within release.Ref) map[string]any {
	isObject := textAt(given, "kind") != "" && (len(at) == 0 || given["spec"] != nil || given["metadata"] != nil && slices.Contains(at, any("items")))
	if isObject {
		if within = release.RefOf(&unstructured.Unstructured{Object: given}); within.IsCRD() || within.Group == "davit.dev" && within.Kind == "Conversion" {
			d.describes = true
			return given
		}
	}
	fields := maps.Clone(given)
	switch k, version := d.kindOf(given); {
	case k != nil && isObject:
		fields = d.object(ctx, fields, at, k, version, false)
	case k != nil:
		switch to, conversion := d.destination(k, version); {
		case to == "" || to == version:
		case conversion.HasRules() && mayHaveFields(given, conversion):
			d.findings = append(d.findings, notConverted(d.file, d.lineOf(at.To("apiVersion")), "%s stays, because the values beside it may be fields of the old form", version))
		case within.Kind == "" && !d.file.Built && len(at) > 0 || slices.Contains(at, any("values")) || slices.Contains(at, any("valuesObject")):
			d.findings = append(d.findings, notConverted(d.file, d.lineOf(at.To("apiVersion")), "%s stays, because a template may give it to an object in the old form", version))
		default:
			fields["apiVersion"] = versions.APIVersion(k.crd, to)
			d.noteReference(within, at, version, to)
		}
	default:
		if gvk := schema.FromAPIVersionAndKind(textAt(given, "apiVersion"), textAt(given, "kind")); isObject && d.Only == nil && d.isLeaving(gvk) {
			d.findings = append(d.findings, notConverted(d.file, d.lineOf(at), "%s stays in %s, because none of the CRDs is of that kind", gvk.Kind, gvk.Version))
		}
		d.retarget(fields, at, within)
		d.typedList(ctx, fields, at)
		d.checkAdmissionRule(fields, at)
	}
	done := d.patchesIn(ctx, fields, at, within)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(done, key) && (key != "apiVersion" || fields["kind"] == nil) {
			fields[key] = d.value(ctx, fields[key], at.To(key), within)
		}
	}
	return fields
}

// mayHaveFields reports whether what looks like a reference also has parts of the object, as a chart's values or a policy that generates one do.
func mayHaveFields(reference map[string]any, conversion *rules.Conversion) bool {
	for key, value := range reference {
		fields, _ := value.(map[string]any)
		isSource := func(path rules.Path) bool {
			return len(path) > 1 && (path[1] == any(key) || path[len(path)-1] == any(key))
		}
		if key == "spec" || !slices.Contains([]string{"kind", "name", "namespace"}, key) && slices.ContainsFunc(conversion.Sources(), isSource) || mayHaveFields(fields, conversion) {
			return true
		}
	}
	return false
}

// typedList converts the items of a list such as the API server gives, which need have no kind of their own.
func (d *document) typedList(ctx context.Context, fields map[string]any, at rules.Path) {
	name, isList := strings.CutSuffix(textAt(fields, "kind"), "List")
	k, version := d.kindOf(map[string]any{"apiVersion": fields["apiVersion"], "kind": name})
	items, _ := fields["items"].([]any)
	if !isList || k == nil {
		return
	}
	items = slices.Clone(items)
	for i, item := range items {
		if given, isMap := item.(map[string]any); isMap && given["kind"] == nil {
			items[i] = d.object(ctx, given, at.To("items", i), k, version, false)
		}
	}
	if to, _ := d.destination(k, version); to != "" && len(items) > 0 {
		fields["apiVersion"], fields["items"] = versions.APIVersion(k.crd, to), items
	}
}

// checkAdmissionRule lists a webhook's or a policy's rule that matches only old versions. Its server or its expressions must change with it.
func (d *document) checkAdmissionRule(fields map[string]any, at rules.Path) {
	groups, _ := fields["apiGroups"].([]any)
	named, _ := fields["apiVersions"].([]any)
	resources, _ := fields["resources"].([]any)
	for _, k := range d.kinds {
		if len(named) == 0 || !slices.Contains(groups, any(k.crd.Spec.Group)) || !slices.Contains(resources, any(k.crd.Spec.Names.Plural)) && !slices.Contains(resources, any("*")) {
			continue
		}
		if to, _ := d.destination(k, textAt(named, 0)); to != "" && !slices.Contains(named, any(to)) && !slices.Contains(named, any("*")) {
			d.findings = append(d.findings, notConverted(d.file, d.lineOf(at.To("apiVersions")), "the rule does not match %s, and what it leads to may expect the old form", to))
		}
	}
}

func (d *document) noteReference(within release.Ref, at rules.Path, from, to string) {
	d.objects = append(d.objects, Object{Ref: within, Line: d.lineOf(at), From: from, To: to, Reference: true})
}

// object converts one manifest, or with partial a patch of one, and notes what keeps the result from being proven.
func (d *document) object(ctx context.Context, given map[string]any, at rules.Path, k *kind, version string, partial bool) map[string]any {
	r, moves, err := d.routeOf(k, version)
	if d.err = cmp.Or(d.err, err); !moves {
		if version != "" && d.Only == nil && !versions.Serves(k.crd, version) {
			d.findings = append(d.findings, notConverted(d.file, d.lineOf(at), "%s stays in %s, which its CRD does not serve, because it has no version to go to", k.crd.Spec.Names.Kind, version))
		}
		return given
	}
	p := proof{document: d, route: r, kind: k, at: at, given: given, partial: partial, ref: release.RefOf(&unstructured.Unstructured{Object: given})}
	result, ok := p.convert(ctx)
	if !ok {
		return given
	}
	if d.Live != nil && r.rules.HasRules() && len(at) == 0 {
		live, err := d.Live(ctx, p.ref)
		if stated, failed := r.run(ctx, given, true); failed == nil {
			removeOverridden(result.Object, stated.Object, live, d.ClientSide)
		}
		d.err = cmp.Or(d.err, err)
	}
	if own, _ := d.kindOf(given); own == k && version != "" {
		result.Object["apiVersion"] = versions.APIVersion(k.crd, r.to)
	}
	r.convertLastApplied(ctx, result.Object, versions.APIVersion(k.crd, r.to))
	for _, move := range result.Moves {
		d.moves = append(d.moves, rules.Move{From: at.To(move.From...), To: at.To(move.To...)})
	}
	d.objects = append(d.objects, Object{Ref: p.ref, Line: d.lineOf(at), From: cmp.Or(version, r.to), To: r.to, ByRules: r.rules != nil})
	return result.Object
}

// isLeaving reports whether other kinds of a group move on from a version.
func (c *Converter) isLeaving(gvk schema.GroupVersionKind) bool {
	return gvk.Group != "" && !strings.HasSuffix(gvk.Kind, "List") && slices.ContainsFunc(c.kindsOf(gvk.Group, ""), func(k *kind) bool {
		to, _ := c.destination(k, gvk.Version)
		return to != "" && to != gvk.Version
	})
}
