package olmv1_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/cli"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

// frontEnd is one way to ask for the package $NS-app.
type frontEnd struct {
	name string
	// ask asks for a version, with the waivers that were followed before.
	ask func(u *user, version string, waivers []string)
	// said is the findings that stand in the way, with their remedies, as the front end shows them.
	said func(u *user) string
	// waiver finds a remedy that waives a code. follow does as it says, and returns any words for the next ask.
	waiver *regexp.Regexp
	follow func(u *user, remedy string) []string
}

func commandLine() frontEnd {
	verb, last := "install", ""
	return frontEnd{
		name: "command line",
		ask: func(u *user, version string, waivers []string) {
			var out bytes.Buffer
			line := verb + " $NS-app -n $NS --catalog $REGISTRY/main:latest -y -o json --version " + version
			args := slices.Concat(strings.Fields(u.expand(line)), waivers, []string{"--kubeconfig", testcluster.Get(u.t).Kubeconfig})
			if cli.Run(u.t.Context(), args, cli.Streams{Out: &out, Err: io.Discard}) == 0 {
				verb = "upgrade"
			}
			var document struct {
				Findings finding.List
				Error    string
			}
			must(0, json.Unmarshal(out.Bytes(), &document))(u.t)
			last = document.Error + fmt.Sprint(document.Findings.Blocking())
		},
		said:   func(*user) string { return last },
		waiver: regexp.MustCompile(`--allow [\w:./-]+\w`),
		follow: func(_ *user, remedy string) []string { return strings.Fields(remedy) },
	}
}

// throughController is a front end that is given an object, and answers in the conditions of some.
func throughController(name string, objects func(version string) []string, conditions ...string) frontEnd {
	return frontEnd{
		name: name,
		ask:  func(u *user, version string, _ []string) { u.apply(objects(version)...) },
		said: func(u *user) (text string) {
			for i := 0; i < len(conditions); i += 2 {
				text += u.get(conditions[i], conditions[i+1]) + "\n"
			}
			return text
		},
		waiver: regexp.MustCompile(`kubectl annotate .*? davit\.dev/allow=[\w@.,]*\d`),
		follow: func(u *user, remedy string) []string {
			u.follow(remedy)
			return nil
		},
	}
}

// follow runs a command as a remedy prints it.
func (u *user) follow(command string) {
	u.t.Helper()
	program, line, _ := strings.Cut(command, " ")
	if program == "davit" {
		u.davit(0, line+" -y")
		return
	}
	args := append(strings.Fields(line), "--kubeconfig", testcluster.Get(u.t).Kubeconfig, "--cache-dir", u.t.TempDir())
	if out, err := exec.CommandContext(u.t.Context(), testkit.Kubectl(u.t), args...).CombinedOutput(); err != nil {
		u.t.Fatalf("%s: %v\n%s", command, err, out)
	}
}

func frontEnds() []frontEnd {
	return []frontEnd{
		commandLine(),
		throughController("Subscription", func(version string) []string {
			pinned := strings.Replace(v0Subscription(""), "namespace: $NS}", "namespace: $NS, annotations: {davit.dev/version: "+version+"}}", 1)
			return []string{v0Catalog, v0Group(""), pinned}
		}, "Subscription/$NS-app", `{range .status.conditions[?(@.status=="True")]}{.reason}: {.message}{"\n"}{end}`, "ClusterServiceVersion", "{.items[*].status.message}"),
		throughController("ClusterExtension", func(version string) []string {
			return []string{catalog("main", ""), extension("app", "version: "+version, "")}
		}, appExtension, condition("Progressing")),
	}
}

// scenario is one situation, in which every front end must find the same and leave the same.
type scenario struct {
	name      string
	operators []operator
	// later, if it is set, is all that the catalog has once 1.0.0 is installed.
	later []operator
	// stored, if it is set, is created under version 1.0.0, and 2.0.0 is then asked for.
	stored string
	before func(u *user)
	// codes is what blocks, one after the other, and waivable whether each remedy offers a way past it.
	codes    []finding.Code
	waivable bool
	// images is those of the Deployments at the end, after any waiver.
	images string
}

