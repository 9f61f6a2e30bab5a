package model

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/release"
)

func TestInputsKeepTheirStoredForm(t *testing.T) {
	const stored = `{"config":{"env":[{"name":"A","value":"b"}]},"crowded":true}`
	in, err := InputsOf(&release.Release{Info: release.Info{Version: "1.0.0"}, Inputs: []byte(stored)})
	if err != nil || in.Version != "1.0.0" {
		t.Fatalf("read %+v, %v", in, err)
	}
	if again, err := in.encode(); err != nil || string(again) != stored {
		t.Errorf("written as %s, %v; want %s", again, err, stored)
	}
}

func TestAPackageIsTheOneInstalledThenTheOneDeclaredThenTheName(t *testing.T) {
	const declared = `{"properties":[{"type":"olm.gvk","value":[]},{"type":"olm.package","value":{"packageName":"declared"}}]}`
	for want, annotations := range map[string]map[string]string{
		"installed": {InstallAnnotation: "installed", PropertiesAnnotation: declared},
		"declared":  {PropertiesAnnotation: declared},
		"a.b":       {PropertiesAnnotation: "not JSON"},
	} {
		if got := PackageOf(&metav1.ObjectMeta{Name: "a.b-v1.2.3", Annotations: annotations}, "1.2.3"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
