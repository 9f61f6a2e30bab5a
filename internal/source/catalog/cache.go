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
const indexFormat = 4

// indexer names the code that makes indexes, so that a new build never trusts an old one's.
var indexer = sync.OnceValue(func() string {
	version := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		version = info.Main.Version
	}
	return fmt.Sprint(indexFormat, " ", version)
})

// index is what one source contains. On disk it is a checksum and this on one line,
// then each package's fragment, so that listing decodes none of those.
type index struct {
	Indexer  string             `json:"indexer"`
	Stamp    []byte             `json:"stamp"`
	Packages map[string]*listed `json:"packages"`
	// Findings is about files, as opposed to packages.
	Findings finding.List `json:"findings,omitempty"`

	// fragmentsAt is where the line ends in the file.
	fragmentsAt int64
}

// listed is a package as far as one source has it.
type listed struct {
	Summary *Summary `json:"summary,omitempty"`
	Offers  []string `json:"offers,omitempty"`
	// Offset, Size and Sum are of its fragment, which is read only when it is needed.
	Offset int64  `json:"offset"`
	Size   int64  `json:"size"`
	Sum    uint32 `json:"sum"`
	// encoded is the fragment, if there is no file for it.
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
func (f indexFile) read(stamp func() []byte) *index {
	file, err := os.Open(string(f))
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	line, err := bufio.NewReader(file).ReadBytes('\n')
	sum, header, _ := bytes.Cut(line, []byte(" "))
	x := &index{fragmentsAt: int64(len(line))}
	if err != nil || string(sum) != checksum(header) || json.Unmarshal(header, x) != nil || x.Indexer != indexer() {
		return nil
	}
	if !bytes.Equal(x.Stamp, stamp()) {
		return nil
	}
	return x
}

func checksum(data []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(data)) }

// write replaces the file in one step, so that other processes see a whole
// index or none, and then lets go of the fragments.
func (f indexFile) write(x *index) error {
	var contents []io.Reader
	var offset int64
	for _, l := range x.Packages {
		l.Offset, l.Size, l.Sum = offset, int64(len(l.encoded)), crc32.ChecksumIEEE(l.encoded)
		contents, offset = append(contents, bytes.NewReader(l.encoded)), offset+l.Size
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
	x.fragmentsAt = int64(len(header))
	for _, l := range x.Packages {
		l.encoded = nil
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
		data = make([]byte, l.Size)
		if _, err := file.ReadAt(data, x.fragmentsAt+l.Offset); err != nil {
			return nil, err
		}
		if crc32.ChecksumIEEE(data) != l.Sum {
			return nil, errors.New("the index is damaged")
		}
	}
	part := &fragment{}
	return part, json.Unmarshal(data, part)
}
