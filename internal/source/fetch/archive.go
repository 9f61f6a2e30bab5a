package fetch

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
)

const (
	gzipMagic = "\x1f\x8b"
	zstdMagic = "\x28\xb5\x2f\xfd"
	zipMagic  = "PK\x03\x04"
	// sniffBytes reaches past the magic word of a tar header.
	sniffBytes   = 512
	maxPathBytes = 1024
	// maxSwept bounds the product of an image's whiteouts and its files.
	maxSwept = 50_000_000
)

func hasMagic(head []byte, magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }

func isTar(head []byte) bool { return len(head) > 257 && hasMagic(head[257:], "ustar") }

func isArchive(head []byte) bool {
	return isTar(head) || hasMagic(head, gzipMagic) || hasMagic(head, zstdMagic) || hasMagic(head, zipMagic)
}

// unpacker puts the entries of an archive, or of an image's layers, in a pack.
type unpacker struct {
	pack *packWriter
	// only, if set, is the one folder to keep. It becomes the root.
	only string
	// layered is for images: whiteouts delete, and a link may start at the root.
	layered bool
	// expanded counts what decompression yields; stored counts what is kept,
	// which sparse files can make the larger.
	expanded, stored budget
	entries, swept   budget
	folders          map[string]bool
	maxFolders       int
	links            map[string]string
}

func (f *Fetcher) newUnpacker(pack *packWriter, packedSize int64, only string) *unpacker {
	limits := f.options.Limits
	return &unpacker{
		pack:       pack,
		only:       strings.Trim(path.Clean("/"+only), "/"),
		expanded:   limits.unpackBudget(packedSize),
		stored:     limits.unpackBudget(packedSize),
		entries:    budget{left: int64(limits.Files), err: &LimitError{Excess: fmt.Sprintf("contains more than %d files", limits.Files)}},
		swept:      budget{left: maxSwept, err: &LimitError{Excess: "has too many whiteouts for its number of files"}},
		maxFolders: limits.Files,
		folders:    map[string]bool{".": true},
		links:      map[string]string{},
	}
}

// file unpacks a whole file. One that is no archive is kept under its name.
func (u *unpacker) file(ctx context.Context, content *io.SectionReader, name string) error {
	head := make([]byte, len(zipMagic))
	if _, err := content.ReadAt(head, 0); err == nil && hasMagic(head, zipMagic) {
		return errors.Join(u.zip(ctx, content), u.finish())
	}
	plain, release, err := u.decompress(ctx, content)
	if err != nil {
		return err
	}
	defer release()
	if head, _ := plain.Peek(sniffBytes); !isTar(head) {
		u.pack.File = strings.TrimSuffix(strings.TrimSuffix(name, ".gz"), ".zst")
		return u.pack.add(u.pack.File, plain)
	}
	if err := u.tar(ctx, plain); err != nil {
		return err
	}
	return u.finish()
}

func (u *unpacker) decompress(ctx context.Context, r io.Reader) (plain *bufio.Reader, release func(), err error) {
	buffered := bufio.NewReader(r)
	// A failure to read comes up again at the first real read.
	head, _ := buffered.Peek(len(zstdMagic))
	r, release = buffered, func() {}
	switch {
	case hasMagic(head, gzipMagic):
		if r, err = gzip.NewReader(buffered); err != nil {
			return nil, nil, err
		}
	case hasMagic(head, zstdMagic):
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128*mib))
		if err != nil {
			return nil, nil, err
		}
		r, release = decoder, decoder.Close
	}
	return bufio.NewReader(u.expanded.meter(ctx, r)), release, nil
}

func (u *unpacker) tar(ctx context.Context, r io.Reader) error {
	archive, layerStart := tar.NewReader(r), u.pack.written
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// Checksums are at the very end of the stream.
			_, err = io.Copy(io.Discard, r)
			return err
		}
		if err != nil {
			return err
		}
		name, keep, err := u.admit(header.Name)
		switch {
		case err != nil:
		case u.layered && strings.HasPrefix(path.Base(name), ".wh."):
			err = u.whiteOut(name, layerStart)
		case !keep:
		case header.Typeflag == tar.TypeReg || header.Typeflag == tar.TypeGNUSparse:
			err = u.add(ctx, name, archive)
		case header.Typeflag == tar.TypeSymlink:
			err = u.link(name, path.Dir(name), header.Linkname)
		case header.Typeflag == tar.TypeLink:
			err = u.link(name, ".", header.Linkname)
		}
		if err != nil {
			return err
		}
	}
}

func (u *unpacker) zip(ctx context.Context, content *io.SectionReader) error {
	archive, err := zip.NewReader(content, content.Size())
	if err != nil {
		return err
	}
	for _, entry := range archive.File {
		if err := u.zipEntry(ctx, entry); err != nil {
			return err
		}
	}
	return nil
}

