package generated

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	// longestPattern keeps a whole file from becoming a regular expression.
	longestPattern = 32 << 10
	// headingLines is how far above a value its heading is sought.
	headingLines = 6
	// Distinctive is the length from which a random text is found nowhere by chance.
	Distinctive = 8
	// listSeparators part the items of a list that is written as one text.
	listSeparators = ",;| \n"
	pemPattern     = `-----BEGIN [^-]+-----[^-]+-----END [^-]+-----\n?`
	// loginPassword takes a pair that is all of the text, or of a decoded part of it.
	loginPassword = `(?:\A|` + decodedStart + `)[\w.@-]+:([^\s\x01-\x03]+)(?:\n?\z|` + decodedEnd + `)`
)

// Span is where a generated value stands in a text.
type Span struct {
	Start, End int
	// Subject is as in a GeneratedValue.
	Subject string
	// Signs means that the value may have any character, perhaps escaped.
	Signs bool
}

// In returns the value.
func (s Span) In(text string) string { return text[s.Start:s.End] }

// Overlaps reports whether two spans share a character.
func (s Span) Overlaps(other Span) bool { return s.Start < other.End && other.Start < s.End }

// Pattern is a text seen from one of its generated values. The others may be anything.
type Pattern struct {
	text string
	span Span
	// spans is all of them, in order, with no two overlapping.
	spans   []Span
	address Address
}

// NewPattern returns the pattern of one span among those of a text.
func NewPattern(text string, span Span, all []Span) Pattern {
	spans := []Span{span}
	for _, other := range all {
		if !slices.ContainsFunc(spans, other.Overlaps) {
			spans = append(spans, other)
		}
	}
	slices.SortFunc(spans, func(a, b Span) int { return a.Start - b.Start })
	p := Pattern{text: text, span: span, spans: spans}
	p.address = Address{Section: SectionAt(text, span.Start), Label: p.label()}
	return p
}

// Whole reports whether the value is all of the text.
func (p Pattern) Whole() bool {
	return strings.TrimSpace(p.text) == strings.TrimSpace(p.span.In(p.text))
}

// Alone reports whether the text has no other generated value.
func (p Pattern) Alone() bool { return len(p.spans) == 1 }

// Label returns the words between the value and the start of its line, or the value before it.
func (p Pattern) Label() string { return p.address.Label }

// isItem reports whether the value is a whole item of a list on one line. What precedes it is then another's value, and no label.
func (p Pattern) isItem() bool {
	edged := "," + strings.TrimSpace(p.text) + ","
	return p.span.Subject != "" && len(edged) == len(p.text)+2 && !strings.Contains(p.text, "\n") && !p.Named() &&
		strings.IndexByte(",;|", edged[p.span.Start]) >= 0 && strings.IndexByte(",;|", edged[p.span.End+1]) >= 0
}

func (p Pattern) label() string {
	if p.isItem() {
		return ""
	}
	start := p.lineStart()
	end := p.span.Start
	for _, span := range slices.Backward(p.spans) {
		// Values with nothing between them are parts of one.
		if span.End == end {
			end = span.Start
		} else if span.End < end {
			start = max(start, span.End)
		}
	}
	label := strings.TrimFunc(p.text[min(start, end):end], func(r rune) bool { return r > 127 || !isWord(byte(r)) })
	return strings.ToValidUTF8(label, "")
}

// Address returns where the value stands.
func (p Pattern) Address() Address { return p.address }

// Affixed reports whether the rest of the text is no more than a few characters, as a chart adds to meet a password policy.
func (p Pattern) Affixed() bool {
	rest := p.text[:p.span.Start] + p.text[p.span.End:]
	return p.Alone() && rest != "" && len(rest) <= Distinctive && !strings.ContainsAny(rest, ":=\n ")
}

// Tagged reports whether the text is only the value after a short tag, such as "base64:".
func (p Pattern) Tagged() bool {
	return p.Alone() && p.span.End == len(p.text) && p.span.Start <= Distinctive && strings.HasSuffix(p.text[:p.span.Start], ":")
}

// Named reports whether the text says whom the value is for.
func (p Pattern) Named() bool { return p.subjectAt(p.text) >= 0 }

