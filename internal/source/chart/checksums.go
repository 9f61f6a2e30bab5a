package chart

import (
	"context"
	"slices"

	"github.com/davit-k8s/davit/internal/release/generated"
)

// dataHash identifies what a checksum on a pod template may be of: the Secrets and ConfigMaps that
// the chart renders, and the objects of others that it looks up.
func (g *generation) dataHash(result *settled) string {
	data := map[string]string{}
	for ref, i := range result.documentsByRef() {
		if !generated.HasKeys(ref) {
			continue
		}
		for path, field := range result.fieldsOf(i) {
			if _, isKey := generated.KeyOf(path); isKey {
				data[ref.String()+":"+path] = generated.Encode(field.Text)
			}
		}
	}
	return hashOf(data, g.past.lookups.others(g.own))[:32]
}

// keepAnnotations spares pods a restart when nothing has changed but a checksum or a random annotation.
// Those differ when a chart hashes a generated value that is never applied, as it does under Helm until its first upgrade.
func (g *generation) keepAnnotations(ctx context.Context, result *settled, data string) error {
	// With no record, the objects may exist all the same.
	unrecorded := len(g.past.applied) == 0 && (result.found || len(g.own) > 0 || slices.ContainsFunc(result.survey.calls, result.survey.isTransient))
	if !g.quiet && !unrecorded {
		return nil
	}
	random := map[place]bool{}
	for _, landings := range result.survey.landings {
		for _, l := range landings {
			random[l.place] = true
		}
	}
	var restore []func()
	for ref, i := range result.documentsByRef() {
		for path, field := range result.fieldsOf(i) {
			at := place{ref, path}
			if !generated.IsPodAnnotation(path) || !random[at] && !generated.IsChecksum(path, field.Text) {
				continue
			}
			before := g.past.appliedText(at)
			if unrecorded {
				if err := g.past.read(ctx, result.rendering, i); err != nil {
					return err
				}
				before = g.past.text(at)
			}
			if before != "" && before != field.Text {
				restore = append(restore, func() { field.Set(before) })
			}
		}
	}
	if len(restore) == 0 {
		return nil
	}
	same, err := g.sameData(ctx, result, data)
	for _, set := range restore {
		if same {
			set()
		}
	}
	return err
}

// sameData reports whether the Secrets and ConfigMaps are as the pods have had them.
func (g *generation) sameData(ctx context.Context, result *settled, data string) (bool, error) {
	if recorded := g.in.Generated[dataKey]; recorded != "" {
		return recorded == data, nil
	}
	// An adoption is no occasion to restart pods for what someone has edited since Helm's last run.
	byCluster := len(g.past.applied) == 0 || g.adopting
	for ref, i := range result.documentsByRef() {
		if !generated.HasKeys(ref) || isHook(result.Documents[i].Object) {
			continue
		}
		if byCluster {
			if err := g.past.read(ctx, result.rendering, i); err != nil {
				return false, err
			}
		}
		for path, field := range result.fieldsOf(i) {
			at := place{ref, path}
			if _, isKey := generated.KeyOf(path); isKey && field.Text != "" && g.past.appliedText(at) != field.Text && (!byCluster || g.past.text(at) != field.Text) {
				return false, nil
			}
		}
	}
	return true, nil
}
