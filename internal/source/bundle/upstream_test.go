package bundle

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/manifest"
)

// TestAgainstUpstream renders the bundles of operator-controller's regression
// tests, and compares the result with the manifests that it expects.
func TestAgainstUpstream(t *testing.T) {
	checkouts := os.Getenv("DAVIT_UPSTREAM")
	if checkouts == "" {
		t.Skip("DAVIT_UPSTREAM is not set")
	}
	root := filepath.Join(checkouts, "operator-controller", "test", "regression", "convert", "testdata")
	const argo, home = "argocd-operator.v0.6.0", "argocd-system"
	for _, tt := range []struct {
		bundle, name string
		options      Options
	}{
		{argo, "all-namespaces", Options{Namespace: home}},
		{argo, "own-namespace", Options{Namespace: home, Watch: []string{home}}},
		{argo, "single-namespace", Options{Namespace: home, Watch: []string{"argocd-watch"}}},
		{argo, "with-deploymentconfig-options", Options{Namespace: home}},
		{argo, "with-empty-affinity", Options{Namespace: home, Config: Config{Affinity: &corev1.Affinity{}}}},
		{argo, "with-empty-affinity-subtype", Options{Namespace: home, Config: Config{Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{}}}}},
		{"webhook-operator.v0.0.5", "all-webhook-types", Options{Namespace: "webhook-system"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			documents, err := manifest.ReadDir(os.DirFS(filepath.Join(root, "expected-manifests", tt.bundle, tt.name)), ".", manifest.Strict)
			if err != nil {
				t.Fatal(err)
			}
			want, err := manifest.Objects(documents)
			if err != nil {
				t.Fatal(err)
			}
			if tt.name == "with-deploymentconfig-options" {
				tt.options.Config = configBehind(allOf[appsv1.Deployment](t, want, "Deployment")[0])
			}
			rendered, findings := mustRender(t, mustLoad(t, os.DirFS(filepath.Join(root, "bundles", tt.bundle))), tt.options)
			if err := findings.Err(); err != nil {
				t.Fatal(err)
			}
			got, wantRights := manifestsOf(rendered), rights(t, want)
			if tt.name == "single-namespace" {
				// The one difference. As OLM v0 does, davit also grants in the
				// operator's own namespace, where it keeps its leader election Lease.
				for _, right := range wantRights {
					wantRights = append(wantRights, strings.Replace(right, " in argocd-watch", " in "+home, 1))
				}
				wantRights = slices.Compact(slices.Sorted(slices.Values(wantRights)))
			}
			sameLines(t, "rights", rights(t, got), wantRights)
			sameLines(t, "pods", pods(t, got), pods(t, want))
			sameLines(t, "calls", calls(t, got), calls(t, want))
		})
	}
}

// configBehind returns the config that asks for what a Deployment has.
func configBehind(deployment appsv1.Deployment) Config {
	pod := deployment.Spec.Template.Spec
	container := pod.Containers[0]
	return Config{
		Annotations: deployment.Annotations, NodeSelector: pod.NodeSelector, Tolerations: pod.Tolerations,
		Affinity: pod.Affinity, Volumes: pod.Volumes, Resources: &container.Resources,
		Env: container.Env, EnvFrom: container.EnvFrom, VolumeMounts: container.VolumeMounts,
	}
}

func sameLines(t *testing.T, what string, got, want []string) {
	t.Helper()
	if len(want) == 0 || !slices.Equal(got, want) {
		only := func(a, b []string) string {
			return strings.Join(slices.DeleteFunc(slices.Clone(a), func(line string) bool { return slices.Contains(b, line) }), "\n")
		}
		t.Errorf("%s differ. Only davit has:\n%s\nOnly upstream has:\n%s", what, only(got, want), only(want, got))
	}
}

// rights lists who may do what where, whatever the roles are called.
func rights(t *testing.T, objects []*unstructured.Unstructured) []string {
	t.Helper()
	rules := map[string][]rbacv1.PolicyRule{}
	for _, role := range allOf[rbacv1.Role](t, objects, "Role", "ClusterRole") {
		rules[role.Namespace+"/"+role.Name] = role.Rules
	}
	granted := map[string]bool{}
	for _, binding := range allOf[rbacv1.RoleBinding](t, objects, "RoleBinding", "ClusterRoleBinding") {
		role := "/" + binding.RoleRef.Name
		if binding.RoleRef.Kind == "Role" {
			role = binding.Namespace + role
		}
		for _, subject := range binding.Subjects {
			for _, rule := range rules[role] {
				granted[fmt.Sprintf("%s/%s may %s in %s", subject.Namespace, subject.Name, &rule, binding.Namespace)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(granted))
}

// pods prints the Deployments without their certificates, which upstream's
// expected manifests are made without.
func pods(t *testing.T, objects []*unstructured.Unstructured) []string {
	t.Helper()
	isCertificate := func(name string) bool {
		return name == "apiservice-cert" || strings.HasPrefix(name, "webhook-cert")
	}
	deployments := allOf[appsv1.Deployment](t, objects, "Deployment")
	for i := range deployments {
		pod := &deployments[i].Spec.Template.Spec
		pod.Volumes = slices.DeleteFunc(pod.Volumes, func(v corev1.Volume) bool { return isCertificate(v.Name) })
		for j := range pod.Containers {
			pod.Containers[j].VolumeMounts = slices.DeleteFunc(pod.Containers[j].VolumeMounts, func(m corev1.VolumeMount) bool { return isCertificate(m.Name) })
		}
	}
	return strings.Split(asYAML(t, deployments), "\n")
}

// calls prints the Services, and the webhooks that reach the pods through them.
func calls(t *testing.T, objects []*unstructured.Unstructured) []string {
	t.Helper()
	var lines []string
	for _, service := range allOf[corev1.Service](t, objects, "Service") {
		lines = append(lines, asYAML(t, []any{service.Name, service.Spec.Ports, service.Spec.Selector}))
	}
	for _, c := range allOf[admissionv1.MutatingWebhookConfiguration](t, objects, "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration") {
		lines = append(lines, c.Kind+asYAML(t, c.Webhooks))
	}
	for _, object := range objects {
		if conversion, ok, _ := unstructured.NestedMap(object.Object, "spec", "conversion"); ok {
			lines = append(lines, object.GetName()+asYAML(t, conversion))
		}
	}
	// Conversion has a Service of its own, which must be the other's twin in all but name.
	for i, line := range lines {
		lines[i] = strings.ReplaceAll(line, "-conversion-service", "-service")
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}
