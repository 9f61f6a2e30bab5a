package manifest

import (
	"strings"
	"unicode/utf8"
)

// IsWord reports whether a line of text means itself in YAML with no quotes. It knows only
// texts that start with a letter, and so are no number and no date.
func IsWord(text string) bool {
	if text == "" || text[0]|0x20 < 'a' || text[0]|0x20 > 'z' || isKeyword(text) {
		return false
	}
	last := text[len(text)-1]
	return last != ':' && last != ' ' && !strings.Contains(text, ": ") && !strings.Contains(text, " #") && !strings.Contains(text, "\t")
}

// isKeyword is true of each word that YAML 1.1 may read as a boolean or as null.
func isKeyword(word string) bool {
	if len(word) > len("false") {
		return false
	}
	switch strings.ToLower(word) {
	case "y", "n", "yes", "no", "on", "off", "true", "false", "null":
		return true
	}
	return false
}

// IsOrdinary reports whether a text is UTF-8 with nothing that YAML takes as a control character, or as a line break other than \n.
func IsOrdinary(text string) bool {
	for _, c := range text {
		if c >= ' ' && c <= '~' || c == '\n' || c == '\t' {
			continue
		}
		if c < '\u00a0' || c == '\u2028' || c == '\u2029' || c == '\ufeff' || c >= utf8.RuneError && c <= '\uffff' {
			return false
		}
	}
	return true
}
