package resolve_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/source/resolve"
)

type resolveCase struct {
	name, catalogs, installed string
	channels, version, served string
	noDeps                    bool
	policy                    resolve.Policy
	want                      string
	findings                  []string
}

func (c resolveCase) request() resolve.Request {
	req := request(c.catalogs, c.installed)
	req.Channels, req.Version, req.NoDeps, req.Policy = strings.Fields(c.channels), c.version, c.noDeps, c.policy
	req.Served = func(api schema.GroupVersionKind) bool { return api.Kind == c.served }
	return req
}

func runCases(t *testing.T, cases []resolveCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			result, err := resolve.Resolve(t.Context(), c.request())
			if err != nil || steps(result) != c.want {
				t.Errorf("got %q, %v; want %q", steps(result), err, c.want)
			}
			checkFindings(t, result.Findings, c.findings)
		})
	}
}

func says(texts ...string) []string { return texts }

func TestChoosing(t *testing.T) {
	const channels = "a@1.0.0; a@1.1.0 replaces=1.0.0; a@2.0.0 in=fast; a@2.1.0-rc.1 in=fast"
	runCases(t, []resolveCase{
		{name: "default channel first", catalogs: channels, want: "a@1.1.0"},
		{name: "named channel", catalogs: channels, channels: "fast", want: "a@2.1.0-rc.1"},
		{name: "a range skips prereleases", catalogs: channels, channels: "fast", version: ">=2", want: "a@2.0.0"},
		{name: "a version in any channel", catalogs: channels, version: "v2.0.0", want: "a@2.0.0"},
		{name: "two heads", catalogs: "a@1.0.0; a@1.1.0", want: "a@1.1.0"},
		{name: "newest build", catalogs: "a@1.0.0+10; a@1.0.0+9", version: "1.0.0", want: "a@1.0.0+10"},
		{name: "exact build", catalogs: "a@1.0.0+10; a@1.0.0+9", version: "1.0.0+9", want: "a@1.0.0+9"},
		{name: "first catalog", catalogs: "a@1.0.0 | a@2.0.0", want: "a@1.0.0"},
		{name: "a version in a later catalog", catalogs: "a@1.0.0 | a@2.0.0", version: "2", want: "a@2.0.0/1"},
		{name: "deprecated last", catalogs: "a@1.0.0; a@2.0.0 deprecated", want: "a@1.0.0"},
		{name: "deprecated on request", catalogs: "a@1.0.0; a@2.0.0 deprecated", version: "2.0.0", want: "a@2.0.0",
			findings: says("warning Deprecated: a: version 2.0.0 is deprecated: Use another.")},
		{name: "no downgrade from a deprecated version", catalogs: "a@1.0.0; a@2.0.0 deprecated", installed: "a@2.0.0", want: "a@2.0.0", findings: says("Deprecated")},
		{name: "withdrawn", catalogs: "a@1.0.0 prop=olm.deprecated:{}", findings: says("the publisher has withdrawn a 1.0.0")},
		{name: "misspelt package", catalogs: "a-operator@1.0.0",
			findings: says(`blocking PackageNotFound: a: there is no package a in the catalog c0. Did you mean "a-operator"?`)},
		{name: "misspelt channel and unknown version", catalogs: channels, channels: "stabel", version: "7",
			findings: says(`Did you mean "stable"? Its channels are fast, stable; the default is stable.`, "Choose from 2.1.0-rc.1, 2.0.0, 1.1.0, 1.0.0.")},
		{name: "a version of another channel", catalogs: channels, channels: "stable", version: "2.0.0",
			findings: says("a has no version 2.0.0 in channel stable. Version 2.0.0 is in channel fast.")},
		{name: "an install keeps its channel", catalogs: channels, installed: "a@2.0.0 in=fast", want: "a@2.1.0-rc.1", findings: says("UpgradeEdgeBypassed")},
		{name: "a second install", catalogs: "a@1.0.0 api=A", installed: "a@1.0.0 api=A as=other/a watch=other", want: "a@1.0.0"},
		{name: "a second install over the first", catalogs: "a@1.0.0", installed: "a@1.0.0 as=other/a", want: "a@1.0.0", findings: says("warning ScopesOverlap")},
		{name: "a second install over the controller's", catalogs: "a@1.0.0", installed: "a@1.0.0 as=other/a managed", want: "a@1.0.0", findings: says("blocking ScopesOverlap")},
		{name: "an owned API is the plan's to refuse", catalogs: "a@1.0.0; a@2.0.0 api=X", installed: "b@1.0.0 api=X", want: "a@2.0.0"},
	})
}

