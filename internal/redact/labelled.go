package redact

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// The labels of passwords and their like. The doubtful ones are also given to the names of objects, and to settings.
const (
	certain = `(?i:pass(?:word|wd|phrase)?s?|pwd?|token|authtok|erlang_?cookie|credentials|(?:master|cli_)auth|x-auth|auth[_.]user[_.]info|(?:slack_?api|webhook|slack)_?url|(?:auth|client|jwt|shared|session|cookie)[_.-]?secret|` +
		`(?:api|access|secret|private|encryption|license|master|account|auth|routing|service|signing|keystore)[_.-]?key)`
	doubtful   = `(?i:secret|auth|cookie|cred(?:ential|s)?|[_-]key)`
	credential = `(?:` + certain + `|` + doubtful + `)`
	// collection is the label of several passwords, whose own keys are the names of users.
	collection = `(?i:pass(?:word|wd|phrase)s|tokens|api_?keys|(?:password|token|credential)s?[_-]?(?:list|map))`
	// inQuotes has a group for each kind of quote. A quote inside is escaped or doubled.
	inQuotes   = `"((?:[^"\\\n]|\\.)+)"|'((?:[^'\\\n]|\\'|''|\\)+)'`
	nameSuffix = `(?:[_-]\w+|[A-Z0-9][a-z0-9]*)*`
)

var (
	// credentialName has the last label in its first group, and what follows it in the second.
	credentialName = regexp.MustCompile(`^.*(` + credential + `)(` + nameSuffix + `)$`)
	certainName    = regexp.MustCompile(`(?:` + certain + `|(?i:password)` + nameSuffix + `)$`)
	// aboutCredential matches the end of a name such as PASSWORD_FILE, whose value only says something about one.
	aboutCredential = regexp.MustCompile(`(?i)file|path|dir|name|ref|key|env|length|policy|enabled|required|type|method|mode|encryption|expir|ttl|time|url|user`)
	// labelled has a label, the signs and keywords that follow it in any common syntax, and the value, which is quoted or bare.
	labelled = regexp.MustCompile(`(?m)((?:^[ \t]*|--|</)?[\w.-]*?` + credential + `[\w-]*)["'\]]*` +
		`((?:[ \t=:,>|(\\]|""|\b[EN]\b|<!\[CDATA\[|</?(?:name|value)>|["']?\bvalue["']?[=:]|-?\n)+)(?:` + inQuotes + `|([^\s"',;&<]+))`)
	// userList matches Prometheus' map from users to their passwords.
	userList = regexp.MustCompile(`basic_auth_users:\n((?: +\S+: .*\n?)+)`)
	// directive matches a label that is no English word, so that what follows it is not the rest of a sentence.
	directive = regexp.MustCompile(`(?i)\w[_.-]?(?:pass(?:word|wd|phrase)?|token|auth|key)$|pwd?$|passwd$`)
	// setting matches a switch, a keyword, a path or a reference to a variable.
	setting = regexp.MustCompile(`^(?:(?i:true|false|null|none|name|value)(?:$|>)|(?:-[a-z]|BY)$|/[\w.-]+/|--|\$[{(]|\$[A-Z_]+$|\{\{)`)
	// objectName matches what a field such as existingSecret contains.
	objectName = regexp.MustCompile(`^(?:[a-z]+\d{0,2}(?:[-./]|$))+$`)
)

// IsCredential reports whether a value is likely a password, going by the name that it stands under.
func IsCredential(name, value string) bool {
	// A file that contains nothing but a password is named for it.
	match := credentialName.FindStringSubmatch(strings.TrimSuffix(name, ".txt"))
	if match == nil || setting.MatchString(value) || aboutCredential.MatchString(match[2]) {
		return false
	}
	// A variable contains the thing itself, unless its value is made of words as a name is.
	variable := match[2] == "" && match[1] == strings.ToUpper(match[1]) && len(value) >= 8 && !strings.ContainsAny(value, "-./")
	return certainName.MatchString(match[0]) || variable || !IsOrdinary(value)
}

var collectionName = regexp.MustCompile(collection + `$`)

// IsEntry reports whether a value is likely a password, going by the name of the map, list or section that it stands in.
func IsEntry(parent, value string) bool {
	return collectionName.MatchString(parent) && !setting.MatchString(value)
}

