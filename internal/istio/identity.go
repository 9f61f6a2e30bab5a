package istio

import (
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/istio/charts"
	"github.com/davit-k8s/davit/internal/istio/iop"
	"github.com/davit-k8s/davit/internal/release"
)

// InstallWord is in the name of each install that this package makes.
const InstallWord = packageName

const (
	packageName = "istio"
	// fieldManager is istioctl's, so that taking an installation over leaves no second owner.
	fieldManager = "istio-operator"
	// identityProperty is the type of the property that stores an install's identity.
	identityProperty = "davit.istio"
	defaultTag       = "default"
	defaultValidator = "istiod-default-validator"
)

// The labels that Istio's own tools and controllers go by.
const (
	managedLabel        = "operator.istio.io/managed"
	versionLabel        = "operator.istio.io/version"
	componentLabel      = "operator.istio.io/component"
	revisionLabel       = "istio.io/rev"
	tagLabel            = "istio.io/tag"
	ownerLabel          = "install.operator.istio.io/owning-resource"
	ownerNamespaceLabel = "install.operator.istio.io/owning-resource-namespace"
	notPrunedLabel      = "install.operator.istio.io/owning-resource-not-pruned"
	networkLabel        = "topology.istio.io/network"

	managedValue = "Reconcile"
)

// identity says what an install is: one IstioOperator of one revision, or one tag.
type identity struct {
	iop.Target
	Tag string `json:"tag,omitempty"`
}

// id names the install istio, then rev-REVISION unless it is the default, then
// the IstioOperator's name if it has one. A tag's is istio-tag-TAG.
func (i identity) id() release.ID {
	parts := []string{packageName}
	if i.Tag != "" {
		parts = append(parts, "tag", i.Tag)
	} else if i.Revision != iop.DefaultRevision {
		parts = append(parts, "rev", i.Revision)
	}
	if i.Name != "" {
		parts = append(parts, i.Name)
	}
	id := release.ID{Namespace: i.Namespace, Name: strings.Join(parts, "-")}
	ambiguous := strings.HasPrefix(i.Name, "rev-") || strings.HasPrefix(i.Name, "tag-")
	if ambiguous || validation.IsDNS1123Label(id.Name) != nil {
		const room = validation.DNS1123LabelMaxLength - len("-12345678")
		plain := strings.Map(func(r rune) rune {
			if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
				return r
			}
			return '-'
		}, strings.ToLower(id.Name))
		id.Name = plain[:min(len(plain), room)] + "-" + id.Key()[:8]
	}
	return id
}

func (i identity) isOf(target iop.Target) bool {
	return i.Namespace == target.Namespace && i.Revision == target.Revision
}

// release starts the Release of an install.
func (i identity) release(set *charts.Set) (*release.Release, error) {
	value, err := json.Marshal(i)
	return &release.Release{
		Info: release.Info{
			ID:         i.id(),
			Package:    packageName,
			Version:    set.Version,
			Origin:     release.Origin{Format: release.FormatIstio, Location: set.Location, Digest: set.Digest},
			Properties: []release.Property{{Type: identityProperty, Value: value}},
		},
		FieldManager: fieldManager,
	}, err
}

// identityOf is false for an install that this package did not make.
func identityOf(info release.Info) (identity, bool) {
	return property[identity](info, identityProperty)
}

// property returns the first property of a type that can be read, and whether there is one.
func property[T any](info release.Info, propertyType string) (none T, _ bool) {
	for _, p := range info.Properties {
		var value T
		if p.Type == propertyType && json.Unmarshal(p.Value, &value) == nil {
			return value, true
		}
	}
	return none, false
}
