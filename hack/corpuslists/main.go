// Command corpuslists writes the lists that the tests read beside the community operators:
// newest.txt, with each package's highest version, and crd-hazards.tsv, with the neighbouring
// versions whose CRDs differ dangerously.
//
//	go run ./hack/corpuslists "$DAVIT_TEST_DATA"
//
// It uses none of davit's code, so that a fault there cannot shorten the lists that test it.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"sigs.k8s.io/yaml"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: corpuslists FOLDER, which contains community-operators/operators")
	}
	data := os.Args[1]
	newest, hazards, err := lists(os.DirFS(filepath.Join(data, "community-operators", "operators")))
	if err == nil {
		err = errors.Join(
			os.WriteFile(filepath.Join(data, "newest.txt"), []byte(newest), 0o644),
			os.WriteFile(filepath.Join(data, "crd-hazards.tsv"), []byte(hazards), 0o644))
	}
	if err != nil {
		log.Fatal(err)
	}
}

// lists returns the content of both files, for a tree of PACKAGE/VERSION/manifests.
func lists(tree fs.FS) (newest, hazards string, err error) {
	packages, err := fs.ReadDir(tree, ".")
	if err != nil {
		return "", "", err
	}
	hazards = "package\tfrom\tto\thazard\tcrd\n"
	for _, pkg := range packages {
		versions := versionsOf(tree, pkg.Name())
		if len(versions) == 0 {
			continue
		}
		newest += pkg.Name() + " " + versions[len(versions)-1] + "\n"
		var older []crd
		for i, version := range versions {
			newer, err := readCRDs(tree, path.Join(pkg.Name(), version, "manifests"))
			if err != nil {
				return "", "", err
			}
			if kind, name := firstHazard(older, newer); kind != "" {
				hazards += fmt.Sprintf("%s\t%s\t%s\t%s\t%s\n", pkg.Name(), versions[i-1], version, kind, name)
			}
			older = newer
		}
	}
	return newest, hazards, nil
}

// versionsOf returns the folders of a package's bundles, lowest version first.
func versionsOf(tree fs.FS, pkg string) []string {
	// The only error is for a malformed pattern.
	folders, _ := fs.Glob(tree, pkg+"/*/manifests")
	var versions []string
	for _, folder := range folders {
		name := path.Base(path.Dir(folder))
		if _, err := semver.NewVersion(name); err == nil {
			versions = append(versions, name)
		}
	}
	slices.SortStableFunc(versions, func(a, b string) int { return semver.MustParse(a).Compare(semver.MustParse(b)) })
	return versions
}

// readCRDs passes over what no current cluster accepts: files that are broken as published, and v1beta1.
func readCRDs(tree fs.FS, dir string) ([]crd, error) {
	files, err := fs.ReadDir(tree, dir)
	if err != nil {
		return nil, err
	}
	var crds []crd
	for _, file := range files {
		if file.IsDir() {
			continue
		}
		text, err := fs.ReadFile(tree, path.Join(dir, file.Name()))
		if err != nil {
			return nil, err
		}
		// Looking for the word first saves parsing most other files.
		var c crd
		if bytes.Contains(text, []byte("openAPIV3Schema")) && yaml.Unmarshal(text, &c) == nil && c.APIVersion == "apiextensions.k8s.io/v1" {
			crds = append(crds, c)
		}
	}
	slices.SortFunc(crds, func(a, b crd) int { return strings.Compare(a.Metadata.Name, b.Metadata.Name) })
	return crds, nil
}
