package fetch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Download is a request for one URL. Credentials in the URL go to its host alone.
type Download struct {
	URL string
	// SHA256, in hex, is verified. A cached copy is then used with no request.
	SHA256 string
	// Immutable says that the URL's content never changes, so that a cached
	// copy is used with no request even when no checksum is known.
	Immutable bool
	// Only keeps one folder of an archive, as the root of the result.
	Only string

	// repository is set if the URL has its credentials from one.
	repository *chartRepository
}

func (d Download) digest() string {
	if d.SHA256 == "" {
		return ""
	}
	return "sha256:" + strings.ToLower(strings.TrimPrefix(d.SHA256, "sha256:"))
}

func (d Download) cacheKey(digest string) string {
	if d.Immutable && d.SHA256 == "" {
		return "url " + d.URL + " " + d.Only
	}
	return "file " + digest + " " + d.Only
}

func (d Download) pinned() bool { return d.Immutable || d.SHA256 != "" }

// ChecksumError says that a download is not what was asked for.
type ChecksumError struct{ Want, Got string }

func (e *ChecksumError) Error() string {
	return fmt.Sprintf("its checksum is %s, not the expected %s\nIt was changed or damaged on the way, and was not used.", e.Got, e.Want)
}

// StatusError is a server's refusal. A 404 matches fs.ErrNotExist.
type StatusError struct{ Code int }

func (e *StatusError) Error() string {
	return fmt.Sprintf("the server answered %d %s", e.Code, http.StatusText(e.Code))
}

// Is implements the errors package's protocol.
func (e *StatusError) Is(target error) bool {
	return target == fs.ErrNotExist && e.Code == http.StatusNotFound
}

// Download fetches a URL. An archive is opened; anything else is one file.
func (f *Fetcher) Download(ctx context.Context, d Download) (*Files, error) {
	address, err := url.Parse(d.URL)
	if err != nil {
		return nil, fmt.Errorf("the URL is not valid: %w", withoutURL(err))
	}
	public := *address
	// A query may contain a token.
	public.User, public.RawQuery = nil, ""
	files, err := f.download(ctx, d, &public)
	if err == nil {
		f.options.Witness(Fetched{Download: d, Digest: files.Digest})
	}
	return located(files, err, URL, Canonical(d.URL), "download "+public.String())
}

func (f *Fetcher) download(ctx context.Context, d Download, public *url.URL) (*Files, error) {
	if public.Scheme != "https" && public.Scheme != "http" {
		return nil, fmt.Errorf("%s:// is not supported; use https://, or oci:// for an image", public.Scheme)
	}
	if d.pinned() {
		if files := f.cached(d.cacheKey(d.digest())); files != nil {
			return files, nil
		}
	}
	f.options.Progress("Downloading " + public.String())
	body, err := f.Body(ctx, d)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	name := path.Base(public.Path)
	if name == "." || !fs.ValidPath(name) {
		name = "download"
	}
	if d.pinned() || d.Only != "" {
		return f.spool(ctx, body, name, d)
	}
	return f.openStream(ctx, body, name)
}

// Body opens the bytes of a download as they are: the mirror's copy if it has one, else the server's.
func (f *Fetcher) Body(ctx context.Context, d Download) (io.ReadCloser, error) {
	if f.options.Downloads == "" {
		return f.get(ctx, d)
	}
	body, mirrorErr := f.mirroredBody(ctx, d)
	if mirrorErr == nil {
		return body, nil
	}
	body, err := f.get(ctx, d)
	if err != nil {
		// Callers judge the server's answer, so the mirror's is only quoted.
		firstLine, _, _ := strings.Cut(mirrorErr.Error(), "\n")
		return nil, fmt.Errorf("%w\nThe mirror %s did not give it either: %s", err, f.options.Downloads, firstLine)
	}
	return body, nil
}

// Tag is the one under which a mirror keeps the download.
func (d Download) Tag() string { return fmt.Sprintf("url-%x", sha256.Sum256([]byte(Canonical(d.URL)))) }

func (f *Fetcher) mirroredBody(ctx context.Context, d Download) (io.ReadCloser, error) {
	at, descriptor, err := f.Locate(ctx, f.options.Downloads+":"+d.Tag())
	if err != nil {
		return nil, err
	}
	var manifest v1.Manifest
	if json.Unmarshal(descriptor.Manifest, &manifest) != nil || len(manifest.Layers) != 1 {
		return nil, errors.New("what it contains is not one file")
	}
	if want := d.digest(); want != "" && want != manifest.Layers[0].Digest.String() {
		return nil, &ChecksumError{Want: want, Got: manifest.Layers[0].Digest.String()}
	}
	return at.Blob(ctx, manifest.Layers[0].Digest)
}

func (f *Fetcher) get(ctx context.Context, d Download) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, d.URL, http.NoBody)
	if err != nil {
		return nil, withoutURL(err)
	}
	request.Header.Set("User-Agent", userAgent)
	if d.SHA256 != "" {
		// Object stores label a .tgz as gzip-encoded, and Go would unpack it before its checksum is taken.
		request.Header.Set("Accept-Encoding", "identity")
	}
	origin := *request.URL
	request.URL.User = nil
	repository := d.repository
	if repository == nil && !f.tenant {
		// As in Helm, a chart's own URL has the login of the repository that it lies in.
		if repository = repositoryContaining(&origin); repository != nil {
			origin.User = cmp.Or(origin.User, repository.url.User)
		}
	}
	transport := f.transport
	if repository != nil && repository.tls != (repositoryTLS{}) {
		own, err := repository.tls.transport()
		if err != nil {
			return nil, err
		}
		own.DisableKeepAlives = true
		transport = newTransport(own, f.options.Progress)
	}
	if origin.User != nil {
		transport = basicAuth{next: transport, origin: &origin}
	}
	response, err := (&http.Client{Transport: transport, CheckRedirect: checkRedirect}).Do(request)
	if err != nil {
		return nil, withoutURL(err)
	}
	if err = sizeBudget(f.options.Limits.Download).spend(response.ContentLength); response.StatusCode != http.StatusOK {
		err = &StatusError{Code: response.StatusCode}
	}
	if err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return response.Body, nil
}

// withoutURL drops the address from an error of net/http, since it may contain credentials.
func withoutURL(err error) error {
	if urlErr := new(url.Error); errors.As(err, &urlErr) {
		return urlErr.Err
	}
	return err
}

// checkRedirect keeps the first URL, whose query may contain a token, from the next host.
func checkRedirect(next *http.Request, before []*http.Request) error {
	const maxRedirects = 10
	if len(before) >= maxRedirects {
		return fmt.Errorf("the server redirected %d times", maxRedirects)
	}
	next.Header.Del("Referer")
	return nil
}
