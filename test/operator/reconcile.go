package main

import (
	"context"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

type reconciler struct {
	client  client.Client
	release string
	blank   func() greeting
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	g := r.blank()
	if err := r.client.Get(ctx, req.NamespacedName, g); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	card := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: req.Namespace, Name: req.Name}}
	_, err := ctrl.CreateOrUpdate(ctx, r.client, card, func() error {
		card.Data = map[string]string{"greeting": g.words()}
		return ctrl.SetControllerReference(g, card, r.client.Scheme())
	})
	done := greetingStatus{ObservedGeneration: g.GetGeneration(), ReconciledBy: r.release}
	if err != nil || *g.status() == done {
		return ctrl.Result{}, err
	}
	*g.status() = done
	return ctrl.Result{}, r.client.Status().Update(ctx, g)
}

// validator enforces a rule that the CRD's schema does not, so a refusal proves that it was asked.
type validator struct{ scheme *runtime.Scheme }

func (v validator) Handle(_ context.Context, req admission.Request) admission.Response {
	obj, _, err := serializer.NewCodecFactory(v.scheme).UniversalDeserializer().Decode(req.Object.Raw, nil, nil)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if g, ok := obj.(greeting); ok && strings.HasSuffix(g.words(), "!!!") {
		return admission.Denied("a greeting must not shout")
	}
	return admission.Allowed("")
}
