package generated

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	userSuffix   = regexp.MustCompile(`(?i)(user.?(name)?|login|owner)$`)
	passwordWord = regexp.MustCompile(`(?i)^(user.?)?(pass(word|wd|phrase)?|pwd?|secret|token|api.?key)$`)
)

// UserBeside returns the path of the key that says whose a password is, as app-user does of app-password, or "".
func UserBeside(fields Fields, password string) string {
	own, _ := KeyOf(password)
	for _, path := range slices.Sorted(maps.Keys(fields)) {
		key, _ := KeyOf(path)
		prefix := userSuffix.ReplaceAllString(key, "")
		if word, same := strings.CutPrefix(own, prefix); prefix != key && same && passwordWord.MatchString(word) {
			return path
		}
	}
	return ""
}
