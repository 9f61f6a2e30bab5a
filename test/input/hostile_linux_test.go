package input_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/davit-k8s/davit/internal/testkit"
)

// hostile is input that must be refused, with a message that contains want.
type hostile struct {
	name, command string
	files         files
	want          string
	// status is 1 unless it is set.
	status int
}

// outside is in a file next to the input, and must never be read.
const outside = "not-for-this-source"

func refuse(t *testing.T, within caps, what string, all []hostile) {
	cases := count(t, what)
	for _, h := range all {
		cases.run(h.name, func(t *testing.T) {
			t.Parallel()
			dir := h.files.with(files{"outside.yaml": strings.Replace(configMap, "settings", outside, 1)}).write(t.TempDir())
			got := within.run(t, dir, h.command).want(t, max(h.status, 1), h.want)
			got.lacks(t, outside, "goroutine ")
			if len(got.all()) > 8<<10 {
				t.Errorf("the refusal has %d bytes", len(got.all()))
			}
		})
	}
}

// laughs is aliases of aliases, which expand to 9 to the power of levels.
func laughs(levels int) string {
	text := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < levels; i++ {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	return text
}

// echoes is many aliases of one long text, 10 GB in all. Parsers that only count aliases let it through.
func echoes() string {
	return "long: &long " + strings.Repeat("x", 200_000) + "\nmany: [" + strings.Repeat("*long,", 50_000) + "]\n"
}

func nested(levels int) string {
	return "deep: " + strings.Repeat("[", levels) + strings.Repeat("]", levels) + "\n"
}

func numbered(n int, pattern, content string) files {
	all := files{}
	for i := range n {
		all[fmt.Sprintf(pattern, i)] = content
	}
	return all
}

func quoted(text string) string { return string(must(json.Marshal(text))) }

func istioFromAnywhere() string {
	return strings.Replace(istioCommand, "../..", must(filepath.Abs("../..")), 1)
}

// readers gives a text to each reader of YAML.
func readers(kind, text, want string) []hostile {
	chart := chartFiles().under("chart")
	all := []hostile{
		{name: "manifests", command: "render @a.yaml", files: files{"a.yaml": configMap + text}},
		{name: "bundle", command: "render @b", files: bundleFiles().with(files{"manifests/a.yaml": configMap + text}).under("b")},
		{name: "catalog", command: "catalog lint @c", files: files{"c/a.yaml": text + catalogText()}, status: 3},
		{name: "values", command: "render @chart -f @a.yaml", files: chart.with(files{"a.yaml": text})},
		{name: "chart's values", command: "render @chart", files: chart.with(files{"chart/values.yaml": text})},
		{name: "template's output", command: "render @chart", files: chartWith(configMap + text)},
		{name: "kustomization's resource", command: "render @k", files: files{"k/kustomization.yaml": "resources: [a.yaml]", "k/a.yaml": configMap + text}},
		{name: "stack", command: "render @stack.yaml", files: files{"stack.yaml": stackFile + text}},
		{name: "IstioOperator", command: istioFromAnywhere(), files: files{"mesh.yaml": istioOperator + text}},
	}
	if kind == "aliases of a long text" {
		all = append(all, []hostile{
			{name: "Chart.yaml", command: "render @chart", files: chart.with(files{"chart/Chart.yaml": chart["chart/Chart.yaml"] + text})},
			{name: "packed subchart", command: "render @chart",
				files: chart.with(files{"chart/charts/db.tgz": gzipped(chartFiles().with(files{"values.yaml": text}).under("db").tar())})},
			{name: "fromYaml", command: "render @chart", files: chartWith(`{{ .Files.Get "a" | fromYaml | toJson }}`).with(files{"chart/a": text})},
			{name: "fromYamlArray", command: "render @chart", files: chartWith(`{{ .Files.Get "a" | fromYamlArray }}`).with(files{"chart/a": text})},
			{name: "kustomization", command: "render @k", files: files{"k/kustomization.yaml": text}},
			{name: "kustomization's patch", command: "render @k", files: files{"k/kustomization.yaml": "patches: [{patch: " + quoted(configMap+text) + "}]"}},
			{name: "olm convert", command: "olm convert @a.yaml", files: files{"a.yaml": subscription + text}},
			{name: "mirror settings", command: "render @a.yaml --mirror-settings @a.yaml", files: files{"a.yaml": mirrorSettings + text}},
			{name: "signature policy", command: "render @a.yaml --signature-policy @a.yaml", files: files{"a.yaml": text}},
		}...)
	}
	for i := range all {
		all[i].name, all[i].want = kind+"/"+all[i].name, want
	}
	return all
}

func TestBombsInYAML(t *testing.T) {
	const expands = "aliases expand to more than the limit"
	all := readers("aliases of a long text", echoes(), expands)
	if everyCase() {
		all = append(all, readers("aliases of aliases", laughs(12), expands)...)
		all = append(all, readers("nesting", nested(100_000), "nested deeper than the limit")...)
	}
	modest := configMap + laughs(5)
	refuse(t, light, "bombs in YAML that were refused", append(all, []hostile{
		{name: "aliases spread over a folder", command: "render @app", files: numbered(1000, "app/%d.yaml", modest), want: expands},
		{name: "aliases spread over a bundle", command: "render @b", files: bundleFiles().with(numbered(1000, "manifests/%d.yaml", modest)).under("b"), want: expands},
		{name: "aliases spread over a chart's output", command: "render @chart", files: chartWith("{{ range 1000 }}\n---\n" + configMap + "a: &a " +
			strings.Repeat("x", 10_000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]{{ end }}"), want: expands},
		{name: "an alias of itself", command: "render @a.yaml", files: files{"a.yaml": "a: &a [*a]"}, want: "nested deeper"},
		{name: "nested JSON", command: "render @a.json", files: files{"a.json": strings.Repeat(`{"a":`, 500_000)}, want: "nested deeper"},
		{name: "millions of values", command: "render @a.yaml", files: files{"a.yaml": strings.Repeat("-\t1\n", 4_100_000)}, want: "limit of 4000000 values"},
	}...))
}

// zeros is gzip members in a row, which read as one text of that many MiB.
func zeros(mebibytes int) string {
	return strings.Repeat(gzipped(string(make([]byte, 1<<20))), mebibytes)
}

// hugeTar is a compressed archive of one file of zeros.
func hugeTar(name string, mebibytes int) string {
	var header bytes.Buffer
	must(0, tar.NewWriter(&header).WriteHeader(&tar.Header{Name: name, Size: int64(mebibytes) << 20}))
	return gzipped(header.String()) + zeros(mebibytes) + gzipped(string(make([]byte, 1024)))
}

func zipped(content files) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for name, text := range content {
		must(io.WriteString(must(w.Create(name)), text))
	}
	must(0, w.Close())
	return out.String()
}

func zstdZeros(mebibytes int) string {
	return strings.Repeat(string(must(zstd.NewWriter(nil)).EncodeAll(make([]byte, 8<<20), nil)), mebibytes/8)
}

func TestBombsInArchives(t *testing.T) {
	registry := testkit.Registry(t)
	push(registry+"/whiteouts:1", gzipped(numbered(8000, "%d", "").tar()), gzipped(numbered(8000, ".wh.x%d", "").tar()))
	links := numbered(3000, "%d.yaml", arrow+"large").with(files{"large": configMap + "#" + strings.Repeat("x", 1<<20)})
	refuse(t, light, "bombs in archives that were refused", []hostile{
		{name: "zstd", command: "render @a.zst", files: files{"a.zst": zstdZeros(1024)}, want: "expands from"},
		{name: "packed subchart", command: "render @chart", files: chartFiles().with(files{"charts/db.tgz": hugeTar("db/a", 2000)}).under("chart"), want: "larger than the maximum"},
		{name: "implied folders", command: "render @a.tgz", files: files{"a.tgz": gzipped(numbered(3000, "%d"+strings.Repeat("/d", 400), "").tar())}, want: "more than 250000 folders"},
		{name: "links to one large file", command: "render @a.tgz", files: files{"a.tgz": gzipped(links.tar())}, want: "limit of 256 MiB"},
		{name: "files of manifests", command: "render @a.zip", files: files{"a.zip": zipped(numbered(20_001, "%d.yaml", ""))}, want: "limit of 20000 files"},
		{name: "files of a chart", command: "render @a.tar", files: files{"a.tar": chartFiles().with(numbered(20_001, "%d", "")).tar()}, want: "limit of 20000 files"},
		{name: "files of a bundle", command: "render @a.tar", files: files{"a.tar": bundleFiles().with(numbered(5001, "manifests/%d", "")).tar()}, want: "limit of 5000 files"},
		{name: "whiteouts", command: "render " + registry + "/whiteouts:1", want: "too many whiteouts"},
	})
}

// diamonds is bases that each include the next twice.
func diamonds(levels int) files {
	all := files{fmt.Sprintf("k/%d/kustomization.yaml", levels): "configMapGenerator: [{name: a}]"}
	for i := range levels {
		all[fmt.Sprintf("k/%d/kustomization.yaml", i)] = fmt.Sprintf("resources: [../%da, ../%[1]db]", i)
		for _, side := range []string{"a", "b"} {
			all[fmt.Sprintf("k/%d%s/kustomization.yaml", i, side)] = fmt.Sprintf("{namePrefix: %s, resources: [../%d]}", side, i+1)
		}
	}
	return all
}

// aliasedSubcharts is charts inside each other, each with ten aliases of the next.
func aliasedSubcharts(levels int) files {
	all, metadata := files{}, "apiVersion: v2\nname: c\nversion: 1.0.0\n"
	aliases := "dependencies:\n"
	for i := range 10 {
		aliases += fmt.Sprintf("- {name: c, version: 1.0.0, alias: c%d}\n", i)
	}
	for i := range levels {
		all["chart/"+strings.Repeat("charts/c/", i)+"Chart.yaml"] = metadata + aliases
	}
	return all.with(files{"chart/" + strings.Repeat("charts/c/", levels) + "Chart.yaml": metadata})
}

func template(name, text, want string) hostile {
	return hostile{name: name, command: "render @chart", files: chartWith(text), want: want}
}

func TestWorkWithoutEnd(t *testing.T) {
	const long = "the text would pass"
	refuse(t, light, "templates and bases without end that were refused", []hostile{
		template("until", "{{ until 99999999999 }}", "at most 1000000 numbers"),
		template("seq", "{{ seq 99999999999 }}", "at most 1000000 numbers"),
		template("repeat", "{{ repeat 99999999999 `x` }}", long),
		template("nindent", "{{ nindent 99999999999 `x` }}", long),
		template("replace", "{{ $x := repeat 1000000 `x` }}{{ replace `x` $x $x }}", long),
		template("join", "{{ join (repeat 1000000 `x`) (until 100000) }}", long),
		template("randAlpha", "{{ randAlpha 99999999999 }}", "a random text may have at most"),
		template("include of itself", `{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}`, "nested reference"),
		{name: "aliases of subcharts", command: "render @chart", files: aliasedSubcharts(9), want: "pass the limit of 2000"},
		{name: "bases that double", command: "render k//0", files: diamonds(30), want: "limit of 1000 bases"},
		{name: "a stack that lists itself", command: "render @stack.yaml", want: "nested more than",
			files: files{"stack.yaml": "{apiVersion: davit.dev/v1alpha1, kind: Stack, metadata: {name: a}, spec: {components: [{name: a, source: ./stack.yaml}]}}"}},
	})
}

func endless(start string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		block := bytes.Repeat([]byte("# more\n"), 10_000)
		for _, err := io.WriteString(w, start); err == nil && r.Method != http.MethodHead; {
			_, err = w.Write(block)
		}
	}
}

// tampering is a registry that answers for itself the requests whose path contains a text.
func tampering(t *testing.T, registry, part string, answer http.HandlerFunc) string {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, part) {
			answer(w, r)
		} else {
			proxyTo(registry).ServeHTTP(w, r)
		}
	})
}

