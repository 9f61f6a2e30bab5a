package istio

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/istio/iop"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

// Mesh is what a cluster has of Istio, whoever installed it.
type Mesh struct {
	client   *kube.Client
	engine   *engine.Engine
	cluster  *release.Cluster
	installs []install
	// injectors is the injection webhooks of revisions and of tags.
	injectors []injector
	// validator goes with the tag "default". It is nil if there is none.
	validator *admissionv1.ValidatingWebhookConfiguration
}

// install is one that this package made.
type install struct {
	identity
	record *record.Record
}

// injector is a MutatingWebhookConfiguration of Istio's.
type injector struct {
	*admissionv1.MutatingWebhookConfiguration
}

// Survey reads a cluster's Istio installs and injectors.
func Survey(ctx context.Context, client *kube.Client, e *engine.Engine) (*Mesh, error) {
	m := &Mesh{client: client, engine: e}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		m.cluster, err = client.Cluster(ctx)
		return err
	})
	group.Go(func() error {
		// The engine reports a damaged record when a run comes to touch it.
		all, _, err := e.List(ctx)
		for _, r := range all {
			if latest := r.Latest(); latest != nil {
				if i, ours := identityOf(latest.Info); ours {
					m.installs = append(m.installs, install{i, r})
				}
			}
		}
		return err
	})
	group.Go(func() error {
		list, err := client.Typed.AdmissionregistrationV1().MutatingWebhookConfigurations().List(ctx, metav1.ListOptions{})
		if err != nil {
			return fmt.Errorf("list injection webhooks: %w", err)
		}
		for i := range list.Items {
			if candidate := (injector{&list.Items[i]}); candidate.webhook() != nil {
				m.injectors = append(m.injectors, candidate)
			}
		}
		return nil
	})
	group.Go(func() error {
		validator, err := client.Typed.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(ctx, defaultValidator, metav1.GetOptions{})
		if err == nil {
			m.validator = validator
		} else if !apierrors.IsNotFound(err) {
			return fmt.Errorf("read %s: %w", defaultValidator, err)
		}
		return nil
	})
	return m, group.Wait()
}

// webhook returns the first one that injects sidecars, or nil.
func (i injector) webhook() *admissionv1.MutatingWebhook {
	for n := range i.Webhooks {
		if strings.HasSuffix(i.Webhooks[n].Name, "sidecar-injector.istio.io") {
			return &i.Webhooks[n]
		}
	}
	return nil
}

func (i injector) revision() string { return i.Labels[revisionLabel] }
func (i injector) tag() string      { return i.Labels[tagLabel] }

// namespace is the control plane's, or "" for a remote one that does not say.
func (i injector) namespace() string {
	if service := i.webhook().ClientConfig.Service; service != nil {
		return service.Namespace
	}
	return i.Labels[ownerNamespaceLabel]
}

func (i injector) isIn(namespace string) bool {
	return cmp.Or(i.namespace(), namespace) == namespace
}

func (i injector) ref() release.Ref {
	return release.Ref{Group: admissionv1.GroupName, Kind: "MutatingWebhookConfiguration", Name: i.Name}
}

func (m *Mesh) injectorsWhere(keep func(injector) bool) []injector {
	return slices.DeleteFunc(slices.Clone(m.injectors), func(i injector) bool { return !keep(i) })
}

// revisionInjectors returns a revision's own injectors: one, if all is well.
func (m *Mesh) revisionInjectors(namespace, revision string) []injector {
	return m.injectorsWhere(func(i injector) bool { return i.tag() == "" && i.revision() == revision && i.isIn(namespace) })
}

func (m *Mesh) tagInjectors(tag string) []injector {
	return m.injectorsWhere(func(i injector) bool { return i.tag() == tag })
}

func (m *Mesh) install(id release.ID) (install, bool) {
	i := slices.IndexFunc(m.installs, func(in install) bool { return in.record.Install == id })
	if i < 0 {
		return install{}, false
	}
	return m.installs[i], true
}

// ownOrNewest returns the install with an ID, else the one that changed last among those that match.
func (m *Mesh) ownOrNewest(id release.ID, matches func(install) bool) (install, bool) {
	if own, exists := m.install(id); exists {
		return own, true
	}
	var newest install
	for _, in := range m.installs {
		if matches(in) && (newest.record == nil || in.record.Latest().Time.After(newest.record.Latest().Time)) {
			newest = in
		}
	}
	return newest, newest.record != nil
}

// runningSource returns the charts that an installation runs, else those that
// its revision runs. A version read from istioctl's labels has no location.
func (m *Mesh) runningSource(target iop.Target) Source {
	if own, ok := m.install(identity{Target: target}.id()); ok {
		return own.source()
	}
	for _, in := range m.installs {
		if in.Tag == "" && in.isOf(target) {
			return in.source()
		}
	}
	for _, i := range m.revisionInjectors(target.Namespace, target.Revision) {
		if source := i.source(); source.Version != "" {
			return source
		}
	}
	return Source{}
}

// installedSource is runningSource, else the newest in the cluster.
func (m *Mesh) installedSource(target iop.Target) Source {
	newest := m.runningSource(target)
	if newest.Version != "" {
		return newest
	}
	var all []Source
	for _, in := range m.installs {
		all = append(all, in.source())
	}
	for _, i := range m.injectors {
		all = append(all, i.source())
	}
	highest := &semver.Version{}
	for _, source := range all {
		if version, err := semver.StrictNewVersion(source.Version); err == nil && version.GreaterThan(highest) {
			newest, highest = source, version
		}
	}
	return newest
}

func (in install) source() Source {
	info := in.record.Latest().Info
	return Source{Manifests: info.Origin.Location, Version: info.Version}
}

func (i injector) source() Source {
	// Helm's installs have only the second label.
	for _, label := range []string{versionLabel, "app.kubernetes.io/version"} {
		if version, err := semver.StrictNewVersion(i.Labels[label]); err == nil && version.Minor() > 0 && version.Prerelease() == "" {
			return Source{Version: version.String()}
		}
	}
	return Source{}
}
