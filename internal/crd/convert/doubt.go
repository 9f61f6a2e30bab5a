package convert

import (
	"context"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/manifest"
)

// listsOfObjects are the keys under which tools and charts are known to keep whole objects.
var listsOfObjects = []any{"items", "objects", "resources", "manifests", "manifest", "extraObjects", "extraManifests", "extraDeploy", "extraResources"}

// doubt says why a result may be wrong although the rules have given it, or returns "". A patch can look like an object, and no build may be there to tell.
func (p proof) doubt(ctx context.Context, result rules.Result) string {
	if at := variableRead(p.given, p.route.rules); at != nil {
		return at.String() + " is filled in later, and the rules need what is in it"
	}
	switch {
	case p.file.Built || result.Object == nil:
	case p.partial && (p.given["apiVersion"] != nil || !manifest.Equal(p.given, result.Object)):
		return "it is a patch, and the object that it applies to is not at hand"
	case p.partial || !p.route.rules.HasRules() || manifest.Equal(p.given, result.Object):
	case p.file.MayBePart && !p.file.Resource, len(p.at) > 0 && !slices.ContainsFunc(p.at, isIndex) && p.at[len(p.at)-1] != any("manifest"):
		// Helm merges maps, and replaces lists whole.
		return "it may be merged with other values, which would still have the old form"
	case p.mayBePatch(ctx):
		if part, err := p.route.run(ctx, p.given, true); err != nil || !manifest.Equal(part.Object, result.Object) {
			return "it may be a patch, and the rules would add values that then override its object's"
		}
	}
	return ""
}

func isIndex(step any) bool {
	_, is := step.(int)
	return is
}

func (p proof) mayBePatch(ctx context.Context) bool {
	if len(p.at) > 0 {
		return !slices.ContainsFunc(p.at, func(step any) bool { return slices.Contains(listsOfObjects, step) }) || strings.Contains(strings.ToLower(p.at.String()), "patch")
	}
	if p.file.Resource || p.Only != nil {
		return false
	}
	source := p.source()
	return source != nil && slices.ContainsFunc(source.Violations(ctx, source.Defaulted(p.given)), func(v check.Violation) bool { return v.Required })
}