func fixed(content string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, content) }
}

func digestOf(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func TestHostileServers(t *testing.T) {
	registry, layer := testkit.Registry(t), files{"a.yaml": configMap}.tar()
	_, byDigest, _ := strings.Cut(push(registry+"/app:1", layer), "/")
	forged := files{"a.yaml": strings.Replace(configMap, "one", "eno", 1)}.tar()
	chart := gzipped(chartFiles().under("web").tar())
	repository := func(index string) string {
		return "http://" + serve(t, func(w http.ResponseWriter, r *http.Request) {
			fixed(map[string]string{"/index.yaml": index, "/web.tgz": chart}[r.URL.Path])(w, r)
		}) + "/web"
	}
	entry := "entries: {web: [{version: 1.0.0, digest: %q, urls: [%q]}]}\n"
	sound := repository(fmt.Sprintf(entry, digestOf(chart), "web.tgz"))
	otherManifest := func(w http.ResponseWriter, r *http.Request) {
		r.URL.Path = "/v2/app/manifests/2"
		proxyTo(registry).ServeHTTP(w, r)
	}
	push(registry+"/app:2", forged)
	refuse(t, light, "hostile servers and wrong digests that were refused", []hostile{
		{name: "redirects without end", want: "redirected 10 times",
			command: "render http://" + serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/a.yaml", http.StatusFound) }) + "/a.yaml"},
		{name: "a huge length", want: "larger than 2.0 GiB",
			command: "render http://" + serve(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", strconv.Itoa(1<<40)) }) + "/a.yaml"},
		{name: "tags without end", want: "limit of 2000 pages", command: "render oci://" + tampering(t, registry, "/tags/", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Link", `</v2/app/tags/list?last=1>; rel="next"`)
			fixed(`{"tags": ["1.0.0"]}`)(w, r)
		}) + "/app --version 1.x"},
		{name: "a layer without end", command: "render " + tampering(t, registry, digestOf(layer), endless(forged)) + "/app:1", want: "checksum"},
		{name: "a changed layer", command: "render " + tampering(t, registry, digestOf(layer), fixed(forged)) + "/app:1", want: "checksum"},
		{name: "a changed manifest", command: "render " + tampering(t, registry, "/manifests/", otherManifest) + "/" + byDigest, want: "does not match"},
		{name: "a changed chart", command: "render " + repository(fmt.Sprintf(entry, digestOf("other"), "web.tgz")), want: "not the expected"},
		{name: "a chart that is not the locked one", command: "render @stack.yaml", want: "LockMismatch", status: 3, files: files{
			"stack.yaml": fmt.Sprintf("{apiVersion: davit.dev/v1alpha1, kind: Stack, metadata: {name: a}, spec: {components: [{name: web, source: %q}]}}", sound),
			"stack.lock": fmt.Sprintf("{formatVersion: 1, components: {web: {source: %q, version: 1.0.0, digest: 'sha256:%s'}}}", sound, digestOf("other")),
		}},
		{name: "an index that names a file", command: "render " + repository(fmt.Sprintf(entry, "", "file:///proc/self/cwd/outside.yaml")), want: "file:// is not supported"},
		{name: "aliases in an index", command: "render " + repository(echoes()) + " --version 1.0.0", want: "aliases expand"},
	})
}

func TestNothingLeavesItsFolder(t *testing.T) {
	const out, escapes = "leads outside", "escapes"
	registry := testkit.Registry(t)
	push(registry+"/path:1", files{"../../a.yaml": configMap}.tar())
	push(registry+"/link:1", files{"a.yaml": arrow + "/proc/self/cwd/outside.yaml"}.tar())
	stack := func(source string) files {
		return files{"a.tar": files{"stack.yaml": fmt.Sprintf("{apiVersion: davit.dev/v1alpha1, kind: Stack, metadata: {name: a}, spec: {components: [{name: a, source: %s}]}}", source)}.tar()}
	}
	kustomization := func(name, text string, more files, want string) hostile {
		return hostile{name: "kustomization/" + name, command: "render k//.", files: more.with(files{"kustomization.yaml": text}).under("k"), want: want}
	}
	link := arrow + "../outside.yaml"
	refuse(t, light, "ways out of a folder that were refused", []hostile{
		{name: "tar/path", command: "render @a.tar", files: files{"a.tar": files{"../written.yaml": configMap}.tar()}, want: out},
		{name: "tar/link", command: "render @a.tar", files: files{"a.tar": files{"a.yaml": link}.tar()}, want: out},
		{name: "zip/path", command: "render @a.zip", files: files{"a.zip": zipped(files{`..\written.yaml`: configMap})}, want: out},
		{name: "image/path", command: "render " + registry + "/path:1", want: out},
		{name: "image/link", command: "render " + registry + "/link:1", want: "contains no Kubernetes object"},
		{name: "subfolder", command: "render a.tar//..", files: files{"a.tar": files{"a.yaml": configMap}.tar()}, want: "has no folder"},
		{name: "folder/link", command: "render @app", files: files{"app/a.yaml": link}, want: escapes},
		{name: "bundle/link", command: "render @b", files: bundleFiles().with(files{"manifests/a.yaml": arrow + "../../outside.yaml"}).under("b"), want: escapes},
		{name: "chart/link", command: "render @chart", files: chartWith(`{{ .Files.Get "a" }}`).with(files{"chart/a": link}), want: escapes},
		{name: "chart/link to a folder", command: "render @chart", files: chartWith(`{{ .Files.Get "up/outside.yaml" }}`).with(files{"chart/up": arrow + ".."}), want: escapes},
		template("chart/Files.Get", `{{ .Files.Get "../outside.yaml" | required "it is empty" }}`, "it is empty"),
		template("chart/environment", `{{ env "HOME" }}`, `"env" not defined`),
		{name: "chart/packed subchart", command: "render @chart", want: "parent directory",
			files: chartFiles().with(files{"charts/db.tgz": gzipped(files{"db/../../a.yaml": configMap}.tar())}).under("chart")},
		kustomization("path", "resources: [../outside.yaml]", nil, "outside the source"),
		kustomization("absolute path", "resources: [/proc/self/cwd/outside.yaml]", nil, "outside.yaml"),
		kustomization("link", "resources: [a.yaml]", files{"a.yaml": link}, escapes),
		kustomization("generator", "configMapGenerator: [{name: a, files: [a=../outside.yaml]}]", nil, "outside the source"),
		{name: "packed stack/path", command: "render @a.tar", files: stack("./../outside.yaml"), want: "may not read the disk"},
		{name: "packed stack/working directory", command: "render @a.tar", files: stack("outside.yaml"), want: "beside the stack file"},
	})
}

func TestNamedPipesAreNotOpened(t *testing.T) {
	for pipe, content := range map[string]files{
		"a.yaml": {"b.yaml": configMap}, "b.yaml": {"kustomization.yaml": "resources: [b.yaml]"},
		"manifests/a.yaml": bundleFiles(), ".helmignore": chartFiles(), "templates/a.yaml": chartFiles(),
	} {
		dir := content.write(t.TempDir())
		must(0, syscall.Mkfifo(filepath.Join(dir, pipe), 0o600))
		davit(t, dir, "render @").want(t, 1, "not a regular file")
	}
}

// A patch that cannot be applied is a warning, as it is for istioctl.
func TestBombInAnIstioOverlayIsLeftOut(t *testing.T) {
	dir := files{"mesh.yaml": istioOperator + "  components: {pilot: {k8s: {overlays: [{kind: Deployment, name: istiod, " +
		"patches: [{path: spec.more, value: " + quoted(echoes()) + "}]}]}}}\n"}.write(t.TempDir())
	light.run(t, dir, istioFromAnywhere()).want(t, 0, "aliases expand").lacks(t, "xxx")
}

func TestHelmWarningsQuoteNoValue(t *testing.T) {
	dir := chartWith(configMap).with(files{
		"chart/values.yaml": `"\e[2J": ` + password, "mine.yaml": `"\e[2J": {a: b}`,
	}).write(t.TempDir())
	light.run(t, dir, "render @chart -f @mine.yaml").want(t, 0, "warning").lacks(t, "\x1b", password)
}

func TestLargeLimits(t *testing.T) {
	if !everyCase() {
		t.Skip("fills hundreds of megabytes and waits a minute: set DAVIT_TEST_ALL=1")
	}
	registry := testkit.Registry(t)
	push(registry+"/bomb:1", hugeTar("a.yaml", 200))
	push(registry+"/zstd:1", zstdZeros(1024))
	large := filepath.Join(t.TempDir(), "large")
	must(0, os.WriteFile(large, nil, 0o600))
	must(0, os.Truncate(large, 1<<30))
	copies := strings.Repeat(`{"op": "copy", "from": "/data", "path": "/data/a"}, {"op": "copy", "from": "/data", "path": "/data/b"},`, 40)
	const memory, stack, tooLarge = "limit of 1024 MiB of memory", "limit of 60 MiB of stack", "larger than the limit of 128 MiB"
	refuse(t, heavy, "inputs past the large limits that were refused", []hostile{
		{name: "gzip", command: "render @a.tgz", files: files{"a.tgz": hugeTar("a.yaml", 400)}, want: "expands from"},
		{name: "layer", command: "render " + registry + "/bomb:1", want: "expands from"},
		{name: "zstd layer", command: "render " + registry + "/zstd:1", want: "expands from"},
		{name: "entries", command: "render @a.zip", files: files{"a.zip": zipped(numbered(250_001, "%d/", ""))}, want: "more than 250000 files"},
		{name: "a download without end", command: "render http://" + serve(t, endless("")) + "/a.yaml", want: "larger than 256 MiB"},
		{name: "an archive without end", command: "render http://" + serve(t, endless(gzipped(""))) + "/a.tgz", want: "larger than 2.0 GiB"},
		{name: "a manifest without end", command: "render " + tampering(t, registry, "/manifests/", endless("{")) + "/bomb:1", want: "bomb:1"},
		{name: "large values", command: "render @chart -f " + large, files: chartWith(""), want: tooLarge},
		{name: "large --set-file", command: "render @chart --set-file a=" + large, files: chartWith(""), want: tooLarge},
		{name: "large policy", command: "render @chart --signature-policy " + large, files: chartWith(""), want: tooLarge},
		template("a loop without end", "{{ range 999999999999999 }}{{ end }}", "did not finish in 1m0s"),
		template("output without end", "{{ $x := repeat 1000000 `x` }}{{ range 999999999999999 }}{{ $x }}{{ end }}", memory),
		template("text that doubles", "{{ $x := `x` }}{{ range 64 }}{{ $x = print $x $x }}{{ end }}", memory),
		template("tpl of itself", "{{ $_ := set . `t` `{{ tpl .t . }}` }}{{ tpl .t . }}", "the templates"),
		template("a map that holds itself", "{{ $d := dict }}{{ $_ := set $d `d` $d }}{{ $d }}", stack),
		{name: "a patch that doubles", command: "render @k", want: memory, files: files{"k/a.yaml": configMap + "  long: " + strings.Repeat("x", 1<<20),
			"k/kustomization.yaml": "{resources: [a.yaml], patches: [{target: {kind: ConfigMap}, patch: " + quoted("["+strings.TrimSuffix(copies, ",")+"]") + "}]}"}},
	})
}
