package cli

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/finding"
)

// followedElsewhere names, as FILE FUNCTION, the Go tests that follow a printed fix where a script would need a cluster of its own.
var followedElsewhere = map[string]string{
	"AdoptionUnfinished":    "test/adopt/adopt_test.go handBackAndAdoptAgain",
	"ChangedSinceAdoption":  "test/adopt/adopt_test.go handBackAndAdoptAgain",
	"UpstreamRunning":       "test/adopt/adopt_test.go handBackAndAdoptAgain",
	"NotAtRest":             "test/adopt/adopt_test.go renderOneAsFound",
	"RetryAwaitsApproval":   "test/adopt/adopt_test.go approvals",
	"RevertAwaitsApproval":  "test/adopt/adopt_test.go approvals",
	"RightsAwaitApproval":   "test/adopt/adopt_test.go approvals",
	"UpgradeAwaitsApproval": "test/adopt/adopt_test.go approvals",
	"ObjectsUnreadable":     "test/guard/refusals_test.go TestWhatIsRefused",
	"IstioRevisionInUse":    "internal/cli/istio_install_test.go TestIstioRollbackKeepsWhatPodsUse",
	"IstioRevisionTagged":   "internal/cli/istio_install_test.go TestIstioTagFixes",
	"IstioTagInUse":         "internal/cli/istio_install_test.go TestIstioRemovesWhatIstioctlMade",
	"IstioTagTaken":         "internal/cli/istio_install_test.go TestIstioTagFixes",
}

// notFollowed says why following a code's fix cannot be shown to make it go.
var notFollowed = map[string]string{
	"CRDTerminating":        "Nothing undoes a deletion. The command only shows what it waits for.",
	"CertificateNotRenewed": "The command brings back the controller's pods, which needs nodes. test/pods runs it.",
	"NoEquivalent":          "The finding is about a file, and the command prepares a cluster for what is converted from it.",
	"NotExpressible":        "The command publishes an image, and the user then names that in the file.",
	"ScopesOverlap":         "The command opens an editor on the object that manages the other install.",
	"PlatformManaged":       "The cluster stays OpenShift. The command is another way to install operators.",
	"RewriteDenied":         "Its command comes with a warning about a finished uninstall, which no later run repeats.",
}

// codesGivenTo is for functions that add a remedy to a finding which they did not make.
var codesGivenTo = map[string][]string{
	"chart.withRegenerate":    {"GeneratedValueKept"},
	"ops.judgeClients":        {"VersionInUse"},
	"migrate.judgeOldClients": {"VersionInUse"},
	"check.withRule":          {"ValueDropped"},
	"stack.ParseLock":         nil, // It returns an error, which has no code.
}

// TestEveryWaiverAndCommandIsFollowed leaves out doctor and the controller, which have such tests of their own.
func TestEveryWaiverAndCommandIsFollowed(t *testing.T) {
	offered, followed := offeredRemedies(t), map[string]bool{}
	scripts, _ := filepath.Glob(filepath.Join("testdata", "*", "*.txtar"))
	for _, name := range scripts {
		for _, match := range regexp.MustCompile(`(?m)^follow (\w+)`).FindAllStringSubmatch(readText(t, name), -1) {
			followed[match[1]] = true
		}
	}
	for _, code := range slices.Sorted(maps.Keys(offered)) {
		if !followed[code] && followedElsewhere[code] == "" && notFollowed[code] == "" {
			t.Errorf("%s offers a waiver or a command for %s, and no script has `follow %[2]s`", offered[code], code)
		}
	}
	for _, table := range []map[string]string{followedElsewhere, notFollowed} {
		for code := range table {
			if followed[code] || offered[code] == "" {
				t.Errorf("%s is followed by a script, or has nothing to follow: take it out of the table", code)
			}
		}
	}
	for code, place := range followedElsewhere {
		file, test, _ := strings.Cut(place, " ")
		body := regexp.MustCompile(`(?s)\nfunc (\([^)]*\) )?` + test + `\(.*?\n}\n`).FindString(readText(t, filepath.Join("..", "..", file)))
		if !regexp.MustCompile(`(follow|Steps)\w*\(.*"` + code + `"`).MatchString(body) {
			t.Errorf("%s does not follow %s", place, code)
		}
	}
}

