package engine_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// deletions is every function that asks an API server to delete something, with why it may.
var deletions = map[string]string{
	"engine/apply/gate.go delete":        "the gate is inside it",
	"crd/removal/removal.go Sweep":       "it passes the gate of its Consent first",
	"crd/removal/removal.go deleteEmpty": "its caller passes the gate of the Consent first",
	"ops/crd_delete.go PlanCRDDeletion":  "it gives removal.Delete the engine's gate",

	"engine/cede.go cede":                     "an install's record",
	"engine/disown.go disown":                 "an install's record",
	"engine/run.go finish":                    "an install's record",
	"engine/record/store.go remove":           "an install's record",
	"kube/lock.go ClearLocksWhere":            "a lock",
	"kube/lock.go remove":                     "a lock",
	"crd/migrate/cluster.go delegate":         "its own request for a storage migration",
	"source/helmrecord/helmrecord.go archive": "a record of Helm's, which it has copied",
	"cli/demo.go demoGuard":                   "a CRD in the demo's own sandbox, to show the guard refusing that",
	"sandbox/standin.go finishDeleting":       "a pod that is being deleted already, as a kubelet does",

	"olm/adopt/objects.go delete":                    "upstream's own servers and plans, and a CSV that orphans what it owns",
	"server/olmv0/catalogsource/server.go runServer": "the stateless server that a CatalogSource controls",
	"server/olmv0/copies.go deleteCopy":              "a copy of a CSV, which no install runs for",
	"server/olmv0/group.go deleteGroupRoles":         "the aggregated roles of an OperatorGroup that is gone",
	"server/olmv0/olmv0.go delete":                   "an InstallPlan, an OperatorCondition, or a replaced CSV that orphans what it owns",
	"server/olmv0/stranded.go withdrawStranded":      "a CSV that was never installed",
	"server/olmv1/handover.go retireCSVs":            "a CSV that orphans what it owns",
	"olm/migrate/migrate.go delete":                  "a Subscription, or an extension that orphans what it owns",
}

// callsTo returns the functions under internal/ that call one of some methods.
func callsTo(t *testing.T, methods ...string) []string {
	t.Helper()
	found := map[string]bool{}
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, declaration := range file.Decls {
			function, ok := declaration.(*ast.FuncDecl)
			if !ok {
				continue
			}
			ast.Inspect(function, func(node ast.Node) bool {
				if call, ok := node.(*ast.CallExpr); ok && isRequest(call, methods) {
					found[strings.TrimPrefix(filepath.ToSlash(path), "../")+" "+function.Name.Name] = true
				}
				return true
			})
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return slices.Sorted(maps.Keys(found))
}

// isRequest tells a client's method from a map's, which takes just a key, and from slices.Delete.
func isRequest(call *ast.CallExpr, methods []string) bool {
	selector, ok := call.Fun.(*ast.SelectorExpr)
	if !ok || !slices.Contains(methods, selector.Sel.Name) {
		return false
	}
	receiver, _ := selector.X.(*ast.Ident)
	return len(call.Args) != 1 && (receiver == nil || receiver.Name != "slices")
}

func TestNothingDeletesAroundTheGate(t *testing.T) {
	got := callsTo(t, "Delete", "DeleteCollection", "DeleteAllOf", "Evict", "EvictV1")
	for _, site := range got {
		if deletions[site] == "" {
			t.Errorf("%s deletes an object. Make it a step of a plan, or list here why it can take no data along.", site)
		}
	}
	for site := range deletions {
		if !slices.Contains(got, site) {
			t.Errorf("%s is listed, and deletes nothing", site)
		}
	}
}

func TestTheEngineWritesContentOnlyBehindTheGate(t *testing.T) {
	got := slices.DeleteFunc(callsTo(t, "Apply", "Patch", "Update", "UpdateScale"), func(site string) bool { return !strings.HasPrefix(site, "engine/apply/") })
	want := []string{"engine/apply/displaced.go saveGenerated", "engine/apply/replace.go labelPods", "engine/apply/replace.go recreate", "engine/apply/write.go patchAs", "engine/apply/write.go write"}
	if !slices.Equal(got, want) {
		t.Errorf("writes are made in %q, want %q", got, want)
	}
	gated := callsTo(t, "gate", "gateUpdate")
	for _, site := range []string{"engine/apply/await.go stop", "engine/apply/gate.go delete", "engine/apply/replace.go recreate", "engine/apply/write.go gateUpdate", "engine/apply/write.go write"} {
		if !slices.Contains(gated, site) {
			t.Errorf("%s does not pass the gate", site)
		}
	}
}
