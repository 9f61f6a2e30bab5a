package fetch

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// A pack is one cache entry: the files' bytes end to end, a JSON index, the
// index's offset (8 bytes), and a CRC-32 of all that (4 bytes). It appears by
// rename and is checked on each open; a damaged one is fetched again.
const (
	packFolder  = "packs-v1"
	offsetBytes = 8
	crcBytes    = 4
)

type packIndex struct {
	Files  map[string]span   `json:"files"`
	File   string            `json:"file,omitempty"`
	Digest string            `json:"digest"`
	Labels map[string]string `json:"labels,omitempty"`
}

func (f *Fetcher) packPath(key string) string {
	return filepath.Join(f.options.CacheDir, packFolder, fmt.Sprintf("%x", sha256.Sum256([]byte(key))))
}

// cached returns nil unless a whole pack is stored under the key.
func (f *Fetcher) cached(key string) *Files {
	file, err := os.Open(f.packPath(key))
	if err != nil {
		return nil
	}
	files, err := readPack(file)
	if err != nil {
		_ = file.Close()
		f.options.Progress("A cached copy is damaged; fetching it again")
	}
	return files
}

func readPack(file *os.File) (*Files, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	var trailer [offsetBytes + crcBytes]byte
	indexEnd := info.Size() - int64(len(trailer))
	if _, err := file.ReadAt(trailer[:], indexEnd); err != nil {
		return nil, err
	}
	sum := crc32.NewIEEE()
	if _, err := io.Copy(sum, io.NewSectionReader(file, 0, info.Size()-crcBytes)); err != nil {
		return nil, err
	}
	if sum.Sum32() != binary.BigEndian.Uint32(trailer[offsetBytes:]) {
		return nil, errors.New("wrong checksum")
	}
	indexStart := int64(binary.BigEndian.Uint64(trailer[:]))
	var index packIndex
	if err := json.NewDecoder(io.NewSectionReader(file, indexStart, indexEnd-indexStart)).Decode(&index); err != nil {
		return nil, err
	}
	return &Files{FS: newTree(file, info.ModTime(), index.Files), File: index.File, Digest: index.Digest, Labels: index.Labels, Entry: file.Name()}, nil
}

// packWriter appends files to a new pack.
type packWriter struct {
	packIndex
	out     *bufio.Writer
	sum     hash.Hash32
	written int64
}

func (w *packWriter) add(name string, content io.Reader) error {
	n, err := io.Copy(w.out, content)
	w.Files[name] = span{Offset: w.written, Size: n}
	w.written += n
	return err
}

func (w *packWriter) finish() error {
	// The buffer keeps its first error for Flush.
	_ = json.NewEncoder(w.out).Encode(w.packIndex)
	_ = binary.Write(w.out, binary.BigEndian, w.written)
	if err := w.out.Flush(); err != nil {
		return err
	}
	_, _ = w.out.Write(w.sum.Sum(nil))
	return w.out.Flush()
}

// store makes the pack for a key out of whatever fill adds, and opens it.
func (f *Fetcher) store(key string, fill func(*packWriter) error) (*Files, error) {
	temporary, discard, err := f.createTemporary()
	if err != nil {
		return nil, err
	}
	defer discard()
	w := &packWriter{packIndex: packIndex{Files: map[string]span{}}, sum: crc32.NewIEEE()}
	w.out = bufio.NewWriterSize(io.MultiWriter(cacheFile{temporary}, w.sum), 256<<10)
	if err := fill(w); err != nil {
		return nil, err
	}
	if err := w.finish(); err != nil {
		return nil, err
	}
	if err := temporary.Close(); err != nil {
		return nil, cacheError(err)
	}
	// Windows refuses the rename if another process won the race and has the pack open. That one will do.
	err = os.Rename(temporary.Name(), f.packPath(key))
	if files := f.cached(key); files != nil {
		f.trim()
		return files, nil
	}
	return nil, cacheError(errors.Join(errors.New("what was written cannot be read back"), err))
}

func (f *Fetcher) createTemporary() (file *os.File, discard func(), err error) {
	folder := filepath.Join(f.options.CacheDir, packFolder, "partial")
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, nil, cacheError(err)
	}
	sweep(folder)
	if file, err = os.CreateTemp(folder, ""); err != nil {
		return nil, nil, cacheError(err)
	}
	return file, func() {
		_ = file.Close()
		_ = os.Remove(file.Name())
	}, nil
}

// trim removes the oldest packs until the rest fit the limit. Whoever reads one
// has it open, and those of the last hour stay, so that a run keeps its own.
func (f *Fetcher) trim() {
	folder := filepath.Join(f.options.CacheDir, packFolder)
	entries, _ := os.ReadDir(folder)
	var packs []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			packs = append(packs, info)
		}
	}
	slices.SortFunc(packs, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for _, pack := range packs {
		if total += pack.Size(); total > f.options.CacheLimit && time.Since(pack.ModTime()) > time.Hour {
			_ = os.Remove(filepath.Join(folder, pack.Name())) // What stays costs only space.
		}
	}
}

// sweep removes what killed runs left half written.
func sweep(folder string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > 24*time.Hour {
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
}

// cacheFile tells a full disk from a failure of whatever is being copied to it.
type cacheFile struct{ file io.Writer }

func (c cacheFile) Write(p []byte) (int, error) {
	n, err := c.file.Write(p)
	if err != nil {
		err = cacheError(err)
	}
	return n, err
}

func cacheError(err error) error {
	return fmt.Errorf("write to the cache: %w\nFree some space, or set DAVIT_CACHE_DIR to a folder that you can write", err)
}
