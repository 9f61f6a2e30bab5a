package olmv1

import (
	"testing"
	"time"

	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/server/controller"
)

func TestProgressDeadline(t *testing.T) {
	began := time.Now()
	for _, c := range []struct {
		minutes int32
		stage   controller.Stage
		after   time.Duration
		want    string
	}{
		{10, controller.Waiting, 9 * time.Minute, api.ReasonRollingOut},
		{10, controller.Stalled, 10 * time.Minute, api.ReasonDeadlineExceeded},
		{10, controller.Failed, time.Hour, api.ReasonDeadlineExceeded},
		{10, controller.Done, time.Hour, api.ReasonSucceeded},
		{0, controller.Stalled, time.Hour, api.ReasonRollingOut},
	} {
		e := &extension{Spec: api.ExtensionSpec{ProgressDeadlineMinutes: c.minutes}}
		if _, got, _ := (outcome{began: began, progress: controller.Progress{Stage: c.stage}}).progressing(e, began.Add(c.after)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
