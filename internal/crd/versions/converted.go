package versions

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// convertedAnnotation lists the forms out of which rules have taken a CRD's objects, since no schema shows that a value now means something else.
// A form is a version, or after a conversion within one, VERSION@CHECKSUM of its schema.
const convertedAnnotation = "davit.dev/converted-from"

// FormOf names the storage version with the schema that it has.
func FormOf(crd *CRD) string {
	text, _ := json.Marshal(Find(crd, Storage(crd)).Schema) // It was decoded from JSON.
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%s@%x", Storage(crd), sum[:6])
}

// WithConverted returns a CRD that says that its objects have left some forms for that of next.
func WithConverted(crd, next *CRD, forms ...string) *CRD {
	forms = slices.DeleteFunc(append(strings.Fields(crd.Annotations[convertedAnnotation]), forms...), func(form string) bool {
		return form == Storage(next) || form == FormOf(next)
	})
	slices.Sort(forms)
	out := crd.DeepCopy()
	if delete(out.Annotations, convertedAnnotation); len(forms) > 0 {
		metav1.SetMetaDataAnnotation(&out.ObjectMeta, convertedAnnotation, strings.Join(slices.Compact(forms), " "))
	}
	return out
}

// ConvertedFrom returns the forms that a CRD's objects have left. It leaves out one that the CRD has gone back to all the same.
func ConvertedFrom(crd *CRD) []string {
	return slices.DeleteFunc(strings.Fields(crd.Annotations[convertedAnnotation]), func(form string) bool { return form == Storage(crd) || form == FormOf(crd) })
}
