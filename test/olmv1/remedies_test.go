package olmv1_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/testkit"
)

func TestTheCommandInAConditionRemovesItsFinding(t *testing.T) {
	t.Parallel()
	wanted := extension("app", "", "")
	subscribe := func(u *user) {
		u.apply(v0Catalog, v0Group(""), v0Subscription(""))
		u.await("ClusterServiceVersion/$NS-app.v1.0.0", "{.status.phase}", "Succeeded")
	}
	for _, c := range []struct {
		name, code, extension string
		before                func(*user)
	}{
		{name: "no namespace", code: "NamespaceMissing", extension: strings.Replace(wanted, "namespace: $NS,", "namespace: $NS-new,", 1)},
		{name: "no account", code: "AccountMissing", extension: extension("app", "", "serviceAccount: {name: installer}")},
		{name: "the command line has it", code: "InstalledElsewhere", extension: wanted, before: func(u *user) {
			u.davit(0, "install $NS-app -n $NS --catalog $REGISTRY/main:latest -y")
		}},
		{name: "another extension has it", code: "InstalledElsewhere", extension: wanted, before: func(u *user) {
			u.apply(strings.Replace(wanted, "{name: $NS-app}", "{name: $NS-first}", 1))
			u.rests("$NS-first", "1.0.0")
		}},
		{name: "a Subscription has it", code: "InstalledElsewhere", extension: wanted, before: subscribe},
	} {
		t.Run(c.name, func(t *testing.T) {
			u := newUser(t)
			if u.publish(line("1.0.0")...); c.before != nil {
				c.before(u)
			}
			u.apply(c.extension)
			u.says(app, "…"+c.code+": …")
			said := u.get(appExtension, condition("Progressing"))
			command := regexp.MustCompile(c.code + `: .*: ((?:kubectl|davit) .*)`).FindStringSubmatch(said)
			if command == nil {
				t.Fatalf("there is no command in: %s", said)
			}

			for one := range strings.SplitSeq(command[1], " && ") {
				u.follow(one)
			}

			testkit.Eventually(t, func() error {
				if said := u.get(appExtension, condition("Progressing")); strings.Contains(said, c.code) {
					return fmt.Errorf("after %s, it still says: %s", command[1], said)
				}
				return nil
			})
		})
	}
}
