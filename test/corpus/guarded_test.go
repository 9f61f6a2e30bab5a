package corpus_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/cli"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testkit"
)

const refusedByServer outcome = "refused by the API server itself"

// TestKubectlLosesNothingBehindTheGuard makes the same upgrades with kubectl, which checks and migrates nothing.
func TestKubectlLosesNothingBehindTheGuard(t *testing.T) {
	testkit.Kubectl(t)
	eachHazard(t, map[string]outcome{
		"codeflare-operator/1.2.0":  passed,
		"aws-neuron-operator/0.0.3": refused,
		"dell-csm-operator/0.3.0":   refusedByServer,
	}, (*upgrade).tryWithKubectl)
}

func (u *upgrade) tryWithKubectl(from, to string) outcome {
	older := u.crdsIn(from)
	if refusals, rejected := u.kubectlApply(older); len(older) == 0 || rejected || len(refusals) > 0 {
		return unusable
	}
	before := u.crds()
	if u.awaitServing() {
		return unusable
	}
	u.storeExamples(from, before)
	newer := u.crdsIn(to)
	refusals, rejected := u.kubectlApply(newer)
	u.awaitServing()
	if !u.readable(before) {
		// The objects wait in etcd for the conversion webhook that the operator would bring.
		return needsWebhook
	}
	u.verifyIntact(installResult{}, before)
	switch {
	case len(refusals) == 0 && rejected:
		return refusedByServer
	case len(refusals) == 0:
		return passed
	}
	u.t.Log(refusals)
	u.cluster.deleteCRDs(u.t)
	if _, rejected := u.kubectlApply(newer); rejected {
		return unusable
	}
	return u.verifyHarm(refusals, before)
}

// crdsIn returns a bundle's CRDs as an installer would apply them.
func (u *upgrade) crdsIn(dir string) []unstructured.Unstructured {
	var out, log bytes.Buffer
	cli.Run(u.t.Context(), []string{"render", dir, "--only-crds", "--no-deps", "-n", u.namespace, "-o", "json"}, cli.Streams{Out: &out, Err: &log})
	var list struct{ Items []unstructured.Unstructured }
	if err := json.Unmarshal(out.Bytes(), &list); err != nil {
		u.t.Logf("%v\n%s", err, &log)
	}
	return slices.DeleteFunc(list.Items, func(o unstructured.Unstructured) bool { return !release.RefOf(&o).IsCRD() })
}

// refusalLine matches a finding in the guard's message.
var refusalLine = regexp.MustCompile(`(?m)(?:^|denied the request: )([A-Z][a-z]+[A-Z]\w+): (.*)$`)

// kubectlApply returns what the guard refused, and whether the API server refused anything by itself.
func (u *upgrade) kubectlApply(crds []unstructured.Unstructured) (refusals finding.List, rejected bool) {
	for _, crd := range crds {
		manifest, err := crd.MarshalJSON()
		if err != nil {
			u.t.Fatal(err)
		}
		cmd := exec.CommandContext(u.t.Context(), testkit.Kubectl(u.t), "apply", "--server-side", "--validate=false", "-f", "-", "--kubeconfig", u.user.Kubeconfig, "--cache-dir", u.cluster.cache)
		cmd.Stdin = bytes.NewReader(manifest)
		output, err := cmd.CombinedOutput()
		_, said, byGuard := strings.Cut(string(output), `"crds.guard.davit.dev" `)
		switch {
		case err == nil:
		case !byGuard:
			u.t.Logf("%.400s", output)
			rejected = true
		case !refusalLine.MatchString(said):
			u.t.Fatalf("the guard gave no finding: %s", output)
		}
		for _, line := range refusalLine.FindAllStringSubmatch(said, -1) {
			cause, _, _ := strings.Cut(line[2], ". ")
			refusals = append(refusals, finding.Code(line[1]).On(release.RefOf(&crd).String(), "%s", cause))
		}
	}
	return refusals, rejected
}

// awaitServing waits until the server has judged each CRD, and reports whether it refuses to serve any.
func (u *upgrade) awaitServing() (unserved bool) {
	testkit.Eventually(u.t, func() error {
		for _, crd := range u.crds() {
			refused := apihelpers.IsCRDConditionFalse(&crd, apiextensionsv1.NamesAccepted)
			if established := apihelpers.FindCRDCondition(&crd, apiextensionsv1.Established); established != nil && established.Reason == "InvalidCABundle" {
				refused = true
			}
			if unserved = unserved || refused; !refused && !apihelpers.IsCRDConditionTrue(&crd, apiextensionsv1.Established) {
				return fmt.Errorf("%s is not established", crd.Name)
			}
		}
		return nil
	})
	return unserved
}

// readable is false if some object can now be read only through a conversion webhook.
func (u *upgrade) readable(before []apiextensionsv1.CustomResourceDefinition) bool {
	after := u.crds()
	return !slices.ContainsFunc(u.stored, func(object *unstructured.Unstructured) bool {
		crd := crdOf(object, after)
		return versions.HasWebhook(crd) && versions.Storage(crd) != versions.Storage(crdOf(object, before))
	})
}
