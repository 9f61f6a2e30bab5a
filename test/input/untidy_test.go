package input_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

// format is a clean sample of something that davit reads.
type format struct {
	name, command string
	files         files
	// proof is in the output only if the sample was understood.
	proof string
	// yaml is the files that are saved in other ways, and objects is those of them that contain
	// Kubernetes objects. text is files that are not YAML.
	yaml, objects, text []string
	// folder is set if davit is given one, and lenient if it reads it as published.
	folder, lenient bool
}

func (f format) run(t *testing.T, content files, folder string) result {
	return davit(t, content.write(filepath.Join(t.TempDir(), folder)), f.command)
}

func formats(t *testing.T) []format {
	registry, signer := testkit.Registry(t), testkit.NewSigner(t)
	image := push(registry+"/web:1", gzipped(files{"web.yaml": deployment}.tar()))
	signer.SignTag(image)
	policy := "apiVersion: davit.dev/v1alpha1\nkind: SignaturePolicy\nrules:\n  - keys: [{file: cosign.pub}]\n"
	catalog := files{"catalog/owl/catalog.yaml": catalogText()}
	stack := catalog.with(chartFiles().under("chart")).with(files{"stack.yaml": stackFile})
	bundleObjects := []string{"owl/1.0.0/manifests/csv.yaml", "owl/1.0.0/manifests/crd.yaml", "owl/1.0.0/manifests/settings.yaml"}
	bundle, bundleYAML := bundleFiles().under("owl/1.0.0"), append(slices.Clone(bundleObjects), "owl/1.0.0/metadata/annotations.yaml")
	one := func(name string) []string { return []string{name} }
	return []format{
		{name: "manifests", command: "render @app.yaml", files: files{"app.yaml": configMap + "---\n" + deployment},
			proof: "grüß dich", yaml: one("app.yaml"), objects: one("app.yaml")},
		{name: "folder of manifests", command: "render @app", files: files{"app/a.yaml": configMap, "app/more/b.yml": deployment},
			proof: "replicas: 2", yaml: []string{"app/a.yaml", "app/more/b.yml"}, objects: []string{"app/a.yaml", "app/more/b.yml"}, folder: true},
		{name: "bundle", command: "render @owl/1.0.0", files: bundle,
			proof: "owl:1.0.0", yaml: bundleYAML, objects: bundleObjects, folder: true, lenient: true},
		{name: "tree of bundles", command: "render owl --catalog @", files: bundle,
			proof: "owl:1.0.0", yaml: bundleYAML, objects: bundleObjects, folder: true, lenient: true},
		{name: "file-based catalog", command: "render owl --catalog @catalog",
			files: catalog.with(files{"catalog/.indexignore": "draft.yaml\n", "catalog/draft.yaml": "{{"}),
			proof: "owl:1.1.0", yaml: one("catalog/owl/catalog.yaml"), text: one("catalog/.indexignore"), folder: true, lenient: true},
		{name: "chart", command: "render @chart", files: chartFiles().with(files{".helmignore": "draft.yaml\n", "templates/draft.yaml": "{{"}).under("chart"),
			proof: "hello none latest", yaml: []string{"chart/values.yaml", "chart/templates/settings.yaml"},
			text: []string{"chart/Chart.yaml", "chart/.helmignore"}, folder: true, lenient: true},
		{name: "values", command: "render @chart -f @mine.yaml", files: chartFiles().under("chart").with(files{"mine.yaml": chartValues}),
			proof: "grüß dich 1.10 2.10", yaml: one("mine.yaml")},
		{name: "kustomization", command: "render @app", files: files{
			"app/kustomization.yaml": "namePrefix: my-\nresources:\n  - a.yaml\nconfigMapGenerator: [{name: env, envs: [a.env]}]\n",
			"app/a.yaml":             configMap, "app/a.env": "LEVEL=high\nPLACE=Föhre\n",
		}, proof: "LEVEL: high", yaml: []string{"app/a.yaml", "app/kustomization.yaml"}, objects: one("app/a.yaml"), text: one("app/a.env"), folder: true},
		{name: "stack", command: "render @", files: stack, proof: "from the stack 3.10", yaml: one("stack.yaml"), folder: true},
		{name: "lock file", command: "render @stack.yaml", files: stack.with(files{"stack.lock": lockFile}), proof: "owl:1.0.0", yaml: one("stack.lock")},
		{name: "IstioOperator", command: istioCommand, files: files{"mesh.yaml": istioOperator},
			proof: "replicas: 7", yaml: one("mesh.yaml"), objects: one("mesh.yaml"), lenient: true},
		{name: "backup", command: "crd restore @nests.jsonl --dry-run -o json --kubeconfig " + testcluster.Get(t).Kubeconfig, files: files{"nests.jsonl": backupFile},
			proof: "nests.example.com", yaml: one("nests.jsonl")},
		{name: "olm convert", command: "olm convert @v0.yaml", files: files{"v0.yaml": subscription},
			proof: "watchNamespace: trees", yaml: one("v0.yaml"), objects: one("v0.yaml")},
		{name: "mirror settings", command: "render @web.yaml --mirror-settings @mirror.yaml", files: files{"web.yaml": deployment, "mirror.yaml": mirrorSettings},
			proof: "mirror.example.com/copy/web:1", yaml: one("mirror.yaml")},
		{name: "signature policy", command: "render " + image + " --signature-policy @policy.yaml",
			files: files{"policy.yaml": policy, "cosign.pub": string(signer.PublicKey())}, proof: "web:1", yaml: one("policy.yaml"), text: one("cosign.pub")},
		{name: "public key", command: "render " + image + " --signature-policy @cosign.pub",
			files: files{"cosign.pub": string(signer.PublicKey())}, proof: "web:1", text: one("cosign.pub")},
		{name: "pull secret", command: "render " + guarded(t, registry, nil) + "/web:1 --pull-secret @config.json",
			files: files{"config.json": loginFor("127.0.0.*")}, proof: "web:1", text: one("config.json")},
	}
}

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

