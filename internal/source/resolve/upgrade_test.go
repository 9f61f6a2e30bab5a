package resolve_test

import (
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/source/resolve"
)

func TestUpgrade(t *testing.T) {
	const (
		line = "a@1.0.0; a@1.1.0 replaces=1.0.0; a@1.2.0 replaces=1.1.0; a@2.0.0 replaces=1.2.0"
		gap  = "a@1.0.0; a@1.1.0 replaces=1.0.0; a@1.2.0; a@1.3.0 replaces=1.2.0"
	)
	for _, c := range []resolveCase{
		{name: "hop by hop", catalogs: line, want: "a@1.1.0, a@1.2.0, a@2.0.0"},
		{name: "skips", catalogs: line + " skips=1.1.0", want: "a@1.1.0, a@2.0.0"},
		{name: "skipRange", catalogs: line + " skipRange=>=1.0.0_<2.0.0", want: "a@2.0.0"},
		{name: "not into a dead end", catalogs: line + "; a@1.5.0 skips=1.0.0", want: "a@1.1.0, a@1.2.0, a@2.0.0"},
		{name: "from a version that left the catalog", catalogs: "a@1.1.0 replaces=1.0.0", want: "a@1.1.0"},
		{name: "nothing newer", catalogs: line, installed: "a@2.0.0"},
		{name: "through versions outside the range", catalogs: line, version: "1.2.0", want: "a@1.1.0, a@1.2.0", findings: says("note NewerVersionExcluded: a: 2.0.0 is on offer, but the install is pinned to version 1.2.0")},
		{name: "stays in its channel", catalogs: "a@2.0.0 in=fast replaces=1.0.0; a@1.0.0", findings: says("davit upgrade a -n ns --channel fast")},
		{name: "quotes a channel for the shell", catalogs: "a@2.0.0 in=$(fast) replaces=1.0.0; a@1.0.0", findings: says("--channel '$(fast)'")},
		{name: "changes channel", catalogs: "a@1.0.0; a@2.0.0 in=fast replaces=1.0.0", channels: "fast", want: "a@2.0.0"},
		{name: "a version in another channel", catalogs: "a@1.0.0; a@2.0.0 in=fast replaces=1.0.0", version: "2.0.0", want: "a@2.0.0"},
		{name: "the channel is gone", catalogs: "a@2.0.0 in=fast", findings: says("blocking ChannelNotFound: a: a has no channel stable")},
		{name: "unknown version", catalogs: line, version: "3", findings: says("blocking VersionNotFound")},
		{name: "not to a deprecated version", catalogs: line + " deprecated", want: "a@1.1.0, a@1.2.0"},
		{name: "deprecated where it stands", catalogs: "a@1.0.0 deprecated", findings: says("warning Deprecated")},

		{name: "as far as a gap", catalogs: gap, want: "a@1.1.0", findings: says("warning UpgradeEdgeMissing: a: 1.0.0 is installed and 1.3.0 is in channel stable, " +
			"but no edge leads there from 1.1.0, where the edges end: a.v1.2.0 lacks `replaces: a.v1.1.0`")},
		{name: "stalled", catalogs: gap, installed: "a@1.1.0", findings: says("davit upgrade a -n ns --version 1.3.0 --allow UpgradeEdgeMissing")},
		{name: "across the gap", catalogs: gap, version: "1.3.0", want: "a@1.1.0, a@1.2.0, a@1.3.0", findings: says("blocking UpgradeEdgeMissing")},
		{name: "backwards", catalogs: line, installed: "a@2.0.0", version: "1.1.0", want: "a@1.1.0", findings: says("blocking UpgradeEdgeMissing: a: 1.1.0 is older")},

		{name: "a dependency comes once", catalogs: "a@1.1.0 replaces=1.0.0 needs=b@>0.0.0; a@1.2.0 replaces=1.1.0 needs=b@>0.0.0; b@1.0.0", want: "b@1.0.0 a@1.1.0, a@1.2.0"},
		{name: "around a hop that cannot be had", catalogs: "a@1.1.0 replaces=1.0.0; a@1.2.0 replaces=1.0.0 needsAPI=X; a@2.0.0 replaces=1.2.0 skips=1.1.0", want: "a@1.1.0, a@2.0.0"},
		{name: "stops before a missing dependency", catalogs: "a@1.1.0 replaces=1.0.0; a@1.2.0 replaces=1.1.0 needsAPI=X; a@2.0.0 replaces=1.2.0", want: "a@1.1.0",
			findings: says("warning DependencyMissing: a: the upgrade stops at 1.1.0, short of 2.0.0: a 1.2.0 needs the API X")},
		{name: "exact pins both ways", catalogs: "a@1.1.0 replaces=1.0.0 needs=b@2.0.0; b@1.0.0; b@2.0.0", installed: "a@1.0.0 needs=b@1.0.0; b@1.0.0",
			findings: says("is too old. First run: davit upgrade b -n ns --version 2.0.0 --allow BreaksDependent")},
		{name: "stops for a dependent", catalogs: line, installed: "a@1.0.0; b@1.0.0 needs=a@<2.0.0", want: "a@1.1.0, a@1.2.0",
			findings: says("warning BreaksDependent: ns/b: the upgrade stops at 1.2.0, short of 2.0.0: the installed b 1.0.0 needs a <2.0.0")},
		{name: "breaks a dependent if allowed", catalogs: line, installed: "a@1.2.0; b@1.0.0 needs=a@<2.0.0", want: "a@2.0.0", findings: says("blocking BreaksDependent: ns/b")},
		{name: "another namespace's dependent", catalogs: line, installed: "a@1.2.0 watch=ns; b@1.0.0 needs=a@<2.0.0 as=other/b", want: "a@2.0.0"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.installed == "" {
				c.installed = "a@1.0.0"
			}
			path, err := resolve.Upgrade(t.Context(), c.request())
			var hops []string
			for _, hop := range path.Hops {
				hops = append(hops, steps(hop))
			}
			if got := strings.Join(hops, ", "); err != nil || got != c.want {
				t.Errorf("got %q, %v; want %q", got, err, c.want)
			}
			checkFindings(t, path.Findings, c.findings)
		})
	}
}
