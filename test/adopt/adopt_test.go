package adopt_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/cli"
	"github.com/davit-k8s/davit/internal/testkit"
)

const (
	adopt       = "olm adopt --no-controller -y"
	image       = "{.spec.template.spec.containers[0].image}"
	exists      = "{.metadata.name}"
	replicas    = "{.spec.replicas}"
	progress    = `{.status.conditions[?(@.type=="Progressing")].reason}`
	annotations = "{.metadata.annotations}"
)

// Those with a version have an upgrade waiting in the catalog.
var (
	v0 = []operator{{Name: "app", Version: "1.1.0", Webhook: true}, {Name: "calm", Webhook: true}, {Name: "edited"}, {Name: "mover"}, {Name: "stuck", Failed: true}}
	v1 = []operator{{Name: "next", Version: "1.1.0"}, {Name: "scoped", Account: "weak"}, {Name: "tuned"}, {Name: "quiet"}}
)

func (s *site) layOut() {
	s.publish(append(append([]operator{{Name: "failed"}, {Name: "lodger"}}, v0...), v1...)...)
	s.create(s.fill("upstream.yaml", s.image))
	s.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: weak, namespace: ext}}")
	for _, o := range v0 {
		o.Version = "1.0.0"
		s.create(s.fill("v0.yaml", o))
	}
	s.create(strings.ReplaceAll(s.fill("v0.yaml", operator{Name: "lodger", Version: "1.0.0"}), "ops", "tenant"))
	for _, o := range v1 {
		s.create(s.fill("v1.yaml", o))
		s.helmRecord(o)
	}
	s.create("{apiVersion: app.test/v1, kind: Thing, metadata: {name: one, namespace: ops}}\n---\n{apiVersion: next.test/v1, kind: Thing, metadata: {name: one, namespace: ext}}")
	for _, edited := range []string{"Deployment/ops/edited", "Deployment/ext/tuned"} {
		s.patch(edited, `[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "hotfix"}]`)
	}
	for namespace, all := range map[string][]operator{"ops": v0, "ext": v1} {
		s.await("Deployment/"+namespace+"/", "{range .items[*]}{.status.replicas}{.status.updatedReplicas}{.status.availableReplicas} {end}", strings.Repeat("111 ", len(all)))
		s.await("Pod/"+namespace+"/", "{range .items[*]}.{end}", strings.Repeat(".", len(all)))
	}
}

// running is what an adoption must leave as it is.
func (s *site) running() string {
	text := s.get("Thing.app.test/ops/one", "{.metadata.uid}\n") + s.get("Thing.next.test/ext/one", "{.metadata.uid}\n") +
		s.get("ValidatingWebhookConfiguration//", "{.items[*].webhooks}\n")
	for _, namespace := range []string{"ops", "ext"} {
		for _, kind := range []string{"Pod", "Deployment", "Secret", "Role", "RoleBinding"} {
			text += s.get(kind+"/"+namespace+"/", `{range .items[*]}{.metadata.name} {.metadata.uid} {.spec.template} {.data} {.rules}{"\n"}{end}`)
		}
	}
	return text
}

func (s *site) stillRuns(before, when string) {
	s.t.Helper()
	if now := s.running(); now != before {
		s.t.Fatalf("%s the operators are\n%s\nand before it they were\n%s", when, now, before)
	}
}

