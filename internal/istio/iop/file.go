package iop

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/values"
)

// ReadFile parses a user's IstioOperator. It is lenient, with warnings, where istioctl is.
func ReadFile(name string, data []byte) (values.Layer, finding.List, error) {
	layer, warnings, err := readLayer(values.Origin{Layer: "file", File: name}, data)
	if err == nil && len(layer.Values) == 0 {
		warnings = append(warnings, Doubtful.On(name, "the file is empty, so it sets nothing").WithFix("Check the step that wrote it."))
	}
	return layer, warnings, err
}

func readLayer(origin values.Origin, data []byte) (values.Layer, finding.List, error) {
	layer := values.Layer{Origin: origin}
	documents, err := manifest.Parse(origin.File, data, manifest.Lenient)
	if len(documents) == 1 && strings.HasSuffix(documents[0].Kind(), "List") {
		documents = manifest.Items(documents)
	}
	if err != nil || len(documents) == 0 {
		return layer, nil, err
	}
	document := documents[0]
	if len(documents) > 1 {
		return layer, nil, documents[1].Errorf(nil, "a second document starts here, and a file contains one IstioOperator").
			WithFix("Put each in a file of its own; several %s are merged from left to right.", remedy.IstioFile)
	}
	fields, isMap := document.Value.(map[string]any)
	if !isMap {
		return layer, nil, document.Errorf(nil, "this is not an IstioOperator: it is not a map")
	}
	if kind := document.Kind(); kind != "" && kind != "IstioOperator" {
		return layer, nil, document.Errorf([]any{"kind"}, "the kind is %q, not IstioOperator", kind)
	}
	manifest.Clean(&unstructured.Unstructured{Object: fields})
	keepTagsAsWritten(document, fields, nil)
	layer = values.LayerOf(origin.Layer, document)
	// Integers stay integers, since k8s settings go into objects as they are.
	layer.Values = fields
	return layer, document.Warnings, nil
}

// keepTagsAsWritten restores an unquoted image tag that YAML has changed by
// reading it as a number: 1.30 is not 1.3.
func keepTagsAsWritten(document *manifest.Document, node any, at []any) {
	switch node := node.(type) {
	case []any:
		for i, child := range node {
			keepTagsAsWritten(document, child, append(slices.Clip(at), i))
		}
	case map[string]any:
		for key, child := range node {
			childAt := append(slices.Clip(at), key)
			if key != "tag" || !is[float64](child) && !is[int64](child) {
				keepTagsAsWritten(document, child, childAt)
			} else if written, ok := document.TextOf(childAt...); ok && written != printed(child) {
				node[key] = written
			}
		}
	}
}

// Profiles lists the profiles in Istio's manifests folder.
func Profiles(charts fs.FS) ([]string, error) {
	names, err := fs.Glob(charts, "profiles/*.yaml")
	for i, name := range names {
		names[i] = strings.TrimSuffix(path.Base(name), ".yaml")
	}
	names = slices.DeleteFunc(names, manifest.IsIgnored)
	slices.Sort(names)
	return names, err
}

// loadProfile returns a profile over the default one.
func loadProfile(charts fs.FS, profile string) (*Config, error) {
	c := &Config{spec: values.New(), charts: charts}
	for _, name := range slices.Compact([]string{DefaultProfile, profile}) {
		file := "profiles/" + name + ".yaml"
		data, err := manifest.ReadBytes(charts, file)
		if errors.Is(err, fs.ErrNotExist) || !fs.ValidPath(file) {
			known, _ := Profiles(charts)
			return nil, remedy.Add(fmt.Errorf("there is no profile %q", name), "Choose one of %s; pass a file with %s.", strings.Join(known, ", "), remedy.IstioFile)
		}
		if err != nil {
			return nil, err
		}
		layer, _, err := readLayer(values.Origin{Layer: "profile " + name, File: file}, data)
		if err != nil {
			return nil, err
		}
		if err := addDocument(&c.head, c.spec, layer); err != nil {
			return nil, err
		}
	}
	return c, nil
}
