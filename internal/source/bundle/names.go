package bundle

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/release"
)

// Every generated name is chosen here. None depends on the bundle's version or
// on an object's content, so an upgrade changes objects and replaces none.

// ownName makes a name that no other install uses, for an object outside the
// install's namespace or of no namespace.
func (r *renderer) ownName(base string) string {
	return withHash(base, r.id.String()+"/"+base)
}

// roleName names the role that has a service account's rules, and its binding.
func (r *renderer) roleName(account string) string {
	base := account
	if !strings.HasPrefix(account, r.id.Name) {
		base = r.id.Name + "-" + account
	}
	return withHash(base, r.id.String()+"/account/"+account)
}

// userRolePrefix is the same for all installs of the package, which share the roles.
func userRolePrefix(pkg string) string { return "davit:" + pkg + ":" }

// IsUserRole reports whether an object is one of the aggregated roles that davit adds to a package.
func IsUserRole(pkg string, ref release.Ref) bool {
	return ref.Kind == "ClusterRole" && strings.HasPrefix(ref.Name, userRolePrefix(pkg))
}

// serviceName is OLM's, on which some operators rely.
func serviceName(deployment string) string {
	name := strings.ReplaceAll(deployment, ".", "-") + "-service"
	if len(name) > validation.DNS1035LabelMaxLength {
		return withHash(name, name)
	}
	return name
}

func certificateName(service string) string { return service + "-cert" }

// withHash cuts base so that it fits a label with a short hash of key after it.
func withHash(base, key string) string {
	sum := sha256.Sum256([]byte(key))
	suffix := "-" + hex.EncodeToString(sum[:4])
	base = base[:min(len(base), validation.DNS1123LabelMaxLength-len(suffix))]
	return strings.TrimRight(base, ".-") + suffix
}