// TestAdoption is one story, because an adoption is of a whole cluster. DAVIT_TEST_ALL=1 adds the kills and the undo.
func TestAdoption(t *testing.T) {
	s := newSite(t)
	s.davit(1, adopt, "upstream OLM is not in this cluster")
	s.davit(1, "olm adopt --undo -y", "has not been adopted")
	s.layOut()
	before := s.running()
	s.preview()
	s.previewWithAMirror()
	if os.Getenv("DAVIT_TEST_ALL") != "" {
		s.refusals()
		s.killAtEachStep()
		s.undo(s.adoptAndSettle())
		s.stillRuns(before, "after the undo")
	}
	ended := s.adoptAndSettle()
	s.stillRuns(before, "after the adoption")
	s.approvals()
	s.renderOneAsFound()
	s.laterChanges()
	s.davit(3, "olm adopt --undo -y", "ChangedSinceAdoption", "ops/app")

	s.patch("Deployment/olm/olm-operator", `[{"op": "replace", "path": "/spec/replicas", "value": 1}]`)
	if output := ended(); !strings.Contains(output, "UpstreamRunning: Deployment/olm/olm-operator") {
		t.Errorf("beside upstream the controller ends with:\n%s", output)
	}
	s.handBackAndAdoptAgain()

	s.create(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: clusterversions.config.openshift.io},
  spec: {group: config.openshift.io, scope: Cluster, names: {kind: ClusterVersion, plural: clusterversions},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`)
	s.of("ClusterVersion", "")
	for _, line := range []string{adopt, "olm install --no-controller -y"} {
		s.davit(3, line, "PlatformManaged", "davit install PACKAGE")
	}
}

// followable returns the one step in the fix of a code, without the program's name.
func (s *site) followable(output, code string) string {
	s.t.Helper()
	return strings.TrimPrefix(testkit.Steps(s.t, output, code)[0], "davit ")
}

// lacks runs a command line, and says if it still prints some findings.
func (s *site) lacks(line string, codes ...string) error {
	status, output := s.run(s.t.Context(), s.cluster, line)
	if status == 1 || slices.ContainsFunc(codes, func(code string) bool { return len(testkit.Unwaived(output, code)) > 0 }) {
		return fmt.Errorf("davit %s ends with %d, and should have none of %v:\n%s", line, status, codes, output)
	}
	return nil
}

// handBackAndAdoptAgain follows the fixes that are printed once upstream has been started again.
func (s *site) handBackAndAdoptAgain() {
	undo := s.followable(s.davit(3, adopt, "--undo, then adopt again"), "UpstreamRunning") + " -y"
	waivers := testkit.Steps(s.t, s.davit(3, undo), "ChangedSinceAdoption")
	s.davit(0, undo+" "+strings.Join(waivers, " "), "Handed back")

	const install = "olm install --no-controller --dry-run"
	s.killAdoption(2)
	// This cluster runs no container, so it cannot have the controller's pods.
	s.davit(0, s.followable(s.davit(3, install), "AdoptionUnfinished")+" --no-controller -y")
	if err := s.lacks(install, "AdoptionUnfinished", "UpstreamRunning"); err != nil {
		s.t.Error(err)
	}
}

func (s *site) refusals() {
	s.patch("Deployment/olm/olm-operator", `[{"op": "add", "path": "/metadata/labels", "value": {"kustomize.toolkit.fluxcd.io/name": "olm"}}]`)
	s.davit(3, adopt, "TrackedByGitOps")
	s.patch("Deployment/olm/olm-operator", `[{"op": "remove", "path": "/metadata/labels"}]`)

	s.create(`{apiVersion: olm.operatorframework.io/v1, kind: ClusterExtension, metadata: {name: going, finalizers: [olm.operatorframework.io/cleanup-unpack-cache]},
  spec: {namespace: ext, source: {sourceType: Catalog, catalog: {packageName: going}}}}`)
	s.delete("ClusterExtension//going")
	s.davit(3, adopt, "DeletionPending")
	s.patch("ClusterExtension//going", `[{"op": "remove", "path": "/metadata/finalizers"}]`)
	s.davit(0, "olm adopt --no-controller --dry-run -o json", `"status": "planned"`, `"api": "v1"`, `"code": "RightsAwaitApproval"`)
}

func (s *site) preview() {
	s.davit(3, "controller", "UpstreamRunning", "Deployment/olmv1-system/catalogd-controller-manager", "davit olm adopt")
	s.davit(3, "olm install --no-controller --adopt -y", "UpstreamRunning")
	s.davit(4, "olm adopt --no-controller --dry-run --exit-code", "v0 ops app 1.0.0 11", "v0 ops failed not installed", "v1 ext next 1.0.0 5",
		"would install failed.v1.0.0", "put back main.image of Deployment/ops/edited", "put back main.image of Deployment/ext/tuned", "service account ext/weak lacks",
		"service account tenant/default lacks", "stuck.v1.0.0 is Failed (InstallCheckFailed)")
	s.create(`{apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, metadata: {name: calm.v2.0.0, namespace: ops},
  spec: {displayName: calm, version: 2.0.0, replaces: calm.v1.0.0, install: {strategy: deployment}}}`)
	s.davit(3, adopt, "UpgradeUnderWay", "has not finished replacing calm.v1.0.0")
	s.delete("ClusterServiceVersion/ops/calm.v2.0.0")
	s.want("Secret/davit-system/", "{.items[*].metadata.name}", "")
	s.want("Deployment/olm/olm-operator", replicas, "2")
}

// previewWithAMirror has the server judge the images of davit's own pods, since a plan does not show them.
func (s *site) previewWithAMirror() {
	s.create(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: mirrored}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE]}]},
  validations: [{expression: "request.namespace != 'olm' || object.spec.template.spec.containers[0].image == 'mirror.test/davit:v1'", message: not mirrored}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: mirrored}, spec: {policyName: mirrored, validationActions: [Deny]}}`)
	const line = "olm adopt --image origin.test/davit:v1 --dry-run"
	testkit.Eventually(s.t, func() error {
		if status, output := s.run(s.t.Context(), s.cluster, line); status != 3 || !strings.Contains(output, "not mirrored") {
			return fmt.Errorf("with no mirror it ends with %d:\n%s", status, output)
		}
		return nil
	})
	s.davit(0, line+" --mirror origin.test=mirror.test")
	s.davit(1, "olm adopt --image origin.test/davit:v1 --mirror origin.test=mirror.test -y", "a sandbox runs no container")
}

