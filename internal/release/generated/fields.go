// Package generated finds a chart's generated values in objects, by the places where they
// landed. Rendering, rollback and removal all rely on it. It does no I/O.
package generated

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// NamePath is the path of an object's name.
const NamePath = "metadata.name"

// Field is a scalar of an object, or a list of strings with one on each line.
type Field struct {
	Text string
	// Number means that it is not a string.
	Number bool
	set    func(any)
	encode func(string) any
}

// Set changes the field in its object. The text may be a decoded one.
func (f Field) Set(text string) { f.set(f.encode(Encode(text))) }

// AsNumber returns the field as one that is written as a number, or as a string.
func (f Field) AsNumber(number bool) Field {
	if f.Number != number {
		f.Number, f.encode = number, asString
		if number {
			f.encode = asNumber
		}
	}
	return f
}

// Fields is an object's fields by path. A manifest and the live object have the same paths:
// a Secret's entries are decoded and all under data, and list items go by their names.
type Fields map[string]Field

// FieldsOf returns the fields of an object, which may be nil. It leaves out a CRD's schemas.
func FieldsOf(object *unstructured.Unstructured) Fields {
	fields := Fields{}
	if object == nil {
		return fields
	}
	ref := release.RefOf(object)
	for key, value := range object.Object {
		switch {
		case key == "status", ref.IsCore("Secret") && (key == "data" || key == "stringData"):
		case ref.IsCRD() && key == "spec":
			spec, _ := value.(map[string]any)
			fields.add("spec.conversion", spec["conversion"], func(v any) { spec["conversion"] = v })
		default:
			fields.add(key, value, func(v any) { object.Object[key] = v })
		}
	}
	if ref.IsCore("Secret") {
		fields.addEntries(object, "data")
		fields.addEntries(object, "stringData")
	}
	return fields
}

func (fields Fields) addEntries(secret *unstructured.Unstructured, part string) {
	entries, _ := secret.Object[part].(map[string]any)
	for key, value := range entries {
		if value == nil {
			continue
		}
		field := Field{Text: fmt.Sprint(value), set: func(v any) { entries[key] = v }, encode: asString}
		if decoded, err := base64.StdEncoding.DecodeString(field.Text); part == "data" && err == nil {
			field.Text, field.encode = string(decoded), asBase64
		} else if _, isText := value.(string); !isText {
			field.Number = true
		}
		fields[KeyPath(key)] = field
	}
}

func (fields Fields) add(path string, value any, set func(any)) {
	switch value := value.(type) {
	case nil:
	case string:
		fields[path] = Field{Text: value, set: set, encode: asString}
	case map[string]any:
		for key, inner := range value {
			if path != "metadata" || key != "managedFields" {
				fields.add(path+"."+key, inner, func(v any) { value[key] = v })
			}
		}
	case []any:
		if text, ok := linesOf(value); ok {
			fields[path] = Field{Text: text, set: set, encode: asLines}
			return
		}
		for i, item := range value {
			fields.add(path+"["+cmp.Or(NameOf(item), strconv.Itoa(i))+"]", item, func(v any) { value[i] = v })
		}
	default:
		fields[path] = Field{Text: fmt.Sprint(value), Number: true, set: set, encode: asNumber}
	}
}

// linesOf joins a list such as a container's arguments, whose indexes shift.
func linesOf(list []any) (string, bool) {
	lines := make([]string, len(list))
	for i, item := range list {
		line, isText := item.(string)
		if !isText || strings.Contains(line, "\n") {
			return "", false
		}
		lines[i] = line
	}
	return strings.Join(lines, "\n"), len(list) > 0
}

// NameOf returns what names a map among its like, or "".
func NameOf(item any) string {
	fields, _ := item.(map[string]any)
	for _, key := range []string{"name", "username", "user"} {
		if name, ok := fields[key].(string); ok {
			return name
		}
	}
	return ""
}

func asString(text string) any { return text }
func asBase64(text string) any { return base64.StdEncoding.EncodeToString([]byte(text)) }

func asNumber(text string) any {
	if number, err := strconv.ParseInt(text, 10, 64); err == nil {
		return number
	}
	if number, err := strconv.ParseFloat(text, 64); err == nil {
		return number
	}
	if truth, err := strconv.ParseBool(text); err == nil {
		return truth
	}
	return text
}

func asLines(text string) any {
	var list []any
	for line := range strings.SplitSeq(text, "\n") {
		list = append(list, line)
	}
	return list
}

// KeyPath returns the path of an entry of a Secret or a ConfigMap.
func KeyPath(key string) string { return "data." + key }

// KeyOf is the reverse of KeyPath.
func KeyOf(path string) (key string, ok bool) { return strings.CutPrefix(path, "data.") }

// HasKeys reports whether an object is a Secret or a ConfigMap.
func HasKeys(ref release.Ref) bool { return ref.IsCore("Secret") || ref.IsCore("ConfigMap") }

// IsPodAnnotation reports whether a path is that of an annotation which a workload or an operator gives to pods.
func IsPodAnnotation(path string) bool {
	for _, part := range []string{".template.metadata.annotations.", ".podMetadata.annotations.", ".podAnnotations.", ".podTemplate.metadata.annotations."} {
		if strings.Contains(path, part) {
			return true
		}
	}
	return false
}

// IsChecksum reports whether an annotation looks like a hash of something that pods read.
func IsChecksum(path, text string) bool {
	return len(text) >= 16 && strings.Trim(text, "0123456789abcdef") == "" || strings.Contains(strings.ToLower(path), "checksum")
}

// RefOf names an object as a Place does.
func RefOf(object *unstructured.Unstructured, namespace string) release.Ref {
	ref := release.RefOf(object)
	ref.Namespace = cmp.Or(ref.Namespace, namespace)
	return ref
}

// Objects returns the manifests of a Release's objects and hooks, named as Places name them.
func Objects(rel *release.Release) map[release.Ref]*unstructured.Unstructured {
	objects := map[release.Ref]*unstructured.Unstructured{}
	for _, c := range rel.Components {
		namespace := cmp.Or(c.Namespace, rel.Namespace)
		for _, hook := range slices.Concat(c.Tests, c.Hooks) {
			objects[RefOf(hook.Manifest, namespace)] = hook.Manifest
		}
		for _, object := range c.Objects {
			objects[RefOf(object.Manifest, namespace)] = object.Manifest
		}
	}
	return objects
}

// Hash stands for a text in a Place.
func Hash(text string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(text))) }

// keyReference matches the end of the path at which a variable or a volume names a key.
var keyReference = regexp.MustCompile(`\.(items\[\d+\]\.)?key$`)

// ReadsKey reports whether an object names a key of a Secret or a ConfigMap, and cannot do without it.
func (fields Fields) ReadsKey(name, key string) bool {
	for path, field := range fields {
		if field.Text != key {
			continue
		}
		parent := keyReference.ReplaceAllString(path, "")
		if cmp.Or(fields[parent+".name"].Text, fields[parent+".secretName"].Text) == name && fields[parent+".optional"].Text != "true" {
			return true
		}
	}
	return false
}
