package doctor

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/suggest"
)

// Command is one line for a POSIX shell. Its words stay apart until it is
// printed, so that nothing read from the cluster can become syntax.
type Command struct {
	words []string
	input string
	// preview is set if it deletes or replaces something.
	preview preview
}

func (c Command) String() string {
	quoted := make([]string, len(c.words))
	for i, word := range c.words {
		quoted[i] = suggest.ShellWord(word)
	}
	line := strings.Join(quoted, " ")
	if c.input != "" {
		return "printf %s " + suggest.ShellWord(c.input) + " | " + line
	}
	return line
}

// MarshalText gives the line, so that it is a string in JSON.
func (c Command) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// aim makes the command act on the cluster, and the records, that were examined.
func (c *Command) aim(options Options) {
	c.words = slices.Concat(c.words, options.ConnectionFlags)
	if c.words[0] == "davit" && options.RecordNamespace != "" {
		c.words = append(c.words, "--record-namespace", options.RecordNamespace)
	}
}

func command(words ...string) Command { return Command{words: words} }

func (c Command) with(words ...string) Command {
	c.words = slices.Concat(c.words, words)
	return c
}

func (c Command) in(namespace string) Command {
	if namespace == "" {
		return c
	}
	return c.with("-n", namespace)
}

// kubectl acts on some objects of one namespace. Kinds are given with their
// group, because other projects have Subscriptions too.
func kubectl(verb string, refs ...release.Ref) Command {
	c := command("kubectl", verb)
	for _, ref := range refs {
		c = c.with(strings.TrimSuffix(strings.ToLower(ref.Kind)+"."+ref.Group, ".") + "/" + ref.Name)
	}
	return c.in(refs[0].Namespace)
}

// fields is a part of an object that is only ever written.
type fields = map[string]any

func jsonOf(value any) string {
	text, _ := json.Marshal(value) // It is given only maps, lists and strings.
	return string(text)
}

func patchSpec(ref release.Ref, spec fields) Command {
	return kubectl("patch", ref).with("--type=merge", "-p", jsonOf(fields{"spec": spec}))
}

func davit(verb string, id release.ID, args ...string) Command {
	return command("davit", verb, id.Name).with(args...).in(id.Namespace)
}

func restart(deployment release.Ref) Command {
	return command("kubectl", "rollout", "restart", "deployment/"+deployment.Name).in(deployment.Namespace)
}
