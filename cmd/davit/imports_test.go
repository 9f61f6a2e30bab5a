package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/davit-k8s/davit/internal/cli"
)

const internalPrefix = "github.com/davit-k8s/davit/internal/"

// layers is the folders of internal/, top first. A package imports its own
// folder and lower layers. Folders of one layer do not import each other,
// except on the ground floor.
var layers = [][]string{
	{"cli", "testcluster"},
	{"server"},
	{"ops"},
	{"doctor"},
	{"istio", "olm", "guard", "mirror", "sandbox"},
	{"source", "engine"},
	{"crd"},
	{"release", "finding", "remedy", "redact", "progress", "manifest", "kube", "prose", "suggest", "testkit"},
}

// barred is the packages, and all below them, that a folder does not import although they are lower.
var barred = map[string][]string{
	// Operations are whole in ops, so the command line has no use for their parts.
	"cli": {"engine", "crd", "source"},
	// The limits on templates measure the whole process and abandon a goroutine, which no server can afford.
	"server": {"source/chart", "source/kustomize", "source/stack", "source/watchdog", "istio"},
}

func layerOf(folder string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, folder) })
}

// eachFile visits the program's own files below internal/.
func eachFile(t *testing.T, visit func(name, folder string, file *ast.File)) {
	t.Helper()
	internal := os.DirFS("../../internal")
	err := fs.WalkDir(internal, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") || strings.Contains(name, "/testdata/") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../../internal/"+name, nil, parser.SkipObjectResolution)
		if folder, _, _ := strings.Cut(name, "/"); err == nil {
			visit(name, folder, file)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestImportsPointDown(t *testing.T) {
	eachFile(t, func(name, from string, file *ast.File) {
		if layerOf(from) < 0 {
			t.Errorf("internal/%s has no place among the layers", from)
		}
		for _, spec := range file.Imports {
			imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), internalPrefix)
			to, _, _ := strings.Cut(imported, "/")
			if ours && to != from && layerOf(to) <= layerOf(from) && layerOf(to) != len(layers)-1 {
				t.Errorf("internal/%s imports %s, which is not below it", name, imported)
			}
			if ours && slices.ContainsFunc(barred[from], func(root string) bool { return strings.HasPrefix(imported+"/", root+"/") }) {
				t.Errorf("internal/%s imports %s, which is barred to it", name, imported)
			}
		}
	})
}

// spellsFlags is the files below the command line that have a flag in a text, each with its reason.
var spellsFlags = map[string]string{
	"olm/install/servers.go": "the arguments of the servers' containers",
	"release/command.go":     "kubectl's",
	"redact/idioms.go":       "those of other programs",
}

// A flag of another program, such as helm or kubectl, follows that program's name or is an argument of a command.
var (
	flagName     = regexp.MustCompile(`(^|[^\w-])--([a-z][a-zA-Z-]*)`)
	otherProgram = regexp.MustCompile(`(?i)\b(helm|kubectl|cosign|API server)\b.* --`)
)

func TestOnlyFrontEndsNameFlags(t *testing.T) {
	own := map[string]bool{}
	for commands := []*cobra.Command{cli.Commands()}; len(commands) > 0; commands = append(commands[1:], commands[0].Commands()...) {
		commands[0].LocalFlags().VisitAll(func(f *pflag.Flag) { own[f.Name] = true })
	}
	eachFile(t, func(name, folder string, file *ast.File) {
		if slices.Contains([]string{"cli", "sandbox", "testcluster", "testkit"}, folder) || spellsFlags[name] != "" {
			return
		}
		ast.Inspect(file, func(node ast.Node) bool {
			if _, ok := node.(*ast.ImportSpec); ok {
				return false
			}
			literal, ok := node.(*ast.BasicLit)
			if !ok || literal.Kind != token.STRING {
				return true
			}
			if option := strings.Trim(literal.Value, `"`); name == "remedy/option.go" && regexp.MustCompile(`^[a-z][a-zA-Z-]+$`).MatchString(option) && !own[option] {
				t.Errorf("the option %q is no flag of any command", option)
			}
			if match := flagName.FindStringSubmatch(literal.Value); match != nil && own[match[2]] && !otherProgram.MatchString(literal.Value) {
				t.Errorf("internal/%s names a flag in %s; use a remedy.Option", name, literal.Value)
			}
			return true
		})
	})
}