// killer ends a command as it announces its nth step.
type killer struct {
	left int
	kill context.CancelFunc
}

func (k *killer) Write(text []byte) (int, error) {
	if k.left--; k.left == 0 {
		k.kill()
	}
	return len(text), nil
}

func (s *site) killAdoption(step int) (status int) {
	ctx, kill := context.WithCancel(s.t.Context())
	defer kill()
	return cli.Run(ctx, append(strings.Fields(adopt), "--kubeconfig", s.cluster.Kubeconfig), cli.Streams{Out: new(strings.Builder), Err: &killer{step, kill}})
}

func (s *site) killAtEachStep() {
	for step, status := 2, 1; status != 0; step++ {
		if step > 30 {
			s.t.Fatalf("davit %s never finishes:\n%s", adopt, s.davit(0, adopt))
		}
		if status = s.killAdoption(step); step == 2 {
			s.davit(3, "controller", "AdoptionUnfinished")
		}
	}
}

func (s *site) adoptAndSettle() (ended func() string) {
	s.davit(0, adopt)
	s.want("Deployment/olm/", "{.items[*].spec.replicas}", "0 0 0")
	s.want("Pod/olmv1-system/", "{.items[*].metadata.name}", "")
	for _, gone := range []string{"ClusterServiceVersion/olm/packageserver", "Service/olm/main", "MutatingWebhookConfiguration//catalogd-mutating-webhook-configuration"} {
		s.want(gone, exists, "gone")
	}
	s.want("OLMConfig//cluster", "{.spec.features.disableCopiedCSVs}", "true")
	s.want("ClusterCatalog//main", "{.metadata.finalizers}", "")
	s.want("CustomResourceDefinition//things.next.test", "{.metadata.ownerReferences}", "")

	ended = s.startController()
	s.await("Subscription/ops/calm", annotations, "")
	s.await("Subscription/ops/app", `{.status.conditions[?(@.type=="UpgradeHeld")].reason}`, "UpgradeAwaitsApproval")
	s.await("ClusterExtension//quiet", annotations+" "+progress, `{"davit.dev/as-found":"true"} Succeeded`)
	for _, name := range []string{"scoped", "tuned"} {
		s.await("ClusterExtension//"+name, `{.metadata.annotations.davit\.dev/held-upgrade}`+progress, "Blocked")
	}
	s.await("ClusterExtension//next", `{.metadata.annotations.davit\.dev/held-upgrade} `+progress, "davit would upgrade next.v1.0.0 to next.v1.1.0 Blocked")
	for _, name := range []string{"app", "calm"} {
		s.await("ClusterServiceVersion/ops/"+name+".v1.0.0", "{.status.phase}: {.status.message}", "Succeeded: install strategy completed with no errors")
	}
	s.await("Subscription/tenant/lodger", `{.status.conditions[?(@.type=="UpgradeHeld")].reason}`, "RightsAwaitApproval")
	s.want("ClusterServiceVersion/ops/stuck.v1.0.0", "{.status.phase}", "Failed")
	s.davit(0, "olm adopt", "No changes.", "would upgrade app.v1.0.0 to app.v1.1.0", "davit approve app -n ops", "davit approve next", "RevertAwaitsApproval")
	output := s.davit(3, "doctor", "UpgradeAwaitsApproval Subscription/ops/app", "RetryAwaitsApproval Subscription/ops/stuck", "RevertAwaitsApproval ClusterExtension/tuned")
	if strings.Contains(output, "ScaledToZero") {
		s.t.Errorf("doctor would have upstream started again:\n%s", output)
	}
	s.want("InstallPlan/ops/", "{.items[*].metadata.name}", "")
	return ended
}

