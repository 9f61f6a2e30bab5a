package redact

import (
	"cmp"
	"regexp"
	"strings"
)

// credential matches the end of a name that is given to passwords and their like.
const credential = `(?:(?i:pass(?:word|wd|phrase)?s?|pwd|(?:\b|_|bind|root|admin)pw|secret|token|auth|credentials?|identified by|` +
	`(?:api|access|secret|private|encryption|license|master|account|auth)[_.-]?key))`

var (
	credentialName = regexp.MustCompile(credential + `$`)
	// labelled has a label, the signs and keywords that follow it in any common syntax, and the value, which is quoted or bare.
	labelled = regexp.MustCompile(`(?m)((?:^[ \t]*|--|</)?[\w.-]*?` + credential + `)\b["'\]]*` +
		`((?:[ \t=:,>|(]|</?(?:name|value)>|\bvalue["']?[=:]|-?\n)+)(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"',;&<]+))`)
	userInfo = regexp.MustCompile(`(?:://|\b)[\w.%-]*:([^\s/:]+)@(?:sha256:)?|(?:Bearer|Basic) ([\w+/=.~-]{8,})`)
	// setting matches a switch, a path or a reference to a variable.
	setting = regexp.MustCompile(`^(?:(?i:true|false|null|none)$|/|--|\$[{(]|\$[A-Z_]+$|\{\{)`)
	// objectName matches what a field such as existingSecret contains.
	objectName = regexp.MustCompile(`^(?:[a-z]+\d{0,2}(?:[-./]|$))+$`)
)

// IsCredential reports whether a value is likely a password, going by the name that it stands under.
func IsCredential(name, value string) bool {
	label := strings.ToLower(credentialName.FindString(name))
	namesObject := (label == "secret" || label == "auth" || strings.HasPrefix(label, "credential")) && IsOrdinary(value)
	return label != "" && !namesObject && !setting.MatchString(value)
}

// Labelled returns the passwords in a configuration file, a script, a command line or a URL.
func Labelled(text string) (secrets []string) {
	for rest := text; ; {
		at := labelled.FindStringSubmatchIndex(rest)
		if at == nil {
			break
		}
		group := func(i int) string { return rest[max(at[2*i], 0):max(at[2*i+1], 0)] }
		if value := cmp.Or(group(3), group(4), group(5)); IsCredential(group(1), value) && isAssigned(group(1), group(2), group(5)) {
			secrets = append(secrets, value)
		}
		// What was taken for a value may be the next label.
		rest = rest[at[3]:]
	}
	for _, match := range userInfo.FindAllStringSubmatch(text, -1) {
		if value := cmp.Or(match[1:]...); !setting.MatchString(value) && !strings.HasSuffix(match[0], "@sha256:") {
			secrets = append(secrets, value)
		}
	}
	return secrets
}

// isAssigned tells a label's value from the next word of a sentence, and from the next key of a file. bare is empty for a quoted value.
func isAssigned(label, between, bare string) bool {
	switch {
	case strings.HasPrefix(label, "</"):
		return false
	case strings.Contains(between, "\n") && !strings.HasPrefix(label, "--"):
		return strings.Contains(between, "value") || strings.ContainsAny(between, ">|") && !strings.HasSuffix(bare, ":")
	}
	return bare == "" || strings.ContainsAny(between, "=:>") || strings.HasPrefix(label, "--") || strings.Contains(label, "require") || !IsOrdinary(bare)
}
