package fields

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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
	for _, object := range []map[string]any{about.Object, applied} {
		for _, value := range entriesOf(object) {
			text := fmt.Sprint(value)
			decoded, _ := base64.StdEncoding.DecodeString(text)
			quoted := strconv.Quote(string(decoded))
			for _, form := range []string{text, string(decoded), quoted[1 : len(quoted)-1], strings.TrimSpace(string(decoded))} {
				// Hiding every "a" would garble the message and give the value away.
				if len(form) > 3 {
					message = strings.ReplaceAll(message, form, Hidden)
				}
			}
		}
	}
	return message
}

func entriesOf(secret map[string]any) (values []any) {
	for _, part := range keysOf(secret, nil) {
		if part != "metadata" {
			values = slices.AppendSeq(values, maps.Values(mapAt(secret, part)))
		}
	}
	return values
}

// HideEnv hides the literal values of environment variables in the value that stands at a path. The value is not changed.
func HideEnv(path string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		hidden := make(map[string]any, len(value))
		for key, child := range value {
			hidden[key] = HideEnv(path+"."+key, child)
		}
		return hidden
	case []any:
		hidden := make([]any, len(value))
		for i, item := range value {
			hidden[i] = HideEnv(path+subscript(item, i), item)
		}
		return hidden
	}
	if value != nil && envValue.MatchString(path) {
		return Hidden
	}
	return value
}

var envValue = regexp.MustCompile(`\.env\[[^\]]*\]\.value$`)
