package plan

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// terms is how an install gets an object that exists.
type terms struct {
	Write
	// sharers is the other installs that keep it.
	sharers []release.ID
	// defers means that the content stays as a sharer has it.
	defers bool
	// takesOver means that another tool's marks must come off, even if the content is right.
	takesOver bool
}

func (c *Claim) takeOwnership(live *unstructured.Unstructured, was release.Mark) terms {
	others, owned := was.Others(c.By.ID), was.OwnedBy(c.By.ID)
	tool := ""
	if c.respectsOtherTools() {
		tool = c.Owners(live).ClaimedBy()
	}
	switch {
	case c.IsNamespace() && (len(others) > 0 || !owned):
		return c.joinNamespace(live, was)
	case len(others) > 0 && c.Exclusive && was.Package == c.By.Package:
		return terms{Write: Write{Action: Adopt, Note: "taken over from " + names(others)}}
	case tool != "" && (owned || was.LeftBy != "" && !c.IsCRD()):
		t := c.adopt(live, "has since been claimed by "+tool)
		t.Note, t.sharers, t.takesOver = "from "+tool, others, true
		return t
	case len(others) > 0:
		return c.share(live, was)
	case owned && was.Package != c.By.Package && c.By.Revised:
		return terms{Write: Write{Action: Update}}
	case owned:
		return terms{}
	case c.isHelmsHook(live):
		return terms{Write: Write{Action: Adopt, Note: "made by Helm"}}
	case c.lostItsMark(was) && tool == "":
		t := c.lostSharers()
		t.Action, t.Note = Update, "puts back its mark"
		return t
	case was.LeftBy != "" && (c.IsCRD() || was.Package == c.By.Package):
		return terms{Write: Write{Action: Adopt, Note: "left by " + was.LeftBy}}
	default:
		return c.adopt(live, "exists, "+installedBy(live, was))
	}
}

// lostItsMark is true of an object that the install made and that has no mark now, as after a `kubectl replace`.
func (c *Claim) lostItsMark(mark release.Mark) bool {
	return len(mark.Owners) == 0 && mark.LeftBy == "" && c.By.deployed && c.By.Manager == nil && slices.Contains(c.By.had, c.Ref)
}

// respectsOtherTools is false for a controller, which would fight with a tool that syncs the same object.
func (c *Claim) respectsOtherTools() bool { return c.By.Manager == nil && !c.IsNamespace() }

// adopt takes over an object if the user has asked for that.
func (c *Claim) adopt(live *unstructured.Unstructured, cause string) terms {
	t := terms{Write: Write{Action: Adopt}}
	if c.By.Options.Adopt == nil || !c.By.Options.Adopt(live) {
		t.Findings = finding.List{NotAdopted.On(c.String(), "%s", cause).WithFix("To take it over, add %s.", remedy.Adopt)}
	}
	return t
}

func installedBy(live *unstructured.Unstructured, mark release.Mark) string {
	annotations := live.GetAnnotations()
	switch {
	case mark.LeftBy != "":
		return fmt.Sprintf("left behind by package %s (%s)", mark.Package, mark.LeftBy)
	case annotations["meta.helm.sh/release-name"] != "":
		return fmt.Sprintf("installed by Helm release %s/%s", annotations["meta.helm.sh/release-namespace"], annotations["meta.helm.sh/release-name"])
	case release.MadeByOLM(live):
		return "installed by OLM"
	default:
		return "and davit did not install it"
	}
}

// sharers returns the other installs that will still own the object.
func (c *Claim) sharers(live *unstructured.Unstructured) []release.ID {
	return c.takeOwnership(live, release.MarkOf(live)).sharers
}

func names(ids []release.ID) string {
	all := make([]string, len(ids))
	for i, id := range ids {
		all[i] = id.String()
	}
	slices.Sort(all)
	return strings.Join(all, ", ")
}
