package bundle

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/davit-k8s/davit/internal/manifest"
)

// Config changes an operator's pods. It is a Subscription's spec.config.
type Config v1alpha1.SubscriptionConfig

// MarshalJSON keeps an empty nodeSelector, which clears the bundle's own and
// which the API's type would leave out. Compare Configs by this text.
func (c Config) MarshalJSON() ([]byte, error) {
	plain := v1alpha1.SubscriptionConfig(c)
	if c.NodeSelector == nil || len(c.NodeSelector) > 0 {
		return json.Marshal(plain)
	}
	return json.Marshal(struct {
		v1alpha1.SubscriptionConfig
		NodeSelector struct{} `json:"nodeSelector"`
	}{SubscriptionConfig: plain})
}

// ConfigOf reads merged values as a Config, strictly. source names them in errors.
func ConfigOf(source string, values map[string]any) (Config, error) {
	var config Config
	err := manifest.FromValue(source, values, manifest.Strict).Decode(&config)
	return config, err
}

// configure applies the config to a Deployment and its containers, but not to
// its init containers.
func (r *renderer) configure(deployment *appsv1.Deployment) {
	config, pod := (*v1alpha1.SubscriptionConfig)(&r.options.Config).DeepCopy(), &deployment.Spec.Template.Spec
	for i := range pod.Containers {
		container := &pod.Containers[i]
		container.Env = mergeByKey(container.Env, config.Env, func(v corev1.EnvVar) string { return v.Name })
		container.EnvFrom = appendNew(container.EnvFrom, config.EnvFrom)
		container.VolumeMounts = mergeMounts(container.VolumeMounts, config.VolumeMounts)
		if config.Resources != nil {
			container.Resources = *config.Resources
		}
	}
	pod.Volumes = mergeByKey(pod.Volumes, config.Volumes, func(v corev1.Volume) string { return v.Name })
	pod.Tolerations = appendNew(pod.Tolerations, config.Tolerations)
	if config.NodeSelector != nil {
		pod.NodeSelector = config.NodeSelector
	}
	pod.Affinity = mergeAffinity(pod.Affinity, config.Affinity)

	deployment.Annotations = config.Annotations
	annotations := deployment.Spec.Template.Annotations
	for _, key := range slices.Sorted(maps.Keys(config.Annotations)) {
		switch existing, set := annotations[key]; {
		case !set:
			annotations[key] = config.Annotations[key]
		case existing != config.Annotations[key]:
			r.report(ConfigIgnored.On(r.bundle.Name, "annotation %q is not put on the pods of %s: the bundle sets it, and wins", key, deployment.Name))
		}
	}
	if config.Selector != nil {
		r.report(ConfigIgnored.On(r.bundle.Name, "selector has no effect: the configuration applies to every Deployment").WithFix("Remove it."))
	}
}

// mergeByKey replaces entries in place, and appends those that are new.
func mergeByKey[T any](entries, overrides []T, key func(T) string) []T {
	for _, override := range overrides {
		if i := slices.IndexFunc(entries, func(entry T) bool { return key(entry) == key(override) }); i >= 0 {
			entries[i] = override
		} else {
			entries = append(entries, override)
		}
	}
	return entries
}

// mergeMounts merges by name, but lets the config mount one volume at several paths.
func mergeMounts(mounts, overrides []corev1.VolumeMount) []corev1.VolumeMount {
	replaced := map[string]bool{}
	for _, override := range overrides {
		i := slices.IndexFunc(mounts, func(mount corev1.VolumeMount) bool { return mount.Name == override.Name })
		if i >= 0 && !replaced[override.Name] {
			mounts[i] = override
		} else {
			mounts = append(mounts, override)
		}
		replaced[override.Name] = true
	}
	return mounts
}

func appendNew[T any](entries, more []T) []T {
	for _, added := range more {
		if !slices.ContainsFunc(entries, func(entry T) bool { return equality.Semantic.DeepEqual(entry, added) }) {
			entries = append(entries, added)
		}
	}
	return entries
}

func mergeAffinity(own, override *corev1.Affinity) *corev1.Affinity {
	if override == nil {
		return own
	}
	if own == nil || *override == (corev1.Affinity{}) {
		own = &corev1.Affinity{}
	}
	merged := corev1.Affinity{
		NodeAffinity:    overridden(own.NodeAffinity, override.NodeAffinity),
		PodAffinity:     overridden(own.PodAffinity, override.PodAffinity),
		PodAntiAffinity: overridden(own.PodAntiAffinity, override.PodAntiAffinity),
	}
	if merged == (corev1.Affinity{}) {
		return nil
	}
	return &merged
}

// overridden keeps own if override is absent, and clears it if override is empty.
func overridden[T any](own, override *T) *T {
	switch {
	case override == nil:
		return own
	case equality.Semantic.DeepEqual(override, new(T)):
		return nil
	}
	return override
}
