package usage

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxEventSize bounds one line of an audit log, which may contain a request and its response.
const maxEventSize = 32 << 20

// auditEvent is the part of an audit.k8s.io Event that tells of a client.
type auditEvent struct {
	Stage      string    `json:"stage"`
	Verb       string    `json:"verb"`
	RequestURI string    `json:"requestURI"`
	UserAgent  string    `json:"userAgent"`
	Time       time.Time `json:"requestReceivedTimestamp"`
	User       struct {
		Username string `json:"username"`
	} `json:"user"`
	ObjectRef struct {
		Resource   string `json:"resource"`
		APIGroup   string `json:"apiGroup"`
		APIVersion string `json:"apiVersion"`
	} `json:"objectRef"`
	ResponseStatus struct {
		Code int `json:"code"`
	} `json:"responseStatus"`
}

// FromAuditLog returns the requests in an API server's audit log: JSON lines,
// plain or compressed with gzip.
func FromAuditLog(path string) (Traffic, error) {
	file, err := os.Open(path)
	if err != nil {
		return Traffic{}, fmt.Errorf("read the audit log: %w", err)
	}
	defer file.Close()
	traffic, err := parseAuditLog(file)
	if err != nil {
		return Traffic{}, fmt.Errorf("read the audit log %s: %w", path, err)
	}
	return traffic, nil
}

func parseAuditLog(r io.Reader) (Traffic, error) {
	buffered := bufio.NewReader(r)
	r = buffered
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		var err error
		if r, err = gzip.NewReader(buffered); err != nil {
			return Traffic{}, err
		}
	}
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxEventSize)
	var traffic Traffic
	events := 0
	for lines.Scan() {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		// The last line of a log that is still being written is often cut short.
		var event auditEvent
		if json.Unmarshal(lines.Bytes(), &event) != nil || event.Verb == "" {
			traffic.Skipped++
			continue
		}
		if events++; event.tellsOfClient() {
			traffic.add(event.ObjectRef.Resource+"."+event.ObjectRef.APIGroup, Client{
				Version: event.ObjectRef.APIVersion, Name: event.client(), Source: AuditLog,
				Writes: isWrite(event.Verb), Count: event.requests(), Last: event.Time.UTC(),
			})
		}
	}
	if err := lines.Err(); err != nil {
		return Traffic{}, err
	}
	if events == 0 {
		return Traffic{}, errors.New("it contains no audit events\nGive the file that the API server writes with --audit-log-path, in its JSON format.")
	}
	return traffic, nil
}

// tellsOfClient leaves out davit, and the parts of Kubernetes that use whatever
// version discovery prefers.
func (e *auditEvent) tellsOfClient() bool {
	followsDiscovery := slices.Contains([]string{"davit", "kube-controller-manager", "kube-apiserver"}, e.program())
	turnedAway := e.ResponseStatus.Code == http.StatusUnauthorized || e.ResponseStatus.Code == http.StatusForbidden
	return e.ObjectRef.APIGroup != "" && !followsDiscovery && !turnedAway && !strings.Contains(e.RequestURI, "dryRun=")
}

// requests counts a request at one of its stages. A watch may never reach the last.
func (e *auditEvent) requests() int {
	counted := "ResponseComplete"
	if e.Verb == "watch" {
		counted = "ResponseStarted"
	}
	if e.Stage == counted {
		return 1
	}
	return 0
}

func (e *auditEvent) program() string {
	name, _, _ := strings.Cut(e.UserAgent, "/")
	return name
}

func (e *auditEvent) client() string {
	if e.program() == "" {
		return e.User.Username
	}
	return e.User.Username + " (" + e.program() + ")"
}
