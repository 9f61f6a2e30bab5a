package chart

import (
	"fmt"
	"strings"
	"time"

	"github.com/Masterminds/sprig/v3"
	"golang.org/x/crypto/bcrypt"

	"github.com/davit-k8s/davit/internal/release/generated"
)

// fits reports whether an earlier result of a function is right for a call's arguments, of which fresh is a result.
// With loose set, an argument that was itself generated has been lost, so a mismatch with it is ignored.
func fits(c *call, earlier, fresh string, loose bool) bool {
	parts := partsOf(earlier)
	text := func(i int) string { return fmt.Sprint(c.args[i]) }
	switch c.function {
	case "bcrypt":
		return loose || bcrypt.CompareHashAndPassword([]byte(parts[""]), []byte(text(0))) == nil
	case "htpasswd":
		hash, ok := strings.CutPrefix(parts[""], text(0)+":")
		return ok && (loose || bcrypt.CompareHashAndPassword([]byte(hash), []byte(text(1))) == nil)
	case "encryptAES":
		return loose || decrypts(text(0), parts[""], text(1))
	}
	certificate := generated.ParseCertificate(parts["Cert"])
	if parts["Cert"] == "" {
		return true
	}
	if certificate == nil || !generated.SameNames(certificate, generated.ParseCertificate(partsOf(fresh)["Cert"])) {
		return false
	}
	if key := len(c.args) - 1; !loose && strings.HasSuffix(c.function, "WithKey") && parts["Key"] != "" && parts["Key"] != text(key) {
		return false
	}
	authority := generated.ParseCertificate(authorityOf(c)["Cert"])
	return loose || authority == nil || certificate.CheckSignatureFrom(authority) == nil
}

func decrypts(password, encrypted, plain string) (ok bool) {
	// Sprig's panics on a text that it did not make.
	defer func() { ok = recover() == nil && ok }()
	decrypted, err := sprig.TxtFuncMap()["decryptAES"].(func(string, string) (string, error))(password, encrypted)
	return err == nil && decrypted == plain
}

// authorityOf returns the parts of the CA that signs a call's certificate, if there is one.
func authorityOf(c *call) map[string]string {
	const position = 4
	if !strings.HasPrefix(c.function, "genSignedCert") {
		return nil
	}
	return partsOf(toJSON(c.args[position]))
}

// sameLifetime is true of any two results but certificates that were made for different numbers of days.
func sameLifetime(earlier, fresh string) bool {
	a, b := generated.ParseCertificate(partsOf(earlier)["Cert"]), generated.ParseCertificate(partsOf(fresh)["Cert"])
	return a == nil || b == nil || (a.NotAfter.Sub(a.NotBefore)-b.NotAfter.Sub(b.NotBefore)).Abs() < 12*time.Hour
}

// dueForRenewal reports whether a result is the chart's own certificate, like fresh, and in the last third of its life.
func dueForRenewal(earlier, fresh string, now time.Time) bool {
	certificate := generated.ParseCertificate(partsOf(earlier)["Cert"])
	return generated.SameNames(certificate, generated.ParseCertificate(partsOf(fresh)["Cert"])) &&
		certificate.NotAfter.Sub(now) < certificate.NotAfter.Sub(certificate.NotBefore)/3
}
