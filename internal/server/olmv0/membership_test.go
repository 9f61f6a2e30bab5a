package olmv0

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
)

func decode[T any](t *testing.T, document string) *T {
	t.Helper()
	value := new(T)
	check(t, yaml.UnmarshalStrict([]byte(strings.ReplaceAll(document, "$ID", "x")), value))
	return value
}

// worldOf takes each group as NAMESPACE SPEC[|PROVIDED APIS], and each CSV as NAMESPACE/NAME[:PHASE].
// Every CSV owns App.v1.x.test, and they are listed oldest first.
func worldOf(t *testing.T, o operator, groups []string, csvs ...string) (*model.Snapshot, []*csv) {
	var namespaces []*corev1.Namespace
	for name, team := range map[string]string{"a": "red", "b": "red", "c": "blue"} {
		namespaces = append(namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": team}}})
	}
	var allGroups []*group
	for i, text := range groups {
		namespace, rest, _ := strings.Cut(text, " ")
		spec, apis, _ := strings.Cut(rest, "|")
		allGroups = append(allGroups, decode[group](t, fmt.Sprintf("{metadata: {namespace: %s, name: g%d, annotations: {olm.providedAPIs: %q}}, spec: {%s}}", namespace, i, apis, spec)))
	}
	var allCSVs []*csv
	for i, text := range csvs {
		c := decode[csv](t, o.csv())
		place, phase, _ := strings.Cut(text, ":")
		c.Namespace, c.Name, _ = strings.Cut(place, "/")
		c.CreationTimestamp, c.Status.Phase, c.Status.Reason = metav1.Unix(int64(i), 0), at(phase).Phase, at(phase).Reason
		allCSVs = append(allCSVs, c)
	}
	return model.NewSnapshot(namespaces, allGroups, allCSVs), allCSVs
}

func TestTargetsAndInstallModes(t *testing.T) {
	const unsupported = "Failed/UnsupportedOperatorGroup"
	for _, c := range []struct{ spec, modes, targets, want string }{
		{"", "AllNamespaces", `[""]`, ""},
		{"selector: {}", "AllNamespaces", `[""]`, ""},
		{"", "OwnNamespace SingleNamespace MultiNamespace", `[""]`, unsupported},
		{"targetNamespaces: [a]", "OwnNamespace", `["a"]`, ""},
		{"targetNamespaces: [a]", "SingleNamespace", `["a"]`, unsupported},
		{"targetNamespaces: [absent]", "SingleNamespace", `["absent"]`, ""},
		{"targetNamespaces: [c, b, c]", "MultiNamespace", `["b","c"]`, ""},
		{"targetNamespaces: [c], selector: {matchLabels: {team: red}}", "SingleNamespace", `["c"]`, ""},
		{"selector: {matchLabels: {team: red}}", "MultiNamespace", `["a","b"]`, unsupported},
		{"selector: {matchLabels: {team: red}}", "MultiNamespace OwnNamespace", `["a","b"]`, ""},
		{"selector: {matchLabels: {team: green}}", "AllNamespaces", "null", "Failed/NoTargetNamespaces"},
		{"selector: {matchExpressions: [{key: team, operator: Near}]}", "AllNamespaces", "null", "Failed/NoTargetNamespaces"},
		{"targetNamespaces: ['']", "AllNamespaces", "null", "Failed/NoTargetNamespaces"},
		{"", "AllNamespaces AllNamespaces", `[""]`, "Failed/InvalidInstallModes"},
	} {
		w, csvs := worldOf(t, app1.with(func(o *operator) { o.modes = strings.Fields(c.modes) }), []string{"a " + c.spec}, "a/app")
		if targets, got := model.JSON(w.ScopeIn("a").Targets), verdict(w.Exclusion(csvs[0])); targets != c.targets || got != c.want {
			t.Errorf("{%s} for %s: targets %s and %q, want %s and %q", c.spec, c.modes, targets, got, c.targets, c.want)
		}
	}
}

func TestWhoProvidesAnAPI(t *testing.T) {
	const (
		ownA, ownB, static, api = "a targetNamespaces: [a]", "b targetNamespaces: [b]", ", staticProvidedAPIs: true", "|App.v1.x.test"
		fine, conflict          = "-", "InterOperatorGroupOwnerConflict"
	)
	for _, c := range []struct {
		name         string
		groups       []string
		csvs         string
		want, listed string
	}{
		{"no group", nil, "a/app", "NoOperatorGroup", ""},
		{"two groups", []string{ownA, ownA}, "a/app:Succeeded", "TooManyOperatorGroups", ""},
		{"its API joins the list", []string{ownA}, "a/app", fine, "App.v1.x.test"},
		{"groups that do not meet", []string{ownA, ownB}, "a/app b/app", "- -", "App.v1.x.test"},
		{"a global group meets all", []string{"a ", ownB}, "b/app a/app", "- " + conflict, ""},
		{"a common target", []string{"a targetNamespaces: [c]", "b targetNamespaces: [c]"}, "a/app b/app", "- " + conflict, "App.v1.x.test"},
		{"its own namespace counts", []string{"a targetNamespaces: [c]", "b targetNamespaces: [a]"}, "a/app b/app", "- " + conflict, "App.v1.x.test"},
		{"the one that runs keeps it", []string{"a ", "b "}, "a/app b/app:Succeeded", conflict + " -", ""},
		{"also while it is unwell", []string{"a ", "b " + api}, "a/app b/app:Failed/ComponentUnhealthy", conflict + " -", ""},
		{"an older one that is edited to own it", []string{"a ", "b " + api}, "a/app:Succeeded b/app:Succeeded", conflict + " -", ""},
		{"a loser leaves its list", []string{"a " + api, "b " + api}, "b/app:Succeeded a/app:Succeeded", "- " + conflict, ""},
		{"a list with no member holds nothing", []string{"a ", "b " + api}, "a/app:Failed/" + conflict, fine, "App.v1.x.test"},
		{"one that cannot run holds nothing", []string{"a ", ownB, ownB}, "b/app a/app", "TooManyOperatorGroups -", "App.v1.x.test"},
		{"a stranger in the namespace", []string{ownA}, "a/app:Succeeded a/other", "- OwnerConflict", "App.v1.x.test"},
		{"two versions of one install", []string{ownA}, "a/app.v1:Succeeded a/app.v2", "- -", "App.v1.x.test"},
		{"a static list that has it", []string{ownA + static + api}, "a/app", fine, "App.v1.x.test"},
		{"a static list that has come to have it", []string{ownA + static + api}, "a/app:Failed/CannotModifyStaticOperatorGroupProvidedAPIs", fine, "App.v1.x.test"},
		{"a conflict that lasts", []string{"a ", "b " + api}, "a/app:Failed/" + conflict + " b/app:Succeeded", conflict + " -", ""},
		{"a static list that lacks it", []string{ownA + static}, "a/app", "CannotModifyStaticOperatorGroupProvidedAPIs", ""},
		{"a static list reserves it", []string{"a ", ownB + static + api}, "a/app:Succeeded", conflict, ""},
		{"it would have to leave a static list", []string{"a targetNamespaces: [b]" + static + api, ownB + static + api}, "a/app", "CannotModifyStaticOperatorGroupProvidedAPIs", ""},
	} {
		w, csvs := worldOf(t, app1, c.groups, strings.Fields(c.csvs)...)
		var got []string
		for _, one := range csvs {
			if got = append(got, fine); w.Exclusion(one) != nil {
				got[len(got)-1] = string(w.Exclusion(one).Reason)
			}
		}
		listed := strings.Join(w.ProvidedBy(&group{ObjectMeta: metav1.ObjectMeta{Namespace: "a"}}), ",")
		if strings.Join(got, " ") != c.want || listed != c.listed {
			t.Errorf("%s: got %v and the list %q, want %s and %q", c.name, got, listed, c.want, c.listed)
		}
	}
}

func TestWhereCopiesGo(t *testing.T) {
	for _, c := range []struct {
		groups     []string
		csvs       string
		everywhere bool
		want       string
	}{
		{[]string{"a "}, "a/app", true, `{"b":"a","c":"a"}`},
		{[]string{"a "}, "a/app", false, `{}`},
		{[]string{"a targetNamespaces: [a, c, absent]"}, "a/app", false, `{"c":"a"}`},
		{[]string{"a ", "b "}, "a/app b/app", true, `{"c":"a"}`},
		{nil, "a/app", true, `{}`},
	} {
		w, _ := worldOf(t, app1, c.groups, strings.Fields(c.csvs)...)
		got := map[string]string{}
		for namespace, from := range copiesWanted(w, "app", c.everywhere) {
			got[namespace] = from.Namespace
		}
		if model.JSON(got) != c.want {
			t.Errorf("%v with %s: got %s, want %s", c.groups, c.csvs, model.JSON(got), c.want)
		}
	}
}

func TestRequirements(t *testing.T) {
	cluster := &release.Cluster{Version: "v1.34.0-gke.1", APIs: map[schema.GroupVersionKind]release.API{}}
	for _, kind := range []string{"App", "Up"} {
		version := schema.GroupVersion{Group: "x.test", Version: "v1"}
		cluster.APIs[version.WithKind(kind)] = release.API{Resource: version.WithResource(strings.ToLower(kind) + "s")}
	}
	reads := []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"*"}, Verbs: []string{"get"}}}
	service := func(field, kind, version, more string) string {
		return fmt.Sprintf("apiservicedefinitions: {%s: [{name: things, group: x.test, version: %s, kind: %s%s}]},", field, version, kind, more)
	}
	for _, c := range []struct {
		name    string
		edit    func(*operator)
		account *account
		want    string
	}{
		{"all there", func(*operator) {}, &account{local: reads}, "Present Present"},
		{"no account", func(*operator) {}, nil, "Present NotPresent"},
		{"no rights", func(*operator) {}, &account{}, "Present PresentNotSatisfied"},
		{"rights in the namespace alone", func(o *operator) { o.clusterRules = readConfigMaps }, &account{local: reads}, "Present PresentNotSatisfied"},
		{"another CSV's account", func(*operator) {}, &account{local: reads, owners: []metav1.OwnerReference{{Kind: kindCSV, Name: "old"}}}, "Present PresentNotSatisfied"},
		{"a missing CRD", func(o *operator) { o.needs = "absent" }, &account{local: reads}, "Present NotPresent Present"},
		{"a CRD not established", func(o *operator) { o.needs = "young" }, &account{local: reads}, "Present PresentNotAvailable Present"},
		{"the server's own version", func(o *operator) { o.spec = "minKubeVersion: v1.34.0," }, &account{local: reads}, "Present Present Present"},
		{"a later version", func(o *operator) { o.spec = "minKubeVersion: 1.34.1," }, &account{local: reads}, "PresentNotSatisfied Present Present"},
		{"a native API", func(o *operator) {
			o.spec = "nativeAPIs: [{group: x.test, version: v1, kind: Up}, {group: x.test, version: v2, kind: Up}],"
		}, &account{local: reads}, "Present Present NotPresent Present"},
		{"an available API", func(o *operator) { o.spec = service("required", "Up", "v1", "") }, &account{local: reads}, "Present Present Present"},
		{"an unavailable API", func(o *operator) { o.spec = service("required", "Down", "v1", "") }, &account{local: reads}, "Present PresentNotAvailable Present"},
		{"a missing API", func(o *operator) { o.spec = service("required", "Up", "absent", "") }, &account{local: reads}, "Present NotPresent Present"},
		{"an owned API", func(o *operator) { o.spec = service("owned", "Up", "v1", ", deploymentName: app") }, &account{local: reads}, "Present DeploymentFound Present"},
		{"with no Deployment", func(o *operator) { o.spec = service("owned", "Up", "v1", ", deploymentName: other") }, &account{local: reads}, "Present DeploymentNotFound Present"},
	} {
		f := facts{cluster: cluster, accounts: map[string]account{}, exists: func(ref release.Ref) bool { return !strings.HasPrefix(ref.Name, "absent") }}
		if c.account != nil {
			f.accounts["app"] = *c.account
		}
		requirements := requirementsOf(decode[csv](t, app1.with(c.edit).csv()), f)
		var got []string
		for _, r := range requirements {
			got = append(got, string(r.Status))
		}
		if strings.Join(got, " ") != c.want || (unmet(requirements) != nil) != strings.Contains(c.want, "Not") {
			t.Errorf("%s: got %v and %q, want %s", c.name, got, verdict(unmet(requirements)), c.want)
		}
	}
}

