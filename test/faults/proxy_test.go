package faults_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// fault is a way of going wrong.
type fault string

const (
	none fault = ""

	// These strike at one write.
	killBefore fault = "kill-before"
	killAfter  fault = "kill-after"
	fail       fault = "fail"
	loseReply  fault = "lose-reply"
	refuse     fault = "refuse"
	interrupt  fault = "ctrl-c"
	restart    fault = "restart-server"

	// These are weather: they strike at random for as long as a stage lasts.
	dropWatches  fault = "drop-watches"
	expireTokens fault = "expire-tokens"
	staleReads   fault = "stale-reads"
)

// targets leaves out a controller's writes where it would rightly wait for minutes, or would need a terminal.
func (f fault) targets(writes []write) []write {
	return slices.DeleteFunc(slices.Clone(writes), func(w write) bool {
		return (f == refuse || f == interrupt) && strings.HasPrefix(w.request, string(controller))
	})
}

// write names a write so that it is known in any case, whatever order concurrent ones come in.
type write struct {
	request string
	// nth counts from 1 among those that look the same.
	nth int
}

func (w write) String() string { return fmt.Sprintf("%s #%d", w.request, w.nth) }

// nameOf returns nothing for a request that changes nothing, or whose number depends on the clock.
func nameOf(sender *process, r *http.Request, body []byte) string {
	_, resource, _ := strings.Cut(versionInPath.ReplaceAllString(r.URL.Path, "|"), "|")
	if parts := strings.SplitN(resource, "/", 3); len(parts) == 3 && parts[0] == "namespaces" {
		resource = parts[2]
	}
	renewal := r.Method == http.MethodPut && strings.HasPrefix(resource, "leases/")
	if r.URL.Query().Has("dryRun") || bytes.Contains(body, []byte(`"dryRun"`)) || renewal || strings.HasPrefix(resource, "events") || strings.HasSuffix(resource, "reviews") {
		return ""
	}
	return fmt.Sprintf("%s %s %s", sender.role, r.Method, generalise(resource))
}

// serve is the API server as one process sees it.
func (w *wave) serve(sender *process, reply http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet {
		w.sky.serve(w.plane.proxy, reply, r)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	c := w.byNamespace[caseName.FindString(r.URL.Path+string(body))]
	if c == nil {
		w.plane.proxy.ServeHTTP(reply, r)
		return
	}
	commit := func() *httptest.ResponseRecorder {
		answer := httptest.NewRecorder()
		w.plane.proxy.ServeHTTP(answer, r.WithContext(context.WithoutCancel(r.Context())))
		return answer
	}
	switch f := c.meet(sender, nameOf(sender, r, body)); f {
	case none:
		w.plane.proxy.ServeHTTP(reply, r)
	case fail:
		answerWith(reply, apierrors.NewInternalError(errInjected).ErrStatus)
	case refuse:
		answerWith(reply, apierrors.NewForbidden(schema.GroupResource{}, "", errInjected).ErrStatus)
	case interrupt:
		answer := commit()
		_ = sender.cmd.Process.Signal(os.Interrupt)
		// davit either gives the request up, or insists on its answer.
		select {
		case <-r.Context().Done():
		case <-time.After(500 * time.Millisecond):
			relay(reply, answer)
		}
	default:
		if f == killAfter || f == loseReply {
			commit()
		}
		if (f == killBefore || f == killAfter) && sender.role == command {
			_ = sender.cmd.Process.Kill()
		}
		panic(http.ErrAbortHandler)
	}
}

func relay(reply http.ResponseWriter, answer *httptest.ResponseRecorder) {
	for key, values := range answer.Header() {
		reply.Header()[key] = values
	}
	reply.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(reply)
}

func answerWith(reply http.ResponseWriter, status metav1.Status) {
	status.APIVersion, status.Kind = "v1", "Status"
	reply.Header().Set("Content-Type", "application/json")
	reply.WriteHeader(int(status.Code))
	_ = json.NewEncoder(reply).Encode(status)
}

// meet notes a write, and says what becomes of it.
//
// All cases share one controller, and one API server. So a fault that ends either
// first cuts its case off from all further writes. Once every case is cut off or
// finished, the wave ends the process: for each case, that is at its own write.
func (c *trial) meet(sender *process, request string) fault {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.cutOff && (c.fault == restart || sender.role == controller):
		return restart
	case sender.doomed.Load():
		return killBefore
	case request == "":
		return none
	}
	this := write{request, 1}
	for _, earlier := range c.seen {
		if earlier.request == request {
			this.nth++
		}
	}
	if c.seen = append(c.seen, this); this != c.target || !c.armed {
		return none
	}
	c.armed, c.struck = false, true
	kills := c.fault == killBefore || c.fault == killAfter
	c.cutOff = c.fault == restart || kills && sender.role == controller
	sender.doomed.Store(kills && sender.role == command)
	return c.fault
}
