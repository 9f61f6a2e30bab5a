package cli

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/operator-framework/api/crds"
	"github.com/rogpeppe/go-internal/testscript"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/doctor"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/source"
	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

// TestDoctor runs testdata/doctor, on a control plane of its own: the faults
// that it plants would break other tests. The README there says what scripts can use.
func TestDoctor(t *testing.T) {
	plane := testcluster.Start(t)
	// The first folder needs a cluster with no fault, and leaves OLM's APIs for the second.
	for _, folder := range []string{"healthy", "faults"} {
		t.Run(folder, func(t *testing.T) { runDoctorScripts(t, plane, folder) })
	}
}

func TestDoctorBesideTheController(t *testing.T) { runDoctorScripts(t, testcluster.Start(t), "served") }

func runDoctorScripts(t *testing.T, plane *testcluster.Cluster, folder string) {
	kubectl, err := exec.LookPath(filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), "kubectl"))
	if err != nil || runtime.GOOS == "windows" {
		t.Skip("needs a POSIX shell, and kubectl in KUBEBUILDER_ASSETS or, with that unset, in PATH")
	}
	plane.NeedControllers(t)
	commands := scriptCommands()
	commands["finds"], commands["fix"], commands["healthy"], commands["certificate"] = cmdFinds, cmdFix, cmdHealthy, cmdCertificate
	commands["olm-v0"] = func(ts *testscript.TestScript, _ bool, _ []string) {
		client, err := kube.New(plane.Config)
		ts.Check(err)
		for _, crd := range []*versions.CRD{crds.CatalogSource(), crds.ClusterServiceVersion(), crds.InstallPlan(), crds.OperatorGroup(), crds.Subscription()} {
			_, err := client.CRDs.Create(t.Context(), crd, metav1.CreateOptions{})
			ts.Check(err)
		}
	}
	commands["become"] = func(ts *testscript.TestScript, _ bool, args []string) {
		s := scriptOf(ts)
		s.cluster, s.counted = plane.As(t, args[0]), 0
		ts.Setenv("KUBECONFIG", s.cluster.Kubeconfig)
	}
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("testdata", "doctor", folder), RequireExplicitExec: true, Cmds: commands,
		Condition: func(name string) (bool, error) { return name == "all" && os.Getenv("DAVIT_TEST_ALL") != "", nil },
		Setup: func(env *testscript.Env) error {
			err := setUpScript(env)
			env.Values[scriptKey{}].(*script).plane = plane
			env.Setenv("PATH", env.Getenv("PATH")+string(os.PathListSeparator)+filepath.Dir(kubectl))
			return err
		},
	})
}

// commandless is the codes that never have a command: they pass on what an
// object says of itself, or tell what doctor could not check.
var commandless = []finding.Code{
	doctor.CSVFailing, doctor.SubscriptionFailing, doctor.ExtensionFailing, doctor.InstallUnready, doctor.UpgradeBlocked, doctor.UninstallBlocked,
	doctor.NotSeen, doctor.RunInProgress, source.UpgradesUnknown,
}

// Only the scripts that always run count.
func TestEveryDoctorCodeIsFoundMendedAndGone(t *testing.T) {
	// A guard would disturb the other scripts. The tests in test/guard see these come and go.
	shown := map[finding.Code]bool{guard.Down: true, guard.Altered: true, guard.OnlyWarns: true}
	healthy, _ := filepath.Glob(filepath.Join("testdata", "doctor", "healthy", "*.txtar"))
	faults, _ := filepath.Glob(filepath.Join("testdata", "doctor", "faults", "*.txtar"))
	for _, name := range append(healthy, faults...) {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		var last doctor.Key
		fixed := map[doctor.Key]bool{}
		for line := range strings.Lines(string(text)) {
			switch words := strings.Fields(line); {
			case strings.HasPrefix(line, "finds "):
				last = doctor.Key{Code: finding.Code(words[1]), Object: words[2]}
				fixed[last] = slices.Contains(commandless, last.Code)
			case line == "fix\n":
				fixed[last] = true
			case strings.HasPrefix(line, "! finds ") && fixed[doctor.Key{Code: finding.Code(words[2]), Object: words[3]}]:
				shown[finding.Code(words[2])] = true
			}
		}
	}
	for _, code := range doctor.Codes() {
		if !shown[code] {
			t.Errorf("no script has `finds %s OBJECT`, `fix` and `! finds %[1]s OBJECT`", code)
		}
	}
}

// diagnosis is a finding as -o json gives it.
type diagnosis struct {
	doctor.Key
	Severity, Cause, Fix, OLM string
	Commands                  []string
	CausedBy                  doctor.Key
}

