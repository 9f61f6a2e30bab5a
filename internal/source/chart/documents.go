package chart

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
)

// Document is one rendered object.
type Document struct {
	// File is the template, as CHART/templates/NAME.
	File   string
	Object *unstructured.Unstructured
	// Static means that it is from a crds/ folder.
	Static bool
	// hookOrder is set for an item of a List that is a hook.
	hookOrder string
}

// stream is the text of one file.
type stream struct {
	file, text string
	static     bool
}

// parser turns streams into Documents.
type parser struct {
	bare     bool
	deferred *deferredCRDs
	// batch is set by parse.
	batch *manifest.Batch
}

// parse keeps the order, and works on all cores: CRDs can run to megabytes.
func (p parser) parse(streams []stream) ([]Document, error) {
	var pieces []stream
	p.batch = new(manifest.Batch)
	size := 0
	for _, s := range streams {
		if size += len(s.text); size > maxBytes {
			return nil, fmt.Errorf("with %s the output passes the limit of %d MiB", s.file, maxBytes>>20)
		}
		for _, text := range split(s.text) {
			pieces = append(pieces, stream{file: s.file, text: text, static: s.static})
		}
	}
	parsed, errs := make([][]Document, len(pieces)), make([]error, len(pieces))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, piece := range pieces {
		group.Go(func() error {
			parsed[i], errs[i] = p.parseOne(piece)
			return nil
		})
	}
	_ = group.Wait() // Errors are kept by position, so that the first is always the same.
	for i, err := range errs {
		if err != nil {
			return nil, fmt.Errorf("the output of %s: %w", pieces[i].file, err)
		}
	}
	return slices.Concat(parsed...), nil
}

func (p parser) parseOne(piece stream) ([]Document, error) {
	value, whole := p.deferred.whole(piece.text)
	if !whole {
		text := p.deferred.expand(piece.text)
		if p.bare {
			text = strings.TrimSpace(text)
		}
		err := p.batch.Check("document", []byte(text))
		if err != nil {
			return nil, err
		}
		if value, err = decode(text); err != nil {
			return nil, fmt.Errorf("%w\nCheck the values that this template prints.", explainYAML(text))
		}
	}
	return p.documents(piece, value)
}

func (p parser) documents(piece stream, value any) ([]Document, error) {
	fields, isMap := value.(map[string]any)
	object := &unstructured.Unstructured{Object: fields}
	switch {
	case value != nil && !isMap:
		return nil, errors.New("a document is not a Kubernetes object")
	case len(fields) == 0, p.bare && object.GetKind() == "":
		return nil, nil
	case object.GetKind() == "" || object.GetAPIVersion() == "":
		return nil, errors.New("an object has no kind or no apiVersion")
	}
	items, hasItems := fields["items"]
	if !hasItems || !strings.HasSuffix(object.GetKind(), "List") {
		return []Document{{File: piece.file, Object: object, Static: piece.static}}, nil
	}
	var all []Document
	list, _ := items.([]any)
	for _, item := range list {
		inheritHook(item, fields)
		documents, err := p.documents(piece, item)
		if err != nil {
			return nil, err
		}
		all = append(all, documents...)
	}
	if len(words(object, hookAnnotation)) > 0 {
		for i, item := range all {
			// Helm creates all the items before it waits for any, so a Job may need the others.
			all[i].hookOrder = object.GetName() + " created"
			if release.RefOf(item.Object).RunsToCompletion() {
				all[i].hookOrder = object.GetName() + " run"
			}
		}
	}
	return all, nil
}

// inheritHook gives an item its List's hook annotations in place of its own, which Helm does not read.
func inheritHook(item any, list map[string]any) {
	found, _, _ := unstructured.NestedFieldNoCopy(list, "metadata", "annotations")
	inherited, _ := found.(map[string]any)
	fields, _ := item.(map[string]any)
	metadata, _ := fields["metadata"].(map[string]any)
	if _, isHook := inherited[hookAnnotation]; !isHook || fields == nil {
		return
	}
	if metadata == nil {
		metadata = map[string]any{}
	}
	annotations, _ := metadata["annotations"].(map[string]any)
	if annotations == nil {
		annotations = map[string]any{}
	}
	maps.DeleteFunc(annotations, func(key string, _ any) bool { return strings.HasPrefix(key, hookAnnotation) })
	for key, value := range inherited {
		if strings.HasPrefix(key, hookAnnotation) {
			annotations[key] = value
		}
	}
	fields["metadata"], metadata["annotations"] = metadata, annotations
}

// checkMetadata refuses a label or an annotation that is not text, as the API server
// would. To an unstructured object, one such hides all the others.
func checkMetadata(documents []Document, noHooks bool) error {
	for _, document := range documents {
		if isSkippedHook(document, noHooks) {
			continue
		}
		metadata, _ := document.Object.Object["metadata"].(map[string]any)
		for _, field := range []string{"labels", "annotations"} {
			entries, _ := metadata[field].(map[string]any)
			for _, key := range slices.Sorted(maps.Keys(entries)) {
				if _, isText := entries[key].(string); !isText && entries[key] != nil {
					return fmt.Errorf("the output of %s: %q in the %s of %s is not text\nQuote it in the template or in your values",
						document.File, key, field, release.RefOf(document.Object))
				}
			}
		}
	}
	return nil
}

// sortForInstall puts crds/ first, then goes by Helm's order of kinds.
func sortForInstall(documents []Document) {
	rank := func(d Document) (int, string) {
		if d.Static {
			return -1, ""
		}
		if i := slices.Index(releaseutil.InstallOrder, d.Object.GetKind()); i >= 0 {
			return i, ""
		}
		return len(releaseutil.InstallOrder), d.Object.GetKind()
	}
	slices.SortStableFunc(documents, func(a, b Document) int {
		aRank, aKind := rank(a)
		bRank, bKind := rank(b)
		return cmp.Or(cmp.Compare(aRank, bRank), cmp.Compare(aKind, bKind))
	})
}
