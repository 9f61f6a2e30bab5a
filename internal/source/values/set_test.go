package values

import (
	"encoding/json"
	"io/fs"
	"reflect"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/strvals"

	"github.com/davit-k8s/davit/internal/remedy"
)

func tree(t *testing.T, text string) *Tree {
	t.Helper()
	var tree Tree
	if err := json.Unmarshal([]byte(text), &tree); err != nil {
		t.Fatal(err)
	}
	return &tree
}

func set(tree *Tree, parser Parser, args ...Arg) error {
	assignments, err := parser.Parse(args...)
	if err != nil {
		return err
	}
	return tree.Set(assignments...)
}

func TestSet(t *testing.T) {
	const gateways = `{"g":[{"name":"a.b","n":1},{"name":"c","n":2}]}`
	tests := []struct {
		name, start, text, want, fails string
		flag                           remedy.Option
		dialect                        Dialect
	}{
		{name: "escaped dot", text: `a.b\.c/d=x`, want: `{"a":{"b.c/d":"x"}}`},
		{name: "equals in a value", text: `a=b=c==`, want: `{"a":"b=c=="}`},
		{name: "equals in a value for istio", dialect: Istio, text: ` a = b=c,d\,e `, want: `{"a":"b=c,d,e"}`},
		{name: "a tag is typed as any value", text: `vlan.tag=100`, want: `{"vlan":{"tag":100}}`},
		{name: "a short tag keeps istioctl's type", dialect: Istio, text: `pilot.tag=4`, want: `{"pilot":{"tag":4}}`},
		{name: "tag that looks like a float", dialect: Istio, text: `tag=1.30`, want: `{"tag":"1.30"}`},
		{name: "long integer", dialect: Istio, text: `a=9007199254740993`, want: `{"a":9007199254740993}`},
		{name: "too long an integer", dialect: Istio, text: `a=99999999999999999999`, want: `{"a":"99999999999999999999"}`},
		{name: "float for istio", dialect: Istio, text: `a=1.0`, want: `{"a":1.0}`},
		{name: "short boolean for istio", dialect: Istio, text: `a=F`, want: `{"a":false}`},
		{name: "no null for istio", dialect: Istio, text: `a=null`, want: `{"a":"null"}`},
		{name: "no infinity for istio", dialect: Istio, text: `a=inf`, want: `{"a":"inf"}`},
		{name: "istio appends", dialect: Istio, start: `{"a":[1]}`, text: `a.[7]=2`, want: `{"a":[1,2]}`},
		{name: "an existing element", dialect: Istio, start: `{"a":[1]}`, text: `a[0]=2`, want: `{"a":[2]}`},
		{name: "selector", start: gateways, text: `g[name:a\.b].n=5`, want: `{"g":[{"name":"a.b","n":5},{"name":"c","n":2}]}`},
		{name: "selector with no match", start: gateways, text: `g[name:x].n=5`, fails: "no element of g matches [name:x]"},
		{name: "key of a list", start: gateways, text: `g.n=5`, fails: "g is a list"},
		{name: "empty list", text: `a={}`, want: `{"a":[]}`},
		{name: "literal", flag: remedy.SetLiteral, text: `a={1,\2}`, want: `{"a":"{1,\\2}"}`},
		{name: "string", flag: remedy.SetString, text: `a=1,b={true}`, want: `{"a":"1","b":["true"]}`},
		{name: "json", flag: remedy.SetJSON, text: `a={"b":[1,2.5,1000000]}, c=null`, want: `{"a":{"b":[1.0,2.5,1000000]},"c":null}`},
		{name: "json object", flag: remedy.SetJSON, start: `{"a":{"c":1}}`, text: `{"a":{"b":2}}`, want: `{"a":{"b":2.0,"c":1}}`},
		{name: "json object merges as a file", flag: remedy.SetJSON, start: `{"a":{"c":1},"l":[1]}`, text: `{"a":{},"l":{"b":2}}`, want: `{"a":{"c":1},"l":{"b":2.0}}`},
		{name: "index of a map", start: `{"a":{"c":1}}`, text: `a[0]=2`, fails: "a is a map"},
		{name: "a map set to null first", start: `{"a":{"c":1}}`, text: `a=null,a[0]=2`, want: `{"a":[2]}`},
		{name: "comma before a later pair", text: `a=1,hunter2,b=2`, fails: "want PATH=VALUE"},
		{name: "comma in a selector", start: `{"g":["a,b"]}`, text: `g[a,b]=c`, want: `{"g":["c"]}`},
		{name: "escapes in a literal's path", flag: remedy.SetLiteral, text: `a\.b,c=d`, want: `{"a.b,c":"d"}`},
		{name: "spaces and a last backslash", text: `a=1, b=c\`, want: `{"a":1,"b":"c\\"}`},
		{name: "bad json", flag: remedy.SetJSON, text: `a=hunter2`, fails: "a: the value is not JSON"},
		{name: "file", flag: remedy.SetFile, text: `a=cert.pem`, want: `{"a":"1,2\n"}`},
		{name: "missing file", flag: remedy.SetFile, text: `a=other`, fails: "does not exist"},
		{name: "no value", text: `a=1,hunter2`, fails: "want PATH=VALUE"},
		{name: "empty key", text: `a..b=1`, fails: "a key is empty"},
		{name: "open bracket", text: `a[0=hunter2`, fails: "not closed"},
		{name: "huge index", text: `a[99999999]=1`, fails: "not between"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			got := &Tree{}
			if tt.start != "" {
				got = tree(t, tt.start)
			}
			if tt.flag == "" {
				tt.flag = remedy.Set
			}
			err := set(got, Parser{Dialect: tt.dialect, ReadFile: func(name string) ([]byte, error) {
				if name != "cert.pem" {
					return nil, fs.ErrNotExist
				}
				return []byte("1,2\n"), nil
			}}, Arg{tt.flag, tt.text})
			if tt.fails != "" {
				if err == nil || !strings.Contains(err.Error(), tt.fails) || strings.Contains(err.Error(), "hunter2") {
					t.Fatalf("error = %v, want %q and no value", err, tt.fails)
				}
				return
			}
			if want := tree(t, tt.want).Map(); err != nil || !reflect.DeepEqual(got.Map(), want) {
				t.Errorf("got %#v, %v; want %#v", got.Map(), err, want)
			}
		})
	}
}

func TestSetAgreesWithHelm(t *testing.T) {
	for _, text := range []string{
		`a=1,b.c=two`, `a=007`, `a=0`, `a=-3`, `a=1.5`, `a=TRUE,b=False,c=null`, `a=`, `a=,b=1`, `a=x\,y`,
		`a={1,two,false},b=2`, `a[2]=x`, `a[0].b=1,a[0].c=2,a[1][1]=3`, `a\.b=c\\d`, `a=1,`, `a=x{y}`,
		`a\,b=1`, `a=+5,b=-0,c=1e3,d=0x1F`, `a={x\,y,null,}`, `a[1]={x,y}`, `a[0]=,b=NULL`, `a[0]=x,a[0].b=1`, `a[65536]=x`, `a\=b\[0]=é`,
	} {
		want, err := strvals.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		var got Tree
		if err := set(&got, Parser{}, Arg{remedy.Set, text}); err != nil || !reflect.DeepEqual(got.Map(), want) {
			t.Errorf("%s: got %#v, %v; want %#v", text, got.Map(), err, want)
		}
	}
}

func TestFlagsApplyInHelmsOrder(t *testing.T) {
	var got Tree
	err := set(&got, Parser{}, Arg{remedy.SetLiteral, "a=literal"}, Arg{remedy.SetString, "a=string,b=string"}, Arg{remedy.Set, "b=1,c=1"}, Arg{remedy.Set, "c=2"}, Arg{remedy.SetJSON, "c=3"})
	if want := tree(t, `{"a":"literal","b":"string","c":2}`).Map(); err != nil || !reflect.DeepEqual(got.Map(), want) {
		t.Errorf("got %v, %v", got.Map(), err)
	}
}

func TestSetRefusesWhatHelmDoes(t *testing.T) {
	for _, text := range []string{
		`a`, `a,b=1`, `hosts=a.com,b.com,port=80`, `a=1,,b=2`, `a[-1]=x`, `a[65537]=x`, `a[0]b=1`, `a={x`, `a.b=1,a[0]=2`, `a[0]=1,a.b=2`,
	} {
		_, theirs := strvals.Parse(text)
		if ours := set(&Tree{}, Parser{}, Arg{remedy.Set, text}); ours == nil || theirs == nil {
			t.Errorf("%s: the error is %v, and Helm's %v", text, ours, theirs)
		}
	}
}

func TestABinaryFileSurvivesTheRecord(t *testing.T) {
	var given Tree
	if err := set(&given, Parser{ReadFile: func(string) ([]byte, error) { return []byte{0xfe, 0xed, 0}, nil }}, Arg{remedy.SetFile, `a[0].b=keys.jks`}); err != nil {
		t.Fatal(err)
	}
	const stored = `{"a":[{"b":{"davit.dev/bytes":"/u0A"}}]}`
	if data, err := json.Marshal(&given); err != nil || string(data) != stored {
		t.Errorf("recorded as %s, %v", data, err)
	}
	if got := tree(t, stored).Map(); !reflect.DeepEqual(got, given.Map()) {
		t.Errorf("read back as %q", got)
	}
}

func FuzzSet(f *testing.F) {
	for _, seed := range []string{`a.b[0][k:v].c\.d=1`, `a={x,y},b=\`, `a[=]=1`, `{"a":1}`, `a[:1]="x"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, parser := range []Parser{{Dialect: Helm}, {Dialect: Istio}} {
			assignments, _ := parser.Parse(Arg{remedy.Set, text})
			for _, a := range assignments {
				if again, err := ParsePath(a.Path.String()); err != nil || !reflect.DeepEqual(again, a.Path) {
					t.Errorf("%#v prints as %s, which reads as %#v, %v", a.Path, a.Path, again, err)
				}
			}
			_ = set(&Tree{}, parser, Arg{remedy.Set, text})
			_ = set(&Tree{}, parser, Arg{remedy.SetJSON, text})
		}
	})
}
