package catalog

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/davit-k8s/davit/internal/manifest"
)

func (f blobFile) openAt(offset int64) (fs.File, error) {
	file, err := openRegular(f.fsys, f.file)
	if err != nil {
		return nil, err
	}
	if seeker, ok := file.(io.Seeker); ok {
		_, err = seeker.Seek(offset, io.SeekStart)
	} else {
		_, err = io.CopyN(io.Discard, file, offset)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// each yields the blobs from a place on, with their lines in the file. Lines in
// its error are counted from that place.
func (f blobFile) each(from Place, yield func(raw manifest.Raw, line int) bool) error {
	file, err := f.openAt(from.Offset)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	for raw, err := range manifest.Stream(f.file, file, manifest.Lenient) {
		if err != nil || !yield(raw, from.Line-1+raw.Line) {
			return err
		}
	}
	return nil
}

// lines yields the place and the first bytes of each line, as far as the file can be read.
func (f blobFile) lines(from Place, yield func(place Place, start []byte) bool) {
	file, err := f.openAt(from.Offset)
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	input := bufio.NewReaderSize(file, 64<<10)
	for place, atStart := from, true; ; {
		text, err := input.ReadSlice('\n')
		if len(text) == 0 || atStart && !yield(place, text) {
			return
		}
		place.Offset += int64(len(text))
		if atStart = err == nil; atStart {
			place.Line++
		}
	}
}

// locate sets the offsets of places from their lines.
func (f blobFile) locate(places []*Place) {
	slices.SortFunc(places, func(a, b *Place) int { return cmp.Compare(a.Line, b.Line) })
	f.lines(Place{Line: 1}, func(line Place, _ []byte) bool {
		for ; len(places) > 0 && places[0].Line == line.Line; places = places[1:] {
			places[0].Offset = line.Offset
		}
		return len(places) > 0
	})
}

// nextDocument finds the first line that can start a document, at least skip lines after a place.
func (f blobFile) nextDocument(from Place, skip int) (next Place, found bool) {
	f.lines(from, func(place Place, start []byte) bool {
		next, found = place, place.Line >= from.Line+skip && (bytes.HasPrefix(start, []byte("---")) || start[0] == '{')
		return !found
	})
	return next, found
}

// reread decodes the blob that was indexed at a place. If it is not there, as
// in a file that is not UTF-8 or has been edited, the whole file is searched.
func (f blobFile) reread(place Place, schema, name string, into any) error {
	var (
		found bool
		err   error
	)
	search := func(raw manifest.Raw, _ int) bool {
		var meta struct {
			Schema string `json:"schema"`
			Name   string `json:"name"`
		}
		if found = raw.Unmarshal(&meta) == nil && meta.Schema == schema && meta.Name == name; found {
			err = raw.Unmarshal(into)
		}
		return !found
	}
	if _ = f.each(place, search); !found {
		if err := f.each(Place{Line: 1}, search); err != nil {
			return err
		}
	}
	if !found {
		return fmt.Errorf("%s no longer contains %s %s; run the command again", f.file, schema, name)
	}
	return err
}
