package doctor

import (
	"cmp"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

func (s *Snapshot) groupsIn(namespace string) []*group {
	return where(s.groups, func(g *group) bool { return g.Namespace == namespace })
}

// targetsIn returns what the operators in a namespace watch, or nil unless it has exactly one group.
func (s *Snapshot) targetsIn(namespace string) []string {
	if groups := s.groupsIn(namespace); len(groups) == 1 {
		return groups[0].targets()
	}
	return nil
}

// afterGroups makes f a symptom of its namespace having no OperatorGroup, or several.
func (f *Finding) afterGroups() *Finding {
	return f.after(release.NamespaceRef(f.namespace), NoOperatorGroup, TooManyOperatorGroups)
}

func (e *exam) checkGroups() {
	// The install modes of each operator that runs, or is wanted, in a namespace. They may be unknown.
	operators := map[string][][]v1alpha1.InstallMode{}
	for _, c := range e.csvs {
		operators[c.Namespace] = append(operators[c.Namespace], c.Spec.InstallModes)
	}
	for _, s := range e.subscriptions {
		var modes []v1alpha1.InstallMode
		if channel := s.channel(); channel != nil && e.csvOf(s) == nil {
			modes = channel.CurrentCSVDesc.InstallModes
		}
		operators[s.Namespace] = append(operators[s.Namespace], modes)
	}
	for _, g := range e.groups {
		operators[g.Namespace] = append(operators[g.Namespace], nil)
	}
	for name, modes := range operators {
		if !e.saw(name, kindGroup) || slices.ContainsFunc(e.terminating, func(n *namespace) bool { return n.Name == name }) {
			continue
		}
		switch groups := e.groupsIn(name); len(groups) {
		case 0:
			e.reportNoGroup(name, modes)
		case 1:
			e.checkModes(groups[0], modes)
		default:
			e.reportSeveralGroups(groups, modes)
		}
	}
}

// suits reports whether every operator whose install modes are known can watch the targets.
func suits(operators [][]v1alpha1.InstallMode, namespace string, targets []string) bool {
	return !slices.ContainsFunc(operators, func(modes []v1alpha1.InstallMode) bool {
		set, err := v1alpha1.NewInstallModeSet(modes)
		return len(modes) > 0 && (err != nil || set.Supports(namespace, targets) != nil)
	})
}

// scopeFor returns targets that suit every operator, in words and as a group's targetNamespaces.
func scopeFor(operators [][]v1alpha1.InstallMode, namespace string) (words string, targets []string, found bool) {
	if suits(operators, namespace, []string{metav1.NamespaceAll}) {
		return "all namespaces", nil, true
	}
	return "its own namespace", []string{namespace}, suits(operators, namespace, []string{namespace})
}

// formerScopes returns each list of targets, joined by commas, that an operator in a namespace watched last. "" is all namespaces.
func (s *Snapshot) formerScopes(namespace string) (scopes []string) {
	for _, c := range s.csvs {
		switch i := s.installFor(c.ref); {
		case c.Namespace != namespace:
		case i != nil:
			scopes = append(scopes, strings.Join(slices.Sorted(slices.Values(i.latest.Info.Watch)), ","))
		case c.targets != nil:
			scopes = append(scopes, strings.Join(slices.Sorted(strings.SplitSeq(*c.targets, ",")), ","))
		}
	}
	slices.Sort(scopes)
	return slices.Compact(scopes)
}

func (e *exam) reportNoGroup(namespace string, operators [][]v1alpha1.InstallMode) {
	f := e.report(NoOperatorGroup, release.NamespaceRef(namespace), V0, "it has no OperatorGroup, so no operator can be installed in it")
	f.namespace = namespace
	words, targets, found := scopeFor(operators, namespace)
	// A wider group would give an operator rights and objects that it never had, and a narrower one abandon some.
	if former := e.formerScopes(namespace); len(former) > 0 {
		targets = strings.Split(former[0], ",")
		words, found = cmp.Or(prose.Some(targets, namesShown), "all namespaces")+", as before", len(former) == 1 && suits(operators, namespace, targets)
		if former[0] == metav1.NamespaceAll {
			targets = nil
		}
	}
	if !found {
		f.fix("Create one whose targetNamespaces suit the install modes of the operators there.")
		return
	}
	spec := fields{}
	if targets != nil {
		spec["targetNamespaces"] = targets
	}
	create := command("kubectl", "create", "-f", "-").in(namespace)
	create.Command = create.Reading(model.JSON(fields{"apiVersion": groupV0 + "/v1", "kind": kindGroup, "metadata": fields{"name": namespace}, "spec": spec}))
	f.fix("Create one that watches %s. With no serviceAccountName, it lets whoever can subscribe there install with OLM's own rights.", words).run(create)
}

func (e *exam) reportSeveralGroups(groups []*group, operators [][]v1alpha1.InstallMode) {
	namespace := groups[0].Namespace
	// A group's service account is a security boundary, so that one is kept before all.
	drawbacks := func(g *group) (n int) {
		if g.Spec.ServiceAccountName == "" {
			n += 2
		}
		if !suits(operators, namespace, g.targets()) {
			n++
		}
		return n
	}
	slices.SortFunc(groups, func(a, b *group) int {
		return cmp.Or(cmp.Compare(drawbacks(a), drawbacks(b)), model.ByAge(a, b))
	})
	names := []string{groups[0].Name}
	var surplus []Command
	for _, g := range groups[1:] {
		names, surplus = append(names, g.Name), append(surplus, remove(g.ref))
	}
	e.report(TooManyOperatorGroups, release.NamespaceRef(namespace), V0, "it has %d OperatorGroups (%s), so no operator can run in it", len(groups), prose.Some(names, namesShown)).
		fix("Keep one, such as %s.", groups[0].Name).advise("Deleting the rest", "Delete the rest.", surplus...).namespace = namespace
}

// hasWorkingMember reports whether an operator serves the group's targets, and would stop if they were narrowed.
func (e *exam) hasWorkingMember(g *group) bool {
	return slices.ContainsFunc(e.csvs, func(c *csv) bool {
		return c.Namespace == g.Namespace && c.Status.Phase == v1alpha1.CSVPhaseSucceeded && suits([][]v1alpha1.InstallMode{c.Spec.InstallModes}, c.Namespace, g.targets())
	})
}

func (e *exam) checkModes(g *group, operators [][]v1alpha1.InstallMode) {
	targets := g.targets()
	for _, c := range e.csvs {
		if c.Namespace != g.Namespace || len(targets) == 0 || suits([][]v1alpha1.InstallMode{c.Spec.InstallModes}, c.Namespace, targets) {
			continue
		}
		f := e.report(bundle.WatchUnsupported, c.ref, V0, "OperatorGroup %s watches %s, and this operator's install modes are: %s",
			g.Name, cmp.Or(prose.Some(targets, namesShown), "all namespaces"), cmp.Or(model.SupportedModes(c.Spec.InstallModes), "none"))
		if words, wanted, found := scopeFor(operators, g.Namespace); found && e.saw(g.Namespace, kindCSV) && (wanted == nil || !e.hasWorkingMember(g)) {
			f.fix("Have the group watch %s, which every operator there supports. That changes what they all watch.", words).
				run(patchSpec(g.ref, fields{"targetNamespaces": wanted, "selector": nil}))
		} else {
			f.fix("Subscribe to it in another namespace, with an OperatorGroup that suits it.")
		}
	}
}
