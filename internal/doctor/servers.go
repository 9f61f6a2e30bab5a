package doctor

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
)

func (e *exam) checkWebhooks() {
	for _, c := range e.webhooks {
		dead := where(c.Webhooks, func(w webhook) bool { return e.backends[w.ClientConfig.Service].down() })
		if len(dead) == 0 || e.guardIsDown(c.ref) {
			continue
		}
		strict := where(dead, func(w webhook) bool { return w.FailurePolicy != admissionv1.Ignore })
		worst, effect, severity := dead[0], "passes unchecked", finding.Warning
		if len(strict) > 0 {
			worst, effect, severity = strict[0], "is refused", finding.Blocking
		}
		b := e.backends[worst.ClientConfig.Service]
		f := e.report(WebhookUnavailable, c.ref, c.api(), "%s, so every request that webhook %s matches %s", b.why(), worst.Name, effect).
			fix("Bring its server back.").afterBackend(b)
		f.Severity = severity
		abandoned := len(dead) == len(c.Webhooks) && !slices.ContainsFunc(dead, func(w webhook) bool { return !e.backends[w.ClientConfig.Service].missing })
		if abandoned && e.installOf(c.ref) == nil {
			f.fix("Install its server again.").advise("Deleting it", "If that was removed for good, delete this too; what it enforced is then not enforced.", remove(c.ref))
		}
	}
}

func (e *exam) checkAPIServices() {
	for _, s := range e.apiServices {
		b, available := e.backends[s.Spec.Service], meta.FindStatusCondition(s.Status.Conditions, "Available")
		var why string
		switch {
		case b.down():
			why = b.why()
		case available != nil && available.Status == metav1.ConditionFalse:
			why = explained(available.Reason, available.Message)
		default:
			continue
		}
		api, effect := s.api(), "Discovery fails for its group, and no namespace can finish being deleted"
		if s.Name == olm.PackagesAPIService {
			api, effect = V0, "This is OLM's package server: PackageManifests cannot be listed, and no namespace can finish being deleted"
		}
		f := e.report(APIServiceUnavailable, s.ref, api, "%s. %s", why, effect).
			fix("Bring its server back, and check that the API server can reach it.").look(kubectl("describe", s.ref)).afterBackend(b)
		if b.missing && e.installOf(s.ref) == nil {
			f.fix("Install its server again.").advise("Deleting it", "If that was removed for good, delete this too.", remove(s.ref))
		}
	}
}

// afterMentioned makes f a symptom of the faults of any webhook or CRD that a message names.
func (e *exam) afterMentioned(f *Finding, message string) {
	for _, c := range e.webhooks {
		if slices.ContainsFunc(c.Webhooks, func(w webhook) bool { return strings.Contains(message, `webhook "`+w.Name+`"`) }) {
			f.after(c.ref, WebhookUnavailable, CertificateExpiring)
		}
	}
	for _, c := range e.crds {
		byKind := strings.Contains(message, c.Spec.Group+"/") && strings.Contains(message, "Kind="+c.Spec.Names.Kind)
		if byKind || strings.Contains(message, c.Name) {
			f.after(c.ref, migrate.ConversionFailing, migrate.CRDTerminating, CRDClaimedTwice)
			if strings.Contains(message, "stored") || strings.Contains(message, "data loss") {
				f.after(c.ref, OldStoredVersions)
			}
		}
	}
}
