package catalog

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/blang/semver/v4"
	"golang.org/x/text/encoding/unicode"

	"github.com/davit-k8s/davit/internal/manifest"
)

const (
	packageBlob = "schema: olm.package\nname: a\ndefaultChannel: stable\nicon:\n  base64data: aWNvbg==\n  mediatype: image/png\n"
	channelBlob = "---\nschema: olm.channel\npackage: a\nname: stable\nentries:\n- name: a.v1.0.0\n- name: a.v2.0.0\n  replaces: a.v1.0.0\n"
	wholeShape  = "*stable: 1.0.0 2.0.0<1.0.0"
)

var minimalBlobs = packageBlob + channelBlob + bundleText("1.0.0", "") + bundleText("2.0.0", "")

func bundleText(version, more string) string {
	return fmt.Sprintf("---\nschema: olm.bundle\npackage: a\nname: a.v%s\nimage: localhost/a:%[1]s\nproperties:\n"+
		"- type: olm.package\n  value: {packageName: a, version: %[1]q}\n"+
		"- type: olm.csv.metadata\n  value:\n    description: Version %[1]s.\n%[2]s", version, more)
}

func asJSON(t *testing.T, text, separator string) string {
	t.Helper()
	var blobs []string
	for raw, err := range manifest.Stream("", strings.NewReader(text), manifest.Strict) {
		if err != nil {
			t.Fatal(err)
		}
		blobs = append(blobs, string(raw.JSON))
	}
	return strings.Join(blobs, separator)
}

func TestFileBasedAsSaved(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(minimalBlobs)
	if err != nil {
		t.Fatal(err)
	}
	for name, files := range map[string]layout{
		"YAML":             {"catalog.yaml": minimalBlobs},
		"Windows":          {"catalog.yaml": "\ufeff" + strings.ReplaceAll(minimalBlobs, "\n", "\r\n")},
		"UTF-16":           {"catalog.yaml": utf16},
		"JSON lines":       {"index": asJSON(t, minimalBlobs, "\n")},
		"JSON on one line": {"index.json": asJSON(t, minimalBlobs, "")},
		"a blob a file":    {"p.yaml": packageBlob, "x/c.yaml": channelBlob, "x/y/1.yaml": bundleText("1.0.0", ""), "2.yaml": bundleText("2.0.0", "")},
		"ignored files":    {"catalog.yaml": minimalBlobs, "catalog.yaml~": minimalBlobs, ".git/x": minimalBlobs, "empty.yaml": ""},
		"ignored":          {"a/catalog.yaml": minimalBlobs, ".indexignore": "*.md", "a/README.md": "a: [", "a/.indexignore": "old/", "a/old/catalog.yaml": minimalBlobs},
	} {
		t.Run(name, func(t *testing.T) {
			c := open(t, files.fs())
			p := packageOf(t, c, "a")
			summaries, findings, err := c.Summaries(t.Context())
			if err != nil || shape(p) != wholeShape || len(summaries) != 1 || summaries[0].Description != "Version 2.0.0." {
				t.Errorf("got %s, %+v, %v", shape(p), summaries, err)
			}
			checkFindings(t, append(findings, p.Findings...))
			if icon, err := c.Icon(t.Context(), p); err != nil || icon == nil || string(icon.Data) != "icon" {
				t.Errorf("got icon %v, %v", icon, err)
			}
			if content, err := c.Content(t.Context(), p.Latest()); err != nil || content.Image != "localhost/a:2.0.0" {
				t.Errorf("got %+v, %v", content, err)
			}
		})
	}
}

func TestFileBasedFaults(t *testing.T) {
	head, second := packageBlob+channelBlob, bundleText("2.0.0", "")
	lacks := "channel stable lists a.v1.0.0, which the catalog lacks"
	for name, c := range map[string]struct {
		text     string
		findings []string
	}{
		"syntax":          {head + "---\nname: a: b\n" + second, []string{"c.yaml:16 CatalogFileSkipped", lacks}},
		"two in syntax":   {head + "---\nname: a: b\n" + second + "---\n\nname: a: b\n", []string{"c.yaml:16 ", "c.yaml:30 ", lacks}},
		"a JSON line":     {asJSON(t, head, "\n") + "\n{\"schema\": \"olm.bundle\",,}\n" + asJSON(t, second, ""), []string{"c.yaml:3 ", lacks}},
		"a wrong type":    {head + "---\nschema: olm.bundle\nproperties: 3\n" + second, []string{"c.yaml:17 CatalogFileSkipped: c.yaml: properties is a number", lacks}},
		"version":         {head + strings.Replace(bundleText("1.0.0", ""), `"1.0.0"`, "one", 1) + second, []string{`c.yaml:16 CatalogBundleSkipped: a.v1.0.0: the bundle is left out: "one" is not`}},
		"no image":        {head + strings.Replace(bundleText("1.0.0", ""), "image", "x", 1) + second, []string{"neither an image nor"}},
		"no channel":      {minimalBlobs + bundleText("3.0.0", ""), []string{"it is in no channel"}},
		"no schema":       {minimalBlobs + "---\nname: a\n", []string{"lacks its schema"}},
		"repeats":         {minimalBlobs + "---\n" + head, []string{"the package is defined again", "channel stable is defined again"}},
		"default channel": {strings.Replace(minimalBlobs, "stable", "gone", 1), []string{"the default channel, gone, has no bundle; stable is used"}},
	} {
		t.Run(name, func(t *testing.T) {
			p := packageOf(t, open(t, layout{"c.yaml": c.text}.fs()), "a")
			if shape(p) != wholeShape || p.Latest().Name != "a.v2.0.0" {
				t.Errorf("got %s", shape(p))
			}
			checkFindings(t, p.Findings, c.findings...)
		})
	}
}

