package adopt

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/release"
)

// handEdits says, for each Deployment, which of the fields that its bundle sets have another value.
// It names no value, since one may be a secret.
func handEdits(wanted, live []release.Object) []string {
	var edits []string
	for _, object := range wanted {
		ref := release.RefOf(object.Manifest)
		i := slices.IndexFunc(live, func(o release.Object) bool { return release.RefOf(o.Manifest) == ref })
		var want, have appsv1.Deployment
		if ref.Kind != "Deployment" || i < 0 ||
			runtime.DefaultUnstructuredConverter.FromUnstructured(object.Manifest.Object, &want) != nil ||
			runtime.DefaultUnstructuredConverter.FromUnstructured(live[i].Manifest.Object, &have) != nil {
			continue
		}
		if fields := editedFields(&want.Spec, &have.Spec); len(fields) > 0 {
			edits = append(edits, fmt.Sprintf("davit would put back %s of %s", strings.Join(fields, ", "), ref))
		}
	}
	return edits
}

// editedFields leaves out the fields that the server gives defaults, and those that the two renderers spell differently.
func editedFields(want, have *appsv1.DeploymentSpec) []string {
	var fields []string
	check := func(field string, same bool) {
		if !same {
			fields = append(fields, field)
		}
	}
	sets := equality.Semantic.DeepDerivative
	wantPod, havePod := &want.Template.Spec, &have.Template.Spec
	check("replicas", sets(want.Replicas, have.Replicas))
	check("nodeSelector", sets(wantPod.NodeSelector, havePod.NodeSelector))
	check("affinity", sets(wantPod.Affinity, havePod.Affinity))
	check("tolerations", wantPod.Tolerations == nil || equality.Semantic.DeepEqual(wantPod.Tolerations, havePod.Tolerations))
	check("serviceAccountName", sets(wantPod.ServiceAccountName, havePod.ServiceAccountName))
	live := slices.Concat(havePod.InitContainers, havePod.Containers)
	for _, w := range slices.Concat(wantPod.InitContainers, wantPod.Containers) {
		i := slices.IndexFunc(live, func(c corev1.Container) bool { return c.Name == w.Name })
		if check("container "+w.Name, i >= 0); i < 0 {
			continue
		}
		h := live[i]
		check(w.Name+".image", w.Image == h.Image)
		check(w.Name+".command", w.Command == nil || slices.Equal(w.Command, h.Command))
		check(w.Name+".args", w.Args == nil || slices.Equal(w.Args, h.Args))
		check(w.Name+".resources", sets(w.Resources, h.Resources))
		check(w.Name+".securityContext", sets(w.SecurityContext, h.SecurityContext))
		for _, variable := range w.Env {
			check(w.Name+".env."+variable.Name, slices.ContainsFunc(h.Env, func(v corev1.EnvVar) bool { return v.Value == variable.Value && sets(variable, v) }))
		}
	}
	return fields
}