func TestMalformedWebhooks(t *testing.T) {
	const invalid, converts = "Failed/InvalidWebhookDescription", "{type: ConversionWebhook, conversionCRDs: [apps.x.test]}"
	for _, c := range []struct{ webhooks, modes, want string }{
		{"{generateName: a}, {generateName: b, rules: [{apiGroups: [x.test], resources: ['*']}]}", "OwnNamespace", ""},
		{"{generateName: a}, {generateName: a}", "OwnNamespace", invalid},
		{"{rules: [{apiGroups: ['*']}]}", "OwnNamespace", invalid},
		{"{rules: [{apiGroups: [operators.coreos.com]}]}", "OwnNamespace", invalid},
		{"{rules: [{apiGroups: [admissionregistration.k8s.io], resources: [MutatingWebhookConfiguration]}]}", "OwnNamespace", invalid},
		{converts, "AllNamespaces", ""},
		{converts, "AllNamespaces OwnNamespace", "Failed/InstallComponentFailed"},
		{"{type: ConversionWebhook}", "AllNamespaces", "Failed/InstallComponentFailed"},
		{"{type: ConversionWebhook, conversionCRDs: [others.x.test]}", "AllNamespaces", "Failed/InstallComponentFailed"},
	} {
		o := app1.with(func(o *operator) { o.spec, o.modes = "webhookdefinitions: ["+c.webhooks+"],", strings.Fields(c.modes) })
		if got := verdict(model.Malformed(decode[csv](t, o.csv()))); got != c.want {
			t.Errorf("%s for %s: got %q, want %q", c.webhooks, c.modes, got, c.want)
		}
	}
}