func readText(t *testing.T, name string) string {
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// offeredRemedies returns the codes whose remedy has a waiver or a command that changes something, each with a place that offers it.
func offeredRemedies(t *testing.T) map[string]string {
	files, index := token.NewFileSet(), sourceIndex{codes: map[string][]string{}, helpers: map[string]*ast.FuncDecl{}}
	var parsed []*ast.File
	err := filepath.WalkDir("..", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case slices.Contains([]string{"doctor", "server", "testdata"}, entry.Name()):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(files, name, nil, parser.SkipObjectResolution)
		parsed = append(parsed, file)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range parsed {
		index.add(file)
	}
	offered := map[string]string{}
	for _, file := range parsed {
		for function := range nodesIn[*ast.FuncDecl](file) {
			s := sourceScope{index, file.Name.Name, function}
			for call := range nodesIn[*ast.CallExpr](function) {
				for _, code := range s.offeredBy(call) {
					offered[code] = files.Position(call.Pos()).String()
				}
			}
		}
	}
	return offered
}

func nodesIn[T ast.Node](root ast.Node) func(func(T) bool) {
	return func(yield func(T) bool) {
		for node := range ast.Preorder(root) {
			if wanted, ok := node.(T); ok && !yield(wanted) {
				return
			}
		}
	}
}

// sourceIndex has, by PACKAGE.NAME, the variables that are codes and the functions that return a command or a remedy.
type sourceIndex struct {
	codes   map[string][]string
	helpers map[string]*ast.FuncDecl
}

func (x sourceIndex) add(file *ast.File) {
	for spec := range nodesIn[*ast.ValueSpec](file) {
		name := file.Name.Name + "." + spec.Names[0].Name
		for text := range nodesIn[*ast.BasicLit](spec) {
			code, _ := strconv.Unquote(text.Value)
			if waiver, err := finding.ParseWaiver(code); err == nil && string(waiver.Code) == code {
				x.codes[name] = append(x.codes[name], code)
			}
		}
	}
	for function := range nodesIn[*ast.FuncDecl](file) {
		if results := function.Type.Results; results != nil && slices.Contains([]string{"Command", "Remedy"}, lastName(results.List[0].Type)) {
			x.helpers[file.Name.Name+"."+function.Name.Name] = function
		}
	}
}

func lastName(e ast.Expr) string {
	switch e := e.(type) {
	case *ast.Ident:
		return e.Name
	case *ast.SelectorExpr:
		return e.Sel.Name
	}
	return ""
}

// sourceScope is one function of the product.
type sourceScope struct {
	sourceIndex
	pkg      string
	function *ast.FuncDecl
}

func (s sourceScope) qualified(e ast.Expr) string {
	if selector, ok := e.(*ast.SelectorExpr); ok {
		return lastName(selector.X) + "." + selector.Sel.Name
	}
	return s.pkg + "." + lastName(e)
}

// offeredBy returns the codes for which a call offers something to follow.
func (s sourceScope) offeredBy(call *ast.CallExpr) []string {
	method, _ := call.Fun.(*ast.SelectorExpr)
	if method != nil && method.Sel.Name == "Allow" {
		return s.codesIn(method.X)
	}
	if len(call.Args) == 0 || !slices.ContainsFunc(call.Args, func(arg ast.Expr) bool { return s.offers(arg, map[ast.Node]bool{}) }) {
		return nil
	}
	// Some packages make their findings with a function that takes the code first.
	if codes := s.codes[s.qualified(call.Args[0])]; codes != nil {
		return codes
	}
	if method == nil || !slices.Contains([]string{"WithFix", "Or", "WithRemedy"}, method.Sel.Name) {
		return nil
	}
	// The finding may be in a variable, so the search widens until it meets a code.
	for _, around := range []ast.Node{method.X, call, s.function} {
		if codes := s.codesIn(around); len(codes) > 0 {
			return codes
		}
	}
	name := s.pkg + "." + s.function.Name.Name
	if codes, known := codesGivenTo[name]; known {
		return codes
	}
	return []string{"a finding that codesGivenTo must name for " + name}
}

func (s sourceScope) codesIn(root ast.Node) (codes []string) {
	for e := range nodesIn[ast.Expr](root) {
		codes = append(codes, s.codes[s.qualified(e)]...)
	}
	return codes
}

var (
	waivingOptions = []string{"remedy.Adopt", "remedy.Backup", "remedy.Force", "remedy.NoDeps", "remedy.Overwrite", "remedy.Regenerate", "remedy.UpdateLock"}
	commandMakers  = []string{"Annotate", "Command", "Davit", "Kubectl", "Run", "UninstallCommand"}
	// harmlessVerbs only read, or leave the change to the user.
	harmlessVerbs = []string{"check", "convert", "describe", "edit", "generate", "get", "graph", "history", "list", "render", "search", "show", "status"}
)

// offers reports whether an expression has a waiver or a command, also through a local variable or a helper.
func (s sourceScope) offers(root ast.Node, seen map[ast.Node]bool) bool {
	if seen[root] {
		return false
	}
	seen[root] = true
	for e := range nodesIn[ast.Expr](root) {
		call, isCall := e.(*ast.CallExpr)
		switch helper := s.helpers[s.qualified(e)]; {
		case slices.Contains(waivingOptions, s.qualified(e)), isCall && lastName(call.Fun) == "Allow":
			return true
		case isCall && slices.Contains(commandMakers, lastName(call.Fun)) && !slices.ContainsFunc(call.Args, isHarmless):
			return true
		case helper != nil && !slices.Contains(commandMakers, helper.Name.Name) && s.offers(helper.Body, seen):
			return true
		}
		if name, ok := e.(*ast.Ident); ok && slices.ContainsFunc(s.valuesOf(name.Name), func(value ast.Expr) bool { return s.offers(value, seen) }) {
			return true
		}
	}
	return false
}

func isHarmless(word ast.Expr) bool {
	text, ok := word.(*ast.BasicLit)
	return ok && slices.Contains(harmlessVerbs, strings.Trim(text.Value, `"`))
}

// valuesOf returns what the function assigns to a variable, but for findings, whose remedies are their own.
func (s sourceScope) valuesOf(name string) (values []ast.Expr) {
	for assignment := range nodesIn[*ast.AssignStmt](s.function) {
		at := slices.IndexFunc(assignment.Lhs, func(e ast.Expr) bool { return lastName(e) == name })
		if at >= 0 && len(assignment.Lhs) == len(assignment.Rhs) && !makesFinding(assignment.Rhs[at]) {
			values = append(values, assignment.Rhs[at])
		}
	}
	return values
}

func makesFinding(root ast.Node) bool {
	for call := range nodesIn[*ast.CallExpr](root) {
		if lastName(call.Fun) == "On" || lastName(call.Fun) == "WithFix" {
			return true
		}
	}
	return false
}
