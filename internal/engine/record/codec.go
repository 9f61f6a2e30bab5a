package record

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/davit-k8s/davit/internal/release"
)

// maxDecoded bounds what a damaged record can make a reader allocate.
const maxDecoded = 1 << 30

var (
	encoder = sync.OnceValues(func() (*zstd.Encoder, error) {
		// The default window would be a quarter of a controller's heap.
		return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(512<<10))
	})
	decoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxDecoded), zstd.WithDecoderConcurrency(1))
	})
)

// Content is a Release in the form in which it is stored.
type Content struct {
	Digest string
	json   []byte
	extras extras
}

// extras is stored with a Release. The digest leaves it out, so a revision that was recorded without it is still the same.
type extras struct {
	// Charts is by component.
	Charts     map[string]*release.Chart `json:"charts,omitempty"`
	Provenance json.RawMessage           `json:"provenance,omitempty"`
}

// ContentOf encodes a Release.
func ContentOf(rel *release.Release) (Content, error) {
	data, err := json.Marshal(rel)
	if err != nil {
		return Content{}, fmt.Errorf("encode %s: %w", rel.ID, err)
	}
	charts := map[string]*release.Chart{}
	for _, component := range rel.Components {
		if component.Chart != nil {
			charts[component.Name] = component.Chart
		}
	}
	return Content{Digest: digest(data), json: data, extras: extras{Charts: charts, Provenance: rel.Provenance}}, nil
}

// encode returns a revision's body: the Release's JSON, with the keys of its extras.
func (c Content) encode() ([]byte, error) {
	if len(c.extras.Charts) == 0 && len(c.extras.Provenance) == 0 {
		return compress(c.json)
	}
	more, err := json.Marshal(c.extras)
	if err != nil {
		return nil, err
	}
	return compress(slices.Concat(bytes.TrimSuffix(c.json, []byte("}")), []byte(","), more[1:]))
}

func decodeRelease(compressed []byte, into *release.Release) error {
	body := struct {
		*release.Release
		extras
	}{Release: into}
	err := decode(compressed, &body)
	into.Provenance = body.extras.Provenance
	for i := range into.Components {
		into.Components[i].Chart = body.Charts[into.Components[i].Name]
	}
	return err
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func compress(data []byte) ([]byte, error) {
	e, err := encoder()
	if err != nil {
		return nil, err
	}
	return e.EncodeAll(data, nil), nil
}

func decode(compressed []byte, into any) error {
	d, err := decoder()
	if err != nil {
		return err
	}
	data, err := d.DecodeAll(compressed, nil)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}