// Find returns where another version of the text has this value. It goes by what stands around
// the value, so that one is never taken for its neighbour's when a list gains or loses an item.
func (p Pattern) Find(other string) (Span, bool) {
	if p.Whole() {
		return p.findWhole(other)
	}
	if p.Named() && p.subjectAt(other) < 0 {
		return Span{}, false
	}
	if found, ok := p.findWithin(0, len(p.text), `\A`, `\z`, other); ok {
		return found, true
	}
	// With all the rest unchanged, an edited value may have any character.
	before, after := p.text[:p.span.Start], p.text[p.span.End:]
	if found := (Span{Start: len(before), End: len(other) - len(after)}); p.Alone() && p.span.Subject == "" && p.lineEnd() > p.span.End && found.Start < found.End &&
		strings.HasPrefix(other, before) && strings.HasSuffix(other, after) && !strings.ContainsAny(found.In(other), "\n,") {
		return found, true
	}
	if found, ok := p.findInLogin(other); ok {
		return found, true
	}
	for _, window := range p.windows() {
		if !p.hasWord(window) {
			continue
		}
		if found, ok := p.findWithin(window.Start, window.End, `(?m:^)`, `(?m:$)`, other); ok && !p.overreaches(window, found.In(other)) {
			return found, true
		}
	}
	if found, ok := p.findBySetting(other); ok {
		return found, true
	}
	found, ok := p.findByShape(other)
	return found, ok && (p.text[p.span.End] == '@' || p.Address().HasLabelLike(NewPattern(other, found, nil).Address()))
}

// Replace exchanges the value in another version of the text. A short one may also stand elsewhere in it by chance.
func (p Pattern) Replace(other, value, with string) string {
	if span, found := p.Find(other); found && span.In(other) == value {
		return other[:span.Start] + with + other[span.End:]
	}
	return strings.Replace(other, value, with, 1)
}

// Resembles reports whether another version of the text has a value of this one's shape, whatever its label.
func (p Pattern) Resembles(other string) bool {
	_, ok := p.findByShape(other)
	return ok
}

// overreaches reports whether a stretch that has no word before the value has taken other settings for a part of it.
func (p Pattern) overreaches(window Span, found string) bool {
	return window.Start == p.span.Start-1 && !p.span.Signs && strings.ContainsAny(found, ":=") && !strings.ContainsAny(p.span.In(p.text), ":=")
}

func (p Pattern) findWhole(other string) (Span, bool) {
	if p.span.Subject != "" && isListOf(other, p.span.End-p.span.Start) {
		return Span{}, false
	}
	before, after := p.text[:p.span.Start], p.text[p.span.End:]
	rest := strings.TrimPrefix(other, before)
	found := Span{Start: len(other) - len(rest), End: len(other) - len(rest) + len(strings.TrimSuffix(rest, after))}
	return found, found.Start < found.End
}

// Items splits a list that is written as one text.
func Items(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(listSeparators, r) })
}

// isListOf reports whether a text is several values of one length.
func isListOf(text string, length int) bool {
	items := Items(text)
	return len(items) > 1 && !slices.ContainsFunc(items, func(item string) bool { return len(item) != length })
}

// windows returns the stretches of text that may identify the value, the most telling first.
func (p Pattern) windows() []Span {
	before, after := max(p.span.Start-1, 0), min(p.span.End+1, p.lineEnd())
	word := p.span.Start
	for word > p.lineStart() && !isWord(p.text[word-1]) {
		word--
	}
	for word > p.lineStart() && isName(p.text[word-1]) {
		word--
	}
	var windows []Span
	if at := p.subjectAt(p.text); at >= 0 {
		windows = append(windows, Span{Start: min(at, word), End: max(at+len(p.span.Subject), after)})
	}
	windows = append(windows, Span{Start: p.lineStart(), End: p.lineEnd()}, Span{Start: p.lineStart(), End: after}, Span{Start: word, End: after})
	if word == p.lineStart() || p.text[before] != ' ' {
		windows = append(windows, Span{Start: before, End: p.lineEnd()})
	}
	// Lines that are alike may stand under different headings.
	for start, lines := p.lineStart(), 0; start > 0 && lines < headingLines; lines++ {
		start = strings.LastIndexByte(p.text[:start-1], '\n') + 1
		windows = append(windows, Span{Start: start, End: p.lineEnd()})
	}
	for i, window := range windows {
		for _, span := range p.spans {
			if span.Overlaps(window) {
				windows[i].Start, windows[i].End = min(windows[i].Start, span.Start), max(windows[i].End, span.End)
			}
		}
	}
	return windows
}

