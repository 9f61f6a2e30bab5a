package iop

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/values"
)

// The names that stand where none is given.
const (
	DefaultNamespace = "istio-system"
	DefaultRevision  = "default"
	DefaultProfile   = "default"
)

// Input is what the user gave, from the weakest to the strongest.
type Input struct {
	// Files is whole IstioOperator documents, as ReadFile returns them.
	Files []values.Layer
	Sets  []values.Arg
	// Revision and Namespace are the flags of those names.
	Revision, Namespace string
	// ReadFile serves --set-file.
	ReadFile func(name string) ([]byte, error)
}

// Request is the user's files and flags, merged. It says which charts and which
// profile to merge them over.
type Request struct {
	// head is the document apart from its spec.
	head map[string]any
	spec *values.Tree
	// gatewayEdits is the flags that change a gateway of the profile. They wait for it to be read.
	gatewayEdits []values.Assignment
	// differences is the flags that act here and not in istioctl.
	differences finding.List

	given         Given
	emptyFiles    []string
	namesRevision bool
}

// Given is the outline of a request, which shows what a later one leaves out. It is stored.
type Given struct {
	// Profile is empty unless the user chose one.
	Profile string `json:"profile,omitempty"`
	// Files counts those that have a spec, and Sets the values set by flags.
	Files int `json:"files,omitempty"`
	Sets  int `json:"sets,omitempty"`
}

// Given returns the request's outline.
func (r *Request) Given() Given {
	given := r.given
	given.Profile = cmp.Or(textAt(r.spec, "profile"), textAt(r.spec, "values", "profile"))
	return given
}

// EmptyFiles names the files that contain nothing at all.
func (r *Request) EmptyFiles() []string { return r.emptyFiles }

// NamesRevision reports whether the user chose the revision, even if that is the default one.
func (r *Request) NamesRevision() bool {
	return r.namesRevision || r.Target().Revision != DefaultRevision || r.Sets("revision") || r.Sets("values", "revision")
}

// Sets reports whether the user's own input has a path of the spec.
func (r *Request) Sets(keys ...string) bool {
	path := values.Keys(keys...)
	_, set := r.spec.Get(path)
	return set || slices.ContainsFunc(r.gatewayEdits, func(a values.Assignment) bool {
		_, below := a.Path.CutPrefix(path)
		return below
	})
}

// NewRequest merges the user's input.
func NewRequest(in Input) (*Request, error) {
	r := &Request{spec: values.New(), namesRevision: in.Revision != ""}
	for _, file := range in.Files {
		if len(file.Values) == 0 {
			r.emptyFiles = append(r.emptyFiles, file.Origin.File)
		} else if len(file.Under(values.Keys("spec")).Values) > 0 {
			r.given.Files++
		}
		if err := addDocument(&r.head, r.spec, file); err != nil {
			return nil, err
		}
	}
	parser := values.Parser{Dialect: values.Istio, IsString: isAlwaysString, ReadFile: in.ReadFile}
	assignments, err := parser.Parse(in.Sets...)
	if err != nil {
		return nil, err
	}
	r.given.Sets = len(assignments)
	for i := range assignments {
		assignments[i].Path = Expand(assignments[i].Path)
	}
	if in.Revision != "" && in.Revision != DefaultRevision {
		assignments = append(assignments, values.Assignment{
			Path: values.Keys("revision"), Value: in.Revision, Origin: values.Origin{Layer: remedy.Revision.Flag()},
		})
	}
	for _, assignment := range assignments {
		if err := r.set(assignment); err != nil {
			return nil, err
		}
	}
	if in.Namespace == "" {
		return r, nil
	}
	at, origin := values.Keys("values", "global", "istioNamespace"), values.Origin{Layer: remedy.IstioNamespace.Flag()}
	if other := r.Target().Namespace; other != in.Namespace {
		r.differences = append(r.differences, DiffersFromIstioctl.
			On(origin.Layer, "the control plane goes to %s; istioctl ignores the namespace that is given here, and uses %s", in.Namespace, other).
			WithFix("Leave the flag out to stay in %s, or set %s to silence this.", other, at))
	}
	return r, r.spec.Set(values.Assignment{Path: at, Value: in.Namespace, Origin: origin})
}

