package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/prose"
)

const (
	userAgent   = "davit"
	maxAttempts = 5
	// maxPause is the longest Retry-After that is worth sitting through.
	maxPause = 2 * time.Minute
	// stallTimeout is the longest wait for an answer, and then for each minProgress bytes of it.
	stallTimeout = time.Minute
	minProgress  = 64 << 10
)

var (
	// ErrPlainHTTP refuses an unencrypted request that would leave the machine.
	ErrPlainHTTP = errors.New("plain HTTP is used only for localhost; use HTTPS")
	errStalled   = fmt.Errorf("the server sent nothing for %s", stallTimeout)
	errTooSlow   = fmt.Errorf("the server sent less than %s in %s\nTry again, or use a mirror", prose.Size(minProgress), stallTimeout)
)

// politeTransport is under every request, redirects included. It refuses plain
// HTTP, waits when it is throttled, and gives up on a silent or trickling server.
type politeTransport struct {
	next     http.RoundTripper
	progress func(string)
}

func newTransport(next http.RoundTripper, progress func(string)) http.RoundTripper {
	if next == nil {
		next = http.DefaultTransport
	}
	return &politeTransport{next: next, progress: progress}
}

func (t *politeTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && !isLoopback(request.URL.Hostname()) {
		return nil, fmt.Errorf("%s: %w", request.URL.Host, ErrPlainHTTP)
	}
	repeatable := request.Body == nil || request.Body == http.NoBody
	pauses := kube.Backoff(500*time.Millisecond, maxPause)
	for attempt := 1; ; attempt++ {
		response, err := t.attempt(request)
		if err != nil || !repeatable || attempt == maxAttempts || !isTransient(response.StatusCode) {
			return response, err
		}
		pause := retryAfter(response.Header.Get("Retry-After"), pauses.Step())
		if pause > maxPause {
			return response, nil
		}
		_ = response.Body.Close()
		t.progress(fmt.Sprintf("%s answered %d %s; trying again in %s",
			request.URL.Host, response.StatusCode, http.StatusText(response.StatusCode), pause))
		if err := kube.Pause(request.Context(), pause); err != nil {
			return nil, err
		}
	}
}

func (t *politeTransport) attempt(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	stall := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	request = request.WithContext(ctx)
	if body := request.Body; body != nil && body != http.NoBody {
		request.Body = &movingBody{ReadCloser: body, stall: stall}
	}
	response, err := t.next.RoundTrip(request)
	stall.Stop()
	if err != nil {
		// HTTP/2 says only that the request was cancelled.
		if cancel(nil); errors.Is(context.Cause(ctx), errStalled) {
			return nil, errStalled
		}
		return nil, err
	}
	slow := time.AfterFunc(stallTimeout, func() { cancel(errTooSlow) })
	slow.Stop()
	response.Body = &watchedBody{ReadCloser: response.Body, slow: slow, cancel: cancel}
	return response, nil
}

// movingBody puts the stall timer off for as long as an upload goes on.
type movingBody struct {
	io.ReadCloser
	stall *time.Timer
}

func (b *movingBody) Read(p []byte) (int, error) {
	if b.stall.Stop() {
		b.stall.Reset(stallTimeout)
	}
	return b.ReadCloser.Read(p)
}

// watchedBody fails if a server is slower than minProgress. Only the time spent in Read counts,
// so a reader that is slow itself, such as a copy to another registry, is not cut off.
type watchedBody struct {
	io.ReadCloser
	slow   *time.Timer
	cancel context.CancelCauseFunc
	// waited and received start again at each minProgress.
	waited   time.Duration
	received int
}

func (b *watchedBody) Read(p []byte) (int, error) {
	start := time.Now()
	b.slow.Reset(stallTimeout - b.waited)
	n, err := b.ReadCloser.Read(p)
	if inTime := b.slow.Stop(); !inTime && !errors.Is(err, io.EOF) {
		return n, errTooSlow
	}
	b.waited += time.Since(start)
	if b.received += n; b.received >= minProgress {
		b.waited, b.received = 0, 0
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || strings.EqualFold(host, "localhost")
}

func isTransient(status int) bool { return slices.Contains(transientStatuses(), status) }

func transientStatuses() []int {
	return []int{
		http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
	}
}

// retryAfter reads the header, as seconds or as a date. Without one, it returns the fallback.
func retryAfter(header string, fallback time.Duration) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return max(0, time.Until(date).Round(time.Second))
	}
	return fallback
}
