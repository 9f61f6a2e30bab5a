package cli

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

var update = flag.Bool("update", false, "rewrite golden files and generated docs")

func TestMain(m *testing.M) {
	davit := func() { os.Exit(Main()) }
	testscript.Main(testcluster.Wrap(m), map[string]func(){"davit": davit, pluginFile: davit, pluginCompleterFile: davit})
}

// TestScript runs testdata/script. The README there lists what a script can use.
func TestScript(t *testing.T) { runScripts(t, "script") }

// TestRemedies runs the scripts that do nothing but bring findings about and follow their fixes.
func TestRemedies(t *testing.T) { runScripts(t, "remedies") }

func runScripts(t *testing.T, folder string) {
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", folder),
		RequireExplicitExec: true,
		UpdateScripts:       *update,
		Setup:               setUpScript,
		Cmds:                scriptCommands(),
	})
}

func scriptCommands() map[string]func(*testscript.TestScript, bool, []string) {
	return map[string]func(*testscript.TestScript, bool, []string){
		"audit":       cmdAudit,
		"awaits":      cmdAwaits,
		"helm-record": cmdHelmRecord,
		"bundle":      cmdBundle,
		"capture":     cmdCapture,
		"cluster":     cmdCluster,
		"converter":   cmdConverter,
		"data":        cmdData,
		"exits":       cmdExits,
		"expand":      cmdExpand,
		"follow":      cmdFollow,
		"kube":        cmdKube,
		"origin":      cmdOrigin,
		"push":        cmdPush,
		"sign":        cmdSign,
		"tgz":         cmdTgz,
		"writes":      cmdWrites,
	}
}

// script is the state of one running script.
type script struct {
	t testing.TB
	// plane is the control plane as its administrator, and cluster the same as davit's user.
	plane, cluster *testcluster.Cluster
	// counted is the number of writes that earlier "writes" commands saw.
	counted int
	origin  *httptest.Server
	signers map[string]*testkit.Signer
	last    lastRun
}

type scriptKey struct{}

func scriptOf(ts *testscript.TestScript) *script { return ts.Value(scriptKey{}).(*script) }

func setUpScript(env *testscript.Env) error {
	t := env.T().(testing.TB)
	env.Values[scriptKey{}] = &script{t: t}
	repository, err := filepath.Abs(filepath.Join("..", ".."))
	env.Setenv("REPO", repository)
	env.Setenv("HOME", filepath.Join(env.WorkDir, ".home"))
	env.Setenv("DAVIT_CACHE_DIR", filepath.Join(env.WorkDir, ".cache"))
	env.Setenv("DAVIT_DEFAULT_CATALOG", "none")
	env.Setenv("REGISTRY", testkit.Registry(t))
	return err
}

func cmdCapture(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) != 2 {
		ts.Fatalf("usage: capture VARIABLE PATTERN")
	}
	match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if len(match) < 2 {
		ts.Fatalf("stdout has no match for %s", args[1])
	}
	ts.Setenv(args[0], match[1])
}

func cmdData(ts *testscript.TestScript, _ bool, _ []string) {
	ts.Setenv("DATA", testkit.Data(scriptOf(ts).t))
}

func cmdExits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits STATUS PROGRAM ARG...")
	}
	ts.Check(hasStatus(args[0], ts.Exec(args[1], args[2:]...)))
	remember(ts, shellLine(args[1:]), false)
}

func hasStatus(want string, err error) error {
	status := 0
	var exit *exec.ExitError
	if errors.As(err, &exit) {
		status = exit.ExitCode()
	} else if err != nil {
		return err
	}
	if strconv.Itoa(status) != want {
		return fmt.Errorf("exit status %d, want %s", status, want)
	}
	return nil
}

func cmdExpand(ts *testscript.TestScript, _ bool, args []string) {
	for _, root := range args {
		eachFile(ts, root, func(name, _ string) {
			ts.Check(os.WriteFile(name, []byte(expanded(ts, name)), 0o600))
		})
	}
}

func expanded(ts *testscript.TestScript, file string) string {
	return strings.NewReplacer("$NS", ts.Getenv("NS"), "$UID", ts.Getenv("UID"), "$REGISTRY", ts.Getenv("REGISTRY")).Replace(ts.ReadFile(file))
}

func cmdPush(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: push DIR REFERENCE [LABEL=VALUE...]")
	}
	files := map[string][]byte{}
	eachFile(ts, args[0], func(name, relative string) { files[relative] = []byte(ts.ReadFile(name)) })
	labels := map[string]string{}
	for _, pair := range args[2:] {
		key, value, _ := strings.Cut(pair, "=")
		labels[key] = value
	}
	image, err := crane.Image(files)
	ts.Check(err)
	image, err = mutate.Config(image, v1.Config{Labels: labels})
	ts.Check(err)
	ts.Check(crane.Push(image, args[1]))
}

func eachFile(ts *testscript.TestScript, root string, visit func(name, relative string)) {
	root = ts.MkAbs(root)
	ts.Check(filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			visit(name, filepath.ToSlash(strings.TrimPrefix(name, root+string(filepath.Separator))))
		}
		return err
	}))
}
