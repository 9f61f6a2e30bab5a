package olmv0

import (
	"fmt"
	"strings"
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/olm/model"
)

func TestWhatAnApprovalCovers(t *testing.T) {
	// A bundle is CSV@DIGEST. The plan was made for "db@1 app@1", with the finding ObjectInvalid.
	picks := func(text string) (all []model.Choice) {
		for word := range strings.FieldsSeq(text) {
			name, digest, _ := strings.Cut(word, "@")
			all = append(all, model.Choice{CSV: name, Digest: digest})
		}
		return all
	}
	for _, c := range []struct {
		name, offered, codes string
		approved, want       bool
	}{
		{"the same", "db@1 app@1", "ObjectInvalid", true, true},
		{"the same, waiting", "db@1 app@1", "ObjectInvalid", false, true},
		{"other content", "db@1 app@2", "ObjectInvalid", true, false},
		{"another dependency", "cache@1 db@1 app@1", "ObjectInvalid", true, false},
		{"a new finding", "db@1 app@1", "ObjectInvalid ValueDropped", true, false},
		{"a finding fixed", "db@1 app@1", "", true, true},
		{"a dependency in place", "app@1", "ObjectInvalid", true, true},
		{"what waits is shown as it is now", "app@1", "ObjectInvalid", false, false},
	} {
		plan := &installPlan{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{model.ChoicesAnnotation: model.JSON(picks("db@1 app@1")), codesAnnotation: "ObjectInvalid"}},
			Spec:       v1alpha1.InstallPlanSpec{Approval: v1alpha1.ApprovalManual, Approved: c.approved},
		}
		if got := covers(plan, v1alpha1.ApprovalManual, picks(c.offered), strings.Fields(c.codes)); got != c.want {
			t.Errorf("%s: covered is %t", c.name, got)
		}
		if plan.Spec.Approval = v1alpha1.ApprovalAutomatic; covers(plan, v1alpha1.ApprovalManual, picks(c.offered), strings.Fields(c.codes)) {
			t.Errorf("%s: an automatic plan covers a Subscription that is now Manual", c.name)
		}
	}
}

func TestWhichPlansAreKept(t *testing.T) {
	// A letter is a plan of that Subscription, lowest generation first.
	for owners, want := range map[string]string{"aaaaa": "[]", "aaaaaaa": "[1 2]", "baaaaaa": "[2 3]", "abcdefg": "[]", "abcdefb": "[2]"} {
		var plans []*installPlan
		for i, owner := range owners {
			plans = append(plans, &installPlan{
				ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{UID: types.UID(owner)}}},
				Spec:       v1alpha1.InstallPlanSpec{Generation: i + 1},
			})
		}
		var got []int
		for _, plan := range surplus(plans) {
			got = append(got, plan.Spec.Generation)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("of %s, generations %v go, want %s", owners, got, want)
		}
	}
}
