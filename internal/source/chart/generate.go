package chart

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// generation is one run's work on a chart's generated values: those that it generates, and those that it keeps by looking them up.
type generation struct {
	settler
	in    Install
	rerun bool
	// own is the objects that the chart looked up and that are the install's.
	own map[release.Ref]bool
}

// generate renders the chart for a cluster, and adds what the next run needs to state.
func (j *job) generate(ctx context.Context, in Install, asked *lookups, state map[string]string, rerun bool) (*settled, string, error) {
	g := &generation{in: in, rerun: rerun, own: map[release.Ref]bool{}, settler: settler{
		job: j, past: newPast(in, asked, j.encoded), adopting: in.Adopting != nil, regenerate: in.Regenerate,
		fresh: map[string]string{}, fixed: map[string]string{},
	}}
	g.quiet = rerun || in.Adopting != nil && state[adoptedKey] == adoptedAsItWas
	g.past.chart = state[chartKey]
	g.past.sameChart = g.quiet || in.Generated[chartKey] == state[chartKey]
	result, err := g.settle(ctx)
	if err != nil && asked.restore(g.past.valueStores()) {
		// A chart may refuse an upgrade without the Secret that this run puts back.
		result, err = g.settle(ctx)
	}
	if err != nil && !rerun && slices.ContainsFunc(slices.Collect(maps.Values(asked.seen)), g.wasLeft) {
		// A chart may refuse a Secret that lacks a key, where Helm would have deleted it. Its values stay by their places.
		j.Lookup = asked.edited(func(_ release.Ref, object *unstructured.Unstructured) *unstructured.Unstructured {
			if g.wasLeft(object) {
				return nil
			}
			return object
		})
		result, err = g.settle(ctx)
	}
	if err != nil && rerun && j.Revision == 1 && len(asked.seen) > 0 {
		// A chart may refuse a first install over its own objects. To Helm, a rerun is an upgrade.
		j.Revision++
		result, err = g.settle(ctx)
	}
	if err != nil {
		return nil, "", err
	}
	g.findOwn(result)
	if result, err = g.withLookedUp(ctx, result); err != nil {
		return nil, "", err
	}
	if err := g.keepEmptied(ctx, result); err != nil {
		return nil, "", err
	}
	g.noteLeftBehind(result)
	g.noteRosters(result)
	g.noteRecipes(ctx, result)
	for at, doubt := range g.past.doubts {
		if !slices.ContainsFunc(g.regenerate, func(r Regenerate) bool { return r.Names(at.object, at.path) }) {
			result.findings = append(result.findings, doubt)
		}
	}
	result.kept = g.past.having(result.generated)
	if len(result.calls)+len(asked.answers) > 0 || in.Adopting != nil || in.Generated[dataKey] != "" {
		state[dataKey] = g.dataHash(result)
	}
	if err := g.keepAnnotations(ctx, result, state[dataKey]); err != nil {
		return nil, "", err
	}
	return result, g.fingerprint(ctx, result, state[inputsKey]), context.Cause(ctx)
}

// wasLeft reports whether an object is a Secret or a ConfigMap that this install has left beside a volume.
func (g *generation) wasLeft(object *unstructured.Unstructured) bool {
	return generated.HasKeys(release.RefOf(object)) && release.MarkOf(object).LeftBy == g.in.Owner.String()
}

func (g *generation) findOwn(result *settled) {
	rendered := result.documentsByRef()
	for ref, live := range g.past.lookups.seen {
		if _, renders := rendered[ref]; renders || g.past.applied[ref] != nil || release.MarkOf(live).OwnedBy(g.in.Owner) {
			g.own[ref] = true
		}
	}
}

func (r *rendering) documentsByRef() map[release.Ref]int {
	indexes := make(map[release.Ref]int, len(r.Documents))
	for i := range r.Documents {
		indexes[r.ref(i)] = i
	}
	return indexes
}

func (r *settled) generatedPlaces() map[place]bool {
	filled := map[place]bool{}
	for _, gen := range r.generated {
		for _, at := range gen.Places {
			filled[place{at.Object, at.Path}] = true
		}
	}
	return filled
}

