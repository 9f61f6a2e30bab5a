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
	// charts is by component. The digest leaves them out, so a revision that was recorded without them is still the same.
	charts map[string]*release.Chart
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
	return Content{Digest: digest(data), json: data, charts: charts}, nil
}

// encode returns a revision's body: the Release's JSON, with its charts under one more key.
func (c Content) encode() ([]byte, error) {
	if len(c.charts) == 0 {
		return compress(c.json)
	}
	charts, err := json.Marshal(c.charts)
	if err != nil {
		return nil, err
	}
	return compress(slices.Concat(bytes.TrimSuffix(c.json, []byte("}")), []byte(`,"charts":`), charts, []byte("}")))
}

func decodeRelease(compressed []byte, into *release.Release) error {
	body := struct {
		*release.Release
		Charts map[string]*release.Chart `json:"charts"`
	}{Release: into}
	err := decode(compressed, &body)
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