func (p Pattern) lineStart() int { return strings.LastIndexByte(p.text[:p.span.Start], '\n') + 1 }

func (p Pattern) lineEnd() int {
	line, _, _ := strings.Cut(p.text[p.span.End:], "\n")
	return p.span.End + len(line)
}

func (p Pattern) inSpan(i int) bool {
	return slices.ContainsFunc(p.spans, func(s Span) bool { return s.Start <= i && i < s.End })
}

func (p Pattern) hasWord(window Span) bool {
	for i := window.Start; i < window.End; i++ {
		if isWord(p.text[i]) && !p.inSpan(i) {
			return true
		}
	}
	return false
}

// subjectAt returns where a text has the subject as a word, nearest to the value, or -1.
func (p Pattern) subjectAt(text string) int {
	subject, nearest := p.span.Subject, -1
	distance := func(at int) int { return max(p.span.Start-at-len(subject), at-p.span.End) }
	for at := 0; subject != "" && at < len(text); at++ {
		end := at + len(subject)
		if strings.HasPrefix(text[at:], subject) && (at == 0 || !isWord(text[at-1])) && (end == len(text) || !isWord(text[end])) &&
			(nearest < 0 || distance(at) < distance(nearest)) {
			nearest = at
		}
	}
	return nearest
}

// findWithin matches a stretch of the text, which must occur just once in each version.
// An edge of it that is also that of a line must match start or end.
func (p Pattern) findWithin(from, to int, start, end, other string) (Span, bool) {
	if to-from > longestPattern {
		return Span{}, false
	}
	var expression strings.Builder
	expression.WriteString(p.boundary(from, from-1, start))
	at := from
	for _, span := range p.spans {
		if span.Start < from || span.End > to {
			continue
		}
		group := "(?:%s)"
		if span == p.span {
			group = "(%s)"
		}
		expression.WriteString(regexp.QuoteMeta(p.text[at:span.Start]) + fmt.Sprintf(group, p.wildcard(span)))
		at = span.End
	}
	expression.WriteString(regexp.QuoteMeta(p.text[at:to]) + p.boundary(to-1, to, end))
	return p.findOnce(expression.String(), other)
}

// boundary says what lies outside a stretch, given the indexes on both sides of its edge.
func (p Pattern) boundary(inside, outside int, lineEdge string) string {
	switch {
	case outside < 0 || outside >= len(p.text) || p.text[outside] == '\n':
		return lineEdge
	case isWord(p.text[inside]) && !isName(p.text[outside]):
		return `(?:` + lineEdge + `|[^\w.-])`
	}
	return ""
}

func (p Pattern) wildcard(span Span) string {
	value := span.In(p.text)
	switch {
	case strings.HasPrefix(value, "-----BEGIN "):
		return pemPattern
	case strings.Contains(value, "\n"):
		return `(?s:.+?)`
	}
	stops := `\n`
	if next := span.End; next < len(p.text) && !isWord(p.text[next]) && p.text[next] < 128 && !p.inSpan(next) {
		stops += fmt.Sprintf(`\x%02x`, p.text[next])
	}
	if last := span.Start - 1; last >= 0 && strings.IndexByte(",;|", p.text[last]) >= 0 {
		stops += fmt.Sprintf(`\x%02x`, p.text[last])
	}
	delimited, sameLength := `[^`+stops+`]+`, fmt.Sprintf(`.{%d}`, min(len(value), 1000))
	signs := span.Signs || strings.ContainsFunc(value, func(r rune) bool { return r > 127 || !isName(byte(r)) })
	switch quote := p.text[span.End:min(span.End+1, len(p.text))]; {
	case p.inSpan(span.End) || p.inSpan(span.Start-1):
		// A colon would let the parts reach back over a user's name.
		return sameLength + `|[^:` + stops + `]+`
	case signs && quote == `"`:
		return `(?:\\.|[^"\\\n])+|` + sameLength
	case signs && (quote == "" || quote == "\n"):
		// YAML folds a long text in quotes.
		return `'(?:''|[^'])+'|"(?:\\(?s:.)|[^"\\])+"|[^\n]+`
	case signs:
		// The value may have its own delimiter in it.
		return sameLength + "|" + delimited
	}
	return delimited + "|" + sameLength
}

