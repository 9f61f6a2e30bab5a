package iop

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	strictjson "sigs.k8s.io/json"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/values"
	"github.com/davit-k8s/davit/internal/suggest"
)

// validator gathers all that is wrong with a Config, not only the first thing.
type validator struct {
	*Config
	findings finding.List
}

func (v *validator) report(code finding.Code, at values.Path, fix remedy.Remedy, format string, args ...any) {
	v.findings = append(v.findings, v.Finding(code, at, format, args...).WithRemedy(fix))
}

func (v *validator) invalid(at values.Path, format string, args ...any) {
	v.report(Invalid, at, remedy.Say("Correct it, or pass %s to go on regardless.", remedy.Force), "it "+format, args...)
}

func (v *validator) mistyped(at values.Path, want string, value any) {
	if strings.Contains(want, "string") && (is[int64](value) || is[float64](value) || is[bool](value)) {
		v.report(Invalid, at, remedy.Say("Put it in quotes, or use %s.", remedy.SetString), "it must be %s, not %s", want, describe(value))
		return
	}
	v.invalid(at, "must be %s, not %s", want, describe(value))
}

func (v *validator) fit(s shape, at values.Path, value any) {
	if value != nil {
		s.check(v, at, value)
	}
}

func (v *validator) unknownValue(at values.Path, known []string) {
	if v.chartsKnow(at) {
		v.report(Unchecked, at, remedy.Say("Move it to unvalidatedValues to silence this."),
			"the charts know this key and davit does not, so its value is not checked")
		return
	}
	key := at[len(at)-1].Name
	v.report(Invalid, at, remedy.Say("Correct it, or move it to unvalidatedValues if the charts do read it."),
		"unknown field %q; the nearest is %q", key, suggest.Closest(key, known))
}

// decode fills in the typed Operator, as far as the document allows.
func (v *validator) decode() error {
	data, err := json.Marshal(v.Document())
	if err != nil {
		return fmt.Errorf("read the IstioOperator: %w", err)
	}
	var mistyped *json.UnmarshalTypeError
	switch err := json.Unmarshal(data, &v.Operator); {
	case errors.As(err, &mistyped):
		// The decoder names the embedded struct of a gateway too.
		at := specPath(strings.Replace(mistyped.Field, ".Component.", ".", 1))
		v.invalid(at, "cannot be of type %s; %s is expected", mistyped.Value, mistyped.Type)
		return nil
	case err != nil:
		v.invalid(values.Keys("components"), "contains a value that cannot be read: %v", err)
		return nil
	}
	unknown, _ := strictjson.UnmarshalStrict(data, new(Operator), strictjson.DisallowUnknownFields)
	if len(unknown) == 0 {
		return nil
	}
	// istioctl lets a field through whose only fault is its case.
	anyCase := json.NewDecoder(bytes.NewReader(data))
	anyCase.DisallowUnknownFields()
	onlyCase := anyCase.Decode(new(Operator)) == nil
	for _, err := range unknown {
		var field strictjson.FieldError
		if !errors.As(err, &field) {
			return err
		}
		at := specPath(field.FieldPath())
		if onlyCase {
			v.report(Doubtful, at, remedy.Say("Correct its spelling."), "the field's capitals are wrong, so it may have no effect")
		} else {
			fix := remedy.Say("%s", meantField(at)).And("Correct or remove it, or pass %s to go on regardless.", remedy.Force)
			v.report(Invalid, at, fix, "unknown field %q", at[len(at)-1].Name)
		}
	}
	return nil
}

// meantField suggests a field of the spec for one that is unknown.
func meantField(at values.Path) string {
	var keys []string
	for _, step := range at[:len(at)-1] {
		if step.Kind == values.Key {
			keys = append(keys, step.Name)
		}
	}
	return suggest.DidYouMean(at[len(at)-1].Name, manifest.FieldsAt(Spec{}, keys...))
}

func specPath(field string) values.Path {
	field = strings.TrimPrefix(field, "spec.")
	if path, err := values.ParsePath(field); err == nil {
		return path
	}
	return values.Keys(field)
}