func TestDependencies(t *testing.T) {
	pkg := func(name string) string { return `{"package":{"packageName":"` + name + `","versionRange":">=1.0.0"}}` }
	api := `{"gvk":` + gvkJSON("X") + `}`
	of := func(kind string, parts ...string) string {
		return `{"` + kind + `":{"constraints":[` + strings.Join(parts, ",") + `]}}`
	}
	cel := func(rule string) string { return `a@1.0.0 constraint={"cel":{"rule":"` + rule + `"}};` }
	runCases(t, []resolveCase{
		{name: "every plain kind", catalogs: "a@1.0.0 needs=b@<2.0.0 needsAPI=X needsLabel=L; b@1.0.0; b@2.0.0; c@1.0.0 api=X; d@1.0.0 label=L",
			want: "b@1.0.0 c@1.0.0 d@1.0.0 a@1.0.0"},
		{name: "backtracks", catalogs: "a@1.0.0 needs=b@>0.0.0 needs=c@>0.0.0; b@1.0.0; b@2.0.0; c@1.0.0 needs=b@1.0.0", want: "b@1.0.0 c@1.0.0 a@1.0.0"},
		{name: "a cycle", catalogs: "a@1.0.0 needs=b@1.0.0; b@1.0.0 needs=a@1.0.0", want: "b@1.0.0 a@1.0.0"},
		{name: "own catalog first", catalogs: "b@2.0.0 | a@1.0.0 needs=b@>0.0.0; b@1.0.0", want: "b@1.0.0/1 a@1.0.0/1"},
		{name: "falls back, and says so", catalogs: "a@1.0.0; a@2.0.0 needs=b@1.0.0", want: "a@1.0.0",
			findings: says("warning OlderVersionChosen: a: chose 1.0.0, not 2.0.0: a 2.0.0 needs b 1.0.0, but b is neither installed nor in the catalog c0")},
		{name: "what is on offer", catalogs: "a@1.0.0 needs=b@1.0.0; b@1.0.0 needs=c@>=3.0.0; c@1.0.0; c@2.0.0",
			findings: says("blocking DependencyMissing: a: a 1.0.0 needs b 1.0.0; b 1.0.0 needs c >=3.0.0, but the versions of c on offer are 2.0.0, 1.0.0. Install it first")},
		{name: "two versions", catalogs: "a@1.0.0 needs=b@1.0.0 needs=c@1.0.0; b@1.0.0 needs=c@2.0.0; c@1.0.0; c@2.0.0",
			findings: says("b 1.0.0 needs c 2.0.0, but only one bundle of c can serve the namespace, and that is c 1.0.0 (chosen because a 1.0.0 needs c 1.0.0)")},
		{name: "two providers", catalogs: "a@1.0.0 needs=b@1.0.0 needs=c@1.0.0; b@1.0.0 api=X; c@1.0.0 api=X",
			findings: says("c 1.0.0 and b 1.0.0 (chosen because a 1.0.0 needs b 1.0.0) both provide the API X (g/v1)")},

		{name: "any", catalogs: "a@1.0.0 constraint=" + of("any", pkg("b"), pkg("c")) + "; c@1.0.0", want: "c@1.0.0 a@1.0.0"},
		{name: "all is of one bundle", catalogs: "a@1.0.0 constraint=" + of("all", pkg("b"), api) + "; b@1.0.0; c@1.0.0 api=X", findings: says("one bundle that matches all of [b >=1.0.0; the API X (g/v1)]")},
		{name: "all with not", catalogs: "a@1.0.0 constraint=" + of("all", of("not", api), pkg("b")) + "; b@1.0.0; b@2.0.0 api=X", want: "b@1.0.0 a@1.0.0"},
		{name: "not bans nothing", catalogs: "a@1.0.0 needs=b@1.0.0 constraint=" + of("not", pkg("b")) + "; b@1.0.0", want: "b@1.0.0 a@1.0.0"},
		{name: "failure message", catalogs: `a@1.0.0 constraint={"failureMessage":"Get_X","gvk":` + gvkJSON("X") + `}`, findings: says(`needs the API X (g/v1) ("Get X"), but nothing`)},
		{name: "CEL", catalogs: cel("properties.exists(p,p.type=='level'&&semver_compare(p.value,'2.0')>=0)") +
			`b@1.0.0 prop=level:"2.1.0"; b@2.0.0 prop=level:"1.0.0"; b@3.0.0 prop=level:"no-version"`, want: "b@1.0.0 a@1.0.0"},
		{name: "CEL that does not compile", catalogs: cel("nope("), findings: says("blocking BundleUnusable")},
		{name: "CEL without end", catalogs: cel(strings.Repeat("[1,2,3,4,5,6,7,8,9].all(x,", 12) + "true" + strings.Repeat(")", 12)), findings: says("DependencyMissing")},
		{name: "a malformed range", catalogs: "a@1.0.0 needs=b@>1.0.0_||_||_<1", findings: says("is not a version range")},

		{name: "installed", catalogs: "a@1.0.0 needs=b@>0.0.0; b@2.0.0", installed: "b@1.0.0 as=ops/mine", want: "a@1.0.0"},
		{name: "installed for another namespace", catalogs: "a@1.0.0 needsAPI=X; aa@1.0.0 api=X; b@2.0.0 api=X", installed: "b@1.0.0 api=X as=ops/b watch=ops", served: "X", want: "b@2.0.0 a@1.0.0"},
		{name: "served", catalogs: "a@1.0.0 needsAPI=X; b@1.0.0 api=X", served: "X", want: "a@1.0.0"},
		{name: "too old", catalogs: "a@1.0.0 needs=b@>=2.0.0; b@1.0.0; b@2.0.0", installed: "b@1.0.0 as=ops/b",
			findings: says("but the installed b 1.0.0 (ops/b) is too old. First run: davit upgrade b -n ops --version 2.0.0")},
		{name: "held back", catalogs: "a@1.0.0 needs=b@>=2.0.0; b@1.0.0; b@2.0.0", installed: "b@1.0.0; c@1.0.0 needs=b@<2.0.0",
			findings: says("is too old, and the installed c 1.0.0 (ns/c) needs b <2.0.0")},
		{name: "too new", catalogs: "a@1.0.0 needs=b@1.0.0; b@1.0.0; b@2.0.0", installed: "b@2.0.0", findings: says("is too new")},
		{name: "a name that is taken", catalogs: "a@1.0.0 needs=b@1.0.0; b@1.0.0", installed: "c@1.0.0 as=ns/b", findings: says("the name ns/b belongs to an install of another package")},
		{name: "spares a dependent", catalogs: "a@1.0.0; a@2.0.0", installed: "a@1.0.0; b@1.0.0 needs=a@<2.0.0", want: "a@1.0.0", findings: says("chose 1.0.0, not 2.0.0: the installed b 1.0.0 needs a <2.0.0")},
		{name: "no deps", catalogs: "a@1.0.0 needs=b@1.0.0 needs=c@1.0.0 needsAPI=X; b@1.0.0", installed: "c@1.0.0", noDeps: true, want: "a@1.0.0",
			findings: says("warning DependencySkipped: a: a 1.0.0 needs b 1.0.0", "needs the API X")},
	})
}

