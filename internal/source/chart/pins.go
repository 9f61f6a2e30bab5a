package chart

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/values"
)

const pinsKey = "pins"

// pin keeps a text that Helm generated and that cannot be drawn again, such as
// a certificate whose CA's key is gone. It holds for as long as the chart
// renders in that place what it rendered at the adoption.
type pin struct {
	Object release.Ref `json:"object"`
	Path   string      `json:"path"`
	// Rendered is a hash of the text that Value stands in for.
	Rendered string `json:"rendered"`
	Value    string `json:"value"`
}

type pins []pin

func readPins(generated map[string]string) pins {
	var all pins
	_ = json.Unmarshal([]byte(generated[pinsKey]), &all) // Most installs have none.
	return all
}

func (all pins) write(generated map[string]string) {
	if len(all) > 0 {
		data, _ := json.Marshal(all)
		generated[pinsKey] = string(data)
	}
}

// apply sets the pins that still hold, and returns them. Certificates and keys
// belong together, so when one goes, or is to be renewed, all go.
func (all pins) apply(documents []Document, renew bool) pins {
	objects := byRef(documents)
	holds := func(p pin) bool {
		path, err := values.ParsePath(p.Path)
		if err != nil || objects[p.Object] == nil {
			return false
		}
		rendered, _ := path.Find(objects[p.Object].Object)
		return hashOf(rendered) == p.Rendered
	}
	pemLapsed := slices.ContainsFunc(all, func(p pin) bool {
		return isPEM(p.Value) && (!holds(p) || renew && inLastThird(decodedPEM(p.Value), time.Now()))
	})
	all = slices.DeleteFunc(all, func(p pin) bool { return !holds(p) || pemLapsed && isPEM(p.Value) })
	for _, p := range all {
		path, _ := values.ParsePath(p.Path)
		last := path[len(path)-1]
		switch parent, _ := path[:len(path)-1].Find(objects[p.Object].Object); parent := parent.(type) {
		case map[string]any:
			parent[last.Name] = p.Value
		case []any:
			parent[last.Index] = p.Value
		}
	}
	return all
}

func isPEM(text string) bool { return strings.HasPrefix(decodedPEM(text), "-----BEGIN") }

func decodedPEM(text string) string {
	if data, err := base64.StdEncoding.DecodeString(text); err == nil {
		return string(data)
	}
	return text
}

// recoverDraws replaces each drawn text that is a whole entry of a Secret with
// what Helm put in that entry. It reports whether there was any.
func (h *HelmRelease) recoverDraws(documents []Document, drawn map[string]string) bool {
	theirs := map[string]string{}
	installed := byRef(h.documents)
	for _, document := range documents {
		old := installed[release.RefOf(document.Object)]
		if old == nil || old.GetKind() != "Secret" {
			continue
		}
		oldData := dataOf(old)
		for key, ours := range dataOf(document.Object) {
			if value, err := base64.StdEncoding.DecodeString(oldData[key]); err == nil && len(value) > 0 {
				theirs[ours] = string(value)
			}
		}
	}
	recovered := false
	for _, key := range slices.Sorted(maps.Keys(drawn)) {
		var ours string
		if json.Unmarshal([]byte(drawn[key]), &ours) != nil {
			continue
		}
		if value, ok := theirs[base64.StdEncoding.EncodeToString([]byte(ours))]; ok && utf8.ValidString(value) {
			data, _ := json.Marshal(value)
			drawn[key], recovered = string(data), true
		}
	}
	return recovered
}

// pins finds the texts that differ from Helm's only by chance: those that change
// when the random values are blanked. In a release that is taken as it was, so
// do the checksums on pod templates, which would restart the pods.
func (h *HelmRelease) pins(documents, blank []Document, asItWas bool) pins {
	installed, blanked := byRef(h.documents), byRef(blank)
	var all pins
	for _, document := range documents {
		ref := release.RefOf(document.Object)
		if installed[ref] == nil || ref.IsCRD() {
			continue
		}
		values.WalkLeaves(nil, document.Object.Object, func(path values.Path, value any) {
			ours, isText := value.(string)
			old, _ := path.Find(installed[ref].Object)
			theirs, wasText := old.(string)
			if !isText || !wasText || ours == theirs {
				return
			}
			var constant any
			if blanked[ref] != nil {
				constant, _ = path.Find(blanked[ref].Object)
			}
			checksum := strings.HasPrefix(path.String(), "spec.template.metadata.annotations.")
			if constant != value && (asItWas || !checksum && sameShape(ours, theirs, ref)) || checksum && asItWas {
				all = append(all, pin{Object: ref, Path: path.String(), Rendered: hashOf(ours), Value: theirs})
			}
		})
	}
	return all
}

// sameShape guesses, across a change of version or values, that a text is
// nothing but random: a file with a password in it must follow the new chart.
func sameShape(ours, theirs string, ref release.Ref) bool {
	return isPEM(ours) && isPEM(theirs) || ref.Kind == "Secret" && len(ours) == len(theirs) && len(ours) <= 128
}
