package redact

import (
	"cmp"
	"regexp"
)

// quoted matches a password in a URL, or after its label and a sign. In a sentence, the word after "token" or "secret" is a name.
var quoted = regexp.MustCompile(`://[\w.%-]*:([^\s/]+)@|\b[\w.-]+:([^\s/:]+)@tcp\(|` + certain + `(?:=["']?|": ?")([^\s"'&;]+)`)

// Message hides the passwords that another program has put in a message or a log.
func Message(text string) string {
	var secrets []string
	for _, match := range quoted.FindAllStringSubmatch(text, -1) {
		if value := cmp.Or(match[1:]...); !setting.MatchString(value) {
			secrets = append(secrets, value)
		}
	}
	return Hider(secrets)(text)
}

// Error returns err with another message, from which passwords have been removed. It still unwraps to err, so that a passing failure is retried.
func Error(err error, message string) error { return &hiddenError{message: message, cause: err} }

type hiddenError struct {
	message string
	cause   error
}

func (e *hiddenError) Error() string { return e.message }
func (e *hiddenError) Unwrap() error { return e.cause }
