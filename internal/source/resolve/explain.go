package resolve

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// maxLinks is how many needs of a long chain an explanation names at each end.
const maxLinks = 3

// explain follows a failure down its best options, to what stops the last of them.
// Catalogs are asked only to make the advice better, so their errors are passed over.
func (w *world) explain(ctx context.Context, root *node, f *failure) finding.Finding {
	var links []string
	subject, others := root, false
	var last *failure
	for ; f.by != nil; subject, f = f.first, f.cause {
		link := fmt.Sprintf("%s needs %s", f.by, f.need)
		if f.need.message != "" {
			link += fmt.Sprintf(" (%q)", oneLine(f.need.message))
		}
		links, last, others = append(links, link), f, others || f.options > 1
		if f.cause == nil {
			break
		}
	}
	if len(links) > 2*maxLinks+1 {
		links = slices.Replace(links, maxLinks, len(links)-maxLinks, fmt.Sprintf("(%d more)", len(links)-2*maxLinks))
	}

	var end finding.Finding
	switch {
	case f.unusable:
		end = unusable(subject)
	case f.rival == nil:
		end = w.missing(ctx, last.need)
	case f.rival.install != nil && f.rival.node != root && f.api == nil && last != nil:
		end = w.mismatch(ctx, last.need, f.rival.node)
	default:
		end = conflict(subject, f)
	}
	end.Object = w.Package
	if len(links) > 0 {
		end.Cause = strings.Join(links, "; ") + ", but " + end.Cause
	}
	if others {
		end.Cause += " (the other candidates fail too)"
	}
	return end
}

func unusable(n *node) finding.Finding {
	if n.withdrawn() {
		return BundleUnusable.On("", "the publisher has withdrawn %s", n).WithFix("Choose another version with %s.", remedy.Version)
	}
	return BundleUnusable.On("", "the dependencies of %s cannot be read (%s)", n, strings.TrimSuffix(n.unreadable.Error(), ".")).
		WithFix("Install what it needs yourself, and add %s.", remedy.NoDeps)
}

func (w *world) missing(ctx context.Context, n *need) finding.Finding {
	fix := remedy.Say("Install it first, or add a catalog that has it.").And("Name catalogs with %s, or go without it with %s.", remedy.Catalog, remedy.NoDeps)
	if n.kind != needPackage {
		return DependencyMissing.On("", "nothing installed or in %s provides that", catalogsText(w.Catalogs)).WithRemedy(fix)
	}
	listings, _ := w.listingsOf(ctx, n.pkg)
	offered := w.Policy.order(listings)
	switch {
	case len(listings) == 0:
		return DependencyMissing.On("", "%s is neither installed nor in %s", n.pkg, catalogsText(w.Catalogs)).WithRemedy(fix)
	case len(offered) == 0:
		return DependencyMissing.On("", "no bundle of %s can be used", n.pkg).WithFix("See why with: %s", remedy.Davit("show", n.pkg))
	default:
		return DependencyMissing.On("", "the versions of %s on offer are %s", n.pkg, versionsText(offered)).WithRemedy(fix)
	}
}

// mismatch is about an install that stands where another version of its package is needed.
func (w *world) mismatch(ctx context.Context, n *need, installed *node) finding.Finding {
	id := installed.install.ID
	listings, _ := w.listingsOf(ctx, installed.Package)
	fitting := slices.DeleteFunc(w.Policy.order(listings), func(c candidate) bool { return !n.metBy(c.node) })
	if len(fitting) == 0 {
		return DependencyMismatch.On("", "%s is installed as %s, and no catalog has a version that fits", installed, id).
			WithFix("Add a catalog that has one.").Or("Name catalogs with %s, or go without it with %s.", remedy.Catalog, remedy.NoDeps)
	}
	newer := slices.IndexFunc(fitting, func(c candidate) bool { return c.Compare(installed.Bundle) > 0 })
	if newer < 0 {
		return DependencyMismatch.On("", "the installed %s (%s) is too new", installed, id).
			WithFix("Choose a version of %s that accepts it, or go back to %s with: %s", w.Package, fitting[0].Version, move("rollback", installed.install))
	}
	goal := fitting[newer]
	cause, settings := fmt.Sprintf("the installed %s (%s) is too old", installed, id), []any{remedy.Version.Is(goal.Version.String())}
	var broken []string
	for _, dependent := range w.others {
		if lost := w.needsLost(dependent, installed, goal.node); len(lost) > 0 {
			broken = append(broken, fmt.Sprintf("%s (%s) needs %s", dependent, dependent.install.ID, lost[0]))
		}
	}
	if len(broken) > 0 || w.current != nil && len(w.needsLost(w.current, installed, goal.node)) > 0 {
		settings = append(settings, BreaksDependent.Allow(""))
	}
	if len(broken) > 0 {
		return DependencyMismatch.On("", "%s, and the installed %s", cause, prose.Some(broken, 3)).
			WithFix("Upgrade or remove what holds it back, or choose another version of %s. To leave that need unmet, first run: %s", w.Package, move("upgrade", installed.install, settings...))
	}
	return DependencyMismatch.On("", "%s", cause).WithFix("First run: %s", move("upgrade", installed.install, settings...))
}

// move is the command that changes an install's version. Where a controller manages the install, its object does that.
func move(verb string, install *release.Info, settings ...any) remedy.Command {
	if install.Manager != nil {
		return release.Kubectl("edit", install.Manager.Handle())
	}
	return install.Command(verb).With(settings...)
}

func conflict(subject *node, f *failure) finding.Finding {
	rival := f.rival.String()
	fix := remedy.Say("Choose another version with %s.", remedy.Version).And("Or add %s, and install the dependencies yourself.", remedy.NoDeps)
	switch {
	case f.rival.by != nil:
		rival += fmt.Sprintf(" (chosen because %s needs %s)", f.rival.by, f.rival.need)
	case f.rival.install != nil:
		rival = fmt.Sprintf("the installed %s (%s)", rival, f.rival.install)
		fix = remedy.Say("Use that install, or remove it with: %s", f.rival.install.UninstallCommand())
	}
	if f.api != nil {
		return DependencyConflict.On("", "%s and %s both provide the %s", subject, rival, f.api).WithRemedy(fix)
	}
	return DependencyConflict.On("", "only one bundle of %s can serve the namespace, and that is %s", f.rival.Package, rival).WithRemedy(fix)
}

func tooHard(root *node) finding.Finding {
	return ResolutionTooHard.On(root.Package, "the dependencies of %s conflict in so many ways that the search was given up", root).
		WithFix("Install some of them first, at versions of your choice, or use fewer catalogs.")
}
