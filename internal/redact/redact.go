// Package redact keeps passwords out of what davit prints. It does no I/O.
package redact

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Hidden stands for a value that is not shown.
const Hidden = "(hidden)"

// shortest is the least length that is hidden. Hiding every "a" would garble a text and give the value away.
const shortest = 4

// Hider returns a function that hides some secrets in a text, whether they are plain, quoted or in base64.
func Hider(secrets []string) func(string) string {
	var forms []string
	for _, secret := range secrets {
		if plain := strings.TrimSpace(secret); len(plain) >= shortest {
			quoted := strconv.Quote(secret)
			forms = append(forms, secret, plain, quoted[1:len(quoted)-1], base64.StdEncoding.EncodeToString([]byte(secret)))
		}
	}
	// One secret may be the start of another.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	var pairs []string
	for _, form := range slices.Compact(forms) {
		pairs = append(pairs, form, Hidden)
	}
	return strings.NewReplacer(pairs...).Replace
}

var longWord = regexp.MustCompile(`[[:alnum:]]{8,}`)

// Random returns the words of a text that may have been drawn at random. It leaves out plain words, and hashes, which change with what they are of.
func Random(text string) []string {
	const longestWord, shortestHash = 15, 40
	return slices.DeleteFunc(longWord.FindAllString(text, -1), func(word string) bool {
		mixedCase := strings.ToLower(word[1:]) != word[1:] && strings.ToUpper(word) != word
		return !mixedCase && (len(word) >= shortestHash || len(word) <= longestWord && !strings.ContainsAny(word, "0123456789"))
	})
}

// IsOrdinary reports whether a value reads as a name, a host or a number, as the other entries of a Secret do.
func IsOrdinary(value string) bool {
	return objectName.MatchString(value) && len(Random(value)) == 0 || setting.MatchString(value) || len(value) <= 5
}

// Unlabelled returns the words of a text that read as passwords wherever they stand: those that mix capitals, small letters
// and digits, as password rules demand, a word with a year or a sign after it, and long random ones. A word that is given a value is a name.
func Unlabelled(text string) (secrets []string) {
	const shortestKey = 20
	for _, match := range longToken.FindAllStringSubmatch(text, -1) {
		word := match[1]
		mixed := strings.ToLower(word) != word && strings.ToUpper(word) != word && strings.ContainsAny(word, "0123456789") && !strings.Contains(word, "0-9")
		if match[2] == "" && (mixed || wordAndNumber.MatchString(word)) || slices.ContainsFunc(Random(word), func(part string) bool { return len(part) >= shortestKey && scatteredDigits.MatchString(part) }) {
			secrets = append(secrets, word)
		}
	}
	return secrets
}

var (
	longToken       = regexp.MustCompile(`([^\s"'<>=:,;/@()\[\]{}]{8,})(:\s|\(|=\b)?`)
	wordAndNumber   = regexp.MustCompile(`^\pL{4,}(?:\d{3,}|\d+[!#%*?]+|[!#%*?]+\d+)$`)
	scatteredDigits = regexp.MustCompile(`\d\D+\d`)
)

// Counterparts returns what stands in a text where another version of it has a hidden password. That is the password before or after it.
func Counterparts(text, hidden string) (secrets []string) {
	for line := range strings.SplitSeq(hidden, "\n") {
		before, after, found := strings.Cut(line, Hidden)
		if !found || len(strings.TrimSpace(before+after)) < shortest && line != hidden {
			continue
		}
		for other := range strings.SplitSeq(text, "\n") {
			rest, starts := strings.CutPrefix(other, before)
			if middle, ends := strings.CutSuffix(rest, after); starts && ends && !setting.MatchString(middle) && !strings.ContainsAny(middle, " \t") {
				secrets = append(secrets, middle)
			}
		}
	}
	return secrets
}
