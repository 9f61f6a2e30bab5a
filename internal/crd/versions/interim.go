package versions

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
)

// interimMark starts the description of the storage version's schema while objects are converted. The version that they come from
// follows. It is in spec.versions, so any apply takes it off. A later davit must recognise it, so it never changes.
const interimMark = "davit is converting the objects of this CRD (format 1) from "

// MarkConverting marks a CRD whose objects are being converted from a version. Its storage version must have a schema.
func MarkConverting(crd *CRD, from string) {
	Find(crd, Storage(crd)).Schema.OpenAPIV3Schema.Description = interimMark + from
}

// ConvertingFrom returns the version from which an unfinished run is converting a CRD's objects, or "".
func ConvertingFrom(crd *CRD) string {
	from, _ := readMark(crd)
	return from
}

func readMark(crd *CRD) (from, outcome string) {
	if v := Find(crd, Storage(crd)); v != nil && v.Schema != nil && v.Schema.OpenAPIV3Schema != nil {
		if rest, marked := strings.CutPrefix(v.Schema.OpenAPIV3Schema.Description, interimMark); marked {
			from, outcome, _ = strings.Cut(rest, "\n")
		}
	}
	return from, outcome
}

// WithOutcome returns a marked CRD that also contains the spec which it is to have afterwards, for a run that has no source to give that again.
func WithOutcome(interim, outcome *CRD) (*CRD, error) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	err := cmp.Or(json.NewEncoder(writer).Encode(outcome.Spec), writer.Close())
	out := interim.DeepCopy()
	MarkConverting(out, ConvertingFrom(interim)+"\n"+base64.StdEncoding.EncodeToString(packed.Bytes()))
	return out, err
}

// Outcome returns a marked CRD with the versions that WithOutcome has put in it, or nil if it has none.
func Outcome(interim *CRD) (*CRD, error) {
	_, text := readMark(interim)
	if text == "" {
		return nil, nil //nolint:nilnil // its source has them
	}
	var saved CRD
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	if err == nil {
		err = json.NewDecoder(reader).Decode(&saved.Spec)
	}
	if err != nil {
		return nil, fmt.Errorf("read the versions that an unfinished conversion saved in CRD %s: %w\nIts first backup has them too.", interim.Name, err)
	}
	out := WithConversionOf(interim, &saved)
	out.Spec.Versions = saved.Spec.Versions
	return out, nil
}
