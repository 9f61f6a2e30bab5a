package generated

import "regexp"

// htpasswdEntry is a user's name and the hash of a password. The name is a setting, although it is a part of the function's result.
var htpasswdEntry = regexp.MustCompile(`([^\s:"']+):(\$2[aby]\$[\w$./]{56})`)

func splitEntry(text string) (user, hash string, ok bool) {
	parts := htpasswdEntry.FindStringSubmatch(text)
	if len(parts) == 0 || parts[0] != text {
		return "", "", false
	}
	return parts[1], parts[2], true
}

// withUserOf returns a later text with an earlier one's user, if both are entries.
func withUserOf(earlier, later string) string {
	user, _, was := splitEntry(earlier)
	if _, hash, is := splitEntry(later); was && is {
		return user + ":" + hash
	}
	return later
}

// entryLike reports whether a text is an entry, and returns the one that a file has for the same user, or "".
func entryLike(text, file string) (entry string, isEntry bool) {
	user, _, isEntry := splitEntry(text)
	for _, parts := range htpasswdEntry.FindAllStringSubmatch(file, -1) {
		if parts[1] == user {
			return parts[0], isEntry
		}
	}
	return "", isEntry
}
