package bundle

import (
	"cmp"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"github.com/davit-k8s/davit/internal/remedy"
)

// AllNamespaces asks for every namespace, as the only entry of Options.Watch.
const AllNamespaces = "*"

// Supports reports whether the bundle declares an install mode.
func (m *Metadata) Supports(mode v1alpha1.InstallModeType) bool {
	return slices.Contains(m.CSV.Spec.InstallModes, v1alpha1.InstallMode{Type: mode, Supported: true})
}

func (r *renderer) chooseWatch() {
	switch wanted := r.options.Watch; {
	case slices.Contains(wanted, AllNamespaces):
	case len(wanted) > 0:
		r.watch = slices.Compact(slices.Sorted(slices.Values(wanted)))
	case !r.bundle.Supports(v1alpha1.InstallModeTypeAllNamespaces):
		r.watch = []string{r.id.Namespace}
	}
	for _, mode := range modesNeeded(r.id.Namespace, r.watch) {
		if !r.bundle.Supports(mode) {
			r.refuseWatch(mode)
			return
		}
	}
}

func modesNeeded(own string, watch []string) []v1alpha1.InstallModeType {
	switch watchesOwn := slices.Contains(watch, own); {
	case len(watch) == 0:
		return []v1alpha1.InstallModeType{v1alpha1.InstallModeTypeAllNamespaces}
	case len(watch) == 1 && watchesOwn:
		return []v1alpha1.InstallModeType{v1alpha1.InstallModeTypeOwnNamespace}
	case len(watch) == 1:
		return []v1alpha1.InstallModeType{v1alpha1.InstallModeTypeSingleNamespace}
	case watchesOwn:
		return []v1alpha1.InstallModeType{v1alpha1.InstallModeTypeMultiNamespace, v1alpha1.InstallModeTypeOwnNamespace}
	}
	return []v1alpha1.InstallModeType{v1alpha1.InstallModeTypeMultiNamespace}
}

func (r *renderer) refuseWatch(lacking v1alpha1.InstallModeType) {
	var supported []string
	var choices []remedy.Remedy
	for _, scope := range []struct {
		mode   v1alpha1.InstallModeType
		choice remedy.Remedy
	}{
		{v1alpha1.InstallModeTypeAllNamespaces, remedy.Say("%s for all namespaces", remedy.Watch.Is(AllNamespaces))},
		{v1alpha1.InstallModeTypeOwnNamespace, remedy.Say("%s for its own", remedy.Watch.Is(r.id.Namespace))},
		{v1alpha1.InstallModeTypeSingleNamespace, remedy.Say("%s for one other", remedy.Watch.Is("NS"))},
		{v1alpha1.InstallModeTypeMultiNamespace, remedy.Say("%s for several", remedy.Watch.Is("NS,NS"))},
	} {
		if r.bundle.Supports(scope.mode) {
			supported, choices = append(supported, string(scope.mode)), append(choices, scope.choice)
		}
	}
	if len(supported) == 0 {
		r.invalid("it supports no install mode")
		return
	}
	r.report(WatchUnsupported.On(r.bundle.Name, "to watch %s from namespace %s needs the install mode %s, and the bundle supports only %s",
		cmp.Or(strings.Join(r.watch, ", "), "all namespaces"), r.id.Namespace, lacking, strings.Join(supported, ", ")).
		WithFix("Use %s.", remedy.Join(choices, ", or ")))
}
