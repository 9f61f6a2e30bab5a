package cli

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/rogpeppe/go-internal/testscript"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// cmdHelmRecord stores a revision as Helm does, for version 1.0.0 of a chart with the release's name.
func cmdHelmRecord(ts *testscript.TestScript, _ bool, args []string) {
	if len(args) != 5 {
		ts.Fatalf("usage: helm-record NAME REVISION STATUS VALUES_JSON MANIFEST_FILE")
	}
	name, status := args[0], args[2]
	revision, err := strconv.Atoi(args[1])
	ts.Check(err)
	record, err := json.Marshal(map[string]any{
		"name": name, "version": revision, "config": json.RawMessage(args[3]), "manifest": expanded(ts, args[4]),
		"chart": map[string]any{"metadata": map[string]any{"name": name, "version": "1.0.0"}},
	})
	ts.Check(err)
	t := scriptOf(ts).t
	_, err = scriptOf(ts).plane.Client.CoreV1().Secrets(ts.Getenv("NS")).Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:   fmt.Sprintf("sh.helm.release.v1.%s.v%d", name, revision),
			Labels: map[string]string{"owner": "helm", "name": name, "version": args[1], "status": status},
		},
		Type: "helm.sh/release.v1",
		Data: map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, record)},
	}, metav1.CreateOptions{})
	ts.Check(err)
}

// cmdAudit prints davit's writes in the script's namespace, as the audit log has them.
func cmdAudit(ts *testscript.TestScript, _ bool, _ []string) {
	s, stdout := scriptOf(ts), ts.Stdout()
	for _, write := range s.cluster.Writes(s.t)[s.counted:] {
		if write.Namespace == ts.Getenv("NS") {
			fmt.Fprintln(stdout, write.Verb, write.Resource, write.Name)
		}
	}
}
