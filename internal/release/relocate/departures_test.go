package relocate

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// podsOf makes a Release with a Pod for each NAME=IMAGE.
func podsOf(text string) *release.Release {
	var pods []*unstructured.Unstructured
	for entry := range strings.FieldsSeq(text) {
		name, image, _ := strings.Cut(entry, "=")
		pods = append(pods, &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "v1", "kind": "Pod", "metadata": map[string]any{"name": name},
			"spec": map[string]any{"containers": []any{map[string]any{"image": image}}},
		}})
	}
	return &release.Release{Components: []release.Component{{Objects: release.ObjectsOf(pods...)}}}
}

func TestDepartures(t *testing.T) {
	shop, db := Mirror{"a.test/shop", "m.test/a.test/shop"}, Mirror{"b.test/db", "m.test/renamed"}
	both := Rules{Mirrors: Mirrors{shop, db}}
	const pods = "shop=a.test/shop:1 db=b.test/db:1"
	for _, c := range []struct {
		name        string
		before, now Rules
		next, want  string
	}{
		{"the same rules", both, both, "shop=a.test/shop:2 db=b.test/db:2", ""},
		{"no rules", both, Rules{}, pods, "a.test/shop b.test/db"},
		{"one rule is lost", both, Rules{Mirrors: Mirrors{db}}, pods, "a.test/shop"},
		{"a rule that renames is lost", both, Rules{Mirrors: Mirrors{shop}}, pods, "b.test/db"},
		{"a renamed workload loses its rule", both, Rules{Mirrors: Mirrors{db}}, "store=a.test/shop:1", "a.test/shop"},
		{"no rules and new images", both, Rules{}, "web=c.test/web:1", "c.test/web"},
		{"another mirror", both, Rules{Mirrors: Mirrors{{"a.test", "n.test/a"}, {"b.test", "n.test/b"}}}, pods, ""},
		{"the source names the mirror", both, Rules{}, "shop=m.test/a.test/shop:1 db=m.test/renamed:1", ""},
		{"one was never mirrored", Rules{Mirrors: Mirrors{shop}}, Rules{Mirrors: Mirrors{shop}}, pods + " web=c.test/web:1", ""},
		{"the mirrored one is removed", Rules{Mirrors: Mirrors{shop}}, Rules{}, "db=b.test/db:1", ""},
		{"the login is lost", Rules{Mirrors: both.Mirrors, PullSecrets: []string{"login"}}, both, pods, "login"},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := c.now.Departures(c.before.Release(podsOf(pods)), c.now.Release(podsOf(c.next)))
			if got := slices.Concat(d.Repositories, d.PullSecrets); fmt.Sprint(got) != "["+c.want+"]" {
				t.Errorf("got %s, want [%s]", got, c.want)
			}
		})
	}
}
