package fields

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// podDefaults is the fields of a pod template that the server fills in, and that count as the writer's if it did not apply.
var podDefaults = []string{
	"apiVersion", "defaultMode", "divisor", "dnsPolicy", "expirationSeconds", "failureThreshold", "hostPort", "imagePullPolicy", "periodSeconds", "protocol",
	"resources", "restartPolicy", "schedulerName", "scheme", "securityContext", "service", "serviceAccount", "successThreshold", "terminationGracePeriodSeconds",
	"terminationMessagePath", "terminationMessagePolicy", "timeoutSeconds", "type", "volumeMode",
}

// Unsourced returns the fields that an object keeps when it is taken over, although its manifest lacks them:
// those that anyone applied, and those that anyone gave to its pods.
func (o Owners) Unsourced(manifest *unstructured.Unstructured) []string {
	applied, written := o, o
	applied.Priors = append(slices.Clip(o.Priors), o.lastApplied())
	for _, entry := range o.entries {
		written.Predecessors = append(slices.Clip(written.Predecessors), entry.Manager)
		if entry.Operation == metav1.ManagedFieldsOperationApply {
			applied.Predecessors = append(slices.Clip(applied.Predecessors), entry.Manager)
		}
	}
	paths := applied.Merge(manifest, Policy{}).Removed
	for _, path := range written.Merge(manifest, Policy{}).Removed {
		if strings.Contains(path, ".template.spec.") && !slices.Contains(podDefaults, path[strings.LastIndexByte(path, '.')+1:]) {
			paths = append(paths, path)
		}
	}
	removed := slices.Concat(o.Merge(manifest, Policy{}).Removed, OwnersOf(o.live, o.manager, History{Priors: []*unstructured.Unstructured{ToolMarks(o.live)}}).Merge(manifest, Policy{}).Removed)
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool {
		return slices.Contains(removed, path) || strings.HasSuffix(path, corev1.LastAppliedConfigAnnotation)
	})
}

// lastApplied returns the manifest of `kubectl apply`, which may be empty.
func (o Owners) lastApplied() *unstructured.Unstructured {
	applied := &unstructured.Unstructured{}
	if applied.UnmarshalJSON([]byte(o.live.GetAnnotations()[corev1.LastAppliedConfigAnnotation])) != nil {
		return &unstructured.Unstructured{}
	}
	for key, value := range mapAt(applied.Object, "stringData") {
		_ = unstructured.SetNestedField(applied.Object, base64.StdEncoding.EncodeToString(fmt.Append(nil, value)), "data", key)
	}
	return applied
}
