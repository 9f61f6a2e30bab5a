package stack

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/values"
	"github.com/davit-k8s/davit/internal/suggest"
)

// The keys of a stack's values that are not a component's own.
const (
	globalKey   = "global"
	platformKey = "platform"
	enabledKey  = "enabled"
)

// defaultProfile may be asked for even if the stack has none, which is how a profile is dropped.
const defaultProfile = "default"

var platforms = []string{"eks", "gke", "k0s", "k3s", "openshift", "rke2"}

func detectPlatform(cluster *release.Cluster) string {
	if cluster == nil {
		return ""
	}
	if cluster.Serves(schema.GroupVersionKind{Group: "config.openshift.io", Version: "v1", Kind: "ClusterVersion"}) {
		return "openshift"
	}
	for _, name := range platforms {
		if strings.Contains(cluster.Version, "-"+name) || strings.Contains(cluster.Version, "+"+name) {
			return name
		}
	}
	return ""
}

// Values is a stack's layers, merged. Each component's are under its name.
type Values struct{ *values.Tree }

// Layer merges the stack's own values, the profile's, those for the cluster's
// platform and the user's. With no profile named, one called default applies.
func (s *Stack) Layer(profile string, cluster *release.Cluster, user *values.Tree) (Values, error) {
	if _, known := s.Spec.Profiles[profile]; !known && profile != "" && profile != defaultProfile {
		return Values{}, fmt.Errorf("stack %s has no profile %q; it has %q", s.Metadata.Name, profile, slices.Sorted(maps.Keys(s.Spec.Profiles)))
	}
	if err := s.checkKeys(user); err != nil {
		return Values{}, err
	}
	platform := detectPlatform(cluster)
	if given, ok := user.Get(values.Keys(platformKey)); ok {
		if platform = fmt.Sprint(given); platform != "none" && !slices.Contains(platforms, platform) {
			return Values{}, fmt.Errorf("platform is none, or one of %s", strings.Join(platforms, ", "))
		}
	}
	tree, err := s.own()
	if err != nil {
		return Values{}, err
	}
	tree.Add(s.overlay("profile", cmp.Or(profile, defaultProfile)))
	tree.Add(s.overlay("platform", platform))
	return Values{tree}, tree.Overlay(nil, user)
}

func (s *Stack) own() (*values.Tree, error) {
	file, tree := values.LayerOf("stack", s.document), values.New()
	if len(s.Spec.Global) > 0 {
		if err := tree.Overlay(values.Keys(globalKey), values.New(file.Under(values.Keys("spec", globalKey)))); err != nil {
			return nil, err
		}
	}
	for _, c := range s.order {
		entry := file.Under(values.Keys("spec", "components").Join(values.Step{Kind: values.Index, Index: c.index}))
		own := values.New(entry.Under(values.Keys("values")))
		if c.Enabled != nil {
			entry.Values = map[string]any{enabledKey: *c.Enabled}
			own.Add(entry)
		}
		if err := tree.Overlay(values.Keys(c.Name), own); err != nil {
			return nil, err
		}
	}
	return tree, nil
}

// overlay returns a profile or a platform. It is empty if there is none.
func (s *Stack) overlay(sort, name string) values.Layer {
	return values.LayerOf(sort+" "+name, s.document).Under(values.Keys("spec", sort+"s", name, "values"))
}

// checkKeys refuses values that no component would get.
func (s *Stack) checkKeys(tree *values.Tree) error {
	all := tree.Map()
	for _, key := range slices.Sorted(maps.Keys(all)) {
		fields, isMap := all[key].(map[string]any)
		_, isSwitch := fields[enabledKey].(bool)
		var problem string
		switch {
		case key == platformKey, all[key] == nil && !slices.Contains(s.names(), key):
		case key != globalKey && !slices.Contains(s.names(), key):
			problem = fmt.Sprintf("the stack has no component %q\nValues go under a component's name; the nearest is %q. To drop those of one that has gone, set %[1]s to null", key, suggest.Closest(key, s.names()))
		case !isMap:
			problem = fmt.Sprintf("%s must be a map of values\nTo switch the component off, set %[1]s.enabled to false", key)
		case !isSwitch && fields[enabledKey] != nil:
			problem = fmt.Sprintf("%s.enabled is true, false or null", key)
		}
		if problem != "" {
			first, _ := tree.Explain(values.Keys(key))
			return fmt.Errorf("%s: %s", first[0].Origin, problem)
		}
	}
	return nil
}

// Enabled reports whether a component is on. It is, unless the last word is false.
func (v Values) Enabled(c *Component) bool {
	enabled, _ := v.Get(values.Keys(c.Name, enabledKey))
	return enabled != false
}

// Of returns a component's values. The switch is not among them, unless the
// component's own values show that its chart has such a key.
func (v Values) Of(c *Component) *values.Tree {
	own := v.Under(values.Keys(c.Name))
	if _, passed := c.Values[enabledKey]; !passed {
		own.Delete(enabledKey)
	}
	return own
}

// Global returns the values that each chart gets under global.
func (v Values) Global() *values.Tree { return v.Under(values.Keys(globalKey)) }
