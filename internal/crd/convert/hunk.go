package convert

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pmezard/go-difflib/difflib"

	"github.com/davit-k8s/davit/internal/manifest/edit"
	"github.com/davit-k8s/davit/internal/redact"
)

// Hunk is some lines of a file, with their ends, and those that replace them.
type Hunk struct {
	// Line is the number of the first, counted from 1.
	Line           int
	Removed, Added []string
	// Passwords is those of its lines and its document, for a diff to hide.
	Passwords []string
}

// Patched returns a text with the hunks that were made for it.
func Patched(text string, hunks []Hunk) string {
	lines := edit.Lines(text)
	for _, h := range slices.Backward(hunks) {
		lines = slices.Replace(lines, h.Line-1, h.Line-1+len(h.Removed), h.Added...)
	}
	return strings.Join(lines, "")
}

// versionLine matches what most conversions change, and what can have no password.
var versionLine = regexp.MustCompile(`^(?:[ -]*apiVersion: [\w.-]+/v\w+\s*)+$`)

// selectorKey matches what follows a kind such as ExternalSecret on its line, and is no password for that.
var selectorKey = regexp.MustCompile(`^(?:version|apiVersion|group|name|namespace):(?: |$)`)

func (d *document) hunks(before, after string) []Hunk {
	removed, added := edit.Lines(before), edit.Lines(after)
	passwords := sync.OnceValue(func() []string {
		found := slices.Concat(Passwords(d.before, d.after), redact.Labelled(before))
		// A diff shows a text of several lines a line at a time.
		return strings.Split(strings.Join(found, "\n"), "\n")
	})
	var hunks []Hunk
	for _, op := range difflib.NewMatcher(removed, added).GetOpCodes() {
		if op.Tag == 'e' {
			continue
		}
		h := Hunk{Line: d.offset + op.I1 + 1, Removed: own(removed[op.I1:op.I2]), Added: own(added[op.J1:op.J2])}
		if lines := strings.Join(slices.Concat(h.Removed, h.Added), ""); !versionLine.MatchString(lines) {
			h.Passwords = own(slices.DeleteFunc(slices.Concat(passwords(), redact.Labelled(lines)), selectorKey.MatchString))
		}
		hunks = append(hunks, h)
	}
	return hunks
}

// own copies lines, so that they do not keep their whole file in memory.
func own(lines []string) []string {
	copies := make([]string, len(lines))
	for i, line := range lines {
		copies[i] = strings.Clone(line)
	}
	return copies
}

// Passwords returns those of an object before and after its conversion, by their keys or the Secrets that they stand in.
func Passwords(before, after any) []string {
	return slices.Concat(redact.InValues(map[string]any{"before": before, "after": after}), secretValues(before, false))
}

// secretValues returns the values of the Secrets that are embedded in a document, the arguments that follow a password's flag, and the passwords within its texts.
func secretValues(value any, isSecret bool) (values []string) {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			values = append(values, secretValues(field, isSecret || value["kind"] == "Secret" && (key == "data" || key == "stringData"))...)
		}
		values = append(values, patchedSecretValues(value["patch"], TargetOf(value["target"]))...)
	case []any:
		for i, item := range value {
			flag, _ := value[max(i-1, 0)].(string)
			text, _ := item.(string)
			values = append(values, secretValues(item, isSecret || i > 0 && strings.HasPrefix(flag, "-") && redact.IsCredential(strings.TrimLeft(flag, "-"), text))...)
		}
	case string:
		if isSecret {
			return []string{value}
		}
		return redact.Labelled(value)
	}
	return values
}

// patchedSecretValues returns the values that a patch, which may be a text, gives to a Secret.
func patchedSecretValues(patch any, t Target) (values []string) {
	if text, isText := patch.(string); isText {
		if parsed, err := edit.Parse(text); err == nil {
			patch, _ = parsed.Value() // What cannot be read is not converted, and so not shown.
			values = secretValues(patch, false)
		}
	}
	if t.Kind != "Secret" {
		return values
	}
	parts, isList := patch.([]any)
	if !isList {
		parts = []any{patch}
	}
	for _, part := range parts {
		fields, _ := part.(map[string]any)
		values = append(values, secretValues([]any{fields["value"], fields["data"], fields["stringData"]}, true)...)
	}
	return values
}
