package guardserver

import (
	"cmp"
	"context"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/kube"
)

// outputs is where verdicts are told, besides the response: the metrics, the log and events.
type outputs struct {
	metrics          http.Handler
	reviews, harmful *prometheus.CounterVec
	events           record.EventRecorder
}

func newOutputs(life context.Context, client *kube.Client) *outputs {
	broadcaster := record.NewBroadcaster(record.WithContext(life))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.Typed.CoreV1().Events("")})
	o := &outputs{
		events: broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: guard.Name}),
		reviews: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "davit_guard_reviews_total", Help: "The requests that the guard has judged.",
		}, []string{"operation", "outcome", "dry_run"}),
		harmful: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "davit_guard_findings_total", Help: "The blocking findings on requests that were not dry runs.",
		}, []string{"crd", "code", "outcome"}),
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(o.reviews, o.harmful, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	o.metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	return o
}

var eventReasons = map[outcome]string{refused: "ChangeRefused", warned: "ChangeWouldBeRefused", consented: "ChangeAllowedByConsent"}

func (o *outputs) record(ctx context.Context, request admission.Request, crd *versions.CRD, v verdict) {
	dryRun := ptr.Deref(request.DryRun, false)
	o.reviews.WithLabelValues(string(request.Operation), string(v.outcome), strconv.FormatBool(dryRun)).Inc()
	if dryRun || len(v.harms) == 0 {
		return
	}
	for _, f := range v.harms {
		o.harmful.WithLabelValues(crd.Name, string(f.Code), string(v.outcome)).Inc()
	}
	first := v.harms[0]
	klog.FromContext(ctx).Info("Judged a harmful change", "crd", crd.Name, "outcome", v.outcome, "code", first.Code, "cause", cmp.Or(first.Discreet, first.Cause))
	// The events of a cluster-wide object are in the namespace default, whose readers may have no right to see the objects' names.
	o.events.Eventf(&corev1.ObjectReference{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: crd.Name, UID: crd.UID},
		corev1.EventTypeWarning, eventReasons[v.outcome], "%s by %s: %s: %s", request.Operation, request.UserInfo.Username, first.Code, cmp.Or(first.Discreet, first.Cause))
}
