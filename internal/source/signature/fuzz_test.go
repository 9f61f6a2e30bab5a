package signature

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/testkit"
)

// FuzzSignature checks that nothing but the key's own signature satisfies a rule.
func FuzzSignature(f *testing.F) {
	digest := "sha256:" + strings.Repeat("0", 64)
	f.Add(testkit.NewSigner(f).Bundle(testkit.Statement(digest, "https://sigstore.dev/cosign/sign/v1")), "", true)
	f.Add([]byte(`{"critical": {"image": {"docker-manifest-digest": "`+digest+`"}, "type": "cosign container image signature"}}`), "YQ==", false)
	key := filepath.Join(f.TempDir(), "cosign.pub")
	if err := os.WriteFile(key, testkit.NewSigner(f).PublicKey(), 0o600); err != nil {
		f.Fatal(err)
	}
	policy, err := Load(key)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, content []byte, signed string, isBundle bool) {
		s := fetch.Signature{Bundle: isBundle, Content: content, Annotations: map[string]string{"dev.cosignproject.cosign/signature": signed}}
		if len(policy.Rules[0].judge(s, digest)) == 0 {
			t.Errorf("%q was accepted", content)
		}
	})
}
