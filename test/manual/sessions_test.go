package manual

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/sandbox"
	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

// step is one command of a console block, and the output that is shown for it.
type step struct{ command, output string }

func stepsOf(block excerpt) (steps []step) {
	for line := range strings.Lines(block.text) {
		command, prompted := strings.CutPrefix(line, "$ ")
		switch last := len(steps) - 1; {
		case prompted:
			steps = append(steps, step{command: command})
		case last < 0:
		case strings.HasSuffix(steps[last].command, "\\\n"):
			steps[last].command += line
		default:
			steps[last].output += line
		}
	}
	return steps
}

var statedStatus = regexp.MustCompile(`# exit status (\d)\n$`)

func (s step) status() int {
	if match := statedStatus.FindStringSubmatch(s.command); match != nil {
		status, _ := strconv.Atoi(match[1])
		return status
	}
	return 0
}

// shows reports whether the shown output is the real one, but for its spacing and
// for whatever "..." stands in for. A step that shows nothing may print anything.
func (s step) shows(output string) bool {
	var parts []string
	for part := range strings.SplitSeq(cmp.Or(s.output, "..."), "...") {
		parts = append(parts, regexp.QuoteMeta(strings.Join(strings.Fields(part), " ")))
	}
	return regexp.MustCompile("^" + strings.Join(parts, ".*") + "$").MatchString(strings.Join(strings.Fields(output), " "))
}

// reader is someone who follows the manual, in a folder that contains only examples/.
type reader struct {
	dir string
	env []string
}

func newReader(t *testing.T, kubeconfig string) reader {
	r := reader{dir: t.TempDir()}
	check(t, os.CopyFS(filepath.Join(r.dir, "examples"), os.DirFS(filepath.Join(root, "examples"))))
	r.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "KUBECONFIG=" + kubeconfig, "DAVIT_DEFAULT_CATALOG=none",
		"DAVIT_ISTIO_RELEASES=" + testkit.IstioReleases(t, filepath.Join(root, "internal/istio/testdata/manifests"), "1.29.6", "1.30.3").URL,
	}
	return r
}

func (r reader) command(t *testing.T, script string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
	cmd.Dir, cmd.Env = r.dir, r.env
	return cmd
}

// run fails the test unless a script exits with the status.
func (r reader) run(t *testing.T, script string, status int) string {
	t.Helper()
	cmd := r.command(t, script)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status {
		t.Fatalf("%s: %v, want exit status %d\n%s", strings.TrimSpace(script), err, status, output)
	}
	return string(output)
}

// exampleRegistry is the manual's registry, for which a session gets an empty one of its own.
const exampleRegistry = "registry.example.com"

// follow writes the page's named files, and runs its blocks that are fenced with info.
func (r reader) follow(t *testing.T, p *page, info string) (commands int) {
	registry := testkit.Registry(t)
	for _, block := range p.blocks {
		block.text = strings.ReplaceAll(block.text, exampleRegistry, registry)
		if name, named := strings.CutPrefix(block.info, "yaml "); named {
			check(t, os.WriteFile(filepath.Join(r.dir, name), []byte(block.text), 0o600))
		}
		if block.info != info {
			continue
		}
		for _, s := range stepsOf(block) {
			commands++
			if output := r.run(t, s.command, s.status()); !s.shows(output) {
				t.Errorf("$ %sThe page shows:\n%s\nIt printed:\n%s", s.command, s.output, output)
			}
		}
	}
	return commands
}

// eachSession runs the pages that have blocks fenced with info, one after another.
func eachSession(t *testing.T, info string, prepare func(*testing.T) reader) {
	checked := 0
	for _, p := range readPages(t) {
		if slices.ContainsFunc(p.blocks, func(block excerpt) bool { return block.info == info }) {
			t.Run(filepath.Base(p.name), func(t *testing.T) { checked += prepare(t).follow(t, p, info) })
		}
	}
	report(t, checked, "commands")
}

// The pages share a cluster and the example catalog's CRDs, so each clears up.
func TestSessionsRun(t *testing.T) {
	eachSession(t, "console tested", func(t *testing.T) reader { return newReader(t, testcluster.Get(t).Kubeconfig) })
}

func TestSessionsRunInASandboxWithOLM(t *testing.T) { runInSandboxes(t, "olm") }

func TestSessionsRunInASandboxWithTheGuard(t *testing.T) { runInSandboxes(t, "guard") }

// runInSandboxes gives each page a sandbox that is started with a flag.
func runInSandboxes(t *testing.T, flag string) {
	if _, err := exec.LookPath("kubectl"); err != nil || os.Getenv("DAVIT_TEST_ALL") == "" {
		t.Skip("starts a sandbox for each page: set DAVIT_TEST_ALL=1, with kubectl on PATH")
	}
	programs, err := sandbox.UserHome().Locate(t.Context(), os.Stderr)
	check(t, err)
	eachSession(t, "console tested "+flag, func(t *testing.T) reader {
		r := newReader(t, "")
		r.env = append(r.env, "KUBEBUILDER_ASSETS="+filepath.Dir(programs.APIServer))
		t.Cleanup(func() {
			down := exec.CommandContext(context.WithoutCancel(t.Context()), "davit", "sandbox", "down")
			down.Env = r.env
			check(t, down.Run())
		})
		r.env = append(r.env, "KUBECONFIG="+r.run(t, `davit sandbox up --`+flag+` >/dev/null 2>&1 && eval "$(davit sandbox env)" && printf %s "$KUBECONFIG"`, 0))
		return r
	})
}
