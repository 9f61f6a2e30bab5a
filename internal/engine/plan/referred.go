package plan

import (
	"regexp"
	"strings"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

var subscripts = regexp.MustCompile(`\[[^\]]*\]`)

// userOf names an object that the install still wants and that cannot do without a Secret, a ConfigMap or an account,
// or returns "". A chart stops rendering its own Secret when it is told to use an existing one, even if that is the same.
func (d *Draft) userOf(ref release.Ref) string {
	if !generated.HoldsKeys(ref) && !ref.IsCore("ServiceAccount") {
		return ""
	}
	for o := range d.objects {
		if o.Namespace != ref.Namespace {
			continue
		}
		fields := generated.FieldsOf(o.Manifest)
		for path, field := range fields {
			words := strings.ToLower(subscripts.ReplaceAllString(path, ""))
			optional := fields[path[:strings.LastIndexByte(path, '.')+1]+"optional"].Text == "true"
			if field.Text == ref.Name && strings.Contains(words, strings.ToLower(ref.Kind)) && !strings.HasSuffix(words, "key") && !optional {
				return o.String()
			}
		}
	}
	return ""
}
