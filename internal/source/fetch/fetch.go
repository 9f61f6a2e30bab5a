// Package fetch turns a location into files: a directory, a file, an archive,
// a URL, standard input or an image.
//
// Archives and images are never unpacked onto the disk's own tree. Each becomes
// one checksummed file in the cache, read through an fs.FS, so no path or link
// in them can reach anything else.
package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"golang.org/x/sync/singleflight"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release/relocate"
)

// Options configures a Fetcher. The zero value suits a command line.
type Options struct {
	// CacheDir defaults to DAVIT_CACHE_DIR, else davit in the user's cache folder.
	CacheDir string
	// Stdin is what the location "-" reads.
	Stdin io.Reader
	// Keychain defaults to the user's Docker credentials, and then Helm's.
	Keychain authn.Keychain
	// LoginFile is a pull secret to try before Keychain. It need not exist.
	LoginFile string
	// Mirrors are tried before an image's own registry.
	Mirrors relocate.Mirrors
	// Downloads is the repository in which a mirror keeps the content of URLs. It is tried first.
	Downloads string
	// Policy, if it is set, judges each image before it is used, cached or not.
	Policy Policy
	// Witness, if it is set, is told of each image and URL that is read. Calls may overlap.
	Witness func(Fetched)
	// CacheLimit is the most bytes to keep. It defaults to 10 GiB.
	CacheLimit int64
	// Transport defaults to one that honours the proxy variables.
	Transport http.RoundTripper
	// Limits defaults to DefaultLimits.
	Limits Limits
	// Progress is told of each download and each wait, as a sentence.
	Progress func(message string)
}

// Fetcher fetches. It is safe for concurrent use, and processes may share its cache.
type Fetcher struct {
	options   Options
	transport http.RoundTripper
	// indexes caches the chart repositories that have been read, by URL.
	indexes sync.Map
	// pipes caches what standard input and named pipes gave, since they give it only once.
	pipes    sync.Map
	rawStdin func() ([]byte, error)
	// pulls has one pull serve all who want an image at once.
	pulls *singleflight.Group
	// admitted has the images that Policy has passed, by name and digest.
	admitted *sync.Map

	tenant bool
	logins []Login
}

// New returns a Fetcher. It does no I/O.
func New(options Options) *Fetcher {
	options.CacheDir = cmp.Or(options.CacheDir, defaultCacheDir())
	options.Limits = cmp.Or(options.Limits, DefaultLimits())
	options.CacheLimit = cmp.Or(options.CacheLimit, 10*gib)
	if options.Witness == nil {
		options.Witness = func(Fetched) {}
	}
	if options.Progress == nil {
		options.Progress = func(string) {}
	}
	return &Fetcher{
		options: options, transport: newTransport(options.Transport, options.Progress), pulls: &singleflight.Group{}, admitted: &sync.Map{},
		rawStdin: sync.OnceValues(func() ([]byte, error) { return readBounded("standard input", options.Stdin) }),
	}
}

func defaultCacheDir() string {
	if dir := os.Getenv("DAVIT_CACHE_DIR"); dir != "" {
		return dir
	}
	if dir, err := os.UserCacheDir(); err == nil {
		return filepath.Join(dir, "davit")
	}
	return filepath.Join(os.TempDir(), fmt.Sprintf("davit-cache-%d", os.Getuid()))
}

// CacheDir is where other packages may keep a folder of their own.
func (f *Fetcher) CacheDir() string { return f.options.CacheDir }

// Files is what a location contains. Its handles are released once it is unreachable.
type Files struct {
	FS fs.FS
	// File is set when the location is one plain file, which is then all that FS contains.
	File string
	// Folder is set when the location is a folder on this machine.
	Folder string
	Kind   Kind
	// Location is in its Canonical form.
	Location string
	// Digest identifies the content, as sha256:HEX. A directory has none.
	Digest string
	// Version is the one that OpenVersion chose.
	Version string
	// Labels are an image's.
	Labels map[string]string
	// Entry is the file in the cache that contains an image or an archive. Deleting
	// it frees the space once these Files are unreachable.
	Entry string
}

// Bytes returns the content of a location that is one plain file.
func (f *Files) Bytes() ([]byte, error) {
	if f.File == "" {
		return nil, fmt.Errorf("%s contains many files, where one was expected", f.Location)
	}
	return manifest.ReadBytes(f.FS, f.File)
}

// Inner returns the content of the only top-level folder, in which archives
// often wrap everything. If there is anything beside it, Inner returns f.
func (f *Files) Inner() *Files {
	entries, err := fs.ReadDir(f.FS, ".")
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool {
		return strings.HasPrefix(e.Name(), ".") || e.Name() == "__MACOSX"
	})
	if err != nil || len(entries) != 1 || !entries[0].IsDir() {
		return f
	}
	inner := *f
	if inner.FS, err = fs.Sub(f.FS, entries[0].Name()); err != nil {
		return f
	}
	return &inner
}

// Open fetches a location of any kind. An archive is opened, whatever its name.
func (f *Fetcher) Open(ctx context.Context, location string) (*Files, error) {
	switch KindOf(location) {
	case Stdin:
		if f.options.Stdin == nil {
			return nil, errors.New("there is no standard input to read")
		}
		files, err := f.openPipe(ctx, location, func() (*Files, error) { return f.openStream(ctx, f.options.Stdin, "stdin") })
		return located(files, err, Stdin, "-", "read standard input")
	case URL:
		return f.Download(ctx, Download{URL: location})
	case Image:
		return f.Image(ctx, location)
	default:
		files, err := f.openPath(ctx, location)
		return located(files, err, Path, Canonical(location), "read "+location)
	}
}

func located(files *Files, err error, kind Kind, location, doing string) (*Files, error) {
	if err != nil {
		return nil, fmt.Errorf("%s: %w", doing, err)
	}
	files.Kind, files.Location = kind, location
	return files, nil
}
