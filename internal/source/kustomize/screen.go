package kustomize

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/values"
)

// ErrOutside is for a kustomization that names something beyond the fs.FS.
var ErrOutside = errors.New("outside the source")

// The fields whose entries kustomize opens, in lower case since it ignores case.
var (
	pluginFields = []string{"generators", "transformers", "validators"}
	fileFields   = []string{
		"resources", "bases", "components", "crds", "configurations", "patches", "patchesstrategicmerge",
		"paths", "path", "files", "envs", "env", "targetfilepath",
	}
	// freeFields contain the user's own keys, which may be spelt like the above.
	freeFields = []string{"labels", "commonlabels", "annotations", "commonannotations", "metadata", "fieldspecs"}
)

// screen refuses a kustomization before kustomize acts on it. Kustomize has no
// setting that keeps it from downloading a file or running git.
type screen struct {
	*tree
	dir string
}

func (s screen) text(file string, data []byte) error {
	documents, err := s.batch.Parse(file, data, manifest.Strict)
	if err != nil {
		return err
	}
	return s.documents(documents, false)
}

func (s screen) documents(documents []*manifest.Document, isKustomization bool) (err error) {
	for _, document := range documents {
		file := document.File
		values.WalkLeaves(nil, document.Value, func(at values.Path, value any) {
			if entry, ok := value.(string); ok && err == nil {
				if err = s.entry(file, keysOf(at), entry, isKustomization); err != nil {
					err = fmt.Errorf("%s:%d: %w", file, values.LayerOf("", document).Line(at), err)
				}
			}
		})
	}
	return err
}

func keysOf(at values.Path) []string {
	var keys []string
	for _, step := range at {
		if step.Kind == values.Key {
			// JSON folds some letters that only their upper case reveals.
			keys = append(keys, strings.ToLower(strings.ToUpper(step.Name)))
		}
	}
	return keys
}

func (s screen) entry(file string, keys []string, entry string, isKustomization bool) error {
	if len(keys) == 0 || slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(freeFields, key) }) {
		return nil
	}
	field := keys[len(keys)-1]
	switch {
	case isKustomization && strings.HasPrefix(keys[0], "helm"):
		return fmt.Errorf("%s would run helm\nMake the chart a component of a stack instead", keys[0])
	case isKustomization && len(keys) == 1 && slices.Contains(pluginFields, field):
		return s.plugin(file, entry)
	case field == "literals" && keys[0] != "configmapgenerator":
		s.notePair(entry)
		return nil
	case field == "patch":
		return s.inlinePatch(entry)
	case !slices.Contains(fileFields, field):
		return nil
	case field == "files":
		key, named, _ := strings.Cut(entry, "=")
		s.uses[s.locate(cmp.Or(named, key))] |= useOf(keys)
		return cmp.Or(s.local(entry), s.local(named))
	}
	s.uses[s.locate(entry)] |= useOf(keys)
	// An entry of patchesStrategicMerge is a file's name or the patch itself.
	return cmp.Or(s.local(entry), s.inlinePatch(entry))
}

func (s screen) inlinePatch(text string) error {
	if documents, err := s.batch.Parse("the patch", []byte(text), manifest.Lenient); err == nil {
		s.noteSecrets(documents)
		return nil
	}
	// Any fault but a limit is kustomize's to explain.
	return s.batch.Check("the patch", []byte(text))
}

func (s screen) locate(entry string) string {
	if path.IsAbs(entry) {
		return inside(entry)
	}
	return path.Join(s.dir, entry)
}

// plugin screens the configuration of a built-in plugin, which names files too.
func (s screen) plugin(file, entry string) error {
	if err := s.local(entry); err != nil {
		return err
	}
	name := s.locate(entry)
	s.uses[name] |= asYAML
	info, err := fs.Stat(s.fsys, name)
	if err != nil {
		return s.text(file, []byte(entry))
	}
	if info.IsDir() {
		return fmt.Errorf("%s is a folder, and what it would build cannot be checked beforehand\nName its files instead", entry)
	}
	data, err := manifest.ReadBytes(s.fsys, name)
	if err != nil {
		return err
	}
	return s.text(name, data)
}

func (s screen) local(entry string) error {
	word, _, _ := strings.Cut(strings.ToLower(entry), "/")
	user, _, hasUser := strings.Cut(word, "@")
	remote := slices.ContainsFunc([]string{"http:", "https:", "ssh:", "file:", "git::", "github.com"}, func(prefix string) bool {
		return strings.HasPrefix(word, prefix)
	})
	switch {
	case remote || hasUser && !strings.ContainsAny(user, " \n.:"):
		return errors.New("this entry is remote, and a kustomization may not download\n" +
			"Copy it into the folder (`kustomize localize` does that), or make it a component of a stack")
	case strings.Contains(entry, "\n"):
		return nil // Written in place.
	case !fs.ValidPath(path.Join(s.dir, entry)):
		return fmt.Errorf("%s is %w\nGive the folder that contains both, then // and the kustomization's path in it", entry, ErrOutside)
	}
	return nil
}
