package install

import (
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source"
)

// CheckDropped blocks a Release that leaves out a flag of the one before. Each
// either guards what the controller installs or is its way to the registries.
func CheckDropped(before, next *release.Release) (finding.List, error) {
	was, err := optionsOf(before)
	if err != nil {
		return nil, err
	}
	now, err := optionsOf(next)
	if err != nil {
		return nil, err
	}
	// With no servers, their options have nowhere to go.
	noServers := next.Origin.Location == ""
	dropped := slices.DeleteFunc(was, func(option remedy.Option) bool {
		return slices.Contains(now, option) || noServers && option != remedy.NoDefaultCatalog && option != remedy.NoDefaultGroup
	})
	if len(dropped) == 0 {
		return nil, nil
	}
	return finding.List{source.InputsDropped.On(next.ID.String(), "it was installed with options that this command leaves out").
		WithFix("Pass %s again. To drop that, pass %s.", remedy.Join(dropped, ", "), source.InputsDropped.Allow(""))}, nil
}

// optionsOf reads the options off the objects, since the record keeps nothing else.
func optionsOf(rel *release.Release) ([]remedy.Option, error) {
	var options []remedy.Option
	kinds := map[string]bool{}
	for _, c := range rel.Components {
		for _, object := range c.Objects {
			kinds[object.Manifest.GetKind()] = true
			if object.Manifest.GetKind() != "Deployment" {
				continue
			}
			var server appsv1.Deployment
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Manifest.Object, &server); err != nil {
				return nil, err
			}
			options = append(options, pullOptionsOf(&server)...)
		}
	}
	if !kinds[v1alpha1.CatalogSourceKind] {
		options = append(options, remedy.NoDefaultCatalog)
	}
	if !kinds["OperatorGroup"] {
		options = append(options, remedy.NoDefaultGroup)
	}
	slices.Sort(options)
	return slices.Compact(options), nil
}

func pullOptionsOf(server *appsv1.Deployment) (options []remedy.Option) {
	for _, container := range server.Spec.Template.Spec.Containers {
		for _, argument := range container.Args {
			for _, option := range []remedy.Option{remedy.MirrorSettings, remedy.SignaturePolicy, remedy.RegistryCA, remedy.PullSecret} {
				if strings.HasPrefix(argument, option.Flag()+"=") {
					options = append(options, option)
				}
			}
		}
		for _, variable := range container.Env {
			if variable.Name == "HTTPS_PROXY" {
				options = append(options, remedy.Proxy)
			}
			if variable.Name == "NO_PROXY" && variable.Value != clusterHosts {
				options = append(options, remedy.NoProxy)
			}
		}
	}
	return options
}
