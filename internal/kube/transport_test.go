package kube_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/kube"
)

func status(code int32, message string) metav1.Status {
	return metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: code, Message: message}
}

func TestOnlyAFaultOfTheObjectIsFinal(t *testing.T) {
	for message, passes := range map[string]bool{
		"etcdserver: leader changed":       true,
		"context deadline exceeded":        true,
		"etcdserver: request is too large": false,
		"failed to create typed patch object (a/b; apps/v1, Kind=Deployment): .spec.replcias: field not declared in schema": false,
	} {
		if got := kube.Transient(&apierrors.StatusError{ErrStatus: status(http.StatusInternalServerError, message)}); got != passes {
			t.Errorf("%q passes: %t, want %t", message, got, passes)
		}
	}
}

func TestAReadOutlastsAPassingFailure(t *testing.T) {
	for _, failure := range []metav1.Status{status(http.StatusInternalServerError, "etcdserver: leader changed"), status(http.StatusBadGateway, "")} {
		var asked atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			if asked.Add(1) == 1 {
				w.WriteHeader(int(failure.Code))
				_ = json.NewEncoder(w).Encode(failure)
				return
			}
			_, _ = w.Write([]byte(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}}`))
		}))
		t.Cleanup(server.Close)
		client, err := kube.New(&rest.Config{Host: server.URL})
		if err != nil {
			t.Fatal(err)
		}
		if object, err := client.Get(t.Context(), corev1.SchemeGroupVersion.WithResource("configmaps"), "a", "c"); err != nil || object.GetName() != "c" {
			t.Errorf("after a %d: %v, %v", failure.Code, object, err)
		}
	}
}
