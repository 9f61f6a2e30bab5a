package kube_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/kube"
)

func TestRetriesEnd(t *testing.T) {
	conflict := apierrors.NewConflict(schema.GroupResource{}, "a", errors.New("changed"))
	for _, tt := range []struct {
		name  string
		retry func(context.Context, func() error) error
		err   error
		want  time.Duration
	}{
		{"success", kube.Retry, nil, 0},
		{"unavailable", kube.Retry, apierrors.NewServiceUnavailable("down"), 1500 * time.Millisecond},
		{"busy", kube.Retry, apierrors.NewTooManyRequestsError("busy"), 56300 * time.Millisecond},
		{"conflict of a single request", kube.Retry, conflict, 0},
		{"conflict of a read and a write", kube.RetryOnConflict, conflict, 1500 * time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			if err := tt.retry(t.Context(), func() error { return tt.err }); !errors.Is(err, tt.err) || time.Since(began) != tt.want {
				t.Errorf("%s: got %v after %s, want it after %s", tt.name, err, time.Since(began), tt.want)
			}
		})
	}
}
