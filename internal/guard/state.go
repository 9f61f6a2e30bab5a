package guard

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/crd/consent"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// The findings about the guard itself.
var (
	Down = finding.Define(finding.Definition{
		Code: "GuardDown", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "The guard is installed, and the API server gets no answer from it.",
	})
	Altered = finding.Define(finding.Definition{
		Code: "GuardAltered", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "The guard's webhooks, policies or bindings are not as they were installed, so the API server may not ask it about every change.",
	})
	OnlyWarns = finding.Define(finding.Definition{
		Code: "GuardOnlyWarns", Severity: finding.Warning,
		Meaning: "The guard is in the mode `warn`, so it refuses nothing.",
	})
)

// ErrNotInstalled means that the cluster has neither the guard's webhooks nor its policy.
var ErrNotInstalled = remedy.Add(errors.New("the guard is not installed in this cluster"), "Install it with: %s", remedy.Davit("guard", "install"))

// Webhooks is the resource of the guard's configuration.
func Webhooks() schema.GroupVersionResource {
	return admissionv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations")
}

// State is how the guard stands, whoever applied it.
type State struct {
	// Object is the webhook configuration, or the policy.
	Object     release.Ref `json:"object"`
	Mode       Mode        `json:"mode"`
	PolicyOnly bool        `json:"policyOnly"`
	Exempt     []string    `json:"exempt"`
	// Answers is nil for a user who may not find out.
	Answers *bool `json:"answers"`
	// silence is why it does not answer.
	silence string
	// altered says which of its objects are not as they were installed.
	altered []string
}

// Inspect returns ErrNotInstalled if there is no guard. It writes nothing.
func Inspect(ctx context.Context, c *kube.Client) (*State, error) {
	found, err := c.Get(ctx, Webhooks(), "", Configuration)
	policyOnly := err == nil && found == nil
	if policyOnly {
		found, err = c.Get(ctx, admissionv1.SchemeGroupVersion.WithResource("validatingadmissionpolicies"), "", Configuration)
	}
	if err != nil {
		return nil, fmt.Errorf("look for the guard: %w", err)
	}
	if found == nil {
		return nil, ErrNotInstalled
	}
	s := &State{
		Object: release.RefOf(found), Mode: ModeOf(found.GetAnnotations()), PolicyOnly: policyOnly,
		Exempt: strings.FieldsFunc(found.GetAnnotations()[exemptAnnotation], func(r rune) bool { return r == ',' }),
	}
	options := Options{PolicyOnly: policyOnly, Mode: s.Mode, Exempt: s.Exempt}
	if s.altered, err = alterations(ctx, c, options); err != nil {
		return nil, fmt.Errorf("read the guard: %w", err)
	}
	switch err := probe(ctx, c, options); {
	case err == nil:
		s.Answers = new(true)
	case errors.Is(err, errNotAsked) || consent.FromGuard(err):
		s.Answers, s.silence = new(false), err.Error()
	case !apierrors.IsForbidden(err):
		return nil, fmt.Errorf("probe the guard: %w", err)
	}
	return s, nil
}

// Findings says what keeps the guard from protecting the cluster.
func (s *State) Findings() finding.List {
	var found finding.List
	if s.silence != "" {
		effect := "so no CRD can be deleted or have its versions changed without consent"
		if s.Mode == Warn || s.PolicyOnly {
			effect = "so nothing is checked"
		}
		found = append(found, Down.On(s.Object.String(), "the guard does not answer, %s: %s", effect, s.silence).
			WithFix("Bring its server back, and check that the API server can reach it."))
	}
	if len(s.altered) > 0 {
		found = append(found, Altered.On(s.Object.String(), "the guard may not be asked about every change: %s", strings.Join(s.altered, "; ")).
			WithFix("Install the guard again with its settings."))
	}
	if s.Mode == Warn {
		found = append(found, OnlyWarns.On(s.Object.String(), "it only warns, so any tool can still lose custom resources").
			WithFix("Once its warnings and events show no surprise, install it again with its other settings and %s.", remedy.Mode.Is(string(Enforce))))
	}
	return found
}

// Await waits until the API server consults a guard with those options, which it begins to a moment after that is written.
func Await(ctx context.Context, c *kube.Client, o Options, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	last := errNotAsked
	err := kube.Poll(ctx, kube.Backoff(50*time.Millisecond, time.Second), func() (bool, error) {
		err := probe(ctx, c, o)
		if ctx.Err() == nil {
			last = err
		}
		return err == nil, nil
	})
	if err != nil {
		return remedy.Add(fmt.Errorf("the guard is installed, and does not answer: %w", last),
			"Check that the API server can reach its pods on port 10250. Then see: %s", remedy.Davit("guard", "status"))
	}
	return nil
}

var errNotAsked = errors.New("the API server does not consult it")

// probe asks for a dry run of creating a CRD that the guard always objects to. It returns nil if one with those options did.
func probe(ctx context.Context, c *kube.Client, o Options) error {
	objection, warned := "probe"+consent.Suffix, false
	if o.PolicyOnly {
		objection = o.ProbeAnswer()
	}
	ctx = kube.WithWarnings(ctx, func(text string) { warned = warned || strings.Contains(text, objection) })
	_, err := c.CRDs.Create(ctx, &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "guardprobes.davit.dev", Labels: map[string]string{"guard.davit.dev/probe": "true"}},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "davit.dev", Scope: apiextensionsv1.ClusterScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "GuardProbe", Plural: "guardprobes"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Storage: true, Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}},
			}},
		},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	refused := apierrors.IsForbidden(err) && strings.Contains(err.Error(), objection)
	switch onlyWarns := o.PolicyOnly && o.Mode == Warn; {
	case onlyWarns && warned, !onlyWarns && refused:
		return nil
	case err == nil:
		return errNotAsked
	}
	return err
}
