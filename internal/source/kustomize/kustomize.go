// Package kustomize builds kustomizations. It reads only the fs.FS that it is
// given, runs no plugin and makes no request.
package kustomize

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/values"
	"github.com/davit-k8s/davit/internal/source/watchdog"
)

// Is reports whether a kustomization is at the root of fsys.
func Is(fsys fs.FS) bool {
	return slices.ContainsFunc(konfig.RecognizedKustomizationFileNames(), func(name string) bool {
		_, err := fs.Stat(fsys, name)
		return err == nil
	})
}

// building guards kustomize's OpenAPI schema, which is a global.
var building sync.Mutex

var watch = watchdog.Watch{Subject: "building it", Advice: "Look for bases or patches that multiply each other.", Time: 5 * time.Minute}

// Build returns the objects of the kustomization in dir. Its bases may be
// anywhere in fsys.
func Build(ctx context.Context, fsys fs.FS, dir string) ([]*unstructured.Unstructured, error) {
	return run(ctx, fsys, dir, types.LoadRestrictionsRootOnly)
}

// BuildUnrestricted is Build as Flux does it, with files from anywhere in fsys too.
func BuildUnrestricted(ctx context.Context, fsys fs.FS, dir string) ([]*unstructured.Unstructured, error) {
	return run(ctx, fsys, dir, types.LoadRestrictionsNone)
}

func run(ctx context.Context, fsys fs.FS, dir string, restrictions types.LoadRestrictions) ([]*unstructured.Unstructured, error) {
	text, err := watchdog.Run(ctx, watch, func(ctx context.Context) ([]byte, error) {
		building.Lock()
		defer building.Unlock()
		return build(&tree{FileSystem: filesys.MakeFsInMemory(), fsys: fsys, ended: ctx.Err, uses: map[string]use{}}, dir, restrictions)
	})
	if err != nil {
		return nil, err
	}
	return manifest.ParseObjects("the kustomization's output", text)
}

func build(files *tree, dir string, restrictions types.LoadRestrictions) (text []byte, err error) {
	options := krusty.MakeDefaultOptions()
	options.LoadRestrictions = restrictions
	resources, err := krusty.MakeKustomizer(options).Run(files, path.Join("/", dir))
	if files.refusal != nil {
		// Kustomize takes a file that it cannot read for one that is missing.
		return nil, files.refusal
	}
	if err != nil && files.latest != nil && strings.Contains(err.Error(), "invalid Kustomization") {
		// Kustomize gives neither the file nor the line.
		if mistake := files.latest.Decode(&types.Kustomization{}); mistake != nil {
			return nil, mistake
		}
	}
	if err == nil {
		text, err = resources.AsYaml()
	}
	if err != nil {
		return nil, fmt.Errorf("build the kustomization: %w", values.Hide(err, files.secrets))
	}
	return text, nil
}