func (s *site) undo(ended func() string) {
	s.davit(0, "olm adopt --undo -y", "Handed back")
	if output := ended(); !strings.Contains(output, "being handed back") {
		s.t.Errorf("at an undo the controller ends with:\n%s", output)
	}
	s.want("Deployment/olm/", "{.items[*].spec.replicas}", "2 2 1")
	for _, back := range []string{"ClusterServiceVersion/olm/packageserver", "ClusterRole//aggregate-olm-view", "MutatingWebhookConfiguration//catalogd-mutating-webhook-configuration"} {
		s.want(back, exists, back[strings.LastIndex(back, "/")+1:])
	}
	s.want("Secret/davit-system/", "{.items[*].metadata.name}", "")
	for _, list := range []string{"ClusterServiceVersion/ops/", "Subscription/ops/", "ClusterExtension//", "Deployment/ops/", "Deployment/ext/"} {
		if left := s.get(list, "{.items[*].metadata.annotations} {.items[*].metadata.labels} {.items[*].metadata.finalizers}"); strings.Contains(left, "davit.dev") {
			s.t.Errorf("after the undo, %s has %s", list, left)
		}
	}
}

func (s *site) approvals() {
	s.davit(1, "approve -n ops", "held since the adoption", "app")
	s.davit(0, "approve app -n ops --dry-run", "would upgrade app.v1.0.0 to app.v1.1.0")
	s.davit(3, "olm migrate calm -n ops -y", "still as upstream OLM left it")
	held := s.davit(0, "olm adopt")
	commands := slices.Concat(
		testkit.Steps(s.t, held, "UpgradeAwaitsApproval"), testkit.Steps(s.t, held, "RetryAwaitsApproval"),
		testkit.Steps(s.t, held, "RevertAwaitsApproval"), testkit.Steps(s.t, held, "RightsAwaitApproval"))
	for _, command := range slices.Compact(slices.Sorted(slices.Values(commands))) {
		// The hold may change under an approval, as the controller finds that there is no upgrade.
		testkit.Eventually(s.t, func() error {
			if status, output := s.run(s.t.Context(), s.cluster, strings.TrimPrefix(command, "davit ")+" -y"); status != 0 {
				return fmt.Errorf("%s: %s", command, output)
			}
			return nil
		})
	}
	if err := s.lacks("olm adopt", "UpgradeAwaitsApproval", "RetryAwaitsApproval", "RevertAwaitsApproval", "RightsAwaitApproval"); err != nil {
		s.t.Error(err)
	}
	s.await("ClusterServiceVersion/ops/failed.v1.0.0", "{.status.phase}", "Succeeded")
	s.await("ClusterServiceVersion/ops/stuck.v1.0.0", "{.status.phase}", "Succeeded")
	s.await("Deployment/ops/edited", image, "edited:1.0.0")
	s.await("Deployment/ext/tuned", image, "tuned:1.0.0")
	s.await("ClusterServiceVersion/ops/app.v1.0.0", exists, "gone")
	s.await("ClusterExtension//next", "{.status.install.bundle.version} "+progress, "1.1.0 Succeeded")
	for _, upgraded := range []string{"ops/app", "ext/next"} {
		_, name, _ := strings.Cut(upgraded, "/")
		// What upstream's field manager had set, and the new version does not, is gone.
		s.want("Deployment/"+upgraded, image+"{.spec.template.spec.containers[0].args}{.spec.template.metadata.annotations.upstream}", name+":1.1.0")
		s.want("ClusterRole//"+name+".v1.0.0-upstream", exists, "gone")
	}
	s.want("Role/tenant/next-watching", exists, "gone")
	s.want("Deployment/ops/app", "{.metadata.ownerReferences[*].name}", "app.v1.1.0")
	s.want("ValidatingWebhookConfiguration//check.app.test-x7k2p", exists, "gone")
	s.await("ClusterServiceVersion/ops/edited.v1.0.0", "{.status.phase}", "Succeeded")
	s.await("ClusterRole//edited.v1.0.0-upstream", exists, "gone")
	s.want("ClusterRole//edited-shipped", exists, "edited-shipped")
	s.want("CustomResourceDefinition//things.edited.test", `{.metadata.annotations.davit\.dev/installs}`, "ops/edited")
}

