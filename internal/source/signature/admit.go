package signature

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

// The ways in which an image fails a policy.
var (
	ImageUnsigned = finding.Define(finding.Definition{
		Code: "ImageUnsigned", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "The signature policy demands a signature on a catalog, bundle or chart image, and it has none.",
	})
	ImageNotTrusted = finding.Define(finding.Definition{
		Code: "ImageNotTrusted", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "No signature of an image is both valid and by a signer whom the policy names, or no rule of the policy covers the image.",
	})
)

// Admit returns a *finding.Refusal unless a signer of the image's rule has signed its digest.
func (p *Policy) Admit(asked name.Reference, digest string, signatures iter.Seq2[fetch.Signature, error]) error {
	image := asked.String()
	rule := p.ruleFor(asked.Context().Name())
	if rule == nil {
		return refuse(ImageNotTrusted.On(image, "no rule of the signature policy covers it").
			WithFix("Add a rule with the scope %s.", asked.Context().Name()))
	}
	if rule.AllowUnsigned {
		return nil
	}
	var unread error
	var reasons []string
	for signature, err := range signatures {
		if err != nil {
			unread = cmp.Or(unread, err)
			continue
		}
		why := rule.judge(signature, digest)
		if why == nil {
			return nil
		}
		reasons = append(reasons, why...)
	}
	switch slices.Sort(reasons); {
	case unread != nil:
		return fmt.Errorf("read its signatures: %w", unread)
	case reasons == nil:
		return refuse(ImageUnsigned.On(image, "it has no signature, and the policy demands one").
			WithFix("If you trust it, sign it: cosign sign --key KEY %s@%s", asked.Context().Name(), digest))
	}
	reasons = slices.Compact(reasons)
	return refuse(ImageNotTrusted.On(image, "none of its signatures meets the policy: %s", strings.Join(reasons[:min(len(reasons), 3)], "; ")).
		WithFix("Check the image's name, and the policy's rule for %s.", cmp.Or(rule.Scope, "all images")))
}

func refuse(f finding.Finding) error { return finding.List{f}.Err() }

// judge returns why a signature does not do, or nil if it does.
func (r *Rule) judge(signature fetch.Signature, digest string) (reasons []string) {
	c, err := claimOf(signature, digest)
	if err != nil {
		return []string{err.Error()}
	}
	for _, s := range r.signers {
		err := s.signed(c)
		if err == nil {
			return nil
		}
		reasons = append(reasons, strings.Join(strings.Fields(err.Error()), " "))
	}
	return reasons
}
