package model

import (
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/olm"
)

// ChainOf orders an install's CSVs, given oldest first, so that each replaces
// the one before. The chain includes the installed one. rivals is the CSVs that are not part of it.
func ChainOf(csvs []*csv, installed string) (chain, rivals []*csv) {
	rivals = slices.Clone(csvs)
	pull := func(matches func(*csv) bool) *csv {
		i := slices.IndexFunc(rivals, matches)
		if i < 0 {
			return nil
		}
		found := rivals[i]
		rivals = slices.Delete(rivals, i, i+1)
		return found
	}
	c := pull(func(c *csv) bool { return c.Name == installed })
	if c == nil {
		c = pull(func(*csv) bool { return true })
	}
	for ; c != nil; c = pull(func(c *csv) bool { return c.Name == chain[0].Spec.Replaces }) {
		chain = slices.Insert(chain, 0, c)
	}
	for len(chain) > 0 {
		if c = pull(func(c *csv) bool { return c.Spec.Replaces == chain[len(chain)-1].Name }); c == nil {
			break
		}
		chain = append(chain, c)
	}
	return chain, rivals
}

// Successor returns the index of the furthest CSV in a chain to which the install may move from the one at index at.
func Successor(chain []*csv, at int, failsForward bool) int {
	next := at
	for ; next+1 < len(chain); next++ {
		switch phase := chain[next].Status.Phase; {
		case phase == v1alpha1.CSVPhaseReplacing, phase == v1alpha1.CSVPhaseDeleting:
		case phase == v1alpha1.CSVPhaseSucceeded && next == at:
		case phase == v1alpha1.CSVPhaseFailed && failsForward:
		default:
			return next
		}
	}
	return next
}

// UpgradeHold says why an operator may not be replaced now, or is nil.
func UpgradeHold(condition *operatorsv2.OperatorCondition) *State {
	hold := func(why string) *State {
		return Pending(v1alpha1.CSVReasonOperatorConditionNotUpgradeable,
			"%s is not upgradeable: %s. To go ahead, put Upgradeable=True in spec.overrides of its OperatorCondition", condition.Name, why)
	}
	if cause := olm.Unreadable(condition); cause != "" && len(condition.Spec.Overrides) == 0 {
		return hold("its OperatorCondition cannot be read: " + cause)
	}
	if override := meta.FindStatusCondition(condition.Spec.Overrides, operatorsv2.Upgradeable); override != nil {
		if override.Status == metav1.ConditionTrue {
			return nil
		}
		return hold("an override says: " + override.Message)
	}
	// The status only repeats the spec, so going by the spec is never out of date.
	said := meta.FindStatusCondition(condition.Spec.Conditions, operatorsv2.Upgradeable)
	if said != nil && said.Status == metav1.ConditionFalse {
		return hold(said.Message)
	}
	return nil
}
