package ready

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// PodInputMissing is the finding of Input.Check.
var PodInputMissing = finding.Define(finding.Definition{
	Code: "PodInputMissing", Severity: finding.Warning,
	Meaning: "From `status`. A workload's pods run, but a Secret, a ConfigMap or a key that they need in order to start is gone.",
})

// Input is a Secret or a ConfigMap, or one of its keys, without which a pod cannot start.
type Input struct {
	release.Ref
	Key string
}

// InputsOf returns what a workload's pod template requires.
func InputsOf(workload *unstructured.Unstructured) (inputs []Input) {
	var pod corev1.PodSpec
	spec, _, _ := unstructured.NestedMap(workload.Object, "spec", "template", "spec")
	if runtime.DefaultUnstructuredConverter.FromUnstructured(spec, &pod) != nil {
		return nil
	}
	add := func(kind, name string, optional *bool, keys ...corev1.KeyToPath) {
		if optional != nil && *optional {
			return
		}
		ref := release.Ref{Kind: kind, Namespace: workload.GetNamespace(), Name: name}
		inputs = append(inputs, Input{Ref: ref})
		for _, key := range keys {
			inputs = append(inputs, Input{Ref: ref, Key: key.Key})
		}
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		addVariables(container, add)
	}
	for _, volume := range pod.Volumes {
		addFiles(volume, add)
	}
	return inputs
}

type addInput func(kind, name string, optional *bool, keys ...corev1.KeyToPath)

func addVariables(container corev1.Container, add addInput) {
	for _, from := range container.EnvFrom {
		if s := from.SecretRef; s != nil {
			add("Secret", s.Name, s.Optional)
		} else if c := from.ConfigMapRef; c != nil {
			add("ConfigMap", c.Name, c.Optional)
		}
	}
	for _, variable := range container.Env {
		from := cmp.Or(variable.ValueFrom, &corev1.EnvVarSource{})
		if s := from.SecretKeyRef; s != nil {
			add("Secret", s.Name, s.Optional, corev1.KeyToPath{Key: s.Key})
		} else if c := from.ConfigMapKeyRef; c != nil {
			add("ConfigMap", c.Name, c.Optional, corev1.KeyToPath{Key: c.Key})
		}
	}
}

func addFiles(volume corev1.Volume, add addInput) {
	if s := volume.Secret; s != nil {
		add("Secret", s.SecretName, s.Optional, s.Items...)
	} else if c := volume.ConfigMap; c != nil {
		add("ConfigMap", c.Name, c.Optional, c.Items...)
	}
	for _, source := range cmp.Or(volume.Projected, &corev1.ProjectedVolumeSource{}).Sources {
		if s := source.Secret; s != nil {
			add("Secret", s.Name, s.Optional, s.Items...)
		} else if c := source.ConfigMap; c != nil {
			add("ConfigMap", c.Name, c.Optional, c.Items...)
		}
	}
}

// Check returns a finding if the input is not in its live object, which is nil if it does not exist.
func (in Input) Check(workload release.Ref, live *unstructured.Unstructured) finding.List {
	missing := in.Kind + " " + in.Name
	if live != nil {
		has := func(part string) bool {
			_, found, _ := unstructured.NestedFieldNoCopy(live.Object, part, in.Key)
			return found
		}
		if missing = "key " + in.Key + " of " + missing; in.Key == "" || has("data") || has("binaryData") {
			return nil
		}
	}
	return finding.List{PodInputMissing.On(workload.String(), "no new pod of it can start, because %s is missing", missing).WithFix("Put that back before a pod restarts.")}
}
