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

// rulesAnnotation has, as FROM/TO=DIGEST, the rules that last converted a CRD's objects between two versions.
const rulesAnnotation = "davit.dev/converted-by"

// RulesOf returns the digest of the rules that last converted a CRD's objects between two versions, or "".
func RulesOf(crd *CRD, from, to string) string {
	for entry := range strings.FieldsSeq(crd.Annotations[rulesAnnotation]) {
		if digest, found := strings.CutPrefix(entry, from+"/"+to+"="); found {
			return digest
		}
	}
	return ""
}

// WithRules returns a CRD for which RulesOf gives a digest, from some versions to the one that it stores.
func WithRules(crd *CRD, digest string, from ...string) *CRD {
	entries := strings.Fields(crd.Annotations[rulesAnnotation])
	for _, name := range from {
		key := name + "/" + Storage(crd) + "="
		entries = append(slices.DeleteFunc(entries, func(entry string) bool { return strings.HasPrefix(entry, key) }), key+digest)
	}
	slices.Sort(entries)
	out := crd.DeepCopy()
	metav1.SetMetaDataAnnotation(&out.ObjectMeta, rulesAnnotation, strings.Join(entries, " "))
	return out
}
