package doctor

import (
	"context"
	"crypto/x509"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/suggest"
)

// longestNotice is how early a certificate counts as expiring. A short-lived one
// does so only in the last tenth of its life, when its issuer should long have renewed it.
const longestNotice = 30 * 24 * time.Hour

// serving is a backend's certificate. Its key is never kept.
type serving struct {
	secret  release.Ref
	leaf    *x509.Certificate
	expired bool
	// ofOLM means that upstream OLM has issued it. certificate names cert-manager's Certificate, if that has.
	ofOLM       bool
	certificate string
}

func (r *reader) readServing(ctx context.Context, service release.Ref, secrets []string) *serving {
	for _, name := range secrets {
		secret, err := r.client.Typed.CoreV1().Secrets(service.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			if !apierrors.IsNotFound(err) {
				r.miss("serving certificates", err)
			}
			continue
		}
		chain, err := cert.ParseCertsPEM(secret.Data[corev1.TLSCertKey])
		if err != nil || chain[0].VerifyHostname(service.Name+"."+service.Namespace+".svc") != nil {
			continue
		}
		return &serving{
			secret: release.Ref{Kind: "Secret", Namespace: service.Namespace, Name: name}, leaf: chain[0], expired: r.taken.After(chain[0].NotAfter),
			ofOLM: secret.Annotations["olmcahash"] != "", certificate: secret.Annotations["cert-manager.io/certificate-name"],
		}
	}
	return nil
}

func (e *exam) expiring(c *x509.Certificate) bool {
	return c.NotAfter.Sub(e.taken) < min(longestNotice, c.NotAfter.Sub(c.NotBefore)/10)
}

func (e *exam) checkCertificates() {
	reported := map[release.Ref]bool{}
	for _, c := range e.callers() {
		var own *serving
		if b := e.backends[c.Service]; b != nil {
			own = b.serving
		}
		if own != nil && e.expiring(own.leaf) && !reported[own.secret] {
			reported[own.secret] = true
			e.renew(e.reportExpiry(own.secret, c.api(), "the certificate of Service "+c.Service.String(), own.leaf), own.secret, own)
		}
		// During a rotation the bundle contains the old CA too, so it lasts as long as its newest.
		authorities, err := cert.ParseCertsPEM(c.CABundle)
		if err != nil || reported[c.ref] {
			continue
		}
		newest := slices.MaxFunc(authorities, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
		if reported[c.ref] = e.expiring(newest); reported[c.ref] {
			f := e.reportExpiry(c.ref, c.api(), "the CA in its caBundle", newest)
			f.namespace = c.Service.Namespace
			if e.renew(f, c.ref, nil); own != nil {
				f.after(own.secret, CertificateExpiring)
			}
		}
	}
}

func (e *exam) reportExpiry(ref release.Ref, api API, what string, c *x509.Certificate) *Finding {
	when := c.NotAfter.UTC().Format(time.RFC3339)
	if e.taken.Before(c.NotAfter) {
		return e.report(CertificateExpiring, ref, api, "%s expires at %s", what, when)
	}
	f := e.report(CertificateExpiring, ref, api, "%s expired at %s, so the API server refuses to call it", what, when)
	f.Severity = finding.Blocking
	return f
}

// renew gives the fix for a Secret, or with no serving for a caBundle.
func (e *exam) renew(f *Finding, ref release.Ref, own *serving) {
	switch i := e.installOf(ref); {
	case i != nil && i.latest.Info.Manager != nil:
		e.afterControllers(f.fix("The controller renews it when it runs."), olm.Controller)
	case i != nil && i.latest.Info.Origin.Format == release.FormatBundle:
		f.fix("The next run on the install %s renews it.", i.Install).advise("Applying its record again", "Applying its record again is one.", i.reapply())
	case own != nil && own.certificate != "":
		f.fix("cert-manager should have renewed it. Check that it runs, then: cmctl renew %s -n %s", suggest.ShellWord(own.certificate), ref.Namespace)
	case own != nil && own.ofOLM && e.runs("olm-operator"):
		f.fix("OLM should have renewed it.").advise("Deleting the Secret", "Delete the Secret, and OLM makes a new one.", remove(ref))
	case own != nil && own.ofOLM:
		e.afterControllers(f.fix("Start OLM's controller, which renews it. Until then nothing would replace a deleted Secret."), "olm-operator")
	default:
		f.fix("Have its issuer renew it, and put the new CA in the caBundle.")
	}
}