func (u *unpacker) zipEntry(ctx context.Context, entry *zip.File) error {
	// PowerShell's Compress-Archive writes backslashes.
	slashed := strings.ReplaceAll(entry.Name, `\`, "/")
	name, keep, err := u.admit(slashed)
	if err != nil || !keep || strings.HasSuffix(slashed, "/") {
		return err
	}
	content, err := entry.Open()
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	if entry.Mode()&fs.ModeSymlink == 0 {
		return u.add(ctx, name, content)
	}
	target, err := io.ReadAll(io.LimitReader(content, maxPathBytes))
	if err != nil {
		return err
	}
	return u.link(name, path.Dir(name), string(target))
}

// admit counts an entry, cleans its name and says whether it is wanted.
func (u *unpacker) admit(raw string) (name string, keep bool, err error) {
	if err := u.entries.spend(1); err != nil {
		return "", false, err
	}
	if len(raw) > maxPathBytes {
		return "", false, &LimitError{Excess: fmt.Sprintf("contains a path of more than %d bytes", maxPathBytes)}
	}
	name = path.Clean(strings.TrimLeft(strings.ToValidUTF8(raw, "_"), "/"))
	if !fs.ValidPath(name) {
		return "", false, fmt.Errorf("its entry %q leads outside the archive", raw)
	}
	return name, name != "." && (u.only == "" || within(name, u.only)), nil
}

func within(name, folder string) bool {
	return folder == "." || name == folder || strings.HasPrefix(name, folder+"/")
}

func (u *unpacker) add(ctx context.Context, name string, content io.Reader) error {
	if err := u.countFolders(name); err != nil {
		return err
	}
	delete(u.links, name)
	return u.pack.add(name, u.stored.meter(ctx, content))
}

// countFolders gives the folders above a file a limit of their own, the same as
// that on entries. One entry can imply hundreds.
func (u *unpacker) countFolders(name string) error {
	for folder := path.Dir(name); !u.folders[folder]; folder = path.Dir(folder) {
		if u.folders[folder] = true; len(u.folders) > u.maxFolders {
			return &LimitError{Excess: fmt.Sprintf("contains more than %d folders", u.maxFolders)}
		}
	}
	return nil
}

func (u *unpacker) link(name, from, target string) error {
	resolved := path.Join(from, target)
	if u.layered && path.IsAbs(target) {
		resolved = path.Join(".", target)
	}
	if !u.layered && (path.IsAbs(target) || !fs.ValidPath(resolved)) {
		return fmt.Errorf("its link %q leads outside the archive, to %q", name, target)
	}
	delete(u.pack.Files, name)
	u.links[name] = resolved
	return nil
}

// whiteOut deletes what earlier layers put at a name, or in a folder.
func (u *unpacker) whiteOut(marker string, layerStart int64) error {
	gone := path.Dir(marker)
	if base := path.Base(marker); base != ".wh..wh..opq" {
		gone = path.Join(gone, strings.TrimPrefix(base, ".wh."))
	}
	maps.DeleteFunc(u.pack.Files, func(name string, at span) bool { return at.Offset < layerStart && within(name, gone) })
	maps.DeleteFunc(u.links, func(name, _ string) bool { return within(name, gone) })
	return u.swept.spend(int64(len(u.pack.Files) + len(u.links)))
}

// finish resolves links and makes the kept folder the root.
func (u *unpacker) finish() error {
	if err := u.resolveLinks(); err != nil || u.only == "" {
		return err
	}
	rooted := make(map[string]span, len(u.pack.Files))
	for name, at := range u.pack.Files {
		if inner, ok := strings.CutPrefix(name, u.only+"/"); ok {
			rooted[inner] = at
		}
	}
	u.pack.Files = rooted
	return nil
}

// resolveLinks gives a link's target a second name. Links that lead nowhere,
// in a circle or to their own parent are dropped.
func (u *unpacker) resolveLinks() error {
	const maxDepth = 8
	for range maxDepth {
		if len(u.links) == 0 {
			break
		}
		names := slices.Sorted(maps.Keys(u.pack.Files))
		for _, link := range slices.Sorted(maps.Keys(u.links)) {
			target := u.links[link]
			if at, ok := u.pack.Files[target]; ok {
				if err := u.countFolders(link); err != nil {
					return err
				}
				u.pack.Files[link] = at
				delete(u.links, link)
				continue
			}
			i, _ := slices.BinarySearch(names, target+"/")
			for ; i < len(names) && within(names[i], target) && !within(link, target); i++ {
				at, name := u.pack.Files[names[i]], link+strings.TrimPrefix(names[i], target)
				if err := cmp.Or(u.entries.spend(1), u.stored.spend(at.Size), u.countFolders(name)); err != nil {
					return err
				}
				u.pack.Files[name] = at
				delete(u.links, link)
			}
		}
	}
	return nil
}
