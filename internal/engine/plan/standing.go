package plan

import (
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/ready"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// Standing is the health and drift of an install's objects.
type Standing struct {
	Objects      []*ObjectStanding `json:"objects"`
	Certificates []certs.Issued    `json:"certificates,omitempty"`
	// Findings is what the next run would say.
	Findings finding.List `json:"-"`
}

// ObjectStanding is the health and drift of one object.
type ObjectStanding struct {
	release.Ref
	Component string `json:"component,omitempty"`
	Ready     bool   `json:"ready"`
	// Message and Details say why it is not ready.
	Message string   `json:"message,omitempty"`
	Details []string `json:"details,omitempty"`
	Missing bool     `json:"missing,omitempty"`
	// Drift is the fields that someone has changed since they were applied.
	Drift []string `json:"drift,omitempty"`
	// Outdated means that it is not yet as the latest revision has it.
	Outdated bool `json:"outdated,omitempty"`
	// TakenBy is the install that has taken the object over, and answers for its content.
	TakenBy *release.ID `json:"takenBy,omitempty"`
	// Pods is set for a workload that keeps pods running. Notice says how its outdated ones get the new template.
	Pods   *ready.Pods `json:"pods,omitempty"`
	Notice string      `json:"notice,omitempty"`
	// Rerouted means that it is a Service to whose selector someone has added.
	Rerouted bool `json:"-"`
}

// Ready reports whether every object is there and working.
func (s Standing) Ready() bool {
	return !slices.ContainsFunc(s.Objects, func(o *ObjectStanding) bool { return !o.Ready })
}

// Drifted reports whether any object is missing, has been edited, or is not as the latest revision has it. A CRD may be newer on purpose.
func (s Standing) Drifted() bool {
	return slices.ContainsFunc(s.Objects, func(o *ObjectStanding) bool { return o.Missing || o.Outdated && !o.IsCRD() || len(o.Drift) > 0 })
}

// NewSurvey compares a cluster with a target, by the rules of a plan. It is for Standing, and asks the server nothing.
func NewSurvey(target *Target, state State) (*Draft, error) {
	d := newDraft(state, Options{})
	d.target, d.by = target, claimant(target.Given, state, Options{}, false)
	err := d.claim()
	for o := range d.objects {
		if _, listed := state.Claims[o.Namespace]; !listed && o.live != nil && effect.UsesClaims(o.live) {
			d.lack.add(Lack{Claims: []string{o.Namespace}})
		}
	}
	return d, err
}

// deletedClaims returns the claims that last only while a workload's pods do.
func (d *Draft) deletedClaims(o *object) (names []string) {
	for _, claim := range d.state.Claims[o.Namespace] {
		if claim.DeletionTimestamp == nil || o.live == nil || !o.IsWorkload() {
			continue
		}
		if _, _, made := effect.ClaimOf(o.live, claim.Name); made || slices.Contains(effect.MountedClaims(o.live), claim.Name) {
			names = append(names, claim.Name)
		}
	}
	return names
}

// Standing returns what a survey has found.
func (d *Draft) Standing() Standing {
	var s Standing
	for _, c := range d.target.Fitted.Components {
		for _, request := range c.Certificates {
			if issued, sound := certs.Inspect(request, d.state.Live[request.Secret]); sound {
				s.Certificates = append(s.Certificates, issued)
			}
		}
	}
	for _, c := range d.components {
		for _, o := range c.objects {
			standing := o.standing(c)
			if deleted := d.deletedClaims(o); len(deleted) > 0 && standing.Ready {
				standing.Ready = false
				standing.Message = "someone has deleted claim " + prose.Some(deleted, 3) + ", which goes when its pod stops. " + effect.RetainFirst
			}
			s.Objects = append(s.Objects, standing)
			d.note(slices.DeleteFunc(o.write.Findings, func(f finding.Finding) bool {
				// A run keeps an edit to a generated value, which only a render can show.
				return f.Code == SharedObjectKept || f.Code == ValueReplaced && slices.Contains(generated.Stores(d.target.Given), o.Ref)
			})...)
		}
	}
	for _, entry := range d.state.Record.Inventory {
		if slices.ContainsFunc(d.target.Findings, func(f finding.Finding) bool {
			return f.Code == KindNotServed && strings.HasPrefix(f.Object, entry.Kind+"/")
		}) &&
			!entry.Hook && d.find(entry.Ref) == nil {
			s.Objects = append(s.Objects, &ObjectStanding{Ref: entry.Ref, Component: entry.Component, Message: "its API is not served"})
		}
	}
	s.Findings = append(d.plan.Findings, d.target.Findings...).Sorted()
	return s
}

func (o *object) standing(c *component) *ObjectStanding {
	if o.expired(o.live) {
		return &ObjectStanding{Ref: o.Ref, Component: c.Name, Ready: true}
	}
	health := c.judge.Health(o.live, o.Manifest)
	standing := &ObjectStanding{Ref: o.Ref, Component: c.Name, Ready: health.Ready, Missing: o.live == nil, Drift: o.write.Drift}
	standing.Pods, standing.Notice = ready.PodsOf(o.live), health.Notice
	if !health.Ready {
		standing.Message = health.Message
	} else if o.live.GetAnnotations()[fields.StoppedAnnotation] != "" {
		standing.Ready, standing.Message = false, "stopped for a migration that did not finish"
	}
	if o.live == nil {
		return standing
	}
	standing.Rerouted = ready.Rerouted(o.live, o.Manifest)
	standing.Outdated = o.write.Manifest != nil && len(o.write.Drift) == 0
	mark := release.MarkOf(o.live)
	if len(mark.Owners) > 0 && !mark.OwnedBy(o.By.ID) {
		standing.TakenBy, standing.Outdated, standing.Drift = &mark.Owners[0], false, nil
	}
	if disputed := o.write.Findings.Blocking(); len(disputed) > 0 && len(mark.Others(o.By.ID)) > 0 {
		standing.Ready, standing.Outdated, standing.Message = false, false, "not as this install needs it: "+disputed[0].Cause
	}
	return standing
}
