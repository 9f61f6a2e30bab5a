package convert

import (
	"cmp"
	"context"
	"regexp"

	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/release"
)

// Overlay is the patches that a Flux Kustomization or an Argo CD Application applies to a folder of the work tree.
type Overlay struct {
	Line int
	// Folder is relative to the root of the work tree, and Components to that.
	Folder     string
	Components []any
	// Before and After are lists of patches.
	Before, After any
}

// pinned matches a tag or a commit, which does not change with the work tree.
var pinned = regexp.MustCompile(`^(?:refs/tags/|v?\d+\.|[0-9a-f]{7,40}$)`)

// folderOf returns the folder that a map's patches apply to, and the steps from the map to the one that has them. It is "" unless that is at hand.
func (d *document) folderOf(fields map[string]any, at rules.Path, within release.Ref) (folder string, holder rules.Path) {
	if within.Group == "argoproj.io" && fields["path"] != nil {
		holder = rules.Path{"kustomize"}
	} else if within.Group != "kustomize.toolkit.fluxcd.io" || fields["sourceRef"] == nil {
		return "", nil
	}
	folder = cmp.Or(textAt(fields, "path"), ".")
	_, patches := holder.To("patches").In(fields)
	_, components := holder.To("components").In(fields)
	if !patches && !components || d.HasFolder == nil || d.file.Patch != nil {
		return "", nil
	}
	if pinned.MatchString(textAt(fields, "targetRevision")) || !d.HasFolder(cmp.Or(textAt(fields, "repoURL"), textAt(fields, "sourceRef", "name")), folder) {
		if components && len(d.rules) > 0 {
			d.findings = append(d.findings, notConverted(d.file, d.lineOf(at.To(holder...).To("components")), "its components are not proven, because its folder is not at hand").
				WithFix("Build it before and after, and compare."))
		}
		return "", nil
	}
	return folder, holder
}

// overlay converts a map that has an overlay, whose patches a build can then prove.
func (d *document) overlay(ctx context.Context, given map[string]any, at rules.Path, within release.Ref) map[string]any {
	folder, holder := d.folderOf(given, at, within)
	if folder == "" {
		return d.mapping(ctx, given, at, within)
	}
	defer func(built bool) { d.file.Built, d.overlayAt = built, nil }(d.file.Built)
	d.file.Built, d.overlayAt = true, at.To(holder...)
	converted, o := d.mapping(ctx, given, at, within), Overlay{Line: d.lineOf(at.To(holder...).To("patches")), Folder: folder}
	o.Before, _ = holder.To("patches").In(given)
	o.After, _ = holder.To("patches").In(converted)
	components, _ := holder.To("components").In(given)
	o.Components, _ = components.([]any)
	d.overlays = append(d.overlays, o)
	return converted
}

// isBuilt reports whether a build applies the patch or the target at a path. It does not apply one that another patch carries into an object.
func (d *document) isBuilt(at rules.Path) bool {
	if d.overlayAt != nil {
		return at.Within(d.overlayAt.To("patches")) && len(at) <= len(d.overlayAt)+3
	}
	return textAt(d.before, "apiVersion") == "builtin" || d.file.Built && d.file.Patch == nil && len(at) <= len(rules.Path{"patches", 0, "patch"})
}