func TestWhoDependsOnWhom(t *testing.T) {
	req := request("a@1.0.0 needs=b@1.0.0 needsAPI=X; b@1.0.0 needs=a@1.0.0; unrelated@1.0.0", "c@1.0.0 api=X as=ops/mine")
	req.ID.Name = "named"
	result, err := resolve.Resolve(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(result.Steps[0].ID, result.Steps[0].DependsOn, result.Steps[1].ID, result.Steps[1].DependsOn)
	if want := "ns/b [ns/named] ns/named [ns/b ops/mine]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if asked := req.Catalogs[0].(*memoryCatalog).asked; !slices.Equal(asked, []string{"a", "b"}) {
		t.Errorf("the catalog was asked for %v", asked)
	}
}

func TestBundleFromNoCatalog(t *testing.T) {
	result, err := resolve.Dependencies(t.Context(), request("b@1.0.0 needs=x@9.0.0", ""), parseSpec("x@9.0.0 needs=b@1.0.0").bundle)
	if want := "b@1.0.0 x@9.0.0/-1"; err != nil || steps(result) != want {
		t.Errorf("got %s, %v; want %s", steps(result), err, want)
	}
}

func TestSubscription(t *testing.T) {
	v0 := resolve.Subscription{Catalog: "c0"}
	from := func(version string) resolve.Policy {
		return resolve.Subscription{Catalog: "c0", StartingCSV: "a.v" + version}
	}
	const line = "a@1.0.0; a@2.0.0 replaces=1.0.0; a@3.0.0 replaces=2.0.0"
	runCases(t, []resolveCase{
		{name: "the head, not the highest", policy: v0, catalogs: "a@2.0.0; a@1.0.0 replaces=2.0.0", want: "a@1.0.0"},
		{name: "only its catalog", policy: resolve.Subscription{Catalog: "c1"}, catalogs: "a@2.0.0 | a@1.0.0", want: "a@1.0.0/1"},
		{name: "not in its catalog", policy: v0, catalogs: "b@1.0.0 | a@1.0.0", findings: says("catalog c0 has no package a")},
		{name: "no such channel", policy: v0, catalogs: line, channels: "beta", findings: says("ChannelNotFound")},
		{name: "the default channel before an earlier name", policy: v0, catalogs: "a@1.0.0; a@2.0.0 in=alpha", want: "a@1.0.0"},
		{name: "two heads", policy: v0, catalogs: "a@1.0.0; a@2.0.0", findings: says("several heads: a.v1.0.0, a.v2.0.0")},
		{name: "no head", policy: v0, catalogs: "a@1.0.0 replaces=2.0.0; a@2.0.0 replaces=1.0.0", findings: says("has no head")},
		{name: "a cycle", policy: v0, catalogs: "a@1.0.0 replaces=2.0.0; a@2.0.0 replaces=1.0.0; a@3.0.0 replaces=2.0.0", findings: says("a cycle")},
		{name: "startingCSV", policy: from("2.0.0"), catalogs: line, want: "a@2.0.0"},
		{name: "startingCSV is no pin", policy: from("1.0.0"), catalogs: line, installed: "a@1.0.0", want: "a@2.0.0"},
		{name: "startingCSV that is skipped", policy: from("2.0.0"), catalogs: "a@1.0.0; a@2.0.0 replaces=1.0.0; a@3.0.0 replaces=1.0.0 skips=2.0.0", want: "a@2.0.0"},
		{name: "startingCSV of another channel", policy: from("4.0.0"), catalogs: line + "; a@4.0.0 in=fast", channels: "stable", findings: says("startingCSV a.v4.0.0 is not in")},
		{name: "skipRange nearest the head", policy: v0, catalogs: line + " skipRange=<3.0.0", installed: "a@1.0.0", want: "a@3.0.0"},
		{name: "out of a skipped bundle", policy: v0, catalogs: "a@1.0.0; a@3.0.0 replaces=1.0.0 skips=2.0.0", installed: "a@2.0.0", want: "a@3.0.0"},
		{name: "another package's skipRange", policy: v0, catalogs: "a@1.0.0; b@2.0.0 skipRange=<2.0.0", installed: "a@1.0.0", want: "a@1.0.0/-1"},
		{name: "stays when the next cannot be had", policy: v0, catalogs: "a@1.0.0; a@2.0.0 replaces=1.0.0 needsAPI=X", installed: "a@1.0.0", want: "a@1.0.0/-1", findings: says("needs the API X")},
		{name: "stays for a dependent", policy: v0, catalogs: "a@1.0.0 api=X; a@2.0.0 replaces=1.0.0", installed: "a@1.0.0 api=X; b@1.0.0 needsAPI=X", want: "a@1.0.0/-1", findings: says("the installed b 1.0.0 needs")},
		{name: "an installed bundle gets its lost dependency", policy: v0, catalogs: "a@1.0.0 needsAPI=X; b@1.0.0 api=X", installed: "a@1.0.0 needsAPI=X", want: "b@1.0.0 a@1.0.0/-1"},
		{name: "hops towards a pin", policy: v0, catalogs: line, installed: "a@1.0.0", version: "3.0.0", want: "a@2.0.0"},
		{name: "holds at a pin", policy: v0, catalogs: line, installed: "a@2.0.0", version: "2.0.0", want: "a@2.0.0/-1"},
		{name: "one provider", policy: v0, catalogs: "a@1.0.0 api=X", installed: "b@1.0.0 api=X", findings: says("a 1.0.0 and the installed b 1.0.0 (ns/b) both provide")},
		{name: "already cluster-wide", policy: v0, catalogs: line, installed: "a@1.0.0 as=operators/a", findings: says("that is the installed a 1.0.0 (operators/a)")},
		{name: "providers: default channels, then by name", policy: v0, catalogs: "a@1.0.0 needsAPI=X; b@1.0.0; b@2.0.0 in=alpha api=X; d@1.0.0 api=X; c@1.0.0 api=X", want: "c@1.0.0 a@1.0.0"},
		{name: "providers: catalogs in order", policy: v0, catalogs: "a@1.0.0 needsAPI=X | c@1.0.0 api=X | b@1.0.0 api=X", want: "c@1.0.0/1 a@1.0.0"},
		{name: "providers: never a withdrawn one", policy: v0, catalogs: "a@1.0.0 needsAPI=X; b@1.0.0 api=X; b@2.0.0 replaces=1.0.0 api=X prop=olm.deprecated:{}", want: "b@1.0.0 a@1.0.0"},
	})
}

