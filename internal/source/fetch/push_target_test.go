package fetch

import "testing"

func TestARegistryAloneIsNoPlaceToPushTo(t *testing.T) {
	for reference, want := range map[string]string{
		"localhost:5000":                       "",
		"oci://registry.example.com":           "",
		"catalog:latest":                       "",
		"localhost:5000/catalog":               "localhost:5000/catalog",
		"oci://registry.example.com/catalog:1": "registry.example.com/catalog",
		"acme/catalog:latest":                  "index.docker.io/acme/catalog",
	} {
		if got, err := Repository(reference); (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("%s: got %q, %v; want %q", reference, got, err, want)
		}
	}
}
