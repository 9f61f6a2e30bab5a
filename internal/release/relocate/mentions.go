package relocate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// wasmScheme stands before an image that a proxy pulls as a Wasm module.
const wasmScheme = "oci://"

// mention is one place at which an object names an image.
type mention struct {
	image string
	set   func(image string)
	// pod is the spec of the pod that pulls it, where Kubernetes defines that.
	pod map[string]any
	// incidental means that nothing says that the image will be pulled.
	incidental bool
}

func mentions(object *unstructured.Unstructured) []mention {
	switch ref := release.RefOf(object); {
	case ref.Group == "" && ref.Kind == "ConfigMap" && strings.HasPrefix(ref.Name, "istio-sidecar-injector"):
		return inInjector(object)
	case ref.IsBuiltIn() && !ref.IsWorkload():
		return nil
	default:
		return below(object.Object["spec"], ref.IsWorkload())
	}
}

// below finds pod specs by their shape, so that custom resources with pod templates are covered.
func below(value any, builtIn bool) (found []mention) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			found = append(found, below(item, builtIn)...)
		}
	case map[string]any:
		if len(entries(value["containers"])) > 0 {
			return inPod(value, builtIn)
		}
		for _, field := range value {
			found = append(found, below(field, builtIn)...)
		}
	}
	return found
}

func inPod(pod map[string]any, builtIn bool) (found []mention) {
	add := func(fields map[string]any, key string, m mention) {
		written, _ := fields[key].(string)
		// Istio's injector fills in "auto".
		if m.image = strings.TrimPrefix(written, wasmScheme); m.image != "auto" && isImage(m.image) {
			scheme := strings.TrimSuffix(written, m.image)
			m.set = func(image string) { fields[key] = scheme + image }
			found = append(found, m)
		}
	}
	var pulled mention
	if builtIn {
		pulled.pod = pod
	}
	for _, list := range []string{"initContainers", "containers", "ephemeralContainers"} {
		for _, container := range entries(pod[list]) {
			add(container, "image", pulled)
			for _, variable := range entries(container["env"]) {
				name, _ := variable["name"].(string)
				value, _ := variable["value"].(string)
				// A RELATED_IMAGE variable may also contain a part of a name, such as a tag.
				if strings.HasPrefix(name, "RELATED_IMAGE") && strings.ContainsAny(value, "/:") && isImage(strings.TrimPrefix(value, wasmScheme)) {
					add(variable, "value", mention{incidental: !hasVersion(value)})
				} else if strings.Contains(name, "IMAGE") || strings.Contains(value, "@sha256:") {
					found = append(found, inText(&value, func() { variable["value"] = value })...)
				}
			}
			arguments, _ := container["args"].([]any)
			for i := range arguments {
				if text, _ := arguments[i].(string); strings.Contains(text, "image=") {
					found = append(found, inText(&text, func() { arguments[i] = text })...)
				}
			}
		}
	}
	for _, volume := range entries(pod["volumes"]) {
		source, _ := volume["image"].(map[string]any)
		add(source, "reference", pulled)
	}
	return found
}

// versioned matches what may be an image with a path, and a tag or a digest.
var versioned = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`[\w.:-]+/[\w./-]+(?:(?::[\w.-]+)?@sha256:[0-9a-f]{64}|:[\w.-]+)`)
})

// inText finds the images in a list or a flag. store is called when the text has changed.
func inText(text *string, store func()) (found []mention) {
	for _, image := range slices.DeleteFunc(versioned().FindAllString(*text, -1), func(match string) bool { return !isImage(match) }) {
		found = append(found, mention{image: image, set: func(moved string) {
			*text = versioned().ReplaceAllStringFunc(*text, func(match string) string {
				if match == image {
					return moved
				}
				return match
			})
			store()
		}})
	}
	return found
}

func isImage(text string) bool {
	_, err := name.ParseReference(text)
	return err == nil
}

func hasVersion(image string) bool {
	return strings.ContainsAny(image[strings.LastIndexByte(image, '/')+1:], ":@")
}

func entries(list any) (maps []map[string]any) {
	items, _ := list.([]any)
	for _, item := range items {
		if fields, ok := item.(map[string]any); ok {
			maps = append(maps, fields)
		}
	}
	return maps
}

// inInjector finds the images that Istio gives to sidecars, gateways and
// waypoints. Its templates take a name with a slash whole, and else join it to the hub.
func inInjector(object *unstructured.Unstructured) (found []mention) {
	data, _ := object.Object["data"].(map[string]any)
	text, _ := data["values"].(string)
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var values map[string]any
	if decoder.Decode(&values) != nil {
		return nil
	}
	global, _ := values["global"].(map[string]any)
	hub, _ := global["hub"].(string)
	tag := fmt.Sprint(cmp.Or(global["tag"], any("latest")))
	if variant, _ := global["variant"].(string); variant != "" {
		tag = strings.TrimSuffix(strings.TrimSuffix(tag, "-distroless"), "-debug") + "-" + variant
	}
	for _, key := range []string{"proxy", "proxy_init"} {
		proxy, _ := global[key].(map[string]any)
		short, _ := proxy["image"].(string)
		image, whole := short, strings.Contains(short, "/")
		if !whole {
			image = hub + "/" + short + ":" + tag
		}
		if short == "" || !isImage(image) {
			continue
		}
		found = append(found, mention{image: image, set: func(moved string) {
			// With the hub changed, a pod can still choose its own variant.
			if movedHub, ok := strings.CutSuffix(moved, "/"+short+":"+tag); ok && !whole {
				global["hub"] = movedHub
			} else {
				proxy["image"] = moved
			}
			encoded, _ := json.MarshalIndent(values, "", "  ") // It was decoded from JSON.
			data["values"] = string(encoded)
		}})
	}
	return found
}
