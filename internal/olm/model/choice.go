package model

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/release"
)

const (
	// ChoiceAnnotation is on a CSV, and names the bundle that it came from.
	ChoiceAnnotation = "davit.dev/bundle"
	// ChoicesAnnotation is on an InstallPlan, and names the bundles that its approval covers.
	ChoicesAnnotation = "davit.dev/bundles"
)

// Choice is one bundle that a resolution chose.
type Choice struct {
	CSV       string       `json:"csv"`
	Package   string       `json:"package"`
	Channel   string       `json:"channel,omitempty"`
	Catalog   release.ID   `json:"catalog"`
	Digest    string       `json:"digest"`
	DependsOn []release.ID `json:"dependsOn,omitempty"`
}

// Same reports whether two choices are the same bundle from the same catalog, whatever their channels.
func (p Choice) Same(other Choice) bool {
	return p.CSV == other.CSV && p.Package == other.Package && p.Catalog == other.Catalog && p.Digest == other.Digest
}

func (p Choice) origin() release.Origin {
	return release.Origin{Format: release.FormatBundle, Bundle: p.CSV, Catalog: p.Catalog.String(), Channel: p.Channel, Digest: p.Digest}
}

// ChoicesOf returns a plan's bundles, the Subscription's own last.
func ChoicesOf(plan *installPlan) []Choice {
	var choices []Choice
	// A plan whose annotation cannot be read covers nothing.
	_ = json.Unmarshal([]byte(plan.Annotations[ChoicesAnnotation]), &choices)
	return choices
}

// RevisionOf returns the newest revision that a CSV's name has had, or nil. r may be nil.
func RevisionOf(r *record.Record, c *csv) *record.Revision {
	if r == nil {
		return nil
	}
	for i, revision := range slices.Backward(r.Revisions) {
		if manager := revision.Info.Manager; manager != nil && manager.Ref == RefTo(kindCSV, c) {
			return &r.Revisions[i]
		}
	}
	return nil
}

// ChoiceOf returns where a CSV came from, or nil if it was applied by hand. Once
// there is a record it decides, and no edit of the annotation changes that.
func ChoiceOf(c *csv, r *record.Record) *Choice {
	if revision := RevisionOf(r, c); revision != nil {
		info := revision.Info
		namespace, name, fromCatalog := strings.Cut(info.Origin.Catalog, "/")
		if !fromCatalog {
			return nil
		}
		return &Choice{
			CSV: c.Name, Package: info.Package, Channel: info.Origin.Channel, Digest: info.Origin.Digest,
			Catalog: release.ID{Namespace: namespace, Name: name}, DependsOn: info.DependsOn,
		}
	}
	var claimed Choice
	if json.Unmarshal([]byte(c.Annotations[ChoiceAnnotation]), &claimed) != nil {
		return nil
	}
	return &claimed
}
