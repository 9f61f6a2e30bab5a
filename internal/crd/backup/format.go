// Package backup copies CRDs and their objects to a file, and back.
//
// A backup is JSON, one record a line: a header, then each CRD followed by its
// objects, then any included objects of other kinds, then an end record with the
// counts, which shows that nothing is cut off. A record's fields
// are never renamed or given a new meaning.
package backup

import (
	"encoding/json"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/versions"
)

const (
	formatName    = "davit-crd-backup"
	formatVersion = 1
	// formatWithIncluded is the version of a file with included objects. Any
	// other keeps version 1, which every davit reads.
	formatWithIncluded = 2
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
	// Included is an object whose CRD, if it has one, is not in the backup.
	// Resource goes with it, and is the plural name of its kind.
	Included json.RawMessage `json:"included,omitempty"`
	Resource string          `json:"resource,omitempty"`
	End      *counts         `json:"end,omitempty"`
}

type counts struct {
	CRDs     int `json:"crds"`
	Objects  int `json:"objects"`
	Included int `json:"included,omitempty"`
}

// encoder writes records, and puts the number of objects among them in the end record.
type encoder struct {
	lines   *json.Encoder
	objects int
}

func newEncoder(out io.Writer) *encoder {
	lines := json.NewEncoder(out)
	lines.SetEscapeHTML(false)
	return &encoder{lines: lines}
}

func (e *encoder) write(rec record) error {
	if rec.Object != nil {
		e.objects++
	}
	if rec.End != nil {
		rec.End.Objects = e.objects
	}
	return e.lines.Encode(rec)
}

func (e *encoder) writeObject(object *unstructured.Unstructured, isView bool) error {
	text, err := json.Marshal(object.Object)
	if err != nil {
		return err
	}
	if isView {
		return e.write(record{View: text})
	}
	return e.write(record{Object: text})
}
