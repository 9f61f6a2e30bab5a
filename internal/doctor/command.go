package doctor

import (
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// Command is one line of advice.
type Command struct {
	remedy.Command
	// preview is set if it deletes or replaces something.
	preview preview
}

// aim makes the command act on the cluster, and the records, that were examined.
func (c *Command) aim(options Options) {
	for _, word := range options.Connection {
		*c = c.with(word)
	}
	if c.IsDavit() && options.RecordNamespace != "" {
		*c = c.with(remedy.RecordNamespace.Is(options.RecordNamespace))
	}
}

func command(program string, words ...any) Command {
	return Command{Command: remedy.Run(program, words...)}
}

func (c Command) with(words ...any) Command {
	c.Command = c.With(words...)
	return c
}

func (c Command) in(namespace string) Command {
	c.Command = c.In(namespace)
	return c
}

func kubectl(verb string, refs ...release.Ref) Command {
	return Command{Command: release.Kubectl(verb, refs...)}
}

// fields is a part of an object that is only ever written.
type fields = map[string]any

func patchSpec(ref release.Ref, spec fields) Command {
	return kubectl("patch", ref).with("--type=merge", "-p", model.JSON(fields{"spec": spec}))
}

func davit(verb string, id release.ID, words ...any) Command {
	return Command{Command: id.Command(verb, words...)}
}

func restart(deployment release.Ref) Command {
	return command("kubectl", "rollout", "restart", "deployment/"+deployment.Name).in(deployment.Namespace)
}
