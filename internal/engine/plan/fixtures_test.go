package plan_test

import (
	"encoding/base64"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// source makes a Release anew for each run, so that no two share a manifest.
type source func(*world) *release.Release

// app is version 1.0.0 of package app, installed as app, with one component named main.
func app(objects ...string) source {
	return func(w *world) *release.Release {
		return &release.Release{
			Info: release.Info{
				ID: release.ID{Namespace: home, Name: "app"}, Package: "app", Version: "1.0.0", Origin: release.Origin{Format: release.FormatChart},
			},
			Components: []release.Component{{Name: "main", Objects: release.ObjectsOf(w.parse(objects...)...)}},
		}
	}
}

// twin is a second install of the same package, and other an install of another package.
func twin(objects ...string) source {
	return app(objects...).edit(func(r *release.Release) { r.Name = "twin" })
}

func other(objects ...string) source {
	return app(objects...).edit(func(r *release.Release) { r.Name, r.Package = "other", "other" })
}

func (s source) edit(change func(*release.Release)) source {
	return func(w *world) *release.Release {
		rel := s(w)
		change(rel)
		return rel
	}
}

func (s source) version(version string) source {
	return s.edit(func(r *release.Release) { r.Version = version })
}

func (s source) format(format release.Format) source {
	return s.edit(func(r *release.Release) { r.Origin.Format = format })
}

// first changes how the engine treats the first object.
func (s source) first(change func(*release.Object)) source {
	return s.edit(func(r *release.Release) { change(&r.Components[0].Objects[0]) })
}

func (s source) component(name, dependsOn string, objects ...string) source {
	return func(w *world) *release.Release {
		rel := s(w)
		rel.Components = append(rel.Components, release.Component{Name: name, DependsOn: strings.Fields(dependsOn), Objects: release.ObjectsOf(w.parse(objects...)...)})
		return rel
	}
}

func (s source) hook(event release.HookEvent, weight int, object string, policy ...release.HookDeletion) source {
	return func(w *world) *release.Release {
		rel := s(w)
		hook := release.Hook{Manifest: w.parse(object)[0], Events: []release.HookEvent{event}, Weight: weight, Delete: policy}
		rel.Components[0].Hooks = append(rel.Components[0].Hooks, hook)
		return rel
	}
}

// inheriting gives the manifests of the installer that the source takes over from.
func (s source) inheriting(objects ...string) source {
	return func(w *world) *release.Release {
		rel := s(w)
		rel.Components[0].Inherited = w.parse(objects...)
		return rel
	}
}

var adopting = plan.Options{Adopt: func(*unstructured.Unstructured) bool { return true }}

func allowing(code finding.Code, backup string) plan.Options {
	return plan.Options{Waivers: finding.Waivers{{Code: code}}, Backup: backup}
}

// immutable is the server's answer where only a new object could have the manifest's values.
func immutable(object string) map[string]plan.Verdict {
	return map[string]plan.Verdict{object: {Refusal: "field is immutable", Immutable: true}}
}

func object(apiVersion, kind, name, rest string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}, %s}", apiVersion, kind, name, rest)
}

// withMetadata adds fields to the metadata of one of these objects.
func withMetadata(object, fields string) string {
	return strings.Replace(object, "metadata: {", "metadata: {"+fields+", ", 1)
}

func namespace(name, labels string) string {
	return withMetadata(object("v1", "Namespace", name, ""), "labels: {"+labels+"}")
}

func configMap(name, data string) string { return object("v1", "ConfigMap", name, "data: {"+data+"}") }

func secret(name, password string) string {
	return object("v1", "Secret", name, fmt.Sprintf("data: {password: %q}", encoded(password)))
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func service(name, port string) string {
	return object("v1", "Service", name, "spec: {ports: [{port: 80, protocol: TCP, "+port+"}]}")
}

func pods(name, spec string) string {
	return fmt.Sprintf("template: {metadata: {labels: {app: %s}}, spec: {containers: [{name: main, image: 'app:1'}], %s}}", name, spec)
}

func deployment(name, spec, podSpec string) string {
	return object("apps/v1", "Deployment", name, fmt.Sprintf("spec: {selector: {matchLabels: {app: %s}}, %s, %s}", name, pods(name, podSpec), spec))
}

// database is StatefulSet db, with one claim template.
func database(template, claimSpec, spec string) string {
	return object("apps/v1", "StatefulSet", "db", fmt.Sprintf(
		"spec: {selector: {matchLabels: {app: db}}, %s, volumeClaimTemplates: [{metadata: {name: %s}, spec: {%s}}], %s}", pods("db", ""), template, claimSpec, spec))
}

func size(storage string) string { return "resources: {requests: {storage: " + storage + "}}" }

func claim(name, storage string) string {
	return object("v1", "PersistentVolumeClaim", name, "spec: {"+size(storage)+"}")
}

func job(name, podSpec string) string {
	return object("batch/v1", "Job", name, "spec: {"+pods(name, podSpec)+"}")
}

func binding(role string) string {
	return object("rbac.authorization.k8s.io/v1", "RoleBinding", "access", "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "+role+"}")
}

func webhook(name string) string {
	return object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", name,
		"webhooks: [{name: "+name+".example.com, rules: [{apiGroups: [example.com], resources: [widgets], operations: [UPDATE]}]}]")
}

const (
	crd = "CustomResourceDefinition/widgets.example.com"
	// converted has a CRD's versions converted by Service converter.
	converted = "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: shop, name: converter}}}}"
)

// widgets is a CRD with versions such as "v1 v2*", where the star marks the storage version.
func widgets(versions, spec string) string {
	var entries []string
	for version := range strings.FieldsSeq(versions) {
		name, storage := strings.CutSuffix(version, "*")
		entries = append(entries, fmt.Sprintf("{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object}}}", name, storage))
	}
	return object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com",
		fmt.Sprintf("spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [%s], %s}", strings.Join(entries, ", "), spec))
}

var (
	// base is in both revisions of a source, so that the second is not taken for another product.
	base     = configMap("base", "a: b")
	settings = configMap("settings", "colour: red")
	web      = deployment("web", "", "")
	widget   = object("example.com/v1", "Widget", "first", "spec: {size: 1}")
	account  = object("v1", "ServiceAccount", "runner", "")
	role     = object("rbac.authorization.k8s.io/v1", "Role", "reader", "")
)
