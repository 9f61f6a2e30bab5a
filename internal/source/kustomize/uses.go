package kustomize

import (
	"cmp"
	"strings"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/values"
)

// use is the ways in which kustomizations name a file.
type use uint8

const (
	asYAML use = 1 << iota
	// asData is for a file whose bytes become a key of a ConfigMap or a Secret.
	asData
	asEnv
	inSecret
)

func useOf(keys []string) use {
	u := asYAML
	switch keys[len(keys)-1] {
	case "files":
		u = asData
	case "envs", "env":
		u = asEnv
	}
	// A generator's own file does not say here which kind it makes.
	if u != asYAML && keys[0] != "configmapgenerator" {
		u |= inSecret
	}
	return u
}

// prepare returns a file as kustomize's own parsers can take it, once the one reader has found nothing wrong.
func (t *tree) prepare(name string, data []byte) ([]byte, error) {
	u := t.uses[name]
	if u == 0 {
		u = asYAML
	}
	if u&asYAML != 0 {
		documents, err := t.batch.Parse(name, data, manifest.Strict)
		if err = cmp.Or(err, checkLabels(documents)); err != nil {
			return nil, err
		}
		t.noteSecrets(documents)
	}
	if u&asData != 0 {
		return data, nil
	}
	text, err := manifest.Text(name, data)
	if u&inSecret != 0 {
		for line := range strings.Lines(string(text)) {
			t.notePair(line)
		}
	}
	return text, err
}

// checkLabels finds a label that is not text while its file and line are known.
// Other faults may be none in a patch, or are fixed by kustomize.
func checkLabels(documents []*manifest.Document) error {
	for _, d := range manifest.Items(documents) {
		if d.Kind() == "" {
			continue
		}
		if err := d.DecodeAt(new(map[string]string), "metadata", "labels"); err != nil {
			return err
		}
	}
	return nil
}

func (t *tree) noteSecrets(documents []*manifest.Document) {
	for _, d := range manifest.Items(documents) {
		if d.Kind() != "Secret" {
			continue
		}
		values.WalkLeaves(nil, d.Value, func(at values.Path, value any) {
			if text, ok := value.(string); ok && (at[0].Name == "data" || at[0].Name == "stringData") {
				t.secrets = append(t.secrets, text)
			}
		})
	}
}

// notePair takes KEY=VALUE. If the sign is missing, all of it may be the value.
func (t *tree) notePair(pair string) {
	t.secrets = append(t.secrets, pair[strings.IndexByte(pair, '=')+1:])
}
