package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// maxFinalizing bounds the objects that one finding names commands for.
const maxFinalizing = 10

func (r *reader) readNamespaces(ctx context.Context) {
	r.terminating = collect[namespace](ctx, r, query{kind: "Namespace", fields: "status.phase=Terminating"}, nil)
	forAll(ctx, r.terminating, func(ctx context.Context, n *namespace) {
		for _, kind := range r.remainingKinds(n) {
			n.finalizing = append(n.finalizing, r.readFinalizing(ctx, kind.Group, kind.Kind, n.Name)...)
		}
	})
}

// remainingKinds reads the namespace controller's "RESOURCE.GROUP has N resource instances".
func (r *reader) remainingKinds(n *namespace) []schema.GroupKind {
	var kinds []schema.GroupKind
	words := strings.Fields(n.says(corev1.NamespaceContentRemaining))
	for gvk, api := range r.cluster.APIs {
		if api.Namespaced && slices.Contains(words, api.Resource.Resource+"."+gvk.Group) && !slices.Contains(kinds, gvk.GroupKind()) {
			kinds = append(kinds, gvk.GroupKind())
		}
	}
	slices.SortFunc(kinds, func(a, b schema.GroupKind) int { return strings.Compare(a.String(), b.String()) })
	return kinds
}

// readFinalizing returns a sample of the objects of a kind that are deleted and wait for finalizers.
func (r *reader) readFinalizing(ctx context.Context, group, kind, namespace string) []finalizing {
	var found []finalizing
	each(ctx, r, query{group: group, kind: kind, namespace: namespace, onlyMetadata: true, sample: true}, func(o *object) {
		if o.DeletionTimestamp != nil && len(o.Finalizers) > 0 {
			found = append(found, finalizing{o.ref, o.Finalizers})
		}
	})
	return found
}

// says returns the message of a condition that is true.
func (n *namespace) says(kind corev1.NamespaceConditionType) string {
	for _, c := range n.Status.Conditions {
		if c.Type == kind && c.Status == corev1.ConditionTrue {
			return explained("", c.Message)
		}
	}
	return ""
}

// routine reports whether Kubernetes itself clears the object's finalizers. Such a one may guard a volume in use.
func (h finalizing) routine() bool {
	return slices.ContainsFunc(h.finalizers, func(name string) bool {
		return strings.Contains(name, "kubernetes.io/") || name == metav1.FinalizerDeleteDependents || name == metav1.FinalizerOrphanDependents
	})
}

func describeFinalizing(all []finalizing) string {
	described := make([]string, len(all))
	for i, h := range all {
		described[i] = fmt.Sprintf("%s waits for finalizer %s", h.Ref, strings.Join(h.finalizers, " and "))
	}
	return prose.Some(described, namesShown)
}

// adviseOnFinalizers adds to f the commands that unblock the objects' deletion, and the reasons why their controllers are down.
func (e *exam) adviseOnFinalizers(f *Finding, all []finalizing) {
	stuck := where(all, func(h finalizing) bool { return !h.routine() })
	var commands []Command
	var going []release.Ref
	for _, h := range stuck[:min(len(stuck), maxFinalizing)] {
		commands, going = append(commands, kubectl("patch", h.Ref).with("--type=merge", "-p", `{"metadata":{"finalizers":null}}`)), append(going, h.Ref)
		if h.Group == groupV0 {
			e.afterControllers(f, "olm-operator", olm.Controller)
		}
	}
	if len(commands) > 0 {
		// One preview serves them all.
		commands[0] = commands[0].deleting(going...)
		f.fix("Start the controller that clears those finalizers.").
			advise("Removing them", "Only if it is gone for good, remove them: whatever it would have cleaned up stays.", commands...)
	}
}

func (e *exam) checkNamespaces() {
	for _, n := range e.terminating {
		if n.DeletionTimestamp == nil {
			continue
		}
		discovery, content := n.says(corev1.NamespaceDeletionDiscoveryFailure), n.says(corev1.NamespaceDeletionContentFailure)
		stuck := slices.ContainsFunc(n.finalizing, func(h finalizing) bool { return !h.routine() })
		if discovery == "" && content == "" && !stuck && !e.overdue(n.DeletionTimestamp.Time) {
			continue
		}
		reasons := where([]string{describeFinalizing(n.finalizing), discovery, content}, func(reason string) bool { return reason != "" })
		if len(reasons) == 0 {
			reasons = []string{explained("", n.says(corev1.NamespaceContentRemaining))}
		}
		f := e.report(NamespaceStuck, n.ref, "", "it has been terminating for %s: %s", e.since(n.DeletionTimestamp.Time), strings.Join(reasons, "; ")).
			fix("Fix that. Do not remove the namespace's own finalizer: that strands its objects in etcd.").look(kubectl("describe", n.ref))
		f.namespace = n.Name
		e.adviseOnFinalizers(f, n.finalizing)
		e.afterMentioned(f, content)
		for _, s := range e.apiServices {
			if version, group, _ := strings.Cut(s.Name, "."); strings.Contains(discovery, group+"/"+version) {
				f.after(s.ref, APIServiceUnavailable)
			}
		}
	}
}
