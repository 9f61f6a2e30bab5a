package kube

import (
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"regexp"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Unreachable reports whether a request got no answer from the server. It may have been carried out.
func Unreachable(err error) bool {
	if errors.Is(err, context.Canceled) {
		return false
	}
	_, network := errors.AsType[*net.OpError](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err)
}

// Transient reports whether the same request may succeed later: the server or
// a webhook behind it was busy or out of reach.
func Transient(err error) bool {
	if errors.Is(err, context.Canceled) {
		return false
	}
	return Unreachable(err) || apierrors.IsTooManyRequests(err) || apierrors.IsServiceUnavailable(err) ||
		apierrors.IsServerTimeout(err) || apierrors.IsTimeout(err) ||
		apierrors.ReasonForError(err) == metav1.StatusReasonInternalError || unexplained(err) && !Malformed(err)
}

// unexplained is true of a 500 with no reason, which is how the server passes on an error of etcd, among others.
func unexplained(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Code == http.StatusInternalServerError && status.ErrStatus.Reason == metav1.StatusReasonUnknown
}

// misfit matches the few such errors that are the object's fault. The server gives them no type.
var misfit = regexp.MustCompile(`failed to create typed|failed to convert|failed to (prune|merge)|too large|larger than max|illegal base64|cannot unmarshal|quantities must|unrecognized type|parsing time|invalid duration|unable to parse`)

// Malformed reports whether the server could not fit an object to its kind's schema, or store one so large.
func Malformed(err error) bool { return unexplained(err) && misfit.MatchString(err.Error()) }

// Backoff gives pauses that double from first up to longest, without end. Step returns the next.
func Backoff(first, longest time.Duration) wait.Backoff {
	return wait.Backoff{Duration: first, Factor: 2, Cap: longest, Steps: math.MaxInt}
}

// PauseAfter returns the pause that a Backoff gives after so many failures in a row.
func PauseAfter(failures int, pauses wait.Backoff) time.Duration {
	for ; failures > 0 && pauses.Duration < pauses.Cap; failures-- {
		pauses.Step()
	}
	return min(pauses.Duration, pauses.Cap)
}

// Poll calls done at once and then after each pause, until that returns true or an
// error. Unlike the loops of package wait, it returns the cause when ctx ends.
func Poll(ctx context.Context, pauses wait.Backoff, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := Pause(ctx, pauses.Step()); err != nil {
			return err
		}
	}
}

// Retry repeats a request that failed for a passing reason, with longer and
// longer pauses: for about 1.5 seconds, or a minute while the server says that
// it is too busy.
func Retry(ctx context.Context, request func() error) error { return RetryIf(ctx, Transient, request) }

// RetryOnConflict is Retry for a read and a write, which are also repeated if they met another writer.
func RetryOnConflict(ctx context.Context, readAndWrite func() error) error {
	return RetryIf(ctx, func(err error) bool { return apierrors.IsConflict(err) || Transient(err) }, readAndWrite)
}

// RetryIf is Retry for the errors that a function picks.
func RetryIf(ctx context.Context, retriable func(error) bool, request func() error) error {
	const retries, retriesWhenBusy = 4, 16
	failures := 0
	return Poll(ctx, Backoff(100*time.Millisecond, 5*time.Second), func() (bool, error) {
		err := request()
		failures++
		if err != nil && retriable(err) && (failures <= retries || failures <= retriesWhenBusy && apierrors.IsTooManyRequests(err)) {
			return false, nil
		}
		return true, err
	})
}

// Pause waits for a time, or until ctx ends.
func Pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// Cause explains an error of work that was done under ctx. Once ctx has ended, that is
// why it ended: client-go and HTTP/2 say only "context canceled", whatever the cause.
func Cause(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); err != nil && cause != nil && !errors.Is(err, cause) {
		return cause
	}
	return err
}

// Linger returns a context that ends a few seconds after ctx. It is for a write
// whose outcome must be known even if the run is interrupted meanwhile.
func Linger(ctx context.Context) (context.Context, context.CancelFunc) {
	lingering, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(renewEvery, func() { cancel(context.Cause(ctx)) }) })
	return lingering, func() {
		stop()
		cancel(nil)
	}
}