func TestExtension(t *testing.T) {
	v1, free := resolve.Extension{}, resolve.Extension{SelfCertified: true}
	ranked := resolve.Extension{Priority: map[string]int32{"c1": 1}}
	const line = "a@1.0.0; a@1.0.1 replaces=1.0.0; a@1.0.2 replaces=1.0.1 skips=1.0.0; a@2.0.0 in=fast replaces=1.0.2"
	runCases(t, []resolveCase{
		{name: "the highest of any channel", policy: v1, catalogs: line, want: "a@2.0.0"},
		{name: "channels and range", policy: v1, catalogs: line, channels: "stable missing", version: "<1.0.2", want: "a@1.0.1"},
		{name: "a version outside the channel", policy: v1, catalogs: line, channels: "fast", version: "1.0.0", findings: says("VersionNotFound")},
		{name: "one edge", policy: v1, catalogs: line, installed: "a@1.0.0", want: "a@1.0.2"},
		{name: "at the end", policy: v1, catalogs: line, installed: "a@2.0.0", want: "a@2.0.0"},
		{name: "no edge", policy: v1, catalogs: line, installed: "a@1.0.0", version: "2.0.0", findings: says("no edge leads from the installed a 1.0.0 to any of 2.0.0")},
		{name: "self-certified jump", policy: free, catalogs: line, installed: "a@1.0.0", want: "a@2.0.0"},
		{name: "self-certified downgrade", policy: free, catalogs: line, installed: "a@2.0.0", version: "1.0.0", want: "a@1.0.0"},
		{name: "not deprecated before highest", policy: v1, catalogs: "a@1.0.0; a@2.0.0 deprecated", want: "a@1.0.0"},
		{name: "all deprecated", policy: v1, catalogs: "a@1.0.0 deprecated; a@2.0.0 deprecated", want: "a@2.0.0", findings: says("Deprecated")},
		{name: "priority, not version", policy: ranked, catalogs: "a@2.0.0 | a@1.0.0", want: "a@1.0.0/1"},
		{name: "not deprecated before priority", policy: ranked, catalogs: "a@1.0.0 | a@2.0.0 deprecated", want: "a@1.0.0"},
		{name: "a tie", policy: v1, catalogs: "a@2.0.0 | a@1.0.0 | b@1.0.0", findings: says("in multiple catalogs with the same priority [c0 c1]")},
		{name: "a tie below the best", policy: ranked, catalogs: "a@1.0.0 | a@1.0.0 | a@1.0.0", want: "a@1.0.0/1"},
		{name: "a range ends a tie", policy: v1, catalogs: "a@2.0.0 | a@1.0.0", version: "1.x", want: "a@1.0.0/1"},
	})
	req := resolveCase{policy: v1, installed: "a@1.0.0"}.request()
	req.Catalogs = nil
	if result, err := resolve.Resolve(t.Context(), req); err != nil || steps(result) != "a@1.0.0/-1" {
		t.Errorf("with no catalog, got %s, %v", steps(result), err)
	}
}
