package plan

import (
	"cmp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

var (
	mine, theirs = release.ID{Namespace: "a", Name: "app"}, release.ID{Namespace: "b", Name: "app"}

	configMap = release.Ref{Kind: "ConfigMap", Namespace: "a", Name: "o"}
	volume    = release.Ref{Kind: "PersistentVolumeClaim", Namespace: "a", Name: "o"}
	namespace = release.NamespaceRef("o")
	crd       = release.CRDRef("widgets.example.com")
)

func heldBy(pkg string, holders ...release.ID) release.Mark {
	return release.Mark{Package: pkg, Owners: holders, Hash: "earlier"}
}

func marked(ref release.Ref, mark release.Mark) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(ref.GroupKind().WithVersion("v1"))
	u.SetNamespace(ref.Namespace)
	u.SetName(ref.Name)
	mark.Stamp(u)
	return u
}

// describe gives the action, whether the content is applied, and the findings' codes.
func describe(w Write) string {
	words := []string{string(w.Action)}
	if w.Manifest != nil {
		words = append(words, "content")
	}
	for _, f := range w.Findings {
		words = append(words, string(f.Code))
	}
	return strings.TrimSpace(strings.Join(words, " "))
}

func TestClaims(t *testing.T) {
	left := release.Mark{Package: "other", LeftBy: "b/other"}
	// sharer is the other install, which wants the same of each object or something else.
	sharer := func(pkg, version string, same bool) Sharer {
		s := Sharer{Info: &release.Info{ID: theirs, Package: pkg, Version: version}, Read: true, Manifests: Manifests{}}
		for _, ref := range []release.Ref{configMap, crd} {
			manifest := marked(ref, release.Mark{})
			if !same {
				manifest.Object["spec"] = "other"
			}
			s.Manifests.add(manifest)
		}
		return s
	}
	for _, test := range []struct {
		name   string
		ref    release.Ref
		live   release.Mark
		format release.Format
		sharer Sharer
		want   string
	}{
		{name: "its own", ref: configMap, live: heldBy("app", mine), want: "update content"},
		{name: "made by hand", ref: configMap, want: "adopt content NotAdopted"},
		{name: "another package's", ref: crd, live: heldBy("other", theirs), sharer: sharer("other", "", false), want: "adopt content OwnedByOther"},
		{name: "another package's, identical", ref: crd, live: heldBy("other", theirs), sharer: sharer("other", "", true), want: "share content"},
		{name: "another package's, not on record", ref: configMap, live: heldBy("other", theirs), want: "adopt content OwnedByOther"},
		{name: "another package's namespace", ref: namespace, live: heldBy("other", theirs)},
		{name: "a CRD left behind", ref: crd, live: left, want: "adopt content"},
		{name: "another package's volume left behind", ref: volume, live: left, want: "adopt content NotAdopted"},
		{name: "an older install's CRD", ref: crd, live: heldBy("app", theirs), sharer: sharer("app", "1.0.0", false), want: "share content"},
		{name: "a newer install's CRD", ref: crd, live: heldBy("app", theirs), sharer: sharer("app", "3.0.0", false), want: "share SharedObjectKept"},
		{name: "an equal install's other CRD", ref: crd, live: heldBy("app", theirs), sharer: sharer("app", "2.0.0", false), want: "share content SharedObjectDiffers"},
		{name: "the CRD of an install that is not on record", ref: crd, live: heldBy("app", theirs), want: "share SharedObjectKept"},
		{name: "an older chart's", ref: configMap, live: heldBy("app", theirs), sharer: sharer("app", "1.0.0", false), want: "share content SharedObjectDiffers"},
		{name: "an older bundle's", ref: configMap, live: heldBy("app", theirs), format: release.FormatBundle, sharer: sharer("app", "1.0.0", false), want: "share content"},
		{name: "an equal Istio's", ref: configMap, live: heldBy("app", theirs), format: release.FormatIstio, sharer: sharer("app", "2.0.0", false), want: "share content"},
	} {
		by := &Claimant{Info: release.Info{ID: mine, Package: "app", Version: "2.0.0"}, FieldManager: "davit", Revised: true}
		by.Origin.Format, by.Sharers = test.format, map[release.ID]Sharer{theirs: test.sharer}
		claim := newClaim(by, Place{Ref: test.ref}, release.Object{Manifest: marked(test.ref, release.Mark{})})
		if got := describe(claim.Against(marked(test.ref, test.live))); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestDepartures(t *testing.T) {
	for _, test := range []struct {
		name string
		ref  release.Ref
		live release.Mark
		how  Departure
		want Action
	}{
		{"its own", configMap, heldBy("app", mine), Departure{}, Delete},
		{"asked to be kept", configMap, heldBy("app", mine), Departure{Keep: true}, Keep},
		{"no longer marked", configMap, release.Mark{}, Departure{}, ""},
		{"since taken by another", configMap, heldBy("other", theirs), Departure{}, ""},
		{"shared", configMap, heldBy("app", mine, theirs), Departure{}, Keep},
		{"shared with one that goes first", configMap, heldBy("app", mine, theirs), Departure{By: &Claimant{Options: Options{Preceding: []release.ID{theirs}}}}, Delete},
		{"a CRD", crd, heldBy("app", mine), Departure{}, Keep},
		{"a namespace", namespace, heldBy("app", mine), Departure{}, Keep},
		{"a volume", volume, heldBy("app", mine), Departure{}, Keep},
		{"a CRD by name", crd, heldBy("app", mine), Departure{Named: true}, Delete},
		{"a shared CRD by name", crd, heldBy("app", mine, theirs), Departure{Named: true}, Keep},
		{"a leftover", configMap, release.Mark{}, Departure{Unmarked: true}, Delete},
		{"a leftover volume", volume, release.Mark{}, Departure{Unmarked: true}, ""},
		{"a leftover that another has taken", configMap, heldBy("other", theirs), Departure{Unmarked: true}, ""},
	} {
		test.how.Ref, test.how.By = test.ref, cmp.Or(test.how.By, &Claimant{})
		test.how.By.ID = mine
		if got := test.how.Against(marked(test.ref, test.live)).Action; got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}
