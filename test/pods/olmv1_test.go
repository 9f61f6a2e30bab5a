package pods_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/testkit"
)

// These are parts of the tutorial's test, so that OLM is installed only once.

const (
	greeterExtension = "clusterextension/greeter"
	progressing      = `.status.conditions[?(@.type=="Progressing")]`
)

// part runs a subtest on the cluster as it stands. Nothing follows one that has failed.
func (c *cluster) part(name string, test func(*cluster)) {
	passed := c.t.Run(name, func(t *testing.T) {
		part := *c
		part.t = t
		defer func() {
			if t.Failed() {
				output, err := part.try("", "kubectl", "get", "clusterextensions,clustercatalogs", "-o", "yaml")
				t.Log(output, err)
			}
		}()
		test(&part)
	})
	if !passed {
		c.t.FailNow()
	}
}

// awaitRest waits until the extension has a release, and nothing more to do for its present spec.
func (c *cluster) awaitRest(release string) {
	c.t.Helper()
	generation := c.kubectl("get", greeterExtension, "-o", "jsonpath={.metadata.generation}")
	c.awaitField("", greeterExtension, ".status.install.bundle.version} {"+progressing+".reason} {"+progressing+".observedGeneration", release+" Succeeded "+generation)
}

// whatRuns is all that a migration must leave as it is.
func (c *cluster) whatRuns(home, tenant string) string {
	c.t.Helper()
	state := []string{
		c.kubectl("get", "pods", "-n", home, "-o", "jsonpath={range .items[*]}{.metadata.uid} {.metadata.deletionTimestamp} {.status.containerStatuses[*].restartCount};{end}"),
		c.kubectl("get", "deployment/greeter", "-n", home, "-o", "jsonpath={.metadata.uid} {.spec.template}"),
		c.kubectl("get", "greetings.v1.test.davit.dev", "polite", "quiet", "-n", tenant, "-o", "yaml"),
	}
	for _, namespace := range []string{home, tenant} {
		var rights []string
		for line := range strings.Lines(c.kubectl("auth", "can-i", "--list", "-n", namespace, "--as", "system:serviceaccount:"+home+":greeter")) {
			rights = append(rights, strings.Join(strings.Fields(line), " "))
		}
		state = append(state, slices.Compact(slices.Sorted(slices.Values(rights)))...)
	}
	return strings.Join(state, "\n")
}

// migrateAndReturn starts and ends with the converting release under a Subscription.
func (c *cluster) migrateAndReturn(home, tenant string) {
	const csv = "csv/greeter.v" + convertingRelease
	c.greetFirst(tenant, "quiet", "good night")
	c.awaitField(tenant, "greetings.v1.test.davit.dev/quiet", ".status.reconciledBy", convertingRelease)
	before, client := c.whatRuns(home, tenant), c.startOldClient(tenant)
	unnoticed := func(api string) {
		c.t.Helper()
		if after := c.whatRuns(home, tenant); after != before {
			c.t.Errorf("before:\n%s\nin %s:\n%s", before, api, after)
		}
		if err := c.greet(tenant, "rude", "wake up!!!"); err == nil || !strings.Contains(err.Error(), "a greeting must not shout") {
			c.t.Errorf("a bad Greeting in %s: %v, want the webhook's refusal", api, err)
		}
		c.must("", c.greet(tenant, api, "welcome"))
		c.awaitField(tenant, "configmap/"+api, ".data.greeting", "welcome")
	}

	c.davit("olm", "migrate", "greeter", "-n", home, "-y", "--timeout", "2m")
	c.awaitRest(convertingRelease)
	c.kubectl("wait", "--for=delete", csv, "-n", home, "--timeout=2m")
	unnoticed("v1")

	c.davit("olm", "migrate", "greeter", "--to", "v0", "-y", "--timeout", "2m")
	c.awaitField(home, csv, ".status.phase", "Succeeded")
	c.kubectl("wait", "--for=delete", greeterExtension, "--timeout=2m")
	unnoticed("v0")

	if client.stop(); len(client.errs) > 0 {
		c.t.Errorf("%d of %d rounds failed:\n%v", len(client.errs), client.rounds, errors.Join(client.errs...))
	}
	c.t.Logf("the client made %d rounds", client.rounds)
	c.kubectl("delete", "clustercatalog/acme")
}