// withLookedUp deals with what the chart does because its objects exist. A render in which they do not
// shows which of their values are generated, and which objects it makes only once.
func (g *generation) withLookedUp(ctx context.Context, result *settled) (*settled, error) {
	if len(g.own) == 0 {
		return result, nil
	}
	rendered := result.documentsByRef()
	complete := !slices.ContainsFunc(slices.Collect(maps.Keys(g.own)), func(ref release.Ref) bool { _, has := rendered[ref]; return !has })
	if g.rerun && complete && len(g.regenerate) == 0 && g.in.Generated[dataKey] == g.dataHash(result) {
		g.carry(result)
		return result, nil
	}
	first := g.firstInstall()
	anew, err := first.survey(ctx, g.freshValue, false)
	if err != nil {
		// The chart cannot be installed anew with these values, which says nothing against this run.
		g.carry(result)
		return result, context.Cause(ctx)
	}
	g.keepMadeOnce(result, anew)
	texts, err := g.reassigned(ctx, anew, result.generatedPlaces())
	if err != nil {
		return nil, err
	}
	if len(g.regenerate) > 0 {
		fresh, err := first.render(ctx, g.keepingAuthorities(anew))
		if err != nil {
			return nil, err
		}
		g.regenerateLookedUp(texts, anew, fresh, result.generatedPlaces())
		g.showRegenerated(texts, result)
	}
	if len(texts) > 0 {
		if result, err = g.settleWith(ctx, anew, texts); err != nil {
			return nil, err
		}
	}
	g.noteLookedUp(result, anew, texts)
	// A chart may go on looking up a value that it would no longer generate.
	g.carry(result)
	return result, nil
}

// firstInstall returns the job as it would be if the install's objects did not exist.
func (g *generation) firstInstall() *job {
	first := *g.job
	first.Revision, first.Lookup = 1, g.past.lookups.edited(func(ref release.Ref, object *unstructured.Unstructured) *unstructured.Unstructured {
		if g.own[ref] {
			return nil
		}
		return object
	})
	return &first
}

// settleWith renders as if the places that the chart looks up had some texts.
func (g *generation) settleWith(ctx context.Context, anew *survey, texts map[place]string) (*settled, error) {
	edited, again := *g.job, g.settler
	edited.Lookup, again.job = g.past.lookups.edited(withTexts(texts)), &edited
	result, err := again.settle(ctx)
	if err != nil {
		return nil, err
	}
	g.keepMadeOnce(result, anew)
	for ref, i := range result.documentsByRef() {
		if g.own[ref] {
			withTexts(texts)(ref, result.Documents[i].Object)
			result.fields = nil
		}
	}
	result.hasNewValue = true
	return result, nil
}

// keepMadeOnce adds the objects that the chart leaves out only because they exist, as they are now.
func (g *generation) keepMadeOnce(result *settled, anew *survey) {
	rendered, added := result.documentsByRef(), false
	for i, document := range anew.Documents {
		ref := anew.ref(i)
		if _, has := rendered[ref]; has || !g.own[ref] || isHook(document.Object) && !g.rerun {
			continue
		}
		document.Object = cmp.Or(g.past.applied[ref], document.Object).DeepCopy()
		live := generated.FieldsOf(g.past.lookups.seen[ref])
		for path, field := range generated.FieldsOf(document.Object) {
			if _, isKey := generated.KeyOf(path); isKey && live[path].Text != "" && live[path].Text != field.Text {
				field.Set(live[path].Text)
			}
		}
		result.Documents, added = append(result.Documents, document), true
	}
	if added {
		// The survey may be the same render, and its landings go by the order.
		result.rendering = &rendering{Output: &Output{Documents: slices.Clone(result.Documents), Notes: result.Notes}, callLog: result.callLog, namespace: result.namespace, encoded: result.encoded}
		sortForInstall(result.Documents)
	}
}