func utf16(order unicode.Endianness, text string) string {
	return must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text))
}

func encodings() map[string]func(string) string {
	return map[string]func(string) string{
		"byte-order mark":          func(text string) string { return "\ufeff" + text },
		"CRLF":                     crlf,
		"byte-order mark and CRLF": func(text string) string { return "\ufeff" + crlf(text) },
		"UTF-16 from PowerShell":   func(text string) string { return utf16(unicode.LittleEndian, crlf(text)) },
		"UTF-16 big-endian":        func(text string) string { return utf16(unicode.BigEndian, text) },
	}
}

type object = map[string]any

// documents reads a sample with a library that is not davit's reader.
func documents(text string) (all []object) {
	parts := strings.Split(text, "---\n")
	if strings.HasPrefix(text, "{") {
		parts = slices.Collect(strings.Lines(text))
	}
	for _, part := range parts {
		var fields object
		must(0, yaml.Unmarshal([]byte(part), &fields))
		all = append(all, fields)
	}
	return all
}

func toYAML(value any) string { return string(must(yaml.Marshal(value))) }

func eachDocument(separator string, write func(object) string) func(string) string {
	return func(text string) string {
		var parts []string
		for _, fields := range documents(text) {
			parts = append(parts, write(fields))
		}
		return strings.Join(parts, separator)
	}
}

func layouts() map[string]func(string) string {
	indented := func(indent string) func(string) string {
		return eachDocument("\n", func(fields object) string { return string(must(json.MarshalIndent(fields, "", indent))) })
	}
	between := func(filler string) func(string) string {
		return eachDocument("", func(fields object) string { return filler + "---\n" + toYAML(fields) + filler })
	}
	return map[string]func(string) string{
		"empty documents":        between("---\n\n"),
		"comment-only documents": between("---\n# Source: nothing\n"),
		"JSON":                   indented("  "),
		"JSON with tabs":         indented("\t"),
		"JSON in UTF-16":         func(text string) string { return utf16(unicode.LittleEndian, crlf(indented("    ")(text))) },
		"anchors and merge keys": eachDocument("---\n", func(fields object) string {
			key := slices.Min(slices.Collect(maps.Keys(fields)))
			text := fmt.Sprintf("<<: [&first %s, *first]\n", must(json.Marshal(object{key: fields[key]})))
			if delete(fields, key); len(fields) > 0 {
				text += toYAML(fields)
			}
			return text
		}),
	}
}

func exports() map[string]func(string) string {
	list := func(text string) string {
		return toYAML(object{"apiVersion": "v1", "kind": "List", "metadata": object{"resourceVersion": ""}, "items": documents(text)})
	}
	exported := eachDocument("---\n", func(fields object) string {
		maps.Copy(fields["metadata"].(object), object{
			"uid": "0c3f5a52-0000-4000-8000-000000000001", "resourceVersion": "310", "generation": 4, "creationTimestamp": "2026-01-05T10:00:00Z",
			"annotations":   object{"kubectl.kubernetes.io/last-applied-configuration": "{}"},
			"managedFields": []object{{"manager": "kubectl", "operation": "Update"}},
		})
		fields["status"] = object{"conditions": []object{{"type": "Ready", "status": "True"}}}
		return toYAML(fields)
	})
	return map[string]func(string) string{
		"List": list, "exported": exported,
		"exported List in UTF-16": func(text string) string { return utf16(unicode.LittleEndian, crlf(list(exported(text)))) },
	}
}

