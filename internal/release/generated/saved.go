package generated

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// savedKey has the generated values as JSON. Its name gives the format's version.
const savedKey = "draws.v1.json"

// SavedName is the name of the Secret in which an uninstall saves what it knows of an object's generated values.
func SavedName(ref release.Ref) string {
	return fmt.Sprintf("%.200s-%s-generated", ref.Name, strings.ToLower(ref.Kind))
}

// Save returns that Secret, or nil if the next install needs none. Staying has the Secrets and ConfigMaps that the uninstall leaves.
func Save(ref release.Ref, gens []release.GeneratedValue, staying map[release.Ref]*unstructured.Unstructured) *unstructured.Unstructured {
	var own []release.GeneratedValue
	left := indexOf(staying)
	for _, gen := range gens {
		kept := slices.ContainsFunc(gen.Places, func(place release.Place) bool {
			_, stays := left.field(place)
			return stays
		})
		gen.Places = slices.DeleteFunc(slices.Clone(gen.Places), func(place release.Place) bool { return place.Object != ref })
		if len(gen.Places) > 0 && !kept && !strings.HasPrefix(gen.Function, "gen") {
			own = append(own, gen)
		}
	}
	if len(own) == 0 {
		return nil
	}
	data, _ := json.Marshal(own) // Generated values are plain data.
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Secret",
		"metadata": map[string]any{"namespace": ref.Namespace, "name": SavedName(ref)},
		"data":     map[string]any{savedKey: base64.StdEncoding.EncodeToString(data)},
	}}
}

// Saved reads what Save has written. The Secret may be nil.
func Saved(secret *unstructured.Unstructured) (gens []release.GeneratedValue, err error) {
	if text := FieldsOf(secret)[KeyPath(savedKey)].Text; text != "" {
		if err = json.Unmarshal([]byte(text), &gens); err != nil {
			err = fmt.Errorf("%s is damaged: %w\nRestore it, or delete it to generate new values", release.RefOf(secret), err)
		}
	}
	return gens, err
}
