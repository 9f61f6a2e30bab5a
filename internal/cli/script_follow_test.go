package cli

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/davit-k8s/davit/internal/suggest"
	"github.com/davit-k8s/davit/internal/testkit"
)

// lastRun is the latest command of "exits", "awaits" or "follow", as a shell line, and all that it printed.
type lastRun struct {
	line, printed string
	// repeatable is true after "awaits".
	repeatable bool
}

func remember(ts *testscript.TestScript, line string, repeatable bool) {
	scriptOf(ts).last = lastRun{line, ts.ReadFile("stdout") + ts.ReadFile("stderr"), repeatable}
}

func shellLine(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = suggest.ShellWord(arg)
	}
	return strings.Join(words, " ")
}

// cmdAwaits is "exits" for a command that changes nothing, repeated until the cluster has caught up.
func cmdAwaits(ts *testscript.TestScript, _ bool, args []string) {
	awaitInScript(ts, func() error { return hasStatus(args[0], ts.Exec(args[1], args[2:]...)) })
	remember(ts, shellLine(args[1:]), true)
}

// cmdFollow does what the last run's fix for a code says. A shell reads the printed words, so their quoting is tested too.
func cmdFollow(ts *testscript.TestScript, negated bool, args []string) {
	s := scriptOf(ts)
	if negated || len(args) == 0 || s.last.line == "" {
		ts.Fatalf("usage, after exits: follow CODE [START...] [PLACEHOLDER=VALUE...] [exits=STATUS] [stays]")
	}
	if runtime.GOOS == "windows" {
		s.t.Skip("needs a POSIX shell")
	}
	code, status, stays := args[0], "0", false
	var starts, placeholders []string
	for _, arg := range args[1:] {
		switch name, value, isPair := strings.Cut(arg, "="); {
		case name == "exits":
			status = value
		case arg == "stays":
			stays = true
		case isPair:
			placeholders = append(placeholders, name, value)
		default:
			starts = append(starts, arg)
		}
	}
	steps := testkit.Steps(scriptFailer{s.t, ts}, s.last.printed, code, starts...)
	line, commands := s.last.line, []string{}
	for _, step := range steps {
		step = strings.NewReplacer(placeholders...).Replace(step)
		switch dropped, drops := strings.CutPrefix(step, "leave out"); {
		case drops:
			line = strings.Replace(line, dropped, "", 1)
		case strings.HasPrefix(step, "-"):
			line += " " + step
		default:
			commands = append(commands, step)
		}
	}
	// A fix that has both says to add the flags first.
	if line != s.last.line && len(commands) > 0 {
		ts.Check(runLine(ts, "0", line))
		line = s.last.line
	}
	for _, command := range commands {
		runPrinted(ts, command)
	}
	if s.last.repeatable {
		awaitInScript(ts, func() error { return runLine(ts, status, line) })
	} else {
		ts.Check(runLine(ts, status, line))
	}
	remember(ts, line, s.last.repeatable)
	if left := testkit.Unwaived(s.last.printed, code); len(left) > 0 != stays {
		ts.Fatalf("after %q, what is left of %s is %q", steps, code, left)
	}
	if unused := testkit.Unwaived(s.last.printed, "WaiverUnused"); len(unused) > 0 {
		ts.Fatalf("after %q: %s", steps, unused)
	}
}

func runPrinted(ts *testscript.TestScript, command string) {
	switch {
	case strings.HasPrefix(command, "kubectl "):
		ts.Setenv("PATH", ts.Getenv("PATH")+string(os.PathListSeparator)+filepath.Dir(testkit.Kubectl(scriptOf(ts).t)))
	case !strings.HasPrefix(command, "davit render "):
		command += " -y"
	}
	ts.Check(runLine(ts, "0", command))
}

func runLine(ts *testscript.TestScript, status, line string) error {
	ts.Logf("$ %s", line)
	return hasStatus(status, ts.Exec("sh", "-c", line))
}