func TestUnreadableIsNotMissing(t *testing.T) {
	c := open(t, layout{"a/c.yaml": minimalBlobs, "b/c.yaml": "schema: olm.package\nname: b: b"}.fs())
	if _, err := c.Package(t.Context(), "b"); err == nil || errors.Is(err, ErrNoPackage) || !strings.Contains(err.Error(), "b/c.yaml:2") {
		t.Errorf("got %v", err)
	}
	checkFindings(t, packageOf(t, c, "a").Findings)
	if _, _, err := open(t, layout{"c.yaml": packageBlob + "---\nname: a: b"}.fs()).Summaries(t.Context()); err == nil {
		t.Error("a catalog with nothing readable lists as empty")
	}
	if _, err := Open(layout{"README.md": "Nothing."}.fs(), Options{Name: "docs"}); err == nil {
		t.Error("a folder of prose opens as a catalog")
	}
}

func TestUnknownIsKept(t *testing.T) {
	text := packageBlob + channelBlob + bundleText("1.0.0", "") + bundleText("2.0.0", "- type: example\n  value:\n    description: kept\n") +
		"---\nschema: example.notes\npackage: a\nentries: 3\nicon: kept\n---\nschema: example.other\n"
	p := packageOf(t, open(t, layout{"c.yaml": text}.fs()), "a")
	checkFindings(t, p.Findings)
	if properties := p.Latest().Properties; len(properties) != 2 || string(properties[1].Value) != `{"description":"kept"}` {
		t.Errorf("got properties %s", properties)
	}
	if len(p.Extensions) != 1 || !strings.Contains(string(p.Extensions[0]), `"icon":"kept"`) {
		t.Errorf("got extensions %s", p.Extensions)
	}
}

func TestInlineBundles(t *testing.T) {
	object := func(text string) string {
		return "- type: olm.bundle.object\n  value:\n    data: " + base64.StdEncoding.EncodeToString([]byte(text)) + "\n"
	}
	text := packageBlob + channelBlob + bundleText("1.0.0", object(csvText("a", "1.0.0"))) + bundleText("2.0.0", object(csvText("a", "2.0.0"))+object(crdText("a")))
	for _, text := range []string{text, strings.ReplaceAll(text, "image: localhost/a:2.0.0\n", "")} {
		c := open(t, layout{"c.yaml": text}.fs())
		p := packageOf(t, c, "a")
		if loadContent(t, c, p.Latest()); len(p.Latest().Properties) != 1 {
			t.Errorf("manifests are held in memory: %s", p.Latest().Properties)
		}
		if content, err := c.Content(t.Context(), p.Bundles[0]); err != nil || content.Image == "" {
			t.Errorf("a lone CSV stands in for its image: %v", err)
		}
	}
}

func TestIgnoreRules(t *testing.T) {
	const opm = "**/*\n!*.json\n**/objects/*.json"
	for _, c := range []struct {
		rules, name string
		want        bool
	}{
		{"*.md", "top/a/b.md", true},
		{"/b.md", "top/b.md", true},
		{"/b.md", "top/a/b.md", false},
		{"a/", "top/x/a/b", true},
		{"a/", "top/a", false},
		{"a/**", "top/a", false},
		{"a/**/z", "top/a/b/c/z", true},
		{"[!a]", "top/b", true},
		{"# b\r\n\r\n[", "top/b", false},
		{opm, "top/a/b.json", false},
		{opm, "top/a/b.yaml", true},
		{opm, "top/a/objects/b.json", true},
	} {
		if got := (ignoreRules{}).with("top", c.rules).excludes(c.name, false); got != c.want {
			t.Errorf("%q excludes %s: got %t", c.rules, c.name, got)
		}
	}
}

func FuzzCatalog(f *testing.F) {
	f.Add(minimalBlobs, "!x/**/[a", ">=1.x <2.0.0 || 3.0.0")
	f.Add(`{"schema":"olm.channel","package":"a","name":"s","entries":[{}]}{`, "", "1.0.0 || || x")
	f.Add("packageName: a\nchannels: [{name: s, currentCSV: b}]", "", ">")
	f.Fuzz(func(t *testing.T, text, ignore, versions string) {
		if inRange, err := ParseRange(versions); err == nil {
			inRange(semver.Version{})
		}
		c, err := Open(layout{"x/c.yaml": text, ignoreFile: ignore}.fs(), Options{})
		if err != nil {
			return
		}
		summaries, _, _ := c.Summaries(t.Context())
		for _, s := range summaries {
			if p := packageOf(t, c, s.Name); p.Latest() == nil {
				t.Errorf("%s is listed with nothing to install", s.Name)
			}
		}
	})
}