// diagnose runs doctor, and checks that every finding has the required parts.
func diagnose(ts *testscript.TestScript) (findings []diagnosis, status int) {
	var out, log bytes.Buffer
	run := exec.CommandContext(scriptOf(ts).t.Context(), "davit", "doctor", "-o", "json", "--kubeconfig", ts.Getenv("KUBECONFIG"), fmt.Sprint("--no-catalogs=", ts.Getenv("CATALOGS") == ""))
	run.Env, run.Stdout, run.Stderr = append(os.Environ(), "DAVIT_CACHE_DIR="+ts.Getenv("DAVIT_CACHE_DIR")), &out, &log
	_ = run.Run() // The status tells.
	status = run.ProcessState.ExitCode()
	var report struct{ Findings []diagnosis }
	if err := json.Unmarshal(out.Bytes(), &report); err != nil {
		ts.Fatalf("doctor exited with %d: %s", status, &log)
	}
	for at, d := range report.Findings {
		switch {
		case !slices.Contains(doctor.Codes(), d.Code):
			ts.Fatalf("doctor.Codes lacks %s", d.Code)
		case d.Object == "" || d.Cause == "" || d.Fix == "":
			ts.Fatalf("%+v lacks its object, cause or fix", d)
		case len(d.Commands) > 0 && slices.Contains(commandless, d.Code):
			ts.Fatalf("%s has a command, which a script must run", d.Code)
		case d.Severity != "note" && status != exitFindings:
			ts.Fatalf("doctor found a problem and exited with %d", status)
		case d.CausedBy.Code != "" && !slices.ContainsFunc(report.Findings[:at], func(root diagnosis) bool { return root.Key == d.CausedBy }):
			ts.Fatalf("%+v comes before its cause", d)
		}
	}
	return report.Findings, status
}

// cmdHealthy waits until doctor exits with 0, and no run keeps it from checking an install.
func cmdHealthy(ts *testscript.TestScript, _ bool, _ []string) {
	awaitInScript(ts, func() error {
		if findings, status := diagnose(ts); status != 0 || slices.ContainsFunc(findings, func(d diagnosis) bool { return d.Code == doctor.RunInProgress }) {
			return fmt.Errorf("doctor exits with %d: %+v", status, findings)
		}
		return nil
	})
}

// cmdFinds waits until doctor reports a finding, or negated until it does not.
func cmdFinds(ts *testscript.TestScript, negated bool, args []string) {
	awaitInScript(ts, func() error {
		findings, _ := diagnose(ts)
		at := slices.IndexFunc(findings, func(d diagnosis) bool { return string(d.Code) == args[0] && d.Object == args[1] })
		switch {
		case at < 0 && negated:
			return nil
		case at < 0 || negated:
			return fmt.Errorf("finds %v, negated %v, in: %+v", args, negated, findings)
		}
		ts.Setenv("FIX", strings.Join(findings[at].Commands, "\n"))
		return findings[at].matches(args[2:])
	})
}

// awaitInScript fails through the script, which then prints its log and its line.
func awaitInScript(ts *testscript.TestScript, check func() error) {
	testkit.Eventually(scriptFailer{scriptOf(ts).t, ts}, check)
}

type scriptFailer struct {
	testing.TB
	ts *testscript.TestScript
}

func (s scriptFailer) Fatalf(format string, args ...any) { s.ts.Fatalf(format, args...) }

func (d diagnosis) matches(wanted []string) error {
	have := map[string]string{"severity": d.Severity, "cause": d.Cause, "fix": d.Fix, "olm": d.OLM, "after": string(d.CausedBy.Code), "command": strings.Join(d.Commands, "\n")}
	for _, pair := range wanted {
		if key, pattern, _ := strings.Cut(pair, "="); !regexp.MustCompile(pattern).MatchString(have[key]) {
			return fmt.Errorf("want %s in %+v", pair, d)
		}
	}
	return nil
}

// cmdFix gives the last finding's commands to a shell, as they were printed.
func cmdFix(ts *testscript.TestScript, _ bool, _ []string) {
	if ts.Getenv("FIX") == "" {
		ts.Fatalf("the finding has no command")
	}
	for line := range strings.SplitSeq(ts.Getenv("FIX"), "\n") {
		if strings.HasPrefix(line, "davit ") {
			line += " -y"
		}
		ts.Logf("$ %s", line)
		ts.Check(ts.Exec("sh", "-c", line))
	}
}

// cmdCertificate takes a host and the days left of a year, and sets $CERTIFICATE to it in base64.
func cmdCertificate(ts *testscript.TestScript, _ bool, args []string) {
	days, err := strconv.Atoi(args[1])
	ts.Check(err)
	public, private, err := ed25519.GenerateKey(rand.Reader)
	ts.Check(err)
	end := time.Now().AddDate(0, 0, days)
	form := &x509.Certificate{DNSNames: args[:1], NotBefore: end.AddDate(-1, 0, 0), NotAfter: end}
	der, err := x509.CreateCertificate(rand.Reader, form, form, public, private)
	ts.Check(err)
	ts.Setenv("CERTIFICATE", base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}
