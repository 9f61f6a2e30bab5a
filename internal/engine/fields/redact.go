package fields

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/redact"
)

// Redact removes a Secret's values from a message about it. The server quotes
// what it cannot parse, and an admission webhook may quote anything.
func Redact(message string, about *unstructured.Unstructured) string {
	if !isSecret(about) {
		return message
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