func (p Pattern) isInURL() bool {
	return strings.HasSuffix(p.text[:p.span.Start], ":") && strings.HasPrefix(p.text[p.span.End:], "@") && strings.Contains(p.Label(), "//")
}

// findInLogin is for a text of one line whose form says where the password is, whoever the user: a URL, or USER:PASSWORD.
func (p Pattern) findInLogin(other string) (Span, bool) {
	if !p.Alone() || p.span.Subject != "" || strings.Contains(strings.TrimSpace(p.text)+strings.TrimSpace(other), "\n") {
		return Span{}, false
	}
	if p.isInURL() && p.span.Signs {
		// The password may have an @ of its own.
		return p.findOnce(fmt.Sprintf(`//[^\s:/@]*:(.+)(?:@[^@]*){%d}\z`, min(strings.Count(p.text[p.span.End:], "@"), 1000)), other)
	}
	if own, ok := p.findOnce(loginPassword, p.text); ok && own.Start == p.span.Start && own.End == p.span.End {
		return p.findOnce(loginPassword, other)
	}
	return Span{}, false
}

// findBySetting goes by the name that the value is assigned to, however either is quoted and whatever comes before.
func (p Pattern) findBySetting(other string) (Span, bool) {
	length := p.span.End - p.span.Start
	name := p.Label()[strings.LastIndexFunc(p.Label(), func(r rune) bool { return r < 128 && !isName(byte(r)) })+1:]
	if name == "" || p.span.Subject != "" || length < Distinctive || length > 1000 {
		return Span{}, false
	}
	assignment := fmt.Sprintf(`(?:\A|[^\w.-])%s["']?[ \t]*[:=][ \t]*["']?([[:alnum:]]{%d})(?:["';,\s]|\z)`, regexp.QuoteMeta(name), length)
	if own, ok := p.findOnce(assignment, p.text); !ok || own.Start != p.span.Start {
		return Span{}, false
	}
	return p.findOnce(assignment, other)
}

// findByShape is for a text with one value, all of whose words have changed, as a URL's may.
func (p Pattern) findByShape(other string) (Span, bool) {
	value := p.span.In(p.text)
	if !p.Alone() || len(value) < Distinctive || len(value) > 1000 || p.span.Start == 0 || p.span.End == len(p.text) {
		return Span{}, false
	}
	before, after := p.text[p.span.Start-1:p.span.Start], p.text[p.span.End:p.span.End+1]
	if p.isInURL() {
		// A URL says where its password is, whatever someone has made of that.
		return p.findOnce(`//[^\s:/@]*:([^\s@]+)@`, other)
	}
	return p.findOnce(fmt.Sprintf(`%s([[:alnum:]]{%d})%s`, regexp.QuoteMeta(before), len(value), regexp.QuoteMeta(after)), other)
}

func (p Pattern) findOnce(source, other string) (Span, bool) {
	// Binary text makes no expression.
	expression, err := regexp.Compile(source)
	if err != nil {
		return Span{}, false
	}
	own := p.Address()
	find := func(text string) (all, inSection []Span) {
		for _, match := range expression.FindAllStringSubmatchIndex(text, -1) {
			if all = append(all, Span{Start: match[2], End: match[3]}); SectionAt(text, match[2]) == own.Section {
				inSection = append(inSection, all[len(all)-1])
			}
		}
		return all, inSection
	}
	ours, oursInSection := find(p.text)
	switch all, inSection := find(other); {
	case len(inSection) == 1 && len(oursInSection) <= 1:
		return inSection[0], true
	case len(all) == 1 && len(ours) <= 1:
		return all[0], !Apart(own, p.text, NewPattern(other, all[0], nil).Address(), other)
	}
	return Span{}, false
}

func isWord(c byte) bool { return c >= '0' && c <= '9' || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' }
func isName(c byte) bool { return isWord(c) || c == '_' || c == '-' || c == '.' }
