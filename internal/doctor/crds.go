package doctor

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/status"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/prose"
)

// scanTimeout bounds the reading of one CRD's objects.
const scanTimeout = time.Minute

// crd is a CRD without its schemas, and what its objects show.
type crd struct {
	object
	Spec struct {
		Group    string
		Names    apiextensionsv1.CustomResourceDefinitionNames
		Versions []struct {
			Name            string
			Served, Storage bool
		}
		Conversion struct {
			Strategy apiextensionsv1.ConversionStrategyType
			Webhook  struct{ ClientConfig endpoint }
		}
	}
	Status struct{ StoredVersions []string }

	state      status.Status
	finalizing []finalizing
}

// converts reports whether the API server may call a conversion webhook for it.
func (c *crd) converts() bool {
	return c.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter && len(c.Spec.Versions) > 1
}

func (c *crd) outline() *versions.CRD {
	outline := &versions.CRD{ObjectMeta: c.ObjectMeta}
	outline.Spec.Group, outline.Spec.Names, outline.Status.StoredVersions = c.Spec.Group, c.Spec.Names, c.Status.StoredVersions
	outline.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: c.Spec.Conversion.Strategy}
	for _, v := range c.Spec.Versions {
		outline.Spec.Versions = append(outline.Spec.Versions, versions.Version{Name: v.Name, Served: v.Served, Storage: v.Storage})
	}
	return outline
}

func (r *reader) readCRDs(ctx context.Context) {
	r.crds = collect[crd](ctx, r, query{group: apiextensionsv1.GroupName, kind: "CustomResourceDefinition", large: true}, nil)
}

func (r *reader) readCRDObjects(ctx context.Context) {
	forAll(ctx, r.crds, func(ctx context.Context, c *crd) {
		ctx, cancel := context.WithTimeout(ctx, scanTimeout)
		defer cancel()
		c.state = status.Of(ctx, r.client, c.outline(), true)
		switch {
		case c.state.Webhook == status.Failing || len(c.state.Served) == 0:
		case c.state.Terminating:
			c.finalizing = r.readFinalizing(ctx, c.Spec.Group, c.Spec.Names.Kind, "")
		case c.state.Problem != "":
			r.miss("custom resources", errors.New(c.state.Problem))
		}
	})
}

func (e *exam) checkCRDs() {
	for _, c := range e.crds {
		e.checkConversion(c)
		if c.DeletionTimestamp != nil {
			e.checkTerminating(c)
			continue
		}
		e.checkVersions(c)
		e.checkClaims(c)
	}
}

func (e *exam) checkConversion(c *crd) {
	var b *backend
	if c.converts() {
		b = e.backends[c.Spec.Conversion.Webhook.ClientConfig.Service]
	}
	// With one version stored and served, a webhook that is down is seldom called.
	why, severity := c.state.Problem, finding.Blocking
	if b.down() {
		why = b.why()
		if c.state.Webhook != status.Failing && len(c.state.Served) < 2 && len(c.state.Stored) < 2 {
			severity = finding.Warning
		}
	} else if c.state.Webhook != status.Failing {
		return
	}
	f := e.report(migrate.ConversionFailing, c.ref, c.api(), "its objects cannot be converted between versions: %s", why).
		fix("Bring the conversion webhook back. Without it, objects stored in another version cannot be read or deleted.").
		look(command("davit", "crd", "status", c.Name)).afterBackend(b).after(c.ref, CertificateExpiring)
	f.Severity = severity
	if b != nil && b.missing && len(c.state.Stored) == 1 && e.installOf(c.ref) == nil {
		f.fix("If the operator was removed for good, serve only %s, in which all objects are stored, and detach the webhook. Otherwise install it again.", c.state.Storage).
			run(detach(c))
	}
}

// detach fails if the CRD has changed since it was judged.
func detach(c *crd) Command {
	patch := []fields{
		{"op": "test", "path": "/metadata/generation", "value": c.Generation},
		{"op": "replace", "path": "/spec/conversion", "value": fields{"strategy": apiextensionsv1.NoneConverter}},
	}
	for i, v := range c.Spec.Versions {
		if v.Served != v.Storage {
			patch = append(patch, fields{"op": "replace", "path": "/spec/versions/" + strconv.Itoa(i) + "/served", "value": v.Storage})
		}
	}
	return kubectl("patch", c.ref).with("--type=json", "-p", model.JSON(patch))
}

func (e *exam) checkTerminating(c *crd) {
	began := c.DeletionTimestamp.Time
	if len(c.finalizing) == 0 && c.state.Webhook != status.Failing && !e.overdue(began) {
		return
	}
	why := "its finalizers are " + strings.Join(c.Finalizers, ", ")
	if len(c.finalizing) > 0 {
		why = describeFinalizing(c.finalizing)
	}
	f := e.report(migrate.CRDTerminating, c.ref, c.api(), "it has been terminating for %s: %s", e.since(began), why).
		fix("Do not remove the CRD's own finalizer: that strands its objects in etcd.").
		look(kubectl("describe", c.ref)).after(c.ref, migrate.ConversionFailing)
	e.adviseOnFinalizers(f, c.finalizing)
}

func (e *exam) checkVersions(c *crd) {
	move := command("davit", "crd", "migrate", c.Name).previewedBy(func(ctx context.Context, p *Previewer) (finding.List, error) { return p.PreviewMigration(ctx, c.Name) })
	if stale := versions.Stale(c.outline()); len(stale) > 0 {
		e.report(OldStoredVersions, c.ref, c.api(), "objects may still be stored in %s, so an upgrade that drops that version is refused by the API server", prose.Some(stale, namesShown)).
			advise("Rewriting them", "Rewrite them in "+c.state.Storage+".", move).after(c.ref, migrate.ConversionFailing)
	}
	if removed := c.state.RemovedButNamed(); len(removed) > 0 {
		e.report(ManagedFieldsStale, c.ref, c.api(), "the managedFields of its objects name the removed version %s, so every server-side apply to them fails", prose.Some(removed, namesShown)).
			advise("Rewriting the objects", "Move those entries to "+c.state.Storage+".", move).after(c.ref, migrate.ConversionFailing)
	}
}
