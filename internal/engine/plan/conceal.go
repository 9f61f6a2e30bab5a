package plan

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/redact"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// conceal hides the passwords that a source puts outside its Secrets, as a diff hides those inside.
func (p *Plan) conceal(target *Target) {
	shown := func(c Change) bool { return len(c.Diff) > 0 && !c.IsCore("Secret") && !c.IsCRD() }
	if p.Release == nil || !slices.ContainsFunc(p.Changes, shown) {
		return
	}
	secrets := slices.Concat(p.Passwords(), target.Concealed)
	for _, c := range p.Changes {
		if claim := p.claims[c.Ref]; claim != nil && shown(c) {
			secrets = slices.Concat(secrets, fields.PasswordsIn(p.Live[c.Ref]), fields.PasswordsIn(claim.Manifest))
			if c.Action == Adopt && p.Release.Origin.Format.HasCharts() {
				secrets = append(secrets, formerlyGenerated(p.Live[c.Ref], claim.Manifest)...)
			}
		}
	}
	hideKnown := redact.Hider(secrets)
	for i, c := range p.Changes {
		hide := func(text string) string { return redact.Nearby(hideKnown(text)) }
		if c.IsCRD() {
			// A schema's descriptions mention passwords, and contain none.
			hide = hideKnown
		}
		for j, d := range c.Diff {
			from, to := concealed(d.From, hide), concealed(d.To, hide)
			c.Diff[j].From, c.Diff[j].To = concealedLike(from, to), concealedLike(to, from)
			p.Changes[i].Conceals = p.Changes[i].Conceals || !reflect.DeepEqual(d.From, c.Diff[j].From)
		}
	}
}

// Passwords returns those that the install's Secrets have or get, and those that its charts were given or have generated.
func (p *Plan) Passwords() []string {
	secrets := fields.SecretValues(p.Live)
	if p.Release != nil {
		secrets = append(secrets, p.Release.Concealed...)
	}
	for ref, claim := range p.claims {
		if ref.IsCore("Secret") {
			secrets = append(secrets, fields.PasswordsIn(claim.Manifest)...)
		}
	}
	return secrets
}

// concealedLike hides the words of a text that stand where its other version has a password.
func concealedLike(value, other any) any {
	text, isText := value.(string)
	if hidden, _ := other.(string); isText {
		return redact.Hider(redact.Counterparts(text, hidden))(text)
	}
	return value
}

// formerlyGenerated returns the words that an adoption replaces and that the earlier chart may have generated. No record says which it did.
func formerlyGenerated(live, manifest *unstructured.Unstructured) []string {
	words := map[string]bool{}
	for path, field := range generated.FieldsOf(live) {
		if fields.IsFreeText(live, path) {
			for _, word := range redact.Random(field.Text) {
				words[word] = true
			}
		}
	}
	for _, field := range generated.FieldsOf(manifest) {
		for _, word := range redact.Random(field.Text) {
			delete(words, word)
		}
	}
	return slices.Collect(maps.Keys(words))
}

// concealed returns a copy of a field's value with its passwords hidden, inside base64 too.
func concealed(value any, hide func(string) string) any {
	switch value := value.(type) {
	case string:
		return generated.Encode(hide(generated.Decode(hide(value))))
	case []any:
		list := make([]any, len(value))
		for i, element := range value {
			list[i] = concealed(element, hide)
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(value))
		for key, field := range value {
			object[key] = concealed(field, hide)
		}
		return object
	}
	return value
}