func (v *validator) validate() {
	spec := v.Spec
	if raw, _ := v.spec.Get(values.Keys("values")); is[map[string]any](raw) {
		v.fit(valuesShape(), values.Keys("values"), raw)
	}
	v.meshConfig()
	if _, err := name.NewRepository(spec.Hub + "/pilot"); spec.Hub != "" && err != nil {
		v.invalid(values.Keys("hub"), "is not a registry and path: %v", err)
	}
	if tag := v.Text(values.Keys("tag")); tag != "" {
		if _, err := name.NewTag("istio/pilot:" + tag); err != nil {
			v.invalid(values.Keys("tag"), "is not an image tag: %v", err)
		}
	}
	if spec.Revision != "" && !isLabel(spec.Revision) {
		v.invalid(values.Keys("revision"), "must be a DNS label, such as 1-30-3, not %q", spec.Revision)
	}
	if pilot := spec.Components.Pilot; pilot != nil && pilot.K8s != nil && pilot.K8s.ReplicaCount > 1 {
		v.autoscaled(values.Keys("components", "pilot"), values.Keys("values", "pilot"))
	}
	v.gateways("ingressGateways", "istio-ingressgateway", spec.Components.IngressGateways)
	v.gateways("egressGateways", "istio-egressgateway", spec.Components.EgressGateways)
	v.ingressPorts()
	if spec.Components.IstiodRemote != nil {
		v.report(Doubtful, values.Keys("components", "istiodRemote"),
			remedy.Say("Use the remote profile, or set values.istiodRemote.enabled."), "this section has no effect")
	}
}

func (v *validator) meshConfig() {
	inSpec, inValues := values.Keys("meshConfig"), values.Keys("values", "meshConfig")
	for _, root := range []values.Path{inSpec, inValues} {
		raw, _ := v.spec.Get(root)
		if raw == nil {
			continue
		}
		for _, problem := range checkMesh(raw) {
			field := values.Keys(strings.FieldsFunc(problem.field, func(r rune) bool { return r == '.' })...)
			at := root.Join(field...)
			// What was copied from spec.meshConfig is told once, under that name.
			if len(root) > 1 && v.spec.OriginOf(at) == v.spec.OriginOf(inSpec.Join(field...)) && v.Spec.MeshConfig != nil {
				at = inSpec.Join(field...)
			}
			if problem.warning {
				v.report(Doubtful, at, remedy.Say(""), "it %s", problem.cause)
			} else {
				v.invalid(at, "%s", problem.cause)
			}
		}
	}
}

func (v *validator) autoscaled(component, subtree values.Path) {
	if enabled := subtree.Join(values.Step{Name: "autoscaleEnabled"}); v.IsTrue(enabled) {
		v.report(Doubtful, component.Join(values.Keys("k8s", "replicaCount")...),
			remedy.Say("Set k8s.hpaSpec.minReplicas instead, or turn the autoscaler off."), "an autoscaler will override it, since %s is true", enabled)
	}
}

func (v *validator) gateways(section, chart string, gateways []Gateway) {
	subtree := values.Keys("values", "gateways", chart)
	for i, gateway := range gateways {
		at := values.Keys("components", section).Join(values.Step{Kind: values.Index, Index: i})
		if gateway.Name == "" && (gateway.Enabled == nil || *gateway.Enabled) {
			v.report(Invalid, at, remedy.Say("Set %s.name.", at), "the gateway has no name")
		}
		if strings.Trim(gateway.Name, "abcdefghijklmnopqrstuvwxyz0123456789.-") != "" || len(gateway.Name) > 253 {
			v.invalid(at.Join(values.Step{Name: "name"}), "must be lower-case letters, digits, dots and hyphens, not %q", gateway.Name)
		}
		if gateway.K8s != nil && gateway.K8s.ReplicaCount > 0 {
			v.autoscaled(at, subtree)
		}
		for j, port := range gateway.K8s.ServicePorts() {
			v.unprivileged(at.Join(values.Keys("k8s", "service", "ports")...).Join(values.Step{Kind: values.Index, Index: j}), port, subtree)
		}
	}
}

func (v *validator) ingressPorts() {
	subtree := values.Keys("values", "gateways", "istio-ingressgateway")
	at := subtree.Join(values.Step{Name: "ingressPorts"})
	raw, _ := v.spec.Get(at)
	list, _ := raw.([]any)
	for i, entry := range list {
		var port corev1.ServicePort
		if manifest.Recode(entry, &port) == nil && port.Port != 0 {
			v.unprivileged(at.Join(values.Step{Kind: values.Index, Index: i}), port, subtree)
		}
	}
}

// unprivileged refuses a port that a gateway could bind only as root.
func (v *validator) unprivileged(at values.Path, port corev1.ServicePort, subtree values.Path) {
	const firstFree = 1024
	target := port.TargetPort.IntVal
	asRoot := subtree.Join(values.Step{Name: "runAsRoot"})
	if port.TargetPort.Type == intstr.String || target >= firstFree || target == 0 && port.Port > firstFree || v.IsTrue(asRoot) {
		return
	}
	v.report(Invalid, at, remedy.Say("Set a targetPort of 1024 or more, or %s=true.", asRoot),
		"port %d has targetPort %d, which requires root", port.Port, target)
}
