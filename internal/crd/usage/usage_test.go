package usage

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/davit-k8s/davit/internal/crd/crdtest"
)

func event(user, agent, verb, version, query string, day int) string {
	return fmt.Sprintf(`{"stage":"ResponseComplete","verb":%q,"requestURI":"/apis/x%s","userAgent":%q,"user":{"username":%q},`+
		`"objectRef":{"resource":"widgets","apiGroup":"example.com","apiVersion":%q},"requestReceivedTimestamp":"2025-01-%02dT00:00:00.000000Z"}`+"\n",
		verb, query, agent, user, version, day)
}

func sampleLog() string {
	return event("ci", "kubectl/v1.30", "patch", "v1", "", 9) +
		event("ci", "kubectl/v1.31", "create", "v1", "", 3) +
		event("old", "", "update", "v1", "", 1) +
		event("dash", "dash/2", "list", "v1", "", 9) +
		event("operator", "manager/1", "update", "v2", "", 9) +
		event("plan", "argo/3", "patch", "v1", "?dryRun=All", 9) +
		event("admin", "davit/1.0", "patch", "v1", "", 9) +
		event("gc", "kube-controller-manager/v1.34", "delete", "v1", "", 9) +
		`{"stage":"Resp`
}

func TestAuditLog(t *testing.T) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	fmt.Fprint(w, sampleLog())
	w.Close()
	wide := []byte{0xff, 0xfe}
	for _, b := range []byte(sampleLog()) {
		wide = append(wide, b, 0)
	}
	for name, text := range map[string]string{
		"plain": sampleLog(), "gzip": zipped.String(), "UTF-16": string(wide),
		"mark and CRLF": "\ufeff" + strings.ReplaceAll(sampleLog(), "\n", "\r\n"),
	} {
		traffic, err := parseAuditLog(strings.NewReader(text))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		clients := traffic.Of("widgets.example.com")
		var got []string
		for _, c := range clients {
			got = append(got, fmt.Sprint(c.Version, " ", c.Name, " ", c.Does(), " ", c.Count, " ", c.Last.Day()))
		}
		want := []string{"v1 ci (kubectl) writes 2 9", "v1 dash (dash) reads 1 9", "v1 old writes 1 1", "v2 operator (manager) writes 1 9"}
		if !slices.Equal(got, want) || traffic.Skipped != 1 {
			t.Errorf("%s: got %q, %d skipped", name, got, traffic.Skipped)
		}
		recent := RecentWriters(crdtest.Widgets("example.com", crdtest.Version("v1*", "")), clients, time.Date(2025, 1, 2, 0, 0, 0, 0, time.UTC), "v1")
		if len(recent) != 1 || !strings.HasPrefix(recent[0].Cause, "ci (kubectl) wrote version v1") {
			t.Errorf("%s: recent writers: %v", name, recent)
		}
	}
}

func TestAFileOfNoEventsIsNoEvidence(t *testing.T) {
	for _, text := range []string{"", "kind: Policy\n", `{"kind":"Policy"}`} {
		if _, err := parseAuditLog(strings.NewReader(text)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func FuzzAuditLog(f *testing.F) {
	f.Add(sampleLog())
	f.Add("\x1f\x8b")
	f.Fuzz(func(t *testing.T, text string) {
		traffic, err := parseAuditLog(strings.NewReader(text))
		if err != nil && len(traffic.byCRD) > 0 {
			t.Error("evidence came with an error")
		}
	})
}
