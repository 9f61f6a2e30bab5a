package input_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/cli"
	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

// secretForms is how the password, and any value that starts with it, would show.
func secretForms() []string {
	return []string{password, base64.StdEncoding.EncodeToString([]byte(password)), strings.Trim(fmt.Sprintf("%d", []byte(password)), "[]")}
}

func secret(name, rest string) string {
	return "apiVersion: v1\nkind: Secret\nmetadata:\n  name: " + name + "\n" + strings.ReplaceAll(rest, "PASSWORD", password) + "\n"
}

func TestErrorsInFilesQuoteNoSecret(t *testing.T) {
	cases := count(t, "errors in files that quoted no Secret")
	withValue := func(template, value string) files {
		return chartWith(template).with(files{"mine.yaml": "db: {password: '" + value + "'}"})
	}
	kustomization := func(text string, more files) files {
		return more.with(files{"kustomization.yaml": strings.ReplaceAll(text, "PASSWORD", password)}).under("app")
	}
	const chart, app = "render @chart -f @mine.yaml", "render @app"
	printed := secret("db", "stringData:\n  password: {{ .Values.db.password }}")
	for name, c := range map[string]struct {
		command string
		files   files
	}{
		"a star":                  {app, files{"app/a.yaml": secret("db", "stringData: {a: *PASSWORD}")}},
		"a tag":                   {app, files{"app/a.yaml": secret("db", "stringData:\n  a: !PASSWORD")}},
		"a star from a template":  {chart, withValue(printed, "*"+password)},
		"braces from a template":  {chart, withValue(printed, "{{"+password+"}}")},
		"a text given to tpl":     {chart, withValue(`{{ tpl (print "login=" .Values.db.password " {{") . }}`, password)},
		"a text given to range":   {chart, withValue(`{{ range .Values.db.password }}{{ end }}`, password)},
		"a schema's pattern":      {chart, withValue(printed, password).with(files{"chart/values.schema.json": `{"properties": {"db": {"properties": {"password": {"pattern": "^a$"}}}}}`})},
		"a literal with no key":   {app, kustomization("secretGenerator: [{name: db, literals: [PASSWORD]}]", nil)},
		"a literal's neighbour":   {app, kustomization("secretGenerator: [{name: db, literals: [a=PASSWORD, b]}]", nil)},
		"a resource with no name": {app, kustomization("resources: [a.yaml]", files{"a.yaml": secret("", "stringData: {a: PASSWORD}")})},
		"a patch with no target":  {app, kustomization("patches: [{patch: '{apiVersion: v1, kind: Secret, stringData: {a: PASSWORD}}'}]", nil)},
		"a mistyped --set":        {"render @chart --set db.password={" + password, chartWith(printed)},
	} {
		cases.run(name, func(t *testing.T) {
			got := davit(t, c.files.write(t.TempDir()), c.command)
			if got.status == 0 {
				t.Error("it was accepted")
			}
			got.lacks(t, secretForms()...)
		})
	}
}

