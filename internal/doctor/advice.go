package doctor

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source"
)

// previewTimeout bounds the previews of one piece of advice.
const previewTimeout = time.Minute

// preview returns the findings that stand against a piece of advice, or an error if that cannot be told.
type preview func(context.Context, *Previewer) (finding.List, error)

// advice is a way out that deletes or replaces something. It joins its finding only once it has been previewed.
type advice struct {
	// doing names it in a sentence that says why it is not given.
	doing    string
	text     string
	commands []Command
	previews []preview
}

// advise gives f advice that depends on the previews of its commands. What f.Fix says applies either way.
func (f *Finding) advise(doing, text string, commands ...Command) *Finding {
	f.advice = &advice{doing: doing, text: text, commands: commands}
	for _, c := range commands {
		if c.preview != nil {
			f.advice.previews = append(f.advice.previews, c.preview)
		}
	}
	return f
}

// given makes f's advice depend on one more preview.
func (f *Finding) given(check preview) *Finding {
	f.advice.previews = append(f.advice.previews, check)
	return f
}

// Diagnose reads a cluster, and returns what is wrong in it as Examine does, with the advice that has passed its preview.
func Diagnose(ctx context.Context, previewer *Previewer, options Options, namespace string) ([]*Finding, error) {
	snapshot, err := take(ctx, previewer, options)
	if err != nil {
		return nil, err
	}
	found := Examine(snapshot, namespace)
	// One at a time: each may load a Release, or a page of objects.
	for _, f := range found {
		if f.advice != nil {
			f.settle(f.advice.try(ctx, previewer))
			f.Refusal = f.Refusal.Worded(options.Wording)
		}
	}
	return found, context.Cause(ctx)
}

func (a *advice) try(ctx context.Context, previewer *Previewer) (finding.List, error) {
	ctx, cancel := context.WithTimeout(ctx, previewTimeout)
	defer cancel()
	for _, check := range a.previews {
		if refusal, err := check(ctx, previewer); len(refusal) > 0 || err != nil {
			return refusal, err
		}
	}
	return nil, nil
}

// settle gives the advice, or says why it is not given.
func (f *Finding) settle(refusal finding.List, err error) {
	said := Objection(f.advice.doing, refusal, err)
	if f.Refusal = refusal; said == "" {
		said, f.Commands = f.advice.text, append(f.Commands, f.advice.commands...)
	}
	f.Fix, f.advice = oneLine(f.Fix+" "+said), nil
}

// Objection says what a preview has against doing something, such as "Deleting it". It is empty if there is nothing.
func Objection(doing string, refusal finding.List, err error) string {
	const shown = 3
	switch {
	case len(refusal) > 0:
		var causes []string
		for _, f := range refusal.Sorted() {
			causes = append(causes, finding.Finding{Code: f.Code, Object: f.Object, Cause: f.Cause}.String())
		}
		return fmt.Sprintf("%s is not advised, because it would meet %s.", doing, strings.TrimSuffix(prose.Some(causes, shown), "."))
	case err != nil:
		return fmt.Sprintf("%s is not advised, because it cannot be previewed: %s.", doing, strings.TrimSuffix(oneLine(err.Error()), "."))
	}
	return ""
}

// remove deletes some objects of one namespace.
func remove(refs ...release.Ref) Command { return kubectl("delete", refs...).deleting(refs...) }

// deleting notes that c makes some objects go, and with them what they own.
func (c Command) deleting(refs ...release.Ref) Command {
	return c.previewedBy(func(ctx context.Context, p *Previewer) (finding.List, error) {
		return p.cascade(ctx, deletion{refs: refs})
	})
}

func (c Command) previewedBy(check preview) Command {
	c.preview = check
	return c
}

func uninstall(id release.ID) Command { return davit("uninstall", id).previewedBy(removalOf(id, "")) }

func removalOf(id release.ID, managerKind string) preview {
	return func(ctx context.Context, p *Previewer) (finding.List, error) {
		return p.Uninstall(ctx, id, managerKind)
	}
}

func replacementBy(wanted source.Request, migrates bool) preview {
	return func(ctx context.Context, p *Previewer) (finding.List, error) {
		return p.replacement(ctx, wanted, migrates)
	}
}