// noteLookedUp adds the values that the chart generated once, and now keeps by looking them up.
func (g *generation) noteLookedUp(result *settled, anew *survey, regenerated map[place]string) {
	filled, rendered := result.generatedPlaces(), result.documentsByRef()
	for _, c := range anew.calls {
		gen := release.GeneratedValue{Function: c.function, Subject: c.subject, Site: g.past.siteOf(c)}
		for _, l := range anew.landings[c] {
			i, has := rendered[l.object]
			if !has || filled[l.place] || generated.IsPodAnnotation(l.path) || anew.isTransient(c) || anew.shaping[c] {
				continue
			}
			text, pattern := result.fieldsOf(i)[l.path].Text, anew.pattern(l)
			span, found := pattern.Find(text)
			if !found {
				continue
			}
			at := release.Place{Object: l.object, Path: l.path, Label: pattern.Label(), Section: pattern.Address().Section, Text: []byte(span.In(text)), Start: span.Start, Derived: l.form == nil, Encoded: g.job.encoded[l.place]}
			if regenerated[l.place] != "" {
				at.Replaced = generated.Hash(g.past.lookedUp(l.place))
				if c.isAuthority() {
					gen.Value = c.value
				}
			}
			for _, r := range g.past.recorded[l.place] {
				if string(r.Text) == string(at.Text) && r.gen.Function == c.function {
					gen.Value, gen.Args, at.Rendered = r.gen.Value, r.gen.Args, r.Rendered
				}
			}
			gen.Places = append(gen.Places, at)
		}
		gen.Follows = slices.ContainsFunc(anew.calls, func(other *call) bool { return uses(c, other) })
		if len(gen.Places) > 0 {
			result.generated = append(result.generated, gen)
		}
		result.follow(gen)
	}
}

// follow notes that a hash which is made in every render follows a password, although that is looked up by now.
func (r *settled) follow(first release.GeneratedValue) {
	for i, made := range r.generated {
		if first.Follows && made.Function == first.Function && made.Site == first.Site {
			r.generated[i].Follows = true
		}
	}
}

// noteLeftBehind records the keys that this render lacks of a Secret which an uninstall left beside a volume.
// They are removed now, and the values that bring them back, such as more replicas, need them as they were.
func (g *generation) noteLeftBehind(result *settled) {
	rendered := result.documentsByRef()
	for _, ref := range generated.Stores(&release.Release{GeneratedValues: result.generated}) {
		i, has := rendered[ref]
		live := g.past.lookups.known(ref)
		if !has || live == nil || release.MarkOf(live).LeftBy == "" {
			continue
		}
		fields := generated.FieldsOf(live)
		for _, path := range slices.Sorted(maps.Keys(fields)) {
			if _, isKey := generated.KeyOf(path); isKey && result.fieldsOf(i)[path].Text == "" {
				at := release.Place{Object: ref, Path: path, Text: []byte(fields[path].Text)}
				result.generated = append(result.generated, release.GeneratedValue{Function: generated.UnknownFunction, Places: []release.Place{at}})
			}
		}
	}
}

// carry keeps the recorded values of the places that still have them, and for which nothing new was generated.
func (g *generation) carry(result *settled) {
	filled, rendered := result.generatedPlaces(), result.documentsByRef()
	for _, gen := range g.past.generatedValues {
		gen.Places = slices.DeleteFunc(slices.Clone(gen.Places), func(at release.Place) bool {
			i, has := rendered[at.Object]
			return !has || filled[place{at.Object, at.Path}] || !strings.Contains(result.fieldsOf(i)[at.Path].Text, string(at.Text))
		})
		for i := range gen.Places {
			gen.Places[i].Replaced = ""
		}
		if len(gen.Places) > 0 {
			result.generated = append(result.generated, gen)
		}
	}
}

// fingerprint identifies the objects apart from the values that are new in them. It is empty if none is.
func (g *generation) fingerprint(ctx context.Context, result *settled, inputs string) string {
	if !result.hasNewValue {
		return ""
	}
	// A chart that chokes on constants is known by its inputs alone.
	constant, err := g.job.render(ctx, constantResult)
	if err != nil {
		return hashOf(inputs, g.regenerate)
	}
	return hashOf(inputs, g.regenerate, constant.Documents)
}
