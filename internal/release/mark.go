package release

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	packageAnnotation = "davit.dev/package"
	ownersAnnotation  = "davit.dev/installs"
	leftByAnnotation  = "davit.dev/left-by"
	hashAnnotation    = "davit.dev/hash"
	ownerLabelPrefix  = "install.davit.dev/"
)

// Mark is what davit writes on an object. Marks, not records, decide ownership.
type Mark struct {
	Package string
	// Owners is the installs that have the object. Package is that of the first.
	Owners []ID
	// LeftBy is the install that left the object behind, if no owner remains.
	LeftBy string
	// Hash identifies the manifest that was last applied.
	Hash string
}

// Key is a short, stable stand-in for an ID in names and labels.
func (id ID) Key() string {
	sum := sha256.Sum256([]byte(id.String()))
	return hex.EncodeToString(sum[:8])
}

// Label is the key of the label by which an install's objects can be listed.
func (id ID) Label() string { return ownerLabelPrefix + id.Key() }

// MarkOf reads an object's mark. An owner counts only if both the annotation
// and its label are there, because controllers copy one or the other to the
// objects that they make.
func MarkOf(object metav1.Object) Mark {
	annotations, labels := object.GetAnnotations(), object.GetLabels()
	mark := Mark{
		Package: annotations[packageAnnotation],
		LeftBy:  annotations[leftByAnnotation],
		Hash:    annotations[hashAnnotation],
	}
	for owner := range strings.SplitSeq(annotations[ownersAnnotation], ",") {
		namespace, name, _ := strings.Cut(owner, "/")
		id := ID{Namespace: namespace, Name: name}
		if _, labelled := labels[id.Label()]; labelled {
			mark.Owners = append(mark.Owners, id)
		}
	}
	return mark
}

// IsMarkField reports whether a field's path is that of a part of a mark.
func IsMarkField(path string) bool {
	return strings.HasPrefix(path, "metadata.annotations.davit.dev/") || strings.HasPrefix(path, "metadata.labels."+ownerLabelPrefix)
}

// OwnedBy reports whether an install has the object.
func (m Mark) OwnedBy(id ID) bool { return slices.Contains(m.Owners, id) }

// Others returns the owners apart from one.
func (m Mark) Others(id ID) []ID {
	return slices.DeleteFunc(slices.Clone(m.Owners), func(owner ID) bool { return owner == id })
}

// Stamp replaces an object's mark with m. The zero Mark removes it.
func (m Mark) Stamp(object metav1.Object) {
	labels := map[string]string{}
	maps.Copy(labels, object.GetLabels())
	maps.DeleteFunc(labels, func(key, _ string) bool { return strings.HasPrefix(key, ownerLabelPrefix) })
	owners := make([]string, len(m.Owners))
	for i, id := range m.Owners {
		owners[i] = id.String()
		labels[id.Label()] = ""
	}
	slices.Sort(owners)

	annotations := map[string]string{}
	maps.Copy(annotations, object.GetAnnotations())
	for key, value := range map[string]string{
		packageAnnotation: m.Package,
		ownersAnnotation:  strings.Join(owners, ","),
		leftByAnnotation:  m.LeftBy,
		hashAnnotation:    m.Hash,
	} {
		delete(annotations, key)
		if value != "" {
			annotations[key] = value
		}
	}
	object.SetLabels(nilIfEmpty(labels))
	object.SetAnnotations(nilIfEmpty(annotations))
}

func nilIfEmpty(m map[string]string) map[string]string {
	if len(m) == 0 {
		return nil
	}
	return m
}

// MadeByOLM reports whether an object has the labels or the owner that upstream OLM gives its own.
func MadeByOLM(object metav1.Object) bool {
	labels := object.GetLabels()
	return labels["olm.managed"] != "" || labels["olm.owner"] != "" || labels["olm.operatorframework.io/owner-name"] != "" ||
		slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.Kind == "ClusterServiceVersion" })
}
