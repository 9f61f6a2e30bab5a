package fields

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/redact"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// Redact removes an object's passwords, and all of a Secret's values, from a message about it. The server quotes
// what it cannot parse, and an admission webhook may quote anything.
func Redact(message string, about *unstructured.Unstructured) string {
	if !isSecret(about) {
		return redact.Hider(PasswordsIn(about))(message)
	}
	// A misspelt field has values too, and kubectl keeps the earlier ones in an annotation.
	var applied map[string]any
	_ = json.Unmarshal([]byte(about.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &applied) // Most have none.
	var secrets []string
	for _, value := range slices.Concat(entriesOf(about.Object), entriesOf(applied)) {
		text := fmt.Sprint(value)
		decoded, _ := base64.StdEncoding.DecodeString(text)
		secrets = append(secrets, text, string(decoded))
	}
	return redact.Hider(secrets)(message)
}

func entriesOf(secret map[string]any) (values []any) {
	for _, part := range keysOf(secret, nil) {
		if part != "metadata" {
			values = slices.AppendSeq(values, maps.Values(mapAt(secret, part)))
		}
	}
	return values
}

// SecretValues returns the passwords in those of some objects that are Secrets.
func SecretValues(objects map[release.Ref]*unstructured.Unstructured) (secrets []string) {
	for ref, object := range objects {
		if ref.IsCore("Secret") {
			secrets = append(secrets, PasswordsIn(object)...)
		}
	}
	return secrets
}

// Quoting returns a function that makes safe to print what an object's controller, pods or events say. It hides some known passwords and the object's own.
func Quoting(about *unstructured.Unstructured, known []string) func(string) string {
	hide := redact.Hider(withoutNamesOf(about, slices.Concat(known, PasswordsIn(about))))
	return func(message string) string { return redact.Message(hide(message)) }
}

// withoutNamesOf leaves out the words that are part of an object's name or namespace. Those are printed anyway, and a gap in them would give the word away.
func withoutNamesOf(object *unstructured.Unstructured, words []string) []string {
	return slices.DeleteFunc(words, func(word string) bool {
		return object != nil && strings.Contains(object.GetNamespace()+"/"+object.GetName(), word)
	})
}

// PasswordsIn returns the values of an object, which may be nil, that are labelled as passwords. In a Secret, all but the ordinary ones count.
func PasswordsIn(object *unstructured.Unstructured) (secrets []string) {
	all := generated.FieldsOf(object)
	for path, field := range all {
		if container, isArgs := strings.CutSuffix(path, ".args"); isArgs {
			// The program says what its arguments mean.
			field.Text = cmp.Or(all[container+".command"].Text, all[container+".image"].Text) + "\n" + field.Text
		}
		_, isEntry := generated.KeyOf(path)
		// The field "value" goes by its parent's name, or by the key beside it.
		parent, isValue := strings.CutSuffix(path, ".value")
		named := redact.IsCredential(strings.TrimSuffix(parent, "]"), field.Text) || isValue && redact.IsCredential(all[parent+".key"].Text, field.Text)
		if isListed(path, field) {
			secrets = slices.AppendSeq(secrets, strings.SplitSeq(field.Text, "\n"))
		}
		if named || isEntry && release.RefOf(object).IsCore("Secret") && !redact.IsOrdinary(field.Text) {
			secrets = append(secrets, field.Text)
		}
		if secrets = append(secrets, redact.Labelled(field.Text)...); IsFreeText(object, path) {
			secrets = append(secrets, withoutNamesOf(object, redact.Unlabelled(field.Text))...)
		}
	}
	return secrets
}

// isListed reports whether a field is a list of passwords, or an entry in a map of them.
func isListed(path string, field generated.Field) bool {
	steps := strings.FieldsFunc(path, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
	return !field.Number && slices.ContainsFunc(steps[max(0, len(steps)-2):], func(step string) bool { return redact.IsEntry(step, field.Text) })
}

// freeText matches the fields of Kubernetes' own kinds in which a chart can put any value.
var freeText = regexp.MustCompile(`^data\.|\.(value|args|command)$|\.annotations\.`)

// IsFreeText reports whether a field of an object may have any value.
func IsFreeText(object *unstructured.Unstructured, path string) bool {
	return freeText.MatchString(path) || !release.RefOf(object).IsBuiltIn() && !strings.HasPrefix(path, "metadata.")
}
