package manifest

import (
	"bytes"
	"sync/atomic"
)

// Batch reads the files of one source. They share the limit on what aliases
// expand to, which many small files would otherwise multiply. The zero Batch is
// ready, and several goroutines may use it at once.
type Batch struct {
	// MergeOverrides lets a << win over the keys written above it in its mapping, as Helm
	// does. By YAML's own rule a written key always wins.
	MergeOverrides bool

	aliased atomic.Int64
}

// Check applies this reader's limits to text that another library will parse. It
// parses only text that has aliases, and says nothing of the syntax of any other.
func (b *Batch) Check(file string, data []byte) (err error) {
	if len(data) > MaxSize {
		return tooLarge(file, 0)
	}
	if IsUTF16(data) {
		if data, err = Text(file, data); err != nil {
			return err
		}
	}
	// All of it, since that library may cut documents apart at other places.
	if (section{text: data}).tooManyValues() || hasAlias(data) {
		_, err = b.Parse(file, data, Lenient)
	}
	return err
}

// hasAlias reports whether some name follows both an & and a *.
func hasAlias(text []byte) bool {
	anchors := namesAfter("&", text)
	if len(anchors) == 0 {
		return false
	}
	for name := range namesAfter("*", text) {
		if anchors[name] {
			return true
		}
	}
	return false
}

func namesAfter(mark string, text []byte) map[string]bool {
	names := map[string]bool{}
	_, marked, _ := bytes.Cut(text, []byte(mark))
	for piece := range bytes.SplitSeq(marked, []byte(mark)) {
		if length := len(piece) - len(bytes.TrimLeftFunc(piece, isInName)); length > 0 {
			names[string(piece[:length])] = true
		}
	}
	return names
}

func isInName(c rune) bool {
	return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || c == '_' || c == '-'
}