// withIgnoredFiles adds what editors, git and operating systems leave beside each file.
func withIgnoredFiles(clean files) files {
	const junk = "\x00\x05\x16\x07: {{ [ junk"
	all := clean.with(nil)
	for name := range clean {
		dir, base := path.Split(name)
		for _, ignored := range []string{
			".DS_Store", "Thumbs.db", "._" + base, "__MACOSX/._" + base, "." + base + ".swp", "#" + base + "#", ".#" + base, base + "~", base + ".bak", base + ".orig",
		} {
			all[dir+ignored] = junk
		}
	}
	return all
}

// untidy returns the sample in each form that applies to it.
func (f format) untidy() map[string]files {
	all := map[string]files{}
	add := func(forms map[string]func(string) string, names []string) {
		for form, save := range forms {
			for _, name := range names {
				all[form] = f.files.with(all[form]).with(files{name: save(f.files[name])})
			}
		}
	}
	add(encodings(), slices.Concat(f.yaml, f.text))
	add(layouts(), f.yaml)
	add(exports(), f.objects)
	if f.folder {
		all["ignored files"] = withIgnoredFiles(f.files)
	}
	return all
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	cases := count(t, "untidy forms that gave the clean file's result")
	for _, f := range formats(t) {
		// The first run of an image reports its download.
		f.run(t, f.files, "first")
		clean := f.run(t, f.files, "clean").want(t, 0, f.proof)
		same := func(content files, folder string) func(*testing.T) {
			return func(t *testing.T) {
				if got := f.run(t, content, folder); got != clean {
					t.Errorf("got status %d and\n%s%.700s\nwant\n%s%.700s", got.status, got.log, got.stdout, clean.log, clean.stdout)
				}
			}
		}
		for form, content := range f.untidy() {
			cases.run(f.name+"/"+form, same(content, "saved"))
		}
		cases.run(f.name+"/spaces and accents", same(f.files, "My Files (2)/Jos\u00e9 and Jose\u0301 [100%]"))
	}
}

// mistake is an edit to one file of a format.
type mistake struct {
	name, format, file, old, edit string
	status                        int
	fix                           string
}

// lineOf is the last line of an edit.
func lineOf(text, edit string) int {
	return 1 + bytes.Count([]byte(text[:strings.Index(text, edit)+len(edit)]), []byte("\n"))
}

