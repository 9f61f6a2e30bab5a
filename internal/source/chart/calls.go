package chart

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/release/generated"
)

var (
	// textFuncs give a result that any other text could stand in for.
	textFuncs = []string{"randAlphaNum", "randAlpha", "randAscii", "randNumeric", "randBytes", "randInt", "uuidv4", "shuffle", "genPrivateKey"}
	// boundFuncs give one that is right only for their arguments.
	boundFuncs = []string{
		"bcrypt", "htpasswd", "encryptAES",
		"genCA", "genCAWithKey", "genSelfSignedCert", "genSelfSignedCertWithKey", "genSignedCert", "genSignedCertWithKey",
	}
	timeFuncs = []string{"now", "ago"}
	// randomFuncs is the template functions whose result differs from call to call.
	randomFuncs = slices.Concat(textFuncs, boundFuncs, timeFuncs)
)

// call is one call of a random function.
type call struct {
	site
	// id is the same for this call in every render of one chart with the same values.
	id string
	// file is the template that was being rendered, and subject the element of the loop that the call is in.
	file, subject string
	// item is that element's key or name. It differs from the subject if the element has a user too.
	item string
	// purpose is what a helper was told that it generates a value for, and origin a hash of that and of where the call stands.
	purpose, origin string
	args            []any
	// value is the result as JSON.
	value string
	// invoke calls the function.
	invoke func() (string, error)
}

func (c *call) isBound() bool { return slices.Contains(boundFuncs, c.function) }

// tellsTime is false for a hash of the time, which a chart may take for a random value.
func (c *call) tellsTime() bool { return c.readsClock() && !c.hashed }

func (c *call) readsClock() bool { return slices.Contains(timeFuncs, c.function) }

func (c *call) isAuthority() bool { return strings.HasPrefix(c.function, "genCA") }

// hasSigns reports whether the result may have characters that quoting escapes.
func (c *call) hasSigns() bool { return c.function == "randAscii" || c.function == "randBytes" }

func (c *call) argsHash() string { return hashOf(c.args)[:24] }

// key is the same for calls that may have the same result.
func (c *call) key() string { return c.id + "|" + c.argsHash() }

// callLog notes the calls of one render, and has their results chosen.
type callLog struct {
	// choose gives a call's result as JSON, or "" for a constant. Nil generates each afresh.
	choose func(*call) (string, error)

	outline outline
	calls   []*call
	byID    map[string]*call
	// frames is the templates being executed, the outermost first.
	frames []frame
	// counted has the lists whose lengths bound loops, by the position of their len.
	counted map[string]reflect.Value
}

type frame struct {
	file   string
	counts map[string]int
	// callers is the items of the loops whose calls of helpers are under way, the outermost first.
	callers []caller
}

type caller struct{ subject, item string }

// enter starts a template. One that another includes in order to hash it repeats its calls, so that the hash is of what is applied.
func (d *callLog) enter(file string) {
	if last := len(d.frames) - 1; last >= 0 && d.outline.prints(file) {
		d.frames = append(d.frames, d.frames[last])
		return
	}
	d.frames = append(d.frames, frame{file: file, counts: map[string]int{}})
}

func (d *callLog) leave() { d.frames = d.frames[:len(d.frames)-1] }

func (d *callLog) noteCaller(key, dot any) string {
	top := &d.frames[len(d.frames)-1]
	top.callers = append(slices.Clip(top.callers), caller{subject: site{inLoop: true}.subject(key, dot), item: nameOfItem(key, dot)})
	return ""
}

func (d *callLog) noteReturn() string {
	top := &d.frames[len(d.frames)-1]
	top.callers = top.callers[:len(top.callers)-1]
	return ""
}

// attribute says whom a call generates its value for, given the key of its loop and its dot.
func (d *callLog) attribute(c *call, key, dot any) {
	dot = d.itemOf(c.site, dot)
	c.subject, c.item = c.site.subject(key, dot), nameOfItem(key, dot)
	for _, from := range slices.Backward(d.frames[len(d.frames)-1].callers) {
		if c.subject == "" && c.inHelper && !c.inLoop && from.subject != "" {
			c.subject, c.item, c.inLoop = from.subject, from.item, true
		}
	}
}

