package manifest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"

	"golang.org/x/text/transform"

	"github.com/davit-k8s/davit/internal/finding"
)

// Raw is one document of a Stream.
type Raw struct {
	File string
	Line int
	// JSON is the caller's to keep. If the stream was JSON, only its brackets
	// have been checked: Unmarshal checks the rest.
	JSON []byte
	// Warnings is what lenient reading let pass, if the stream was YAML.
	Warnings finding.List

	// document is set if the stream was YAML.
	document *Document
}

// Unmarshal fills a struct at the speed of encoding/json, ignoring unknown
// fields. Only if that fails is the document read closely, to decode it
// leniently or to say where it is wrong.
func (r Raw) Unmarshal(into any) error {
	if json.Unmarshal(r.JSON, into) == nil {
		return nil
	}
	d, err := r.Document(Lenient)
	if err != nil {
		return err
	}
	return d.Decode(into)
}

// Document parses r in full, for its lines or for strict decoding.
func (r Raw) Document(mode Mode) (*Document, error) {
	if r.document != nil {
		d := *r.document
		d.mode = mode
		return &d, nil
	}
	values := converter{file: r.File, mode: mode, batch: new(Batch)}
	documents, err := values.documents(section{r.JSON, r.Line})
	if err != nil {
		return nil, err
	}
	if len(documents) != 1 {
		return nil, &Error{File: r.File, Line: r.Line, Cause: "invalid JSON"}
	}
	return documents[0], nil
}

// Stream yields the documents of a stream of any length, loading one at a
// time. A run of JSON objects is only cut apart, which is many times faster
// than Parse. An error ends the stream.
func Stream(file string, r io.Reader, mode Mode) iter.Seq2[Raw, error] {
	return func(yield func(Raw, error) bool) {
		// The decoder reads in small pieces, which the inner buffer keeps from being system calls.
		text := transform.NewReader(bufio.NewReaderSize(r, 64<<10), toUTF8())
		s := streamer{values: converter{file: file, mode: mode, batch: new(Batch)}, input: bufio.NewReaderSize(text, 64<<10), line: 1}
		if err := s.run(func(raw Raw) bool { return yield(raw, nil) }); err != nil {
			if _, placed := errors.AsType[*Error](err); !placed {
				err = fmt.Errorf("read %s: %w", file, err)
			}
			yield(Raw{}, err)
		}
	}
}

type streamer struct {
	values converter
	input  *bufio.Reader
	line   int
}

// peek returns up to n bytes. Their number is short only at the end of the input.
func (s *streamer) peek(n int) ([]byte, error) {
	ahead, err := s.input.Peek(n)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return ahead, err
}

func (s *streamer) run(yield func(Raw) bool) error {
	for {
		ahead, err := s.peek(512)
		if err != nil || len(ahead) == 0 {
			return err
		}
		next := s.nextYAML
		if looksLikeJSON(bytes.TrimPrefix(ahead, []byte(byteOrderMark))) {
			next = s.nextJSON
		}
		raws, err := next()
		if err != nil {
			return err
		}
		for _, raw := range raws {
			if !yield(raw) {
				return nil
			}
		}
	}
}

// nextJSON cuts one object off the input by matching its braces.
func (s *streamer) nextJSON() ([]Raw, error) {
	before, err := s.input.ReadSlice('{')
	if err != nil {
		return nil, err
	}
	s.line += countLines(before)
	raw := Raw{File: s.values.file, Line: s.line, JSON: []byte("{")}
	for braces := (braceMatcher{depth: 1}); braces.depth > 0; {
		ahead, err := s.peek(max(1, s.input.Buffered()))
		switch {
		case err != nil:
			return nil, err
		case len(ahead) == 0:
			return nil, cutShort(raw.File, raw.Line)
		case len(raw.JSON) > MaxSize:
			return nil, tooLarge(raw.File, raw.Line)
		}
		n := braces.scan(ahead)
		raw.JSON = append(raw.JSON, ahead[:n]...)
		_, _ = s.input.Discard(n) // The bytes are buffered.
	}
	s.line += countLines(raw.JSON)
	return []Raw{raw}, nil
}

type braceMatcher struct {
	depth            int
	inString, escape bool
}

// scan returns how much of text belongs to the object.
func (m *braceMatcher) scan(text []byte) int {
	for i, c := range text {
		switch {
		case m.escape:
			m.escape = false
		case c == '"':
			m.inString = !m.inString
		case m.inString:
			m.escape = c == '\\'
		case c == '{':
			m.depth++
		case c == '}':
			if m.depth--; m.depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}

// nextYAML parses the input up to the next document marker.
func (s *streamer) nextYAML() ([]Raw, error) {
	data, err := s.untilMarker()
	if err != nil {
		return nil, err
	}
	text, err := Text(s.values.file, data)
	if placed, ok := errors.AsType[*Error](err); ok {
		placed.Line += s.line - 1
		return nil, placed
	}
	documents, err := s.values.documents(section{text, s.line})
	if err != nil {
		return nil, err
	}
	s.line += countLines(text)
	raws := make([]Raw, len(documents))
	for i, d := range documents {
		raws[i] = Raw{File: d.File, Line: d.Line, Warnings: d.Warnings, document: d}
		if raws[i].JSON, err = json.Marshal(d.Value); err != nil {
			return nil, err
		}
	}
	return raws, nil
}

func (s *streamer) untilMarker() ([]byte, error) {
	var data []byte
	for len(data) <= MaxSize {
		line, err := s.input.ReadSlice('\n')
		data = append(data, line...)
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case errors.Is(err, io.EOF):
			return data, nil
		case err != nil:
			return nil, err
		}
		ahead, err := s.peek(len(byteOrderMark + "---\n"))
		if err != nil || startsDocument(bytes.TrimPrefix(ahead, []byte(byteOrderMark))) {
			return data, err
		}
	}
	return nil, tooLarge(s.values.file, s.line)
}