// Labelled returns the passwords in a configuration file, a script, a command line or a URL.
func Labelled(text string) (secrets []string) {
	for rest := text; ; {
		at := labelled.FindStringSubmatchIndex(rest)
		if at == nil {
			break
		}
		group := func(i int) string { return rest[max(at[2*i], 0):max(at[2*i+1], 0)] }
		if value := cmp.Or(group(3), group(4), group(5)); (IsCredential(group(1), value) || isPlainSecret(group(1), value)) && isAssigned(group(1), group(2), group(5)) {
			if secrets = append(secrets, value); group(5) != "" && !isFlag(group(1)) {
				// Nothing says where a bare value ends, so the rest of its line goes too.
				line, _, _ := strings.Cut(rest[at[10]:], "\n")
				secrets = append(secrets, line)
			}
		}
		// What was taken for a value may be the next label.
		rest = rest[at[3]:]
	}
	secrets = slices.Concat(secrets, underLabels(text), inSections(text))
	for _, users := range userList.FindAllStringSubmatch(text, -1) {
		for line := range strings.Lines(users[1]) {
			_, password, _ := strings.Cut(line, ": ")
			secrets = append(secrets, strings.Trim(password, "\"' \n"))
		}
	}
	for _, match := range idioms.FindAllStringSubmatch(text, -1) {
		if value := cmp.Or(match[1:]...); !setting.MatchString(value) && !strings.HasSuffix(match[0], "@sha256:") {
			secrets = append(secrets, value)
		}
	}
	return slices.Compact(secrets)
}

var (
	yamlLabel = regexp.MustCompile(`^[ -]*[\w.-]*(?:` + credential + `|` + collection + `):(?: |$)`)
	yamlKey   = regexp.MustCompile(`^[ -]*[\w./-]+:(?: |$)`)
)

// underLabels returns the lines that continue a labelled value in YAML: a folded text, or the items of a list.
func underLabels(text string) (secrets []string) {
	label, depth := "", 0
	for line := range strings.SplitSeq(text, "\n") {
		value := strings.TrimLeft(line, " -")
		switch indent := len(line) - len(value); {
		case yamlLabel.MatchString(line):
			label, _, _ = strings.Cut(value, ":")
			depth = indent
		case indent > depth && collectionName.MatchString(label):
			if _, password, _ := strings.Cut(value, ": "); IsEntry(label, cmp.Or(password, value)) {
				secrets = append(secrets, strings.Trim(cmp.Or(password, value), `"'`))
			}
		case indent <= depth || yamlKey.MatchString(line):
			label = ""
		case IsCredential(label, value):
			secrets = append(secrets, value)
		}
	}
	return secrets
}

// inSections returns the values under a heading such as [passwords].
func inSections(text string) (secrets []string) {
	section := ""
	for line := range strings.SplitSeq(text, "\n") {
		if _, value, _ := strings.Cut(line, "="); strings.HasPrefix(line, "[") {
			section = strings.Trim(line, "[] \r")
		} else if value = strings.Trim(value, "\"' \r"); value != "" && IsEntry(section, value) {
			secrets = append(secrets, value)
		}
	}
	return secrets
}

var (
	plainSecret  = regexp.MustCompile(`(?i)(?:secret|auth)$`)
	secretObject = regexp.MustCompile(`(?i)exist|tls|ssl|cert|pull`)
)

// isPlainSecret gives a doubtful label in a file the benefit of the doubt. A manifest's fields name Secrets far more often than a file does.
func isPlainSecret(label, value string) bool {
	return plainSecret.MatchString(label) && !secretObject.MatchString(label) && len(value) >= 8 && !setting.MatchString(value)
}

// isAssigned tells a label's value from the next word of a sentence, and from the next key of a file. bare is empty for a quoted value.
func isAssigned(label, between, bare string) bool {
	switch {
	case strings.HasPrefix(label, "</"):
		return false
	case strings.Contains(between, "\n") && !isFlag(label):
		return strings.Contains(between, "value") || strings.HasPrefix(between, ">")
	}
	return bare == "" || strings.ContainsAny(between, "=:>") || isFlag(label) || directive.MatchString(label) || !IsOrdinary(bare)
}

func isFlag(label string) bool { return strings.HasPrefix(strings.TrimSpace(label), "-") }

// InValues returns the texts that a chart's values have under keys that are named as passwords are.
// Those are passwords in whatever syntax a template then puts them.
func InValues(values map[string]any) (secrets []string) {
	var walk func(label, parent string, node any)
	walk = func(label, parent string, node any) {
		switch node := node.(type) {
		case string:
			if IsCredential(label, node) || IsEntry(label, node) || IsEntry(parent, node) || label == "value" && IsCredential(parent, node) {
				secrets = append(secrets, node)
			}
		case []any:
			for _, item := range node {
				walk(label, parent, item)
			}
		case map[string]any:
			for key, inner := range node {
				walk(key, label, inner)
			}
		}
	}
	walk("", "", values)
	return secrets
}