func (r *Request) set(a values.Assignment) error {
	for depth := 1; depth < len(a.Path); depth++ {
		if node, exists := r.spec.Get(a.Path[:depth]); exists && node == nil {
			origin := r.spec.OriginOf(a.Path[:depth])
			r.differences = append(r.differences, DiffersFromIstioctl.
				On(a.Path.String(), "%s takes effect; istioctl drops it, since %s is null", a.Origin.Layer, a.Path[:depth]).
				WithFix("Remove the empty key.").At(origin.File, origin.Line))
		}
	}
	if r.editsProfileGateway(a) {
		r.gatewayEdits = append(r.gatewayEdits, a)
		return nil
	}
	return r.spec.Set(a)
}

// CheckSets finds the mistakes in --set flags that need no file to be read.
func CheckSets(sets []values.Arg) error {
	_, err := values.Parser{Dialect: values.Istio, ReadFile: func(string) ([]byte, error) { return nil, nil }}.Parse(sets...)
	return err
}

// addDocument merges an IstioOperator over a head and a spec.
func addDocument(head *map[string]any, spec *values.Tree, document values.Layer) error {
	if raw := document.Values["spec"]; raw != nil && !is[map[string]any](raw) {
		return fmt.Errorf("%s: spec must be a map, not %s", document.Origin.File, describe(raw))
	}
	rest := maps.Clone(document.Values)
	delete(rest, "spec")
	*head = values.Merge(*head, rest)
	spec.Add(document.Under(values.Keys("spec")))
	return nil
}

// Expand puts "values" before a path whose first key belongs there and not to the spec.
func Expand(path values.Path) values.Path {
	if len(path) == 0 {
		return path
	}
	inBoth := []string{"compatibilityVersion", "meshConfig", "profile", "revision"}
	if _, inValues := valuesShape()[path[0].Name]; inValues && !slices.Contains(inBoth, path[0].Name) {
		return values.Keys("values").Join(path...)
	}
	return path
}

func isAlwaysString(path values.Path) bool {
	path = withinValues(path)
	if _, isMetadata := path.CutPrefix(values.Keys("meshConfig", "defaultConfig", "proxyMetadata")); isMetadata {
		return true
	}
	return slices.Contains([]string{"tag", "global.tag", "compatibilityVersion", "revision"}, path.String())
}

func withinValues(path values.Path) values.Path {
	if rest, ok := path.CutPrefix(values.Keys("values")); ok {
		return rest
	}
	return path
}

// ChartsPath is the user's installPackagePath.
func (r *Request) ChartsPath() string { return textAt(r.spec, "installPackagePath") }

// Target names an installation.
type Target struct {
	Namespace string `json:"namespace"`
	// Revision is never empty.
	Revision string `json:"revision"`
	// Name is the IstioOperator's, if it has one.
	Name string `json:"name,omitempty"`
}

// Target is the installation that the user means, as far as can be told without charts.
func (r *Request) Target() Target {
	name, _ := values.Keys("metadata", "name").Find(r.head)
	inValues := func(keys ...string) string {
		return cmp.Or(textAt(r.spec, append([]string{"unvalidatedValues"}, keys...)...), textAt(r.spec, append([]string{"values"}, keys...)...))
	}
	return Target{
		Namespace: cmp.Or(inValues("global", "istioNamespace"), textAt(r.spec, "namespace"), DefaultNamespace),
		Revision:  cmp.Or(inValues("revision"), textAt(r.spec, "revision"), DefaultRevision),
		Name:      printed(name),
	}
}

func textAt(tree *values.Tree, keys ...string) string {
	value, _ := tree.Get(values.Keys(keys...))
	return printed(value)
}