// tattler is an admission policy that refuses, or warns of, a Secret by quoting it.
const tattler = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets], resourceNames: [%[1]s]}]}
  validations: [{expression: "false", messageExpression: "'too weak: ' + string(object.data.a)"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [%[2]s]}
---
`

// tenant is a namespace on a cluster whose policies quote the Secrets named refused and warned.
type tenant struct {
	*testcluster.Cluster
	namespace string
}

func newTenant(t *testing.T) tenant {
	cluster := testcluster.Get(t)
	u := tenant{cluster, cluster.Namespace(t)}
	policies := files{"policies.yaml": fmt.Sprintf(tattler, "refused", "Deny") + fmt.Sprintf(tattler, "warned", "Warn")}
	davit(t, policies.write(t.TempDir()), "install @policies.yaml -y --kubeconfig "+u.Kubeconfig).want(t, 0)
	for _, name := range []string{"refused", "warned"} {
		dir := files{"a.yaml": secret(name, "stringData: {a: PASSWORD}")}.write(t.TempDir())
		testkit.Eventually(t, func() error {
			if got := u.davit(t, dir, "install @a.yaml --dry-run"); !strings.Contains(got.all(), "too weak") {
				return fmt.Errorf("the policy is not in force:\n%s", got.all())
			}
			return nil
		})
	}
	return u
}

func (u tenant) davit(t *testing.T, dir, line string) result {
	return davit(t, dir, line+" -n "+u.namespace+" --kubeconfig "+u.Kubeconfig)
}

// dump returns all the objects of some resources, each written as GROUP/VERSION/RESOURCE.
func (u tenant) dump(t *testing.T, resources ...string) (text string) {
	for _, resource := range resources {
		parts := strings.Split(resource, "/")
		list, err := u.Dynamic.Resource(schema.GroupVersionResource{Group: parts[0], Version: parts[1], Resource: parts[2]}).List(t.Context(), metav1.ListOptions{})
		if err != nil {
			t.Fatal(err)
		}
		text += string(must(json.Marshal(list)))
	}
	return text
}

func TestCommandsPrintNoSecret(t *testing.T) {
	u, cases := newTenant(t), count(t, "commands against a cluster that printed no Secret")
	dir := chartWith(secret("db", "stringData: {a: {{ .Values.greeting | quote }} }")).with(files{
		"refused.yaml":   secret("refused", "stringData: {a: PASSWORD}"),
		"warned.yaml":    secret("warned", "stringData: {a: PASSWORD}"),
		"plain.yaml":     secret("plain", "data: {a: PASSWORD}"),
		"nested.yaml":    secret("nested", "stringData: {a: {b: PASSWORD}}"),
		"listed.yaml":    secret("listed", "stringData: [PASSWORD]"),
		"misspelt.yaml":  secret("misspelt", "stringdata: {a: PASSWORD}"),
		"docker.yaml":    secret("docker", "type: kubernetes.io/dockerconfigjson\nstringData: {.dockerconfigjson: PASSWORD}"),
		"fixed.yaml":     secret("fixed", "immutable: true\nstringData: {a: PASSWORD-1}"),
		"new/fixed.yaml": secret("fixed", "immutable: true\nstringData: {a: PASSWORD-2}"),
	}).write(t.TempDir())
	const set = " --set greeting=" + password
	for _, step := range []struct {
		command string
		status  int
		shows   string
	}{
		{"install @chart --dry-run --diff" + set, 0, "Secret"},
		{"install @chart --dry-run -o json" + set, 0, "Secret"},
		{"install @chart -y --diff" + set, 0, "Installed"},
		{"install @chart --dry-run --diff" + set + "-2", 0, "(hidden)"},
		{"install @chart --dry-run --diff -o yaml" + set + "-2", 0, "(hidden)"},
		{"upgrade web -y --diff -o json" + set + "-2", 0, "(hidden)"},
		{"status web", 0, "web"},
		{"status web -o json", 0, "web"},
		{"history web -o json", 0, "web"},
		{"list -o json", 0, "web"},
		{"rollback web -y --diff", 0, "(hidden)"},
		{"uninstall web -y -o json", 0, "Secret"},
		{"install @refused.yaml -y", 3, "too weak"},
		{"install @refused.yaml -y -o json", 3, "too weak"},
		{"install @warned.yaml -y", 0, "too weak"},
		{"install @plain.yaml -y", 3, "base64"},
		{"install @nested.yaml -y", 3, "not a string"},
		{"install @listed.yaml -y", 3, "not a map"},
		{"install @misspelt.yaml -y", 3, "stringData"},
		{"install @docker.yaml -y", 3, "dockerconfigjson"},
		{"install @fixed.yaml -y", 0, "Installed"},
		{"install @new/fixed.yaml -y --diff", 3, "ImmutableField"},
		{"install @new/fixed.yaml -y --diff --allow ImmutableField", 0, "replace"},
	} {
		cases.run(strings.ReplaceAll(step.command, password, "X"), func(t *testing.T) {
			u.davit(t, dir, step.command).want(t, step.status, step.shows).lacks(t, secretForms()...)
		})
	}
	cases.run("doctor", func(t *testing.T) { u.davit(t, dir, "doctor -o json").lacks(t, secretForms()...) })
	cases.run("events", func(t *testing.T) { result{stdout: u.dump(t, "/v1/events")}.lacks(t, secretForms()...) })
}

func TestControllerPrintsNoSecret(t *testing.T) {
	if !everyCase() {
		t.Skip("runs the controller: set DAVIT_TEST_ALL=1")
	}
	u, registry := newTenant(t), testkit.Registry(t)
	other := u.Namespace(t)
	catalog := catalogText(secret("warned", "stringData: {a: PASSWORD}"), secret("refused", "stringData: {a: PASSWORD}"))
	dir := files{"catalog/catalog.yaml": catalog, "requests.yaml": fmt.Sprintf(`---
{apiVersion: olm.operatorframework.io/v1, kind: ClusterCatalog, metadata: {name: zoo}, spec: {source: {type: Image, image: {ref: %[1]q}}}}
---
{apiVersion: olm.operatorframework.io/v1, kind: ClusterExtension, metadata: {name: owl}, spec: {namespace: %[2]s, source: {sourceType: Catalog, catalog: {packageName: owl}}}}
---
{apiVersion: operators.coreos.com/v1alpha1, kind: CatalogSource, metadata: {name: zoo}, spec: {sourceType: grpc, image: %[1]q}}
---
{apiVersion: operators.coreos.com/v1, kind: OperatorGroup, metadata: {name: all}}
---
{apiVersion: operators.coreos.com/v1alpha1, kind: Subscription, metadata: {name: owl}, spec: {name: owl, source: zoo, sourceNamespace: %[3]s}}
`, registry+"/zoo:1", other, u.namespace)}.write(t.TempDir())
	davit(t, dir, "catalog build @catalog --out @built --push "+registry+"/zoo:1").want(t, 0)
	davit(t, dir, "olm install --no-controller --no-default-catalog -y --kubeconfig "+u.Kubeconfig).want(t, 0)

	log := must(os.Create(filepath.Join(dir, "log")))
	defer log.Close()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stopped := make(chan int, 1)
	go func() {
		line := "controller --log-level debug --leader-elect=false --catalog-address 127.0.0.1:0 --kubeconfig " + u.Kubeconfig
		stopped <- cli.Run(ctx, words(line, dir), cli.Streams{Out: log, Err: log})
	}()
	u.davit(t, dir, "install @requests.yaml -y --no-wait").want(t, 0)

	const v0 = "operators.coreos.com/v1alpha1/"
	cases := count(t, "places in which the controller left no Secret")
	for name, resources := range map[string][]string{
		"v1 status": {"olm.operatorframework.io/v1/clusterextensions"},
		"v0 status": {v0 + "subscriptions", v0 + "installplans", v0 + "clusterserviceversions"},
	} {
		cases.run(name, func(t *testing.T) {
			testkit.Eventually(t, func() error {
				if text := u.dump(t, resources...); !strings.Contains(text, "too weak") {
					return fmt.Errorf("the refusal is not reported in %s", text)
				}
				return nil
			})
			result{stdout: u.dump(t, resources...)}.lacks(t, secretForms()...)
		})
	}
	stop()
	<-stopped
	cases.run("events and ConfigMaps", func(t *testing.T) {
		result{stdout: u.dump(t, "/v1/events", "/v1/configmaps")}.lacks(t, secretForms()...)
	})
	cases.run("log", func(t *testing.T) {
		result{log: string(must(os.ReadFile(log.Name())))}.want(t, 0, "owl").lacks(t, secretForms()...)
	})
}
