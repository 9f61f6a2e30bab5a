package fetch

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// pipes is a listener in memory, so that a server can run on synctest's clock.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error   { close(p); return nil }
func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }

// servePaced returns a transport to a server that sends so many bytes a second of each answer whose path contains slow.
func servePaced(t *testing.T, handler http.Handler, http2 bool, slow string, perSecond int) http.RoundTripper {
	listener, protocols := make(pipes), &http.Protocols{}
	protocols.SetHTTP1(!http2)
	protocols.SetUnencryptedHTTP2(http2)
	server := &http.Server{Protocols: protocols, ReadHeaderTimeout: time.Hour, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet || !strings.Contains(r.URL.Path, slow) {
			handler.ServeHTTP(w, r)
			return
		}
		whole := httptest.NewRecorder()
		handler.ServeHTTP(whole, r)
		for chunk := range slices.Chunk(whole.Body.Bytes(), perSecond) {
			_, _ = w.Write(chunk)
			_ = http.NewResponseController(w).Flush()
			select {
			case <-r.Context().Done():
				return
			case <-time.After(time.Second):
			}
		}
	})}
	go func() { _ = server.Serve(listener) }()
	transport := &http.Transport{Protocols: protocols, DialContext: func(context.Context, string, string) (net.Conn, error) {
		client, served := net.Pipe()
		listener <- served
		return client, nil
	}}
	// Registry clients try TLS first.
	transport.DialTLSContext = func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported }
	t.Cleanup(func() {
		_ = server.Close()
		transport.CloseIdleConnections()
	})
	return transport
}

func TestATrickleIsGivenUpAndASlowLinkIsNot(t *testing.T) {
	const size = 4 * minProgress
	for slow, location := range map[string]string{
		"/app.yaml": "http://localhost/app.yaml", "/index.yaml": "http://localhost/app", "/blobs/": "localhost:5000/app:v1",
	} {
		for _, tt := range []struct {
			http2     bool
			perSecond int
			want      error
		}{{false, 1000, errTooSlow}, {true, 1000, errTooSlow}, {false, 1200, nil}} {
			synctest.Test(t, func(t *testing.T) {
				mux := http.NewServeMux()
				mux.Handle("/v2/", registry.New(registry.Logger(log.New(io.Discard, "", 0))))
				mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
					_, _ = io.WriteString(w, "entries: {app: [{version: 1.0.0, urls: [app.tgz]}]}\n"+strings.Repeat("#", size))
				})
				transport := servePaced(t, mux, tt.http2, slow, tt.perSecond)
				check(t, remote.Write(must(name.ParseReference("localhost:5000/app:v1")), must(random.Image(size, 1)), remote.WithTransport(transport)))
				f := newFetcher(t, Options{Transport: transport})
				files, err := f.OpenVersion(t.Context(), location, "")
				if files == nil && err == nil {
					_, err = f.Open(t.Context(), location)
				}
				if !errors.Is(err, tt.want) {
					t.Errorf("%s, %+v: got %v", slow, tt, err)
				}
			})
		}
	}
}

func TestASilentServerIsNamedAsTheCause(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			silent := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
			f := newFetcher(t, Options{Transport: servePaced(t, silent, http2, "/", 1)})
			if _, err := f.Open(t.Context(), "http://localhost/app.yaml"); !errors.Is(err, errStalled) {
				t.Errorf("with HTTP/2 %t: got %v", http2, err)
			}
		})
	}
}

func TestAReadersOwnPausesAreNotHeldAgainstTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "abc") })
		f := newFetcher(t, Options{Transport: servePaced(t, handler, false, "/", 1)})
		body := must(f.Body(t.Context(), Download{URL: "http://localhost/file"}))
		defer func() { _ = body.Close() }()
		must(body.Read(make([]byte, 1)))
		time.Sleep(time.Hour)
		if rest, err := io.ReadAll(body); err != nil || string(rest) != "bc" {
			t.Errorf("got %q, %v", rest, err)
		}
	})
}
