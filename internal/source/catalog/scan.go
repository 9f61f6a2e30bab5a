package catalog

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"sync"
)

// Scans decide which files are worth parsing. They may say yes wrongly, which
// costs time, and say yes whenever they cannot tell.

const (
	scanChunk = 256 << 10
	scanHead  = 8 << 10
	// scanOverlap is longer than any name.
	scanOverlap = 512
)

var scanBuffers = sync.Pool{New: func() any { return new([scanChunk]byte) }}

// mayContain reports whether text may contain word. It is always true of UTF-16, which it cannot search.
func mayContain(text []byte, word string) bool {
	return bytes.Contains(text, []byte(word)) || bytes.IndexByte(text[:min(len(text), 4)], 0) >= 0
}

// fileContains reports whether a file may contain all of the words.
func fileContains(fsys fs.FS, name string, words ...string) bool {
	file, err := openRegular(fsys, name)
	return err != nil || scan(file, nil, words)
}

// entryContains is fileContains for a file that has been listed. It stops early at one whose head is ruled out.
func entryContains(fsys fs.FS, dir string, e fs.DirEntry, ruledOut func(head []byte) bool, words []string) bool {
	name := path.Join(dir, e.Name())
	if !e.Type().IsRegular() {
		return fileContains(fsys, name, words...)
	}
	file, err := fsys.Open(name)
	return err != nil || scan(file, ruledOut, words)
}

// scan closes the file.
func scan(file fs.File, ruledOut func(head []byte) bool, words []string) bool {
	defer func() { _ = file.Close() }()
	buffer := scanBuffers.Get().(*[scanChunk]byte)
	defer scanBuffers.Put(buffer)

	words = slices.Clone(words)
	for kept, size := 0, scanHead; ; size = scanChunk {
		n, err := io.ReadFull(file, buffer[kept:size])
		text := buffer[:kept+n]
		words = slices.DeleteFunc(words, func(word string) bool { return mayContain(text, word) })
		switch {
		case len(words) == 0:
			return true
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), kept == 0 && ruledOut != nil && ruledOut(text):
			return false
		case err != nil:
			return true
		}
		kept = copy(buffer[:], text[len(text)-scanOverlap:])
	}
}

// openRegular refuses a named pipe, to open which is to wait for its writer.
func openRegular(fsys fs.FS, name string) (fs.File, error) {
	info, err := fs.Stat(fsys, name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	return fsys.Open(name)
}

// otherGroup rules out a file that opens with the CRD of another group. Nearly
// all the bytes of a tree are the schemas that follow. A CRD that came after
// such a schema in the same file is still found, in the CSV that owns it.
func otherGroup(group string) func(head []byte) bool {
	return func(head []byte) bool {
		_, spec, found := bytes.Cut(head, []byte("\n  group: "))
		if !found || !bytes.Contains(head, []byte("\nkind: CustomResourceDefinition")) {
			return false
		}
		line, _, whole := bytes.Cut(spec, []byte("\n"))
		return whole && !bytes.Contains(line, []byte(group))
	}
}

// words is what any file that makes the offer must spell out.
func (o Offer) words() []string {
	if o.Label != "" {
		return []string{o.Label}
	}
	return []string{o.API.Group, o.API.Kind}
}