// renderOneAsFound follows the fix that lets an adopted operator move to OLM v1.
func (s *site) renderOneAsFound() {
	const migrate = "olm migrate mover -n ops --dry-run"
	words := strings.Fields(s.followable(s.davit(3, migrate, "still as upstream OLM left it"), "NotAtRest"))
	kubectl := exec.CommandContext(s.t.Context(), testkit.Kubectl(s.t), append(words[1:], "--kubeconfig", s.cluster.Kubeconfig, "--cache-dir", s.t.TempDir())...)
	if output, err := kubectl.CombinedOutput(); err != nil {
		s.t.Fatalf("%v: %v\n%s", words, err, output)
	}
	testkit.Eventually(s.t, func() error { return s.lacks(migrate, "NotAtRest") })
}

// laterChanges is what davit's usual rules do to the operators that are still as found.
func (s *site) laterChanges() {
	template := s.get("Deployment/ops/calm", "{.spec.template}")
	s.delete("Role/ops/calm.v1.0.0-upstream")
	s.await("Role/ops/calm.v1.0.0-upstream", "{.rules[0].resources[0]}", "configmaps")
	s.patch("Deployment/ops/calm", `[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "other"}]`)
	s.await("Deployment/ops/calm", "{.spec.template}", template)

	s.publish(v0[0], operator{Name: "calm", Version: "1.1.0", Webhook: true})
	s.await("Deployment/ops/calm", image, "calm:1.1.0")

	s.delete("ClusterExtension//quiet")
	s.delete("ClusterExtension//next")
	// Only the garbage collector deletes these.
	s.await("Secret/olmv1-system/sh.helm.release.v1.quiet.v1", exists, "gone")
	s.await("Secret/olmv1-system/sh.helm.release.v1.next.v1", exists, "gone")
	s.want("Deployment/ext/quiet", exists, "gone")
	s.want("CustomResourceDefinition//things.quiet.test", "{.metadata.name}{.metadata.deletionTimestamp}", "things.quiet.test")
	s.want("Thing.next.test/ext/one", exists, "one")
	s.want("Thing.app.test/ops/one", exists, "one")
}
