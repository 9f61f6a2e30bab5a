package catalogsource

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

const (
	templateAnnotation = "olm.catalogImageTemplate"
	templatesResolved  = "TemplatesHaveResolved"
	resolvedImage      = "ResolvedImage"
)

// fillTemplate puts the cluster's version in an image template. It reports whether no placeholder is left.
func fillTemplate(template string, kube *version.Version) (image string, whole bool) {
	image = strings.NewReplacer(
		"{kube_major_version}", fmt.Sprint(kube.Major()),
		"{kube_minor_version}", fmt.Sprint(kube.Minor()),
		"{kube_patch_version}", fmt.Sprint(kube.Patch()),
	).Replace(template)
	return image, !strings.ContainsAny(image, "{}")
}

// setTemplateConditions removes them if image is empty, as it is when there is no template.
func setTemplateConditions(conditions *[]metav1.Condition, image string, whole bool) {
	if image == "" {
		meta.RemoveStatusCondition(conditions, templatesResolved)
		meta.RemoveStatusCondition(conditions, resolvedImage)
		return
	}
	status, reason, message := metav1.ConditionTrue, "AllTemplatesResolved", "The image template is filled in."
	if !whole {
		status, reason = metav1.ConditionFalse, "UnableToResolve"
		message = "The image template may contain only {kube_major_version}, {kube_minor_version} and {kube_patch_version}."
	}
	meta.SetStatusCondition(conditions, metav1.Condition{Type: templatesResolved, Status: status, Reason: reason, Message: message})
	meta.SetStatusCondition(conditions, metav1.Condition{Type: resolvedImage, Status: status, Reason: reason, Message: image})
}