func scenarios() []scenario {
	needy, db := operator{name: "app", version: "1.0.0", needs: "db >=1.0.0"}, operator{name: "db", version: "1.0.0"}
	changing := func(schema string) []operator {
		return []operator{{name: "app", version: "1.0.0"}, {name: "app", version: "2.0.0", replaces: "1.0.0", schema: schema}}
	}
	needsAPI := operator{name: "app", version: "1.0.0", needsKind: "Db"}
	return []scenario{
		{name: "an install", operators: line("1.0.0"), images: "app:1.0.0"},
		{name: "a dependency comes along", operators: []operator{needy, db}, images: "app:1.0.0 db:1.0.0"},
		{name: "a dependency is missing", operators: []operator{needy}, codes: []finding.Code{"DependencyMissing"}},
		{name: "a CRD with no operator meets no dependency", operators: []operator{needsAPI}, codes: []finding.Code{"DependencyMissing"}, before: func(u *user) {
			u.davit(0, "install "+u.file(db.manifests()[0])+" --name crds --only-crds -n $NS -y")
		}},
		{
			name: "someone else's Deployment has the operator's name", operators: line("1.0.0"),
			codes: []finding.Code{"NotAdopted"}, images: "theirs", before: func(u *user) {
				u.apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: app, namespace: $NS}, spec: {selector: {matchLabels: {x: theirs}},
				  template: {metadata: {labels: {x: theirs}}, spec: {containers: [{name: main, image: theirs}]}}}}`)
			},
		},
		{
			name: "the cluster is too old", operators: []operator{{name: "app", version: "1.0.0", spec: "minKubeVersion: 1.99.0,"}},
			codes: []finding.Code{"BundleNeedsNewerKubernetes"}, waivable: true, images: "app:1.0.0",
		},
		{name: "a harmless upgrade", operators: changing("size: {type: string}, more: {type: string}"), stored: appResource, images: "app:2.0.0"},
		{name: "an upgrade drops a value", operators: changing("other: {type: string}"), stored: appResource, codes: []finding.Code{"ValueDropped"}, images: "app:1.0.0"},
		{
			name: "an upgrade makes an object invalid", operators: changing("size: {type: string, enum: [small]}"), stored: appResource,
			codes: []finding.Code{"ObjectInvalid"}, waivable: true, images: "app:2.0.0",
		},
		{
			name: "no edge leads to a version, which also makes an object invalid", stored: appResource,
			operators: line("1.0.0"), later: []operator{{name: "app", version: "2.0.0", schema: "size: {type: string, enum: [small]}"}},
			codes: []finding.Code{"UpgradeEdgeMissing", "ObjectInvalid"}, waivable: true, images: "app:2.0.0",
		},
	}
}

const deploymentImages = "{.items[*].spec.template.spec.containers[0].image}"

func TestEveryFrontEndFindsAndLeavesTheSame(t *testing.T) {
	t.Parallel()
	for _, s := range scenarios() {
		for _, through := range frontEnds() {
			t.Run(s.name+"/"+through.name, func(t *testing.T) { s.play(newUser(t), through) })
		}
	}
}

func (s scenario) play(u *user, through frontEnd) {
	if u.push("main", s.operators); s.before != nil {
		s.before(u)
	}
	version := "1.0.0"
	if through.ask(u, version, nil); s.stored != "" {
		u.await("Deployment", deploymentImages, "app:1.0.0")
		// Until the first version has worked, any other may take its place.
		testkit.Eventually(u.t, func() error {
			history, _ := u.davit(0, "history $NS-app -n $NS")
			return u.differs("the history", history, "…deployed…")
		})
		u.apply(s.stored)
		if version = "2.0.0"; s.later != nil {
			// The catalog's reference must change, or nothing would read it again.
			u.registry = testkit.Registry(u.t)
			u.push("main", s.later)
		}
		through.ask(u, version, nil)
	}
	var waivers []string
	for _, code := range s.codes {
		var said string
		testkit.Eventually(u.t, func() error {
			said = through.said(u)
			return u.differs("what it says", said, "…"+string(code)+"…")
		})
		_, about, _ := strings.Cut(said, string(code))
		if remedy := through.waiver.FindString(about); s.waivable && remedy == "" {
			u.t.Fatalf("no waiver is offered in: %s", said)
		} else if s.waivable {
			waivers = append(waivers, through.follow(u, remedy)...)
			through.ask(u, version, waivers)
		}
	}
	u.await("Deployment", deploymentImages, s.images)
	testkit.Eventually(u.t, func() error {
		said := through.said(u)
		if s.waivable && slices.ContainsFunc(s.codes, func(code finding.Code) bool { return strings.Contains(said, string(code)) }) {
			return fmt.Errorf("the remedy was followed, and it still says: %s", said)
		}
		return nil
	})
	if s.stored != "" {
		u.want("App/one", "{.spec.size}", "large")
	}
}
