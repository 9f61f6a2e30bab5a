package chart

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// Regenerate asks for a value to be generated again. With no Key it asks for all of the object's.
type Regenerate struct {
	// Object has no namespace if the user gave none.
	Object release.Ref
	Key    string
}

// ParseRegenerate reads Secret/NAME[:KEY], which may name a ConfigMap instead, and a namespace before the name.
func ParseRegenerate(text string) (Regenerate, error) {
	object, key, hasKey := strings.Cut(text, ":")
	parts := strings.Split(object, "/")
	kind := map[string]string{"secret": "Secret", "configmap": "ConfigMap"}[strings.TrimSuffix(strings.ToLower(parts[0]), "s")]
	if kind == "" || len(parts) < 2 || len(parts) > 3 || slices.Contains(parts, "") || hasKey && key == "" {
		return Regenerate{}, fmt.Errorf("%q names no generated value\nWrite Secret/NAME for all of a Secret's, or Secret/NAME:KEY for one", text)
	}
	r := Regenerate{Object: release.Ref{Kind: kind, Name: parts[len(parts)-1]}, Key: key}
	if len(parts) == 3 {
		r.Object.Namespace = parts[1]
	}
	return r, nil
}

func (r Regenerate) String() string { return strings.TrimSuffix(r.Object.String()+":"+r.Key, ":") }

// Names reports whether a place is one that is asked for.
func (r Regenerate) Names(object release.Ref, path string) bool {
	key, isKey := generated.KeyOf(path)
	if r.Object.Namespace == "" {
		object.Namespace = ""
	}
	return isKey && object == r.Object && (r.Key == "" || r.Key == key)
}

func asked(all []Regenerate, at place) bool {
	return slices.ContainsFunc(all, func(r Regenerate) bool { return r.Names(at.object, at.path) })
}

// regenerateLookedUp adds new texts for the places that a chart keeps by looking them up: those that are asked for,
// and all that must change with them. The survey is one in which the install's objects do not exist, and fresh its render with real values.
func (g *generation) regenerateLookedUp(texts map[place]string, anew *survey, fresh *rendering, filled map[place]bool) {
	replaced := map[place]bool{}
	var chosen []*call
	for grown := true; grown; {
		grown = false
		for _, c := range anew.calls {
			related := slices.ContainsFunc(chosen, func(other *call) bool { return uses(c, other) || uses(other, c) && g.authority(anew, c) == "" })
			if slices.Contains(chosen, c) || anew.isTransient(c) || !related && !slices.ContainsFunc(anew.landings[c], func(l landing) bool {
				return replaced[l.place] || asked(g.regenerate, l.place) && !filled[l.place]
			}) {
				continue
			}
			for _, l := range anew.landings[c] {
				if !generated.HasKeys(l.object) || filled[l.place] || replaced[l.place] {
					continue
				}
				now := cmp.Or(texts[l.place], g.past.lookedUp(l.place))
				next, pattern := fresh.fieldsOf(l.document)[l.path].Text, anew.pattern(l)
				old, had := pattern.Find(now)
				if value, has := pattern.Find(next); had && has && !pattern.Alone() {
					// The other values in the text stay.
					texts[l.place] = now[:old.Start] + value.In(next) + now[old.End:]
				} else {
					texts[l.place], replaced[l.place] = next, true
				}
			}
			chosen, grown = append(chosen, c), true
		}
	}
	for _, c := range chosen {
		// A template may generate the value again and not use it, as `default` does. That must not pass for the one that it looks up.
		if !slices.ContainsFunc(anew.landings[c], func(l landing) bool { return filled[l.place] }) {
			delete(g.fresh, c.key())
		}
	}
}

// authority returns the recorded result of a call that made a CA which is still in use, and which is not asked for.
func (g *generation) authority(anew *survey, c *call) (value string) {
	for _, l := range anew.landings[c] {
		if !c.isAuthority() || asked(g.regenerate, l.place) {
			return ""
		}
		live := g.past.lookedUp(l.place)
		for _, r := range g.past.recorded[l.place] {
			if parts := partsOf(r.gen.Value); r.gen.Function == c.function && parts["Key"] != "" && l.form != nil && strings.Contains(live, l.form.write(parts[l.part])) {
				value = r.gen.Value
			}
		}
	}
	return value
}

// keepingAuthorities generates new values, but signs with the CAs that clients trust already.
func (g *generation) keepingAuthorities(anew *survey) func(*call) (string, error) {
	return func(c *call) (string, error) {
		if same := anew.byID[c.id]; same != nil && g.authority(anew, same) != "" {
			return g.authority(anew, same), nil
		}
		return g.freshValue(c)
	}
}

// showRegenerated adds the texts that a render has generated again, for the templates that copy them by looking them up.
func (g *generation) showRegenerated(texts map[place]string, result *settled) {
	rendered := result.documentsByRef()
	for _, gen := range result.generated {
		for _, at := range gen.Places {
			if i, has := rendered[at.Object]; has && at.Replaced != "" && g.own[at.Object] {
				texts[place{at.Object, at.Path}] = result.fieldsOf(i)[at.Path].Text
			}
		}
	}
}

// withTexts edits the objects that a chart looks up to have some texts.
func withTexts(texts map[place]string) func(release.Ref, *unstructured.Unstructured) *unstructured.Unstructured {
	return func(ref release.Ref, object *unstructured.Unstructured) *unstructured.Unstructured {
		for path, field := range generated.FieldsOf(object) {
			if text, ok := texts[place{ref, path}]; ok {
				field.Set(text)
			}
		}
		return object
	}
}
