package generated

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/release"
)

// ParseCertificate returns the first certificate in a text, or nil.
func ParseCertificate(text string) *x509.Certificate {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil
	}
	certificate, _ := x509.ParseCertificate(block.Bytes) // Nil stands for none.
	return certificate
}

// SameNames reports whether two certificates, which may be nil, are for the same names and from the same issuer's.
func SameNames(a, b *x509.Certificate) bool {
	return a != nil && b != nil && a.Subject.CommonName == b.Subject.CommonName && a.Issuer.CommonName == b.Issuer.CommonName &&
		slices.Equal(a.DNSNames, b.DNSNames) && fmt.Sprint(a.IPAddresses) == fmt.Sprint(b.IPAddresses)
}

// certificatesForOtherNames returns the indexes of the earlier generated values that a rollback brings back as they were: the
// certificates for other names than their places have now, and all certificates if one of those has had another CA since.
func (r restoration) certificatesForOtherNames() map[int]bool {
	returning, otherCA := map[int]bool{}, false
	for i, gen := range r.values {
		for _, place := range gen.Places {
			was := ParseCertificate(string(place.Text))
			if was == nil {
				continue
			}
			field, _ := r.applied.field(place)
			if now := ParseCertificate(field.Text); now != nil && strings.Count(field.Text, "BEGIN CERTIFICATE") == 1 && !SameNames(was, now) {
				returning[i], otherCA = true, otherCA || !slices.Equal(was.AuthorityKeyId, now.AuthorityKeyId) || was.IsCA
			}
		}
	}
	for i, gen := range r.values {
		returning[i] = returning[i] || otherCA && isCertificate(gen)
	}
	return returning
}

func isCertificate(gen release.GeneratedValue) bool {
	return strings.HasPrefix(gen.Function, "gen") && gen.Function != "genPrivateKey"
}
