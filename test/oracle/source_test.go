package oracle_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/template"

	"sigs.k8s.io/yaml"
)

// part is a shape with its settings chosen. It is never changed, so revisions can share it.
type part struct {
	shape  *shape
	values map[string]string
	object object
}

func newPart(s *shape, values map[string]string) *part {
	values = maps.Clone(values)
	values["name"] = expand(s.name, values)
	o := parse("kind: %s\n%s", s.kind, expand(s.body, values))
	o.SetName(values["name"])
	if !slices.Contains([]string{tenant, clusterRoleBinding, namespace, crd}, s.kind) {
		o.SetNamespace(values["namespace"])
	}
	if color := values["label"]; color != "" {
		o.SetLabels(map[string]string{"color": color})
	}
	return &part{s, values, o}
}

func expand(text string, values map[string]string) string {
	var out strings.Builder
	if err := template.Must(template.New("").Option("missingkey=error").Parse(text)).Execute(&out, values); err != nil {
		panic(err)
	}
	return out.String()
}

func randomPart(random *rand.Rand, s *shape, place map[string]string) *part {
	values := maps.Clone(place)
	for _, setting := range s.settings {
		values[setting.name] = pick(random, setting.choices)
		if setting.trait == rare && random.IntN(4) > 0 {
			values[setting.name] = setting.choices[0]
		}
	}
	return newPart(s, values)
}

func (p *part) with(name, value string) *part {
	values := maps.Clone(p.values)
	values[name] = value
	return newPart(p.shape, values)
}

// predecessor returns the part as someone could have applied it by hand: with the same fields, and other values in some.
func (p *part) predecessor(random *rand.Rand) *part {
	for _, setting := range p.shape.settings {
		if choice := pick(random, setting.choices); setting.trait == overwritten && choice != "" && p.values[setting.name] != "" {
			p = p.with(setting.name, choice)
		}
	}
	return p
}

func (p *part) key() key { return keyOf(p.object) }

// fields is empty for a part that is not there.
func (p *part) fields() fields {
	if p == nil {
		return fields{}
	}
	return fieldsOf(p.object)
}

// describe names the part with its settings, or with those that differ from an earlier part's.
func (p *part) describe(earlier *part) string {
	words := []string{p.key().String()}
	for _, setting := range p.shape.settings {
		name, value := setting.name, p.values[setting.name]
		if earlier == nil && value != "" {
			words = append(words, fmt.Sprintf("%s %q", name, value))
		} else if earlier != nil && earlier.values[name] != value {
			words = append(words, fmt.Sprintf("%s %q to %q", name, earlier.values[name], value))
		}
	}
	return strings.Join(slices.Compact(words), ", ")
}

// source is what an install is to have.
type source map[key]*part

func (s source) put(p *part) { s[p.key()] = p }

// changes words how next differs from s.
func (s source) changes(next source) (lines []string) {
	for _, k := range sorted(s) {
		if next[k] == nil {
			lines = append(lines, fmt.Sprint("without ", k))
		}
	}
	for _, k := range sorted(next) {
		if s[k] == nil {
			lines = append(lines, "with "+next[k].describe(nil))
		} else if text := next[k].describe(s[k]); text != k.String() {
			lines = append(lines, "change "+text)
		}
	}
	return lines
}

// format is how a source is given to davit.
type format string

const (
	asManifests format = "manifests"
	asChart     format = "chart"
	asStack     format = "stack"
)

// write puts the source of a package in a new folder, and returns the path to install.
func (s source) write(t *testing.T, f format, name string) string {
	var gated, rest, version = "", "", "0"
	for _, k := range sorted(s) {
		document := "---\n" + string(must(yaml.Marshal(s[k].object.Object))(t))
		if s[k].shape == gate {
			gated = document
			continue
		}
		rest += document
		if s[k].shape == anchor {
			version = s[k].values["serial"]
		}
	}
	files := map[string]string{"objects.yaml": rest}
	switch f {
	case asChart:
		files = map[string]string{
			"Chart.yaml":             fmt.Sprintf("{apiVersion: v2, name: %s, version: 1.0.%s}\n", name, version),
			"templates/objects.yaml": rest,
		}
	case asStack:
		files = map[string]string{"app/objects.yaml": rest}
		components := "{name: app, source: ./app}"
		if gated != "" {
			files["gate/gate.yaml"] = gated
			components = "{name: gate, source: ./gate}, {name: app, source: ./app, dependsOn: [gate]}"
		}
		files["stack.yaml"] = fmt.Sprintf("apiVersion: davit.dev/v1alpha1\nkind: Stack\nmetadata: {name: %s}\nspec: {components: [%s]}\n", name, components)
	}
	dir := filepath.Join(t.TempDir(), name)
	for path, content := range files {
		path = filepath.Join(dir, path)
		must(0, os.MkdirAll(filepath.Dir(path), 0o700))(t)
		must(0, os.WriteFile(path, []byte(content), 0o600))(t)
	}
	return dir
}

func pick[T any](random *rand.Rand, among []T) T { return among[random.IntN(len(among))] }
