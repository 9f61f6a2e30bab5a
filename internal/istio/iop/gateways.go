package iop

import (
	"slices"

	"github.com/davit-k8s/davit/internal/source/values"
)

// gatewayList returns the list of gateways whose element a path picks, if it picks one.
func gatewayList(path values.Path) (values.Path, bool) {
	for _, section := range []string{"ingressGateways", "egressGateways"} {
		list := values.Keys("components", section)
		if rest, ok := path.CutPrefix(list); ok && len(rest) > 0 && rest[0].Kind != values.Key {
			return list, true
		}
	}
	return nil, false
}

// editsProfileGateway reports whether a flag picks a gateway from a list that the user's own input does not have.
func (r *Request) editsProfileGateway(a values.Assignment) bool {
	list, picks := gatewayList(a.Path)
	_, own := r.spec.Get(list)
	return picks && !own
}

// editGateways applies those flags to the profile's lists, so that a gateway keeps its other fields.
func (r *Request) editGateways(c *Config) error {
	for _, a := range r.gatewayEdits {
		// A later flag may have replaced the whole list.
		if !r.editsProfileGateway(a) {
			continue
		}
		if enabled, on := r.switchedOnBy(a); on {
			if _, exists := c.spec.Get(enabled); exists {
				_ = c.spec.Set(values.Assignment{Path: enabled, Value: true, Origin: a.Origin}) // The path exists.
			}
		}
		if err := c.spec.Set(a); err != nil {
			return err
		}
	}
	return nil
}

// switchedOnBy follows istioctl, where to name a gateway switches it on unless another flag says otherwise.
func (r *Request) switchedOnBy(a values.Assignment) (enabled values.Path, on bool) {
	const nameDepth = 3
	if len(a.Path) != nameDepth+1 || a.Path[nameDepth].Name != "name" {
		return nil, false
	}
	enabled = a.Path[:nameDepth].Join(values.Step{Name: "enabled"})
	return enabled, !slices.ContainsFunc(r.gatewayEdits, func(other values.Assignment) bool { return slices.Equal(other.Path, enabled) })
}
