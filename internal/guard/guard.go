// Package guard is the Release that puts davit's judge of CRDs in the API server's path, and how to tell whether it works.
package guard

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/consent"
	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/removal"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

const (
	// Name is that of the guard's namespace, and of its Service, Deployment, account and roles.
	Name = "davit-guard"
	// Configuration is the name of its webhook configuration, or of its policy.
	Configuration = "crds" + consent.Suffix

	modeAnnotation   = "guard.davit.dev/mode"
	exemptAnnotation = "guard.davit.dev/exempt"
)

// ID names the install. A cluster has one.
func ID() release.ID { return release.ID{Namespace: Name, Name: "guard"} }

// Secret contains the serving certificate.
func Secret() release.Ref { return release.Ref{Kind: "Secret", Namespace: Name, Name: Name + "-cert"} }

// Mode is what the guard does about harm.
type Mode string

const (
	// Enforce refuses it.
	Enforce Mode = "enforce"
	// Warn lets it through, and says so.
	Warn Mode = "warn"
)

// ModeOf returns the mode that the annotations of the configuration or the policy give.
func ModeOf(annotations map[string]string) Mode {
	if Mode(annotations[modeAnnotation]) == Warn {
		return Warn
	}
	return Enforce
}

// Options is how the guard is installed. Exactly one of Image, URL and PolicyOnly is set.
type Options struct {
	// Image is what its pods run. Architecture, if it is set, keeps them to such nodes.
	Image, Version, Architecture string
	// URL is where the API server finds a guard that runs outside the cluster.
	URL string
	// PolicyOnly has the API server itself refuse deletions, with no server to ask.
	PolicyOnly bool

	Mode Mode
	// Exempt is the API groups that it leaves alone.
	Exempt []string
}

// Check returns what is wrong with the options that a user types.
func (o Options) Check() error {
	if o.Mode != Enforce && o.Mode != Warn {
		return fmt.Errorf("the guard's mode is %s or %s, not %q", Enforce, Warn, o.Mode)
	}
	for _, group := range o.Exempt {
		if len(validation.IsDNS1123Subdomain(group)) > 0 || !strings.Contains(group, ".") {
			return fmt.Errorf("%q is not the API group of a CRD\nGive the whole group, such as cert-manager.io, with no version and no wildcard.", group)
		}
	}
	if at, err := url.Parse(o.URL); o.URL != "" && (err != nil || at.Hostname() == "" || strings.TrimSuffix(o.URL, "/") != "https://"+at.Host) {
		return fmt.Errorf("%q is not an address for the guard\nWrite it as https://HOST:PORT.", o.URL)
	}
	return nil
}

// Codes returns the findings for which the guard refuses a change, and to which a user can consent.
func Codes() []finding.Code {
	return []finding.Code{removal.CRDHasObjects, check.ValueDropped, check.FieldNotCarried, check.ObjectInvalid, check.ObjectsUnreadable, check.DefaultFlips, migrate.WebhookStillNeeded, convert.Unfinished, convert.NotUndone, convert.OldFormWritten}
}

// NeedsBackup reports whether consent to some codes must save the objects first. Any does, since it lets every
// update through while the guard is down. But objects that cannot be read cannot be saved.
func NeedsBackup(codes []finding.Code) bool { return !slices.Contains(codes, check.ObjectsUnreadable) }

// Allowing returns the command that consents to some codes.
func Allowing(crd string, codes ...finding.Code) remedy.Command {
	command := remedy.Davit("guard", "allow", crd)
	for _, code := range codes {
		command = command.With(code.Allow(""))
	}
	if NeedsBackup(codes) {
		command = command.With(remedy.Backup.Is("FILE"))
	}
	return command
}
