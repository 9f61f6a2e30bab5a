package guardserver

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/consent"
	"github.com/davit-k8s/davit/internal/crd/removal"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/guard"
)

// mostShown bounds the findings in a refusal, and the warnings.
const mostShown = 5

// outcome is what became of a request. It is a label of the metrics.
type outcome string

const (
	allowed   outcome = "allowed"
	consented outcome = "consented"
	warned    outcome = "warned"
	refused   outcome = "refused"
)

// verdict is the answer to one request.
type verdict struct {
	outcome outcome
	// harms is the blocking findings that decided the outcome.
	harms    finding.List
	message  string
	warnings []string
}

// refusals returns the findings that block and have no consent.
func refusals(found finding.List, given consent.Consent) finding.List {
	return slices.DeleteFunc(found.Blocking(), func(f finding.Finding) bool {
		// Whoever gives up all the objects need not read them.
		deleted := f.Code == check.ObjectsUnreadable && found.Has(removal.CRDHasObjects) && slices.Contains(given.Codes, removal.CRDHasObjects)
		return deleted || slices.Contains(given.Codes, f.Code) && slices.Contains(guard.Codes(), f.Code)
	})
}

func decide(crd string, found finding.List, given consent.Consent, mode guard.Mode) verdict {
	v := verdict{outcome: allowed, harms: variedFirst(refusals(found, given))}
	notes := slices.DeleteFunc(slices.Clone(found), finding.Finding.Blocks)
	switch {
	case len(v.harms) > 0 && mode == guard.Enforce:
		v.outcome, v.message = refused, strings.Join(lines(crd, "", v.harms), "\n")+wayForward(crd, found.Blocking(), v.harms)
		return v
	case len(v.harms) > 0:
		v.outcome, v.warnings = warned, lines(crd, "would be refused: ", v.harms)
	case len(notes) < len(found):
		v.outcome, v.harms = consented, variedFirst(found.Blocking())
		v.warnings = lines(crd, "allowed by consent: ", v.harms)
	}
	v.warnings = append(v.warnings, lines(crd, "", variedFirst(notes))...)
	return v
}

// variedFirst puts the first finding of each code before the rest, so that many of one code cannot push another out of the few that are shown.
func variedFirst(found finding.List) (first finding.List) {
	var rest finding.List
	for _, f := range found {
		if first.Has(f.Code) {
			rest = append(rest, f)
		} else {
			first = append(first, f)
		}
	}
	return append(first, rest...)
}

// lines words findings without their CRD's kind, and with no value that is stored.
func lines(crd, lead string, found finding.List) []string {
	var all []string
	for i, f := range found[:min(len(found), mostShown)] {
		// These two quote the server, which may quote an object.
		if f.Code == check.ObjectsUnreadable || f.Code == check.DefaultFlips {
			f.Cause = cmp.Or(f.Discreet, f.Cause)
		}
		if lead != "" || i+1 < min(len(found), mostShown) && found[i+1].Fix == f.Fix {
			f.Fix = ""
		}
		if f.Object = ""; lead != "" || !f.Blocks() {
			// A warning does not say which object it is about.
			f.Object = crd
		}
		all = append(all, lead+f.String())
	}
	if more := len(found) - mostShown; more > 0 {
		all = append(all, fmt.Sprintf("%sand %d more on %s", lead, more, crd))
	}
	return all
}

// wayForward names every code that blocks, since a new consent replaces the last.
func wayForward(crd string, blocking, unconsented finding.List) string {
	if slices.ContainsFunc(unconsented, func(f finding.Finding) bool { return !slices.Contains(guard.Codes(), f.Code) }) {
		return ""
	}
	codes := slices.DeleteFunc(guard.Codes(), func(code finding.Code) bool { return !blocking.Has(code) })
	if blocking.Has(check.ObjectsUnreadable) {
		return "\nTo go ahead with no copy of the objects, within an hour: " + guard.Allowing(crd, codes...).String()
	}
	return "\nTo go ahead all the same, within an hour: " + guard.Allowing(crd, codes...).String()
}

func (v verdict) response() admission.Response {
	if v.outcome == refused {
		return admission.Denied(v.message)
	}
	return admission.Allowed("").WithWarnings(v.warnings...)
}
