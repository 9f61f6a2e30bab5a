package values

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/davit-k8s/davit/internal/remedy"
)

func TestLedgerMergesToWhatWasGiven(t *testing.T) {
	files := []string{`{"a":{"b":1,"c":{"d":2}}}`, `{"a":null}`, `{"a":{"c":5},"l":[{"x":1}]}`, `{"a":{"c":{"e":3}}}`, `{"a":{}}`}
	flags := []Arg{{remedy.Set, "a.b=7"}, {remedy.Set, "a=null,a.z=1"}, {remedy.SetJSON, `a={"c":{"f":1}}`}, {remedy.Set, "l[0].y=2"}, {remedy.Set, "a.c.d=1,a.c=2"}, {remedy.SetJSON, `{"a":{}}`}}
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var ledger Ledger
		var steps []string
		want := New()
		for i := range 6 {
			if random.IntN(2) == 0 {
				text := files[random.IntN(len(files))]
				want.Add(Layer{Values: tree(t, text).Map()})
				file := []File{Unnamed, {Name: fmt.Sprint(i)}}[random.IntN(2)]
				ledger, steps = ledger.WithFile(file, tree(t, text)), append(steps, file.Name+" "+text)
				continue
			}
			flag := flags[random.IntN(len(flags))]
			assignments, _ := Parser{}.Parse(flag)
			if err := want.Set(assignments...); err != nil {
				t.Fatal(err)
			}
			ledger, steps = ledger.WithFlags(assignments, want), append(steps, flag.Text)
		}
		data, _ := json.Marshal(ledger)
		var stored Ledger
		if err := json.Unmarshal(data, &stored); err != nil || !reflect.DeepEqual(stored.Tree().Map(), want.Map()) {
			t.Fatalf("after %q the ledger is %s, %v; want %v", steps, data, err, want.Map())
		}
	}
}

func TestLedgerStaysSmallWhenEachFileHasANewName(t *testing.T) {
	var ledger Ledger
	for i := range 5 * maxFiles {
		ledger = ledger.WithFile(File{Name: fmt.Sprint(i)}, tree(t, fmt.Sprintf(`{"a":%d}`, i)))
	}
	if len(ledger) > maxFiles+1 {
		t.Errorf("it has %d entries", len(ledger))
	}
}