const extensionManifests = `
apiVersion: olm.operatorframework.io/v1
kind: ClusterCatalog
metadata: {name: rolling}
spec:
  source: {type: Image, image: {ref: %q}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: installer, namespace: %[2]s}
---
apiVersion: olm.operatorframework.io/v1
kind: ClusterExtension
metadata: {name: greeter}
spec:
  namespace: %[2]s
  serviceAccount: {name: installer}
  source:
    sourceType: Catalog
    catalog: {packageName: greeter, channels: [stable], version: ">=1.0.0"}
`

// followPinAndDelete starts with no operator, and takes a ClusterExtension through its life.
func (c *cluster) followPinAndDelete(home, tenant string) {
	image, tree, built := c.registry+"/rolling:latest", c.t.TempDir(), c.t.TempDir()
	pushes := 0
	publish := func(release, like string, edits ...string) {
		c.t.Helper()
		folder := filepath.Join(tree, "greeter", release)
		csv := filepath.Join(folder, "manifests", "greeter.clusterserviceversion.yaml")
		c.must("", os.CopyFS(folder, os.DirFS(filepath.Join(c.catalog(), "greeter", like))))
		text, err := os.ReadFile(csv)
		c.must("", errors.Join(err, os.WriteFile(csv, []byte(strings.NewReplacer(edits...).Replace(string(text))), 0o600)))
		c.davit("catalog", "build", tree, "--out", built, "--push", image)
		if pushes++; pushes > 1 {
			// A changed interval brings a poll at once, where the shortest is a minute.
			c.kubectl("patch", "clustercatalog/rolling", "--type=merge", "-p", fmt.Sprintf(`{"spec":{"source":{"image":{"pollIntervalMinutes":%d}}}}`, pushes))
		}
	}
	grant := func() {
		c.t.Helper()
		c.awaitField("", greeterExtension, progressing+".reason", "Retrying")
		roles := c.must(c.try("", c.bin("davit"), "render", "greeter", "-n", home, "--catalog", image, "--installer-rbac", "installer"))
		c.must(c.try(roles, "kubectl", "apply", "-f", "-"))
	}
	pin := func(version string) {
		c.t.Helper()
		c.kubectl("patch", greeterExtension, "--type=merge", "-p", fmt.Sprintf(`{"spec":{"source":{"catalog":{"version":%q}}}}`, version))
		c.awaitRest(convertingRelease)
	}
	c.kubectl("delete", "crd/greetings.test.davit.dev", "--timeout=2m")
	publish(firstRelease, firstRelease)
	c.must(c.try(fmt.Sprintf(extensionManifests, image, home), "kubectl", "apply", "-f", "-"))
	grant()
	c.awaitRest(firstRelease)
	c.greetFirst(tenant, "extended", "good evening")
	c.awaitField(tenant, "greeting/extended", ".status.reconciledBy", firstRelease)

	// Its conversion webhook has a Service of its own, which the account may not write yet.
	publish(convertingRelease, convertingRelease)
	grant()
	c.awaitRest(convertingRelease)
	c.awaitField(tenant, "greetings.v1.test.davit.dev/extended", ".status.reconciledBy", convertingRelease)

	pin(convertingRelease)
	publish("3.0.0", convertingRelease, "greeter.v2.0.0", "greeter.v3.0.0", "version: 2.0.0", "version: 3.0.0", "greeter.v1.0.0", "greeter.v2.0.0")
	testkit.Eventually(c.t, func() error {
		const content = "/api/v1/namespaces/olm/services/https:catalogd-service:443/proxy/catalogs/rolling/api/v1/metas?schema=olm.channel"
		if channel, err := c.try("", "kubectl", "get", "--raw", content); !strings.Contains(channel, `"greeter.v3.0.0"`) {
			return errors.Join(fmt.Errorf("the channel is %s", channel), err)
		}
		return nil
	})
	// The same pin in other words is answered by a pass that has seen the new version.
	pin("=" + convertingRelease)

	c.kubectl("delete", greeterExtension, "--timeout=3m")
	c.kubectl("wait", "--for=delete", "pods", "-l", "app=greeter", "-n", home, "--timeout=2m")
	c.awaitField(tenant, "greetings.v1.test.davit.dev/extended", ".spec.text", "good evening")
}
