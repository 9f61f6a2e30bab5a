package source

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/manifest"
)

// checkNoEmptyStack keeps a folder whose stack file has been emptied from being read as plain manifests.
func checkNoEmptyStack(j *job) error {
	if j.files.File != "" {
		return nil
	}
	for _, files := range []fs.FS{j.files.FS, j.files.Inner().FS} {
		for _, name := range []string{"stack.yaml", "stack.yml"} {
			if documents, err := manifest.ReadFile(files, name, manifest.Lenient); err == nil && len(documents) == 0 {
				return fmt.Errorf("%s in %s is empty\nCheck the step that wrote it, or delete it if the folder is no stack", name, displayName(j.Source, j.files))
			}
		}
	}
	return nil
}

// guardBlankFiles blocks a folder that loses objects while one of its files is blank.
// A file that is commented out is someone's decision, and passes.
func (l *Loader) guardBlankFiles(ctx context.Context, j *job, result *Result) error {
	if j.files.File != "" || l.Cluster == nil {
		return nil
	}
	// The render has read all that it needs, so a folder that cannot be listed is no fault.
	names, _ := manifest.Files(j.files.FS, ".")
	i := slices.IndexFunc(names, func(name string) bool { return isBlank(j.files.FS, name) })
	if i < 0 {
		return nil
	}
	last, err := l.last(ctx, j, result.Root().ID)
	if err != nil {
		return err
	}
	if removed := removedObjects(last, result.Root()); len(removed) > 0 {
		file := strings.TrimSuffix(displayName(j.Source, j.files), "/") + "/" + names[i]
		result.Findings = append(result.Findings, InputEmpty.On(file, "the file is blank, and the run %s", effect{removed: removed}).
			WithFix("Check the step that wrote it. If that is meant, delete the file or pass %s.", InputEmpty.Allow("")))
	}
	return nil
}

// isBlank reports whether a file has nothing but space and document separators.
func isBlank(files fs.FS, name string) bool {
	const longest = 256
	if info, err := fs.Stat(files, name); err != nil || info.Size() > longest {
		return false
	}
	data, err := manifest.ReadBytes(files, name)
	return err == nil && strings.Trim(string(data), "- \t\r\n\ufeff") == ""
}
