package backup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"os"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/manifest"
)

// entry is a CRD, or an object with the CRD that it follows, or an included object.
type entry struct {
	crd    *versions.CRD
	object *unstructured.Unstructured
	isView bool
	// resource is set for an included object, which has no CRD.
	resource schema.GroupVersionResource
}

// name returns the name of the CRD, or the same for an included object's resource.
func (e entry) name() string {
	if e.crd == nil {
		return e.resource.GroupResource().String()
	}
	return e.crd.Name
}

// eachRecord visits the records of a backup that has been read through.
func eachRecord(path string, visit func(record) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for raw, err := range manifest.Stream(path, file, manifest.Strict) {
		var rec record
		if err == nil {
			err = raw.Unmarshal(&rec)
		}
		if err == nil {
			err = visit(rec)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// read yields a backup's entries, and an error if it is not whole.
func read(path string) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		file, err := os.Open(path)
		if err != nil {
			yield(entry{}, fmt.Errorf("read the backup: %w", err))
			return
		}
		defer file.Close()
		var r reader
		for raw, err := range manifest.Stream(path, file, manifest.Strict) {
			var e entry
			if err == nil {
				e, err = r.next(raw)
			}
			if (err != nil || e.crd != nil || e.object != nil) && (!yield(e, err) || err != nil) {
				return
			}
		}
		if !r.started {
			yield(entry{}, &manifest.Error{File: path, Cause: "this is not a backup: it is empty"})
		} else if !r.ended {
			yield(entry{}, &manifest.Error{File: path, Cause: "the backup is cut short: it has no end record", Fix: "Use a whole copy of the file."})
		}
	}
}

// reader checks that records come in the order of the format.
type reader struct {
	started, ended bool
	crd            *versions.CRD
	seen           counts
}

func (r *reader) next(raw manifest.Raw) (entry, error) {
	// A decoder would put U+FFFD in place of each such byte, and the restore would store that.
	if !utf8.Valid(raw.JSON) {
		return entry{}, &manifest.Error{File: raw.File, Line: raw.Line, Cause: "is not UTF-8 text", Fix: "Save the file as UTF-8."}
	}
	var rec record
	err := raw.Unmarshal(&rec)
	if !r.started && rec.Format != formatName {
		return entry{}, &manifest.Error{
			File: raw.File, Line: raw.Line, Cause: "this is not a backup that davit wrote",
			Fix: `A backup starts with {"format":"` + formatName + `", and has no comments and no array around its records.`,
		}
	}
	if err != nil {
		return entry{}, err
	}
	e, err := r.accept(rec)
	if err != nil {
		return entry{}, &manifest.Error{File: raw.File, Line: raw.Line, Cause: err.Error()}
	}
	return e, nil
}

func (r *reader) accept(rec record) (entry, error) {
	switch {
	case !r.started && rec.Version != formatVersion && rec.Version != formatWithIncluded:
		return entry{}, fmt.Errorf("the backup has format version %d and this davit reads up to version %d; use a newer davit", rec.Version, formatWithIncluded)
	case !r.started:
		r.started = true
		return entry{}, nil
	case r.ended:
		return entry{}, errors.New("the backup goes on after its end record")
	case rec.End != nil && rec.End.Included != r.seen.Included:
		return entry{}, fmt.Errorf("the backup should contain %d included objects, but has %d", rec.End.Included, r.seen.Included)
	case rec.End != nil && *rec.End != r.seen:
		return entry{}, fmt.Errorf("the backup should contain %d CRDs and %d objects, but has %d and %d", rec.End.CRDs, rec.End.Objects, r.seen.CRDs, r.seen.Objects)
	case rec.End != nil:
		r.ended = true
		return entry{}, nil
	case rec.CRD != nil && versions.Storage(rec.CRD) == "":
		return entry{}, errors.New("this CRD has no storage version")
	case rec.CRD != nil:
		r.crd = rec.CRD
		r.seen.CRDs++
		return entry{crd: r.crd}, nil
	case rec.Included != nil:
		r.seen.Included++
		return included(rec)
	case rec.View != nil:
		return r.object(rec.View, true)
	default:
		r.seen.Objects++
		return r.object(rec.Object, false)
	}
}

func decode(text []byte) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&object.Object) != nil || object.GetName() == "" {
		return nil, errors.New("this record is neither a CRD nor an object")
	}
	withoutPoints(object.Object)
	return object, utiljson.ConvertMapNumbers(object.Object, 0)
}

func included(rec record) (entry, error) {
	object, err := decode(rec.Included)
	if err != nil {
		return entry{}, err
	}
	gvk := object.GroupVersionKind()
	if rec.Resource == "" || gvk.Version == "" || gvk.Kind == "" {
		return entry{}, errors.New("this included object lacks its resource, apiVersion or kind")
	}
	return entry{object: object, resource: gvk.GroupVersion().WithResource(rec.Resource)}, nil
}

func (r *reader) object(text []byte, isView bool) (entry, error) {
	object, err := decode(text)
	if err != nil {
		return entry{}, err
	}
	gvk := object.GroupVersionKind()
	if r.crd == nil || gvk.Group != r.crd.Spec.Group || gvk.Kind != r.crd.Spec.Names.Kind || versions.Find(r.crd, gvk.Version) == nil {
		return entry{}, fmt.Errorf("this object of kind %q and apiVersion %q does not follow its CRD", gvk.Kind, object.GetAPIVersion())
	}
	return entry{crd: r.crd, object: object, isView: isView}, nil
}

// withoutPoints respells 12.0 as 12, in place. As a float it would differ from
// the live object, and past 2^53 it would be rounded.
func withoutPoints(node any) any {
	switch node := node.(type) {
	case map[string]any:
		for key, child := range node {
			node[key] = withoutPoints(child)
		}
	case []any:
		for i, child := range node {
			node[i] = withoutPoints(child)
		}
	case json.Number:
		if whole, fraction, _ := strings.Cut(string(node), "."); strings.Trim(fraction, "0") == "" {
			return json.Number(whole)
		}
	}
	return node
}
