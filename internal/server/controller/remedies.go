package controller

import (
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/remedy"
)

// wording gives remedies to someone who has only the object that an allowance is on. A waiver becomes the command that annotates it.
// That also waives the codes which block beside it, since a second such command would undo the first.
func wording(a model.Allowance, beside ...finding.Code) remedy.Wording {
	return remedy.Wording{
		Setting: func(s remedy.Setting) string {
			switch {
			case s.Option == remedy.Allow && a.On.Name != "":
				codes := append(slices.Clone(beside), finding.Code(s.Value))
				slices.Sort(codes)
				return a.Adding(slices.Compact(codes)...).String()
			case s == remedy.Version.Is("") && a.On.Kind == api.KindExtension:
				return "spec.source.catalog.version"
			case s == remedy.Version.Is("") && a.On.Kind == v1alpha1.SubscriptionKind:
				return "the annotation " + olm.VersionAnnotation
			case s == remedy.RegistryCA.Is(""):
				return remedy.Davit("olm", "install", remedy.RegistryCA.Is("FILE")).String()
			}
			return ""
		},
		Command: func(c remedy.Command) string {
			// The command line refuses to change what the controller manages.
			if a.Install.Name != "" && c.StartsWith(remedy.Davit("upgrade", a.Install.Name), remedy.Davit("rollback", a.Install.Name)) {
				return ""
			}
			return c.String()
		},
	}
}

// Advise returns the findings with next steps that can be taken without the command line's options.
func Advise(a model.Allowance, findings finding.List) finding.List {
	advised := slices.Clone(findings)
	var waivable []finding.Code
	for i, f := range findings {
		if advised[i] = f.WithRemedy(remedyFor(a, f)); advised[i].Remedy.Has(remedy.Allow) {
			waivable = append(waivable, f.Code)
		}
	}
	return advised.Worded(wording(a, waivable...))
}

func remedyFor(a model.Allowance, f finding.Finding) remedy.Remedy {
	kept := f.Remedy.Without(remedy.Allow)
	crd, ofCRD := strings.CutPrefix(f.Object, CRDKind.Name+"/")
	switch {
	case !f.Blocks():
	case f.Code == effect.VolumesLost || f.Code == effect.DependentsLost:
		// The finding gives only a count, since what would be lost may be in another tenant's namespace.
		return kept.And("An administrator can list the owners: %s", remedy.Run("kubectl", "get", "pvc,pv,ns,crd", "-A", "-o",
			"custom-columns=KIND:.kind,NAMESPACE:.metadata.namespace,NAME:.metadata.name,OWNERS:.metadata.ownerReferences[*].name"))
	case f.Code == check.ScopeChanged || f.Code == check.KindChanged:
		// While the operator is installed, the controller would put a deleted CRD back.
		return remedy.Say("Stay on the installed version. Or uninstall the operator, remove the CRD, and install the operator again. To remove the CRD: %s",
			remedy.Davit("crd", "delete", crd, remedy.Backup.Is("FILE")))
	case f.LosesData && ofCRD:
		return remedy.Say("No annotation allows a loss of data. An administrator can save the objects, and then move or clear the values: %s",
			remedy.Davit("crd", "backup", crd, remedy.To.Is("FILE")))
	case len(f.Remedy.Settings()) > 0 && a.Permits(f.Code):
		return kept.And("To go ahead all the same: %s", f.Code.Allow(""))
	case f.Remedy != nil && kept.Word(wording(a)) == "":
		return remedy.Say("Choose another version, or ask an administrator.")
	}
	return kept
}
