package source

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/values"
)

// controllerInputs is what the command line needs of the inputs that the controller records.
type controllerInputs struct {
	// Config and Shipped are a Subscription's; the others a ClusterExtension's.
	Config           *values.Tree    `json:"config"`
	Shipped          json.RawMessage `json:"shipped"`
	DeploymentConfig *values.Tree    `json:"deploymentConfig"`
	WatchNamespace   string          `json:"watchNamespace"`
}

// of returns them as the flags that would give the same pods and scope. ok is false for a Release of the
// command line's own. The content decides too, since a rollback restores a revision without its manager.
func (c controllerInputs) of(rel *release.Release) (in inputs, ok bool) {
	config := cmp.Or(c.Config, c.DeploymentConfig)
	in.Values = cmp.Or(config, values.New())
	in.Values.Delete("selector")
	if !slices.Equal(rel.Watch, []string{rel.Namespace}) {
		in.Watch = rel.Watch
	}
	return in, rel.Manager != nil || config != nil || c.Shipped != nil || c.WatchNamespace != ""
}
