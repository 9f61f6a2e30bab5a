package manifest

import (
	"bytes"
	"slices"
)

// Skim is a lenient Parse for a caller that has no use for some large values.
// Each path is keys joined by dots, passing through lists unnamed. The values
// there are skipped by their indentation, unparsed and so unchecked, wherever
// the text allows it: they may or may not be in the result.
func Skim(file string, data []byte, paths ...string) ([]*Document, error) {
	return new(Batch).Skim(file, data, paths...)
}

// Skim is the function of that name, for one file of a batch.
func (b *Batch) Skim(file string, data []byte, paths ...string) ([]*Document, error) {
	if len(data) <= MaxSize && !IsUTF16(data) {
		if documents, err := b.Parse(file, blankOut(data, paths), Lenient); err == nil {
			return documents, nil
		}
	}
	// The skipped lines may have contained an anchor, or the start of a quotation.
	return b.Parse(file, data, Lenient)
}

// blankOut empties the lines of the values at paths, keeping all line numbers.
func blankOut(text []byte, paths []string) []byte {
	type level struct{ indent, pathLength int }
	var (
		kept, path []byte
		levels     []level
		skipBelow  = -1
	)
	for line := range bytes.Lines(text) {
		rest := bytes.TrimLeft(line, " ")
		indent := len(line) - len(rest)
		empty := len(rest) == 0 || isSpace(rest[0]) || rest[0] == '#'
		if skipBelow >= 0 && (empty || indent > skipBelow || indent == skipBelow && isItem(rest)) {
			kept = append(kept, '\n')
			continue
		}
		skipBelow = -1
		for isItem(rest) {
			rest = bytes.TrimLeft(rest[1:], " ")
		}
		if key, _, isEntry := bytes.Cut(rest, []byte(":")); isEntry && !empty {
			indent = len(line) - len(rest)
			for len(levels) > 0 && levels[len(levels)-1].indent >= indent {
				path, levels = path[:levels[len(levels)-1].pathLength], levels[:len(levels)-1]
			}
			levels = append(levels, level{indent, len(path)})
			path = append(append(path, '.'), key...)
			if slices.Contains(paths, string(path[1:])) {
				kept = append(append(kept, line[:indent+len(key)+1]...), '\n')
				skipBelow = indent
				continue
			}
		}
		kept = append(kept, line...)
	}
	return kept
}

func isItem(text []byte) bool { return len(text) > 1 && text[0] == '-' && isSpace(text[1]) }
