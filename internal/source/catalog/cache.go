package catalog

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"

	"github.com/davit-k8s/davit/internal/finding"
)

// indexFormat goes up whenever the same files would give another index.
const indexFormat = 3

// indexer names the code that makes indexes, so that a new build never trusts an old one's.
var indexer = sync.OnceValue(func() string {
	version := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		version = info.Main.Version
	}
	return fmt.Sprint(indexFormat, " ", version)
})

// index is what one source holds. On disk it is a checksum and this on one line,
// then its folders, then each package's fragment, so that listing decodes none of those.
type index struct {
	Indexer  string             `json:"indexer"`
	Stamp    []byte             `json:"stamp"`
	Folders  section            `json:"folders"`
	Packages map[string]*listed `json:"packages"`
	// Findings is about files, as opposed to packages.
	Findings finding.List `json:"findings,omitempty"`

	// sectionsAt is where the line ends in the file.
	sectionsAt int64
}

// listed is a package as far as one source has it.
type listed struct {
	Summary *Summary `json:"summary,omitempty"`
	Offers  []string `json:"offers,omitempty"`
	section
}

// section is a part of an index that is read only when it is needed.
type section struct {
	Offset int64  `json:"offset"`
	Size   int64  `json:"size"`
	Sum    uint32 `json:"sum"`
	// encoded is the content, if there is no file to hold it.
	encoded []byte
}

// indexFile is where one source's index is kept. Empty means nowhere.
type indexFile string

func indexFileFor(dir, key, source string) indexFile {
	if dir == "" {
		return ""
	}
	name := func(text string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(text))) }
	return indexFile(filepath.Join(dir, name(key), name(source)))
}

// read returns nil if the file is missing, damaged or out of date.
func (f indexFile) read(stamp func(earlier listings) []byte) *index {
	file, err := os.Open(string(f))
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	line, err := bufio.NewReader(file).ReadBytes('\n')
	sum, header, _ := bytes.Cut(line, []byte(" "))
	x := &index{sectionsAt: int64(len(line))}
	if err != nil || string(sum) != checksum(header) || json.Unmarshal(header, x) != nil || x.Indexer != indexer() {
		return nil
	}
	folders, err := x.load(file, x.Folders)
	if err != nil || !bytes.Equal(x.Stamp, stamp(decodeListings(string(folders)))) {
		return nil
	}
	return x
}

func (x *index) load(file io.ReaderAt, s section) ([]byte, error) {
	data := make([]byte, s.Size)
	if _, err := file.ReadAt(data, x.sectionsAt+s.Offset); err != nil {
		return nil, err
	}
	if crc32.ChecksumIEEE(data) != s.Sum {
		return nil, errors.New("the index is damaged")
	}
	return data, nil
}

func checksum(data []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(data)) }

// write replaces the file in one step, so that other processes see a whole
// index or none, and then lets go of the sections.
func (f indexFile) write(x *index) error {
	sections := []*section{&x.Folders}
	for _, l := range x.Packages {
		sections = append(sections, &l.section)
	}
	var contents []io.Reader
	var offset int64
	for _, s := range sections {
		s.Offset, s.Size, s.Sum = offset, int64(len(s.encoded)), crc32.ChecksumIEEE(s.encoded)
		contents, offset = append(contents, bytes.NewReader(s.encoded)), offset+s.Size
	}
	header, err := json.Marshal(x)
	if err != nil {
		return err
	}
	header = append(header, '\n')
	header = append([]byte(checksum(header)+" "), header...)

	dir := filepath.Dir(string(f))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, ".writing-")
	if err != nil {
		return err
	}
	_, err = io.Copy(file, io.MultiReader(bytes.NewReader(header), io.MultiReader(contents...)))
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), string(f))
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	x.sectionsAt = int64(len(header))
	for _, s := range sections {
		s.encoded = nil
	}
	return nil
}

// fragment fails if the file has been damaged or replaced since x was read.
func (f indexFile) fragment(x *index, l *listed) (*fragment, error) {
	data := l.encoded
	if data == nil {
		file, err := os.Open(string(f))
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		if data, err = x.load(file, l.section); err != nil {
			return nil, err
		}
	}
	part := &fragment{}
	return part, json.Unmarshal(data, part)
}
