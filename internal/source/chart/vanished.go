package chart

import (
	"maps"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/redact"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// vanished is exchanged for an install with no record of its generated values, such as one of Helm's. Any
// word of a Secret that looks random, and that neither the values nor the new render have, may be one.
func (p *past) vanished(result *settled, choices map[*call]choice, given map[string]any) (found finding.List) {
	fresh, keys := freshPlaces(result.survey, choices), p.unrecordedKeys()
	if p.earlier != nil || len(fresh) == 0 || len(keys) == 0 {
		return nil
	}
	known := []string{toJSON(given)}
	for i, document := range result.Documents {
		if !document.Static {
			for _, field := range result.fieldsOf(i) {
				known = append(known, field.Text)
			}
		}
	}
	gone := func(word string) bool {
		return !slices.ContainsFunc(known, func(text string) bool { return strings.Contains(text, word) })
	}
	for _, at := range keys {
		if slices.ContainsFunc(redact.Random(p.text(at)), gone) && !strings.Contains(p.text(at), "-----BEGIN ") && len(fresh) > 0 {
			var f finding.Finding
			f, fresh = dropped(result.survey, release.Place{Object: at.object, Path: at.path}, fresh)
			found = append(found, f)
		}
	}
	return found
}

// unrecordedKeys returns the keys of the install's Secrets, as they were applied or as they are, of which no generated value is known.
func (p *past) unrecordedKeys() (keys []place) {
	refs := slices.Concat(slices.Collect(maps.Keys(p.applied)), slices.Collect(maps.Keys(p.liveFields)))
	slices.SortFunc(refs, release.Ref.Compare)
	for _, ref := range slices.Compact(refs) {
		fields := p.liveFields[ref]
		if len(p.applied) > 0 {
			fields = generated.FieldsOf(p.applied[ref])
		}
		for _, path := range slices.Sorted(maps.Keys(fields)) {
			at := place{ref, path}
			recorded := slices.ContainsFunc(p.recorded[at], func(r record) bool { return r.gen.Function != generated.UnknownFunction })
			if _, isKey := generated.KeyOf(path); isKey && ref.IsCore("Secret") && !recorded {
				keys = append(keys, at)
			}
		}
	}
	return keys
}
