package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

// ConfigInvalid is the finding of SettingsOf.
var ConfigInvalid = finding.Define(finding.Definition{
	Code: "ConfigInvalid", Severity: finding.Blocking, Unwaivable: true,
	Meaning: "A ClusterExtension's `config.inline` or catalog selector cannot be used as it is written.",
})

// ExtensionRef names a ClusterExtension.
func ExtensionRef(e *api.ClusterExtension) release.Ref {
	return release.Ref{Group: api.Group, Kind: api.KindExtension, Name: e.Name}
}

// Settings is an extension's config.inline, and what its records keep as their inputs.
type Settings struct {
	WatchNamespace   string        `json:"watchNamespace,omitempty"`
	DeploymentConfig bundle.Config `json:"deploymentConfig,omitzero"`
}

// SettingsOf parses an extension's config.inline, or returns a ConfigInvalid finding.
func SettingsOf(e *api.ClusterExtension) (*Settings, finding.List) {
	const field = "spec.config.inline"
	var s Settings
	if e.Spec.Config == nil {
		return &s, nil
	}
	err := manifest.Unmarshal(field, e.Spec.Config.Inline.Raw, &s)
	switch {
	case err != nil:
	case s.DeploymentConfig.Selector != nil:
		err = errors.New("deploymentConfig takes no selector: it applies to every Deployment")
	case s.WatchNamespace != "" && len(validation.IsDNS1123Label(s.WatchNamespace)) > 0:
		err = fmt.Errorf("watchNamespace is the name of one namespace, not %q", s.WatchNamespace)
	default:
		return &s, nil
	}
	return nil, finding.List{ConfigInvalid.On(field, "%s", strings.ReplaceAll(strings.TrimPrefix(err.Error(), field+":1: "), "\n", ". "))}
}

// RecordedIn reports whether a Release was rendered with these settings.
func (s Settings) RecordedIn(rel *release.Release) bool {
	var recorded Settings
	return json.Unmarshal(rel.Inputs, &recorded) == nil && s.WatchNamespace == recorded.WatchNamespace && JSON(s.DeploymentConfig) == JSON(recorded.DeploymentConfig)
}

// LabelExtension marks every object as the extension's. Drift is watched by these labels.
func LabelExtension(rel *release.Release, e *api.ClusterExtension) {
	with := func(labels map[string]string) map[string]string {
		all := map[string]string{}
		maps.Copy(all, labels)
		all[api.LabelOwnerKind], all[api.LabelOwnerName] = api.KindExtension, api.LabelValue(e.Name)
		return all
	}
	for _, component := range rel.Components {
		for _, object := range component.Objects {
			object.Manifest.SetLabels(with(object.Manifest.GetLabels()))
		}
		for i, certificate := range component.Certificates {
			component.Certificates[i].Labels = with(certificate.Labels)
		}
	}
}

// ExtensionAsFound returns the install of an extension that upstream has installed, given its objects.
func ExtensionAsFound(e *api.ClusterExtension, objects []release.Object) (*release.Release, error) {
	id, installed := e.InstallID(), e.Status.Install.Bundle
	rel := &release.Release{Components: []release.Component{{Name: id.Name, Objects: objects}}, Info: release.Info{
		ID: id, Package: id.Name, Version: installed.Version, Manager: &release.Manager{Ref: ExtensionRef(e)}, AsFound: true,
		Origin: release.Origin{Format: release.FormatBundle, Bundle: installed.Name, Range: e.Spec.Source.Catalog.Version},
	}}
	if i := slices.IndexFunc(objects, func(o release.Object) bool { return release.RefOf(o.Manifest).IsWorkload() }); i >= 0 {
		targets, _, _ := unstructured.NestedString(objects[i].Manifest.Object, "spec", "template", "metadata", "annotations", "olm.targetNamespaces")
		rel.Watch = strings.FieldsFunc(targets, func(r rune) bool { return r == ',' })
	}
	LabelExtension(rel, e)
	// Settings that cannot be read are reported by the first pass.
	config, _ := SettingsOf(e)
	var err error
	rel.Inputs, err = json.Marshal(config)
	return rel, err
}
