// Package backup copies CRDs and their objects to a file, and back.
//
// A backup is JSON, one record a line: a header, then each CRD followed by its
// objects, then an end record with the counts, which shows that nothing is cut
// off. A record's fields are never renamed or given a new meaning.
package backup

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/manifest"
)

const (
	formatName    = "davit-crd-backup"
	formatVersion = 1
)

// record is one line. The header sets the first three fields; any other, one of the rest.
type record struct {
	Format  string    `json:"format,omitempty"`
	Version int       `json:"version,omitempty"`
	Created time.Time `json:"created,omitzero"`

	CRD    *versions.CRD   `json:"crd,omitempty"`
	Object json.RawMessage `json:"object,omitempty"`
	// View is an object again, in another stored version that has fields of its
	// own and no webhook to carry them.
	View json.RawMessage `json:"view,omitempty"`
	End  *counts         `json:"end,omitempty"`
}

type counts struct {
	CRDs    int `json:"crds"`
	Objects int `json:"objects"`
}

func recordOf(object *unstructured.Unstructured, isView bool) (record, error) {
	text, err := json.Marshal(object.Object)
	if isView {
		return record{View: text}, err
	}
	return record{Object: text}, err
}

func newEncoder(out io.Writer) *json.Encoder {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder
}

// entry is a CRD, or an object with the CRD that it follows.
type entry struct {
	crd    *versions.CRD
	object *unstructured.Unstructured
	isView bool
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
			if (err != nil || e.crd != nil) && (!yield(e, err) || err != nil) {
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
	var rec record
	if err := raw.Unmarshal(&rec); err != nil && r.started {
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
	case !r.started && rec.Format != formatName:
		return entry{}, errors.New("this is not a backup that davit wrote")
	case !r.started && rec.Version != formatVersion:
		return entry{}, fmt.Errorf("the backup has format version %d and this davit reads version %d; use a newer davit", rec.Version, formatVersion)
	case !r.started:
		r.started = true
		return entry{}, nil
	case r.ended:
		return entry{}, errors.New("the backup goes on after its end record")
	case rec.End != nil && *rec.End != r.seen:
		return entry{}, fmt.Errorf("the backup should hold %d CRDs and %d objects, but has %d and %d", rec.End.CRDs, rec.End.Objects, r.seen.CRDs, r.seen.Objects)
	case rec.End != nil:
		r.ended = true
		return entry{}, nil
	case rec.CRD != nil && versions.Storage(rec.CRD) == "":
		return entry{}, errors.New("this CRD has no storage version")
	case rec.CRD != nil:
		r.crd = rec.CRD
		r.seen.CRDs++
		return entry{crd: r.crd}, nil
	case rec.View != nil:
		return r.object(rec.View, true)
	default:
		r.seen.Objects++
		return r.object(rec.Object, false)
	}
}

func (r *reader) object(text []byte, isView bool) (entry, error) {
	object := &unstructured.Unstructured{}
	if object.UnmarshalJSON(text) != nil || object.GetName() == "" {
		return entry{}, errors.New("this record is neither a CRD nor an object")
	}
	gvk := object.GroupVersionKind()
	if r.crd == nil || gvk.Group != r.crd.Spec.Group || gvk.Kind != r.crd.Spec.Names.Kind || versions.Find(r.crd, gvk.Version) == nil {
		return entry{}, fmt.Errorf("this %s does not follow its CRD", gvk.Kind)
	}
	return entry{crd: r.crd, object: object, isView: isView}, nil
}
