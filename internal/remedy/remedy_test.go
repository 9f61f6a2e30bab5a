package remedy

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func flags() Wording { return Wording{Setting: Setting.Flag, Command: Command.String} }

func TestEachFrontEndKeepsWhatItsUsersCanFollow(t *testing.T) {
	r := Say("Upgrade the cluster.").And("Or choose another with %s.", Version).And("Or pass %s.", Join([]Setting{Allow.Is("A:b c"), Backup.Is("FILE")}, " "))
	fields := Wording{Command: Command.String, Setting: func(s Setting) string {
		return map[Option]string{Version: "spec.version", Allow: "an annotation"}[s.Option]
	}}
	for want, wording := range map[string]Wording{
		"Upgrade the cluster. Or choose another with --version. Or pass --allow 'A:b c' --backup FILE.": flags(),
		"Upgrade the cluster. Or choose another with spec.version.":                                     fields,
		"Upgrade the cluster.": Plain(),
	} {
		if got := r.Word(wording); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if rest := r.Without(Allow); !r.Has(Allow) || rest.Has(Allow) || !rest.Has(Version) {
		t.Errorf("without the waiver, it says %q", rest.Word(flags()))
	}
}

func TestUsersTextStaysTextInACommand(t *testing.T) {
	command := Davit("upgrade", "a; rm -rf b", Version.Is(">=1 <2")).In("100%s")
	if got, want := Say("Run: %s", command).Word(Plain()), `Run: davit upgrade 'a; rm -rf b' --version '>=1 <2' -n `; !strings.HasPrefix(got, want) || !strings.Contains(got, "100%s") {
		t.Errorf("got %q, want %q and the namespace", got, want)
	}
	if got := command.Line("kubectl davit"); !strings.HasPrefix(got, "kubectl davit upgrade") {
		t.Errorf("as a plugin: %q", got)
	}
	if !command.StartsWith(Davit("upgrade", "a; rm -rf b")) || command.StartsWith(Davit("upgrade", "a"), Run("helm", "upgrade")) {
		t.Error("StartsWith goes by neither the program nor whole words")
	}
}

func TestAnErrorKeepsItsRemediesWhenWrapped(t *testing.T) {
	cause := errors.New("no catalog")
	err := fmt.Errorf("install: %w", errors.Join(Add(cause, "Pass %s.", Catalog), Add(errors.New("no name"), "Pass %s.", Catalog)))
	if got, want := Describe(Add(err, "Run it again."), flags()), "install: no catalog\nno name\nPass --catalog.\nRun it again."; got != want || !errors.Is(err, cause) {
		t.Errorf("got %q, want %q", got, want)
	}
}