func mistakes(all []format) []mistake {
	const quotes = "Put it in quotes."
	list := []mistake{
		{"1.10", "manifests", "app.yaml", `"1.10"`, "1.10", 1, quotes},
		{"1.10 deep inside", "manifests", "app.yaml", `"2.10"`, "2.10", 0, quotes},
		{"1.10", "folder of manifests", "app/a.yaml", `"1.10"`, "1.10", 1, quotes},
		{"1.10", "values", "mine.yaml", `"1.10"`, "1.10", 1, quotes},
		{"1.10", "stack", "stack.yaml", "channel: stable", "version: 1.10", 1, quotes},
		{"1.10 in values", "stack", "stack.yaml", `"3.10"`, "3.10", 1, quotes},
		{"1.10", "lock file", "stack.lock", `"1.0.0"`, "1.10", 1, quotes},
		{"1.10", "olm convert", "v0.yaml", `"1.10"`, "1.10", 1, quotes},
		{"1.10", "kustomization", "app/a.yaml", `"1.10"`, "1.10", 1, quotes},
		{"misspelt field", "manifests", "app.yaml", "replicas", "replicsa", 0, `"replicas"`},
		{"misspelt kind", "manifests", "app.yaml", "kind: Deployment", "kind: Deploymnet", 0, `"Deployment"`},
		{"misspelt key", "manifests", "app.yaml", "kind: Deployment", "knid: Deployment", 1, `"kind"`},
		{"misspelt field", "values", "mine.yaml", "greeting", "greetign", 0, `"greeting"`},
		{"misspelt field", "kustomization", "app/kustomization.yaml", "resources", "resuorces", 1, `"resources"`},
		{"misspelt field", "stack", "stack.yaml", "dependsOn", "dependOn", 1, `"dependsOn"`},
		{"misspelt component", "stack", "stack.yaml", "[owl]", "[owls]", 1, `"owl"`},
		{"misspelt package", "stack", "stack.yaml", "source: owl", "source: owll", 3, "owl"},
		{"misspelt channel", "stack", "stack.yaml", "channel: stable", "channel: stabel", 3, "stable"},
		{"misspelt field", "lock file", "stack.lock", "channel", "chanel", 1, `"channel"`},
		{"merge conflict", "lock file", "stack.lock", "components:", "components:\n<<<<<<< HEAD", 1, "Keep one side"},
		{"misspelt field", "IstioOperator", "mesh.yaml", "profile", "profiel", 3, `"profile"`},
		{"misspelt value", "IstioOperator", "mesh.yaml", "replicaCount", "replicaCont", 3, "replicaCount"},
		{"misspelt field", "olm convert", "v0.yaml", "channel", "chanel", 1, `"channel"`},
		{"misspelt field", "mirror settings", "mirror.yaml", "target", "tagret", 1, `"target"`},
		{"misspelt field", "signature policy", "policy.yaml", "keys", "kesy", 1, `"keys"`},
		{"misspelt field", "backup", "nests.jsonl", `{"object"`, `{"objcet"`, 1, "neither a CRD nor an object"},
		{"lost comma", "backup", "nests.jsonl", `"high",`, `"high" `, 1, "Check the commas"},
		{"misspelt field", "bundle", "owl/1.0.0/manifests/csv.yaml", "displayName", "displayNmae", 0, "is left out"},
	}
	for _, f := range all {
		if len(f.yaml) == 0 || f.name == "backup" {
			continue
		}
		file := f.yaml[0]
		_, indented, _ := strings.Cut(f.files[file], "\n  ")
		indented, _, _ = strings.Cut(indented, "\n")
		status := 1
		if strings.Contains(f.command, "--catalog") {
			status = 3 // The catalog is read without the file, and so lacks the package.
		}
		list = append(list, mistake{"tab", f.name, file, "\n  " + indented, "\n\t" + indented, status, "Indent with spaces."})
		if first, _, _ := strings.Cut(f.files[file], "\n"); !f.lenient {
			list = append(list, mistake{"duplicate key", f.name, file, first, first + "\n" + first, 1, "is set twice"})
		}
	}
	return list
}

func TestMistakesGetFileLineAndFix(t *testing.T) {
	cases, all := count(t, "mistakes that got their file, line and fix"), formats(t)
	for _, m := range mistakes(all) {
		f := all[slices.IndexFunc(all, func(f format) bool { return f.name == m.format })]
		cases.run(m.format+"/"+m.name, func(t *testing.T) {
			text := strings.Replace(f.files[m.file], m.old, m.edit, 1)
			place := fmt.Sprintf("%s:%d", path.Base(m.file), lineOf(text, m.edit))
			f.run(t, f.files.with(files{m.file: text}), "edited").want(t, m.status, place, m.fix)
		})
	}
}

func TestPublishedFilesStayLenient(t *testing.T) {
	cases := count(t, "published formats in which the last of a duplicate key won")
	for _, f := range formats(t) {
		if !f.lenient {
			continue
		}
		cases.run(f.name, func(t *testing.T) {
			key, _, _ := strings.Cut(f.files[f.yaml[0]], ":")
			f.run(t, f.files.with(files{f.yaml[0]: key + ": first\n" + f.files[f.yaml[0]]}), "edited").want(t, 0, f.proof)
		})
	}
}

func TestNothingIsDroppedInSilence(t *testing.T) {
	dir := chartFiles().under("chart").with(files{
		"catalog/owl.yaml": catalogText(), "stack.yaml": stackFile, "stack.lock": strings.Replace(lockFile, "stable", "Stable", 1),
		"app/kustomization.yaml": "namePrefix: a\n---\nnameSuffix: b\n", "empty.yaml": "",
	}).write(t.TempDir())
	davit(t, dir, "render @stack.yaml").want(t, 0, "LockLapsed")
	davit(t, dir, "render @app").want(t, 1, "kustomization.yaml:3: a second document")
	davit(t, dir, "olm convert @empty.yaml").want(t, 1, "contains no Kubernetes object")
}

func TestMisspeltNamesGetTheNearest(t *testing.T) {
	dir := files{"catalog.yaml": catalogText()}.write(t.TempDir())
	davit(t, dir, "render owll --catalog @").want(t, 3, `"owl"`)
	davit(t, dir, "render owl --channel stabel --catalog @").want(t, 3, "stable")
}
