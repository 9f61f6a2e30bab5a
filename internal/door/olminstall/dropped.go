package olminstall

import (
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source"
)

// CheckDropped blocks a Release that leaves out a flag of the one before. Each
// either guards what the controller installs or is its way to the registries.
func CheckDropped(before, next *release.Release) (finding.List, error) {
	was, err := flagsOf(before)
	if err != nil {
		return nil, err
	}
	now, err := flagsOf(next)
	if err != nil {
		return nil, err
	}
	// With no servers, their flags have nowhere to go.
	noServers := next.Origin.Location == ""
	dropped := slices.DeleteFunc(was, func(flag string) bool {
		return slices.Contains(now, flag) || noServers && !strings.HasPrefix(flag, "--no-default-")
	})
	if len(dropped) == 0 {
		return nil, nil
	}
	return finding.List{source.InputsDropped.On(next.ID.String(), "it was installed with %s, which this command leaves out", strings.Join(dropped, ", ")).
		WithFix("Pass that again. To drop it, pass --allow %s.", source.InputsDropped)}, nil
}

// flagsOf reads the flags off the objects, since the record keeps nothing else.
func flagsOf(rel *release.Release) ([]string, error) {
	var flags []string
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
			flags = append(flags, pullFlagsOf(&server)...)
		}
	}
	if !kinds[v1alpha1.CatalogSourceKind] {
		flags = append(flags, "--no-default-catalog")
	}
	if !kinds["OperatorGroup"] {
		flags = append(flags, "--no-default-group")
	}
	slices.Sort(flags)
	return slices.Compact(flags), nil
}

func pullFlagsOf(server *appsv1.Deployment) (flags []string) {
	for _, container := range server.Spec.Template.Spec.Containers {
		for _, argument := range container.Args {
			flag, _, _ := strings.Cut(argument, "=")
			if slices.Contains([]string{"--mirror-settings", "--signature-policy", "--registry-ca", "--pull-secret"}, flag) {
				flags = append(flags, flag)
			}
		}
		for _, variable := range container.Env {
			if variable.Name == "HTTPS_PROXY" {
				flags = append(flags, "--proxy")
			}
			if variable.Name == "NO_PROXY" && variable.Value != clusterHosts {
				flags = append(flags, "--no-proxy")
			}
		}
	}
	return flags
}
