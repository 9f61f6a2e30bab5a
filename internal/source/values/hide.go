package values

import (
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/redact"
)

// Hide removes secrets, plain, quoted or in base64, from the message of a library
// that quotes its input. The result still unwraps to err.
func Hide(err error, secrets []string) error {
	return redact.Error(err, redact.Hider(secrets)(err.Error()))
}

// LikelySecrets returns the texts under keys that are named as credentials are.
func LikelySecrets(all map[string]any) []string {
	var secrets []string
	WalkLeaves(nil, all, func(path Path, value any) {
		text, isText := value.(string)
		if isText && slices.ContainsFunc(path, namesCredential) {
			secrets = append(secrets, text)
		}
	})
	return secrets
}

func namesCredential(step Step) bool {
	key := strings.ToLower(step.Name)
	return strings.HasSuffix(key, "key") || slices.ContainsFunc([]string{"pass", "secret", "token", "credential"}, func(word string) bool {
		return strings.Contains(key, word)
	})
}
