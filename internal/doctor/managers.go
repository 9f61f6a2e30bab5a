package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
)

// ManagerState is how the CSV or ClusterExtension behind an install stands.
type ManagerState struct {
	// Gone means that nothing drives the install any more, and Leaving that its removal has been asked for.
	Gone, Leaving bool
	// Findings says what blocks that removal, or else an upgrade.
	Findings finding.List
}

// StateOf reads the objects that drive an install.
func StateOf(ctx context.Context, client *kube.Client, manager *release.Manager) (state ManagerState, err error) {
	raw, err := readRaw(ctx, client, manager.Ref)
	if err != nil {
		return state, err
	}
	var refusal string
	switch state.Gone = raw == nil; {
	case state.Gone:
	case manager.Kind == kindExtension:
		var x extension
		err = json.Unmarshal(raw, &x)
		state.Leaving, refusal = x.DeletionTimestamp != nil, x.removalRefusal()
	default:
		var c csv
		err = json.Unmarshal(raw, &c)
		state.Leaving, refusal = c.DeletionTimestamp != nil, c.removalRefusal()
	}
	switch {
	case err != nil:
		return state, fmt.Errorf("read %s: %w", manager.Ref, err)
	case refusal != "":
		state.Findings = finding.List{UninstallBlocked.On(manager.Ref.String(), "%s", oneLine(refusal)).
			WithFix("%s See all that it says: %s", removeCause, release.Kubectl("describe", manager.Ref))}
	case !state.Leaving:
		state.Findings, err = blocked(ctx, client, manager.Handle())
	}
	return state, err
}

// removalRefusal is the findings that block the removal of a deleted CSV, or empty.
func (c *csv) removalRefusal() string {
	if c.DeletionTimestamp == nil || c.Status.Phase != v1alpha1.CSVPhaseDeleting || model.CodeIn(c.Status.RequirementStatus) == "" {
		return ""
	}
	return c.Status.Message
}

// removalRefusal is what blocks the removal of a deleted extension, or empty. A condition from before the deletion is about something else.
func (x *extension) removalRefusal() string {
	if c := setback(x.Status.Conditions); c != nil && x.DeletionTimestamp != nil && c.ObservedGeneration == x.Generation {
		return c.Message
	}
	return ""
}

func (e *exam) checkRemovals() {
	check := func(o *object, api API, namespace, refusal string) {
		switch {
		case refusal != "":
			e.report(UninstallBlocked, o.ref, api, "%s", refusal).fix(removeCause).look(kubectl("describe", o.ref)).namespace = namespace
		case o.DeletionTimestamp != nil && e.overdue(o.DeletionTimestamp.Time):
			f := e.report(UninstallBlocked, o.ref, api, "it was deleted %s ago, and waits for finalizer %s", e.since(o.DeletionTimestamp.Time), strings.Join(o.Finalizers, " and ")).
				fix("See what it waits for, and that OLM's controller runs.").look(kubectl("describe", o.ref)).after(release.NamespaceRef(namespace), NamespaceStuck)
			f.namespace = namespace
			e.afterControllers(f, "olm-operator", "operator-controller-controller-manager", olm.Controller)
		}
	}
	for _, c := range e.csvs {
		check(&c.object, V0, c.Namespace, c.removalRefusal())
	}
	for _, x := range e.extensions {
		check(&x.object, V1, x.Spec.Namespace, x.removalRefusal())
	}
}

// isGone reports whether a CSV or a ClusterExtension is known not to exist.
func (s *Snapshot) isGone(manager release.Ref) bool {
	return s.saw(manager.Namespace, manager.Kind) &&
		!slices.ContainsFunc(s.csvs, func(c *csv) bool { return c.ref == manager }) &&
		!slices.ContainsFunc(s.extensions, func(x *extension) bool { return x.ref == manager })
}

// stranded returns the objects that are being deleted, and whose finalizers would outlive an
// operator that an unfinished uninstall has yet to remove. That run waits only for the install's own.
func (p *Previewer) stranded(ctx context.Context, uninstall *plan.Plan) (found []finalizing, _ error) {
	runs := false
	for ref, live := range uninstall.Live {
		runs = runs || live != nil && ref.IsWorkload()
	}
	info := uninstall.Record.Latest().Info
	for _, entry := range uninstall.Record.Inventory {
		if !runs || !entry.IsCRD() {
			continue
		}
		live, err := p.Client.CRDs.Get(ctx, entry.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		resource := schema.GroupVersionResource{Group: live.Spec.Group, Resource: live.Spec.Names.Plural}
		for _, v := range live.Spec.Versions {
			if v.Served && (v.Storage || resource.Version == "") {
				resource.Version = v.Name
			}
		}
		if resource.Version == "" {
			continue
		}
		err = eachMetadata(ctx, p.Client, resource, "", func(o *object) error {
			h := finalizing{release.Ref{Group: resource.Group, Kind: live.Spec.Names.Kind, Namespace: o.Namespace, Name: o.Name}, o.Finalizers}
			if o.DeletionTimestamp != nil && len(o.Finalizers) > 0 && uninstall.Live[h.Ref] == nil && (o.Namespace == "" || info.Serves(o.Namespace)) {
				found = append(found, h)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}