// wrap returns a template function that stands for original. The result's type, for certificates, cannot be named.
// At a site that instrumenting has renamed, two more arguments come first: the key of the loop, and the dot.
func (d *callLog) wrap(name string, at site, original any) any {
	function, context := reflect.ValueOf(original), 0
	var in []reflect.Type
	if name != at.function {
		in, context = []reflect.Type{reflect.TypeFor[any](), reflect.TypeFor[any]()}, 2
	}
	in = slices.AppendSeq(in, function.Type().Ins())
	out := []reflect.Type{function.Type().Out(0), reflect.TypeFor[error]()}
	return reflect.MakeFunc(reflect.FuncOf(in, out, false), func(args []reflect.Value) []reflect.Value {
		c := &call{site: at, id: name, invoke: func() (string, error) { return encoded(function.Call(args[context:])) }}
		for _, arg := range args[context:] {
			c.args = append(c.args, arg.Interface())
		}
		if context > 0 {
			d.attribute(c, args[0].Interface(), args[1].Interface())
			c.purpose = scalarsOf(args[1].Interface())
			c.id += "|" + c.subject + "|" + c.purpose
		}
		result := reflect.New(out[0])
		value, err := d.resultOf(c)
		if value == "" {
			setConstant(result.Elem())
		} else if err == nil {
			err = json.Unmarshal([]byte(value), result.Interface())
		}
		return []reflect.Value{result.Elem(), reflect.ValueOf(&err).Elem()}
	}).Interface()
}

func (d *callLog) resultOf(c *call) (value string, err error) {
	if d.choose == nil {
		return c.invoke()
	}
	top := d.frames[len(d.frames)-1]
	top.counts[c.id]++
	c.file, c.id = top.file, fmt.Sprint(top.file, "|", c.id, "#", top.counts[c.id])
	c.origin = hashOf(c.position, c.file, c.purpose)
	if same := d.byID[c.id]; same != nil && (!c.isBound() || same.argsHash() == c.argsHash()) {
		return same.value, nil
	} else if same != nil {
		c.id += "|" + c.argsHash()
	}
	if c.value, err = d.choose(c); err == nil {
		d.calls, d.byID[c.id] = append(d.calls, c), c
	}
	return c.value, err
}

func encoded(results []reflect.Value) (string, error) {
	if len(results) > 1 && !results[1].IsNil() {
		return "", results[1].Interface().(error)
	}
	data, err := json.Marshal(results[0].Interface())
	return string(data), err
}

// setConstant is not empty where it is text, since templates test for that.
func setConstant(result reflect.Value) {
	if result.Kind() == reflect.String {
		result.SetString("random")
	} else if result.Type().Name() == "certificate" {
		result.FieldByName("Cert").SetString("random")
		result.FieldByName("Key").SetString("random")
	}
}

// subject says whom a call generates its value for, given the key of its loop and its dot.
func (s site) subject(key, dot any) string {
	if !s.inLoop && !s.inDefinition {
		return ""
	}
	fields, _ := dot.(map[string]any)
	for _, field := range []string{"username", "userName", "user", "login"} {
		if user, _ := fields[field].(string); user != "" {
			return user
		}
	}
	for _, value := range []any{key, dot} {
		if name, isName := value.(string); isName {
			return name
		}
	}
	// A "name" is as likely that of a host or a database, so it counts only for a loop's item that has no user.
	if s.inLoop {
		return generated.NameOf(dot)
	}
	return ""
}

func nameOfItem(key, dot any) string {
	name, _ := key.(string)
	return cmp.Or(name, generated.NameOf(dot))
}

// scalarsOf tells apart the calls of one helper, which is given the key that it generates a value for.
func scalarsOf(dot any) string {
	fields, _ := dot.(map[string]any)
	var scalars []string
	for _, key := range []string{"secret", "key", "name"} {
		text, _ := fields[key].(string)
		scalars = append(scalars, text)
	}
	return strings.Join(scalars, ",")
}
