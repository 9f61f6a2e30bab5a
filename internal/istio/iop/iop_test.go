package iop

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/values"
	"github.com/davit-k8s/davit/internal/testkit"
)

func merge(document string, detected Detected) (*Config, finding.List, error) {
	layer, _, err := ReadFile("in.yaml", []byte(document))
	if err != nil {
		return nil, nil, err
	}
	request, err := NewRequest(Input{Files: []values.Layer{layer}})
	if err != nil {
		return nil, nil, err
	}
	return request.Merge(os.DirFS("../testdata/manifests"), detected)
}

func TestValidation(t *testing.T) {
	const gateway = `components: {ingressGateways: [{name: a, k8s: `
	for _, tc := range []struct {
		spec string
		// want starts the only finding, or is empty for none.
		want string
	}{
		{`values: null`, ""},
		{`values: {global: {mountMtlsCerts: null}, ztunnel: {any: thing}, pilot: {replicaCount: "2"}}`, ""},
		{`unvalidatedValues: {any: thing}`, ""},
		{`meshConfig: {unknown: 1, connectTimeout: 1m, trustDomain: Example.org, serviceSettings: [{hosts: ["*.svc", "*"]}]}`, ""},
		{`meshConfig: {defaultConfig: {tracing: {zipkin: {address: "$(HOST_IP):9411"}}}}`, ""},
		{`values: {global: {proxy: {includeIPRanges: "10.0.0.0/8,::/0", excludeInboundPorts: "80,443"}}}`, ""},
		{gateway + `{service: {ports: [{port: 80, targetPort: http}, {port: 8080}]}}}]}`, ""},
		{gateway + `{service: {ports: [{port: 80}]}}}]}, values: {gateways: {istio-ingressgateway: {runAsRoot: true}}}`, ""},

		{`colour: red`, `IstioConfigInvalid: colour: unknown field`},
		{`hub: [a]`, `IstioConfigInvalid: hub: it cannot be of type array`},
		{`hub: "Not A Hub"`, `IstioConfigInvalid: hub:`},
		{`tag: "a b"`, `IstioConfigInvalid: tag:`},
		{`revision: 1.30.x`, `IstioConfigInvalid: revision: it must be a DNS label`},
		{`components: {pilot: {enabled: "yes please"}}`, `IstioConfigInvalid: components.pilot.enabled: it cannot be of type string`},
		{`components: {pilot: {k8s: {resources: {limits: {cpu: lots}}}}}`, `IstioConfigInvalid: components: it contains a value that cannot be read: quantities`},
		{`components: {base: {namespace: x}}`, `IstioConfigInvalid: components.base.namespace: unknown field`},
		{`components: {egressGateways: [{enabled: true}]}`, `IstioConfigInvalid: components.egressGateways[0]: the gateway has no name`},
		{`components: {egressGateways: [{name: a_b}]}`, `IstioConfigInvalid: components.egressGateways[0].name:`},
		{gateway + `{service: {ports: [{port: 80}]}}}]}`, `IstioConfigInvalid: components.ingressGateways[0].k8s.service.ports[0]: port 80`},
		{`values: {gateways: {istio-ingressgateway: {ingressPorts: [{port: 8080, targetPort: 90}]}}}`, `IstioConfigInvalid: values.gateways.istio-ingressgateway.ingressPorts[0]:`},
		{`values: {pilot: {replicaCount: -1}}`, `IstioConfigInvalid: values.pilot.replicaCount:`},
		{`values: {pilot: {resources: {limits: {cpu: 1}}}}`, `IstioConfigInvalid: values.pilot.resources.limits.cpu: it must be a string, not this number. Put it in quotes`},
		{`values: {pilot: {volumes: [{title: x}]}}`, `IstioConfigInvalid: values.pilot.volumes[0]: it is not a valid Volume: unknown field "title"`},
		{`values: {replicaCount: 2}`, `IstioConfigInvalid: values.replicaCount: unknown field`},
		{`values: {global: {proxy: {tracer: other}}}`, `IstioConfigInvalid: values.global.proxy.tracer: it must be one of`},
		{`values: {global: {proxy: {includeIPRanges: 10.0.0.256/8}}}`, `IstioConfigInvalid: values.global.proxy.includeIPRanges:`},
		{`values: {global: {proxy: {excludeInboundPorts: "80,70000"}}}`, `IstioConfigInvalid: values.global.proxy.excludeInboundPorts:`},
		{`meshConfig: {outboundTrafficPolicy: {mode: SOME}}`, `IstioConfigInvalid: meshConfig.outboundTrafficPolicy.mode: it is not valid`},
		{`values: {meshConfig: {trustDomain: "a b"}}`, `IstioConfigInvalid: values.meshConfig.trustDomain:`},
		{`meshConfig: {defaultConfig: {drainDuration: 1500ms}}`, `IstioConfigInvalid: meshConfig.defaultConfig.drainDuration:`},
		{`meshConfig: {defaultConfig: {discoveryAddress: istiod}}`, `IstioConfigInvalid: meshConfig.defaultConfig.discoveryAddress: it must be HOST:PORT`},
		{`meshConfig: {defaultConfig: {statusPort: 0}}`, `IstioConfigInvalid: meshConfig.defaultConfig.statusPort:`},
		{`meshConfig: {defaultConfig: {tracing: {tlsSettings: {mode: MUTUAL}}}}`, `IstioConfigInvalid: meshConfig.defaultConfig.tracing.tlsSettings:`},
		{`meshConfig: {localityLbSetting: {distribute: [{from: a, to: {b: 60}}]}}`, `IstioConfigInvalid: meshConfig.localityLbSetting.distribute: it has weights`},
		{`meshConfig: {localityLbSetting: {distribute: [{from: a, to: {b/*: 60, b/c: 40}}]}}`, `IstioConfigInvalid: meshConfig.localityLbSetting.distribute: it has b/c`},

		{`components: {pilot: {k8s: {replicacount: 1}}}`, `IstioConfigDoubtful: components.pilot.k8s.replicacount:`},
		{`components: {pilot: {k8s: {replicaCount: 2}}}, values: {pilot: {autoscaleEnabled: true}}`, `IstioConfigDoubtful: components.pilot.k8s.replicaCount:`},
		{`namespace: a, values: {global: {istioNamespace: b}}`, `IstioConfigDoubtful: namespace:`},
		{`values: {pilot: {futureKey: x}}`, `IstioValueUnchecked: values.pilot.futureKey:`},
	} {
		_, findings, err := merge("spec: {"+tc.spec+"}", Detected{})
		switch {
		case err != nil:
			t.Errorf("%s: %v", tc.spec, err)
		case tc.want == "" && len(findings) == 0:
		case tc.want == "" || len(findings) == 0 || !strings.HasPrefix(findings[0].Worded(testkit.Flags()).String(), tc.want):
			t.Errorf("%s:\n got %v\nwant %s", tc.spec, findings, tc.want)
		}
	}
}

func TestMerge(t *testing.T) {
	gke := Detected{GKE: true}
	for _, tc := range []struct {
		spec       string
		detected   Detected
		path, want string
	}{
		{`hub: a.io/x`, Detected{}, "values.global.hub", "a.io/x"},
		{`hub: a.io/x, values: {global: {hub: b.io/y}}`, Detected{}, "values.global.hub", "b.io/y"},
		{`hub: a.io/x, values: {global: null}`, Detected{}, "values.global.hub", ""},
		{`values: {revision: a}, unvalidatedValues: {revision: b}`, Detected{}, "values.revision", "b"},
		{`profile: ambient`, Detected{}, "values.pilot.cni.enabled", "true"},
		{`profile: ambient`, gke, "components.cni.namespace", "kube-system"},
		{`components: {cni: {enabled: true}}`, gke, "components.cni.namespace", "kube-system"},
		{`components: {cni: {namespace: mine}}`, gke, "components.cni.namespace", "mine"},
		{``, gke, "values.global.platform", "gke"},
		{``, gke, "components.cni", ""},
	} {
		config, _, err := merge("spec: {"+tc.spec+"}", tc.detected)
		if err != nil {
			t.Fatal(err)
		}
		if got := config.Text(specPath(tc.path)); got != tc.want {
			t.Errorf("%s with %+v: %s is %q, want %q", tc.spec, tc.detected, tc.path, got, tc.want)
		}
	}
}

func TestAFlagEditsTheProfilesGateway(t *testing.T) {
	charts := fstest.MapFS{"profiles/default.yaml": {Data: []byte("spec: {components: {egressGateways: [{name: out, enabled: false, namespace: edge}]}}")}}
	for flags, want := range map[string]string{
		"[0].enabled=true":              "[map[enabled:true name:out namespace:edge]]",
		"[name:out].namespace=x":        "[map[enabled:false name:out namespace:x]]",
		"[0].name=x":                    "[map[enabled:true name:x namespace:edge]]",
		"[0].enabled=false [0].name=x":  "[map[enabled:false name:x namespace:edge]]",
		"[1].name=x [1].namespace=away": "[map[enabled:false name:out namespace:edge] map[name:x namespace:away]]",
	} {
		var in Input
		for flag := range strings.FieldsSeq(flags) {
			in.Sets = append(in.Sets, values.Arg{Option: remedy.Set, Text: "components.egressGateways" + flag})
		}
		request, err := NewRequest(in)
		if err != nil {
			t.Fatal(err)
		}
		config, err := request.Layer(charts, Detected{})
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := config.Get(specPath("components.egressGateways")); fmt.Sprint(got) != want || !request.Sets("components", "egressGateways") {
			t.Errorf("%s: got %v, want %s", flags, got, want)
		}
	}
}

func TestOnlyUnreadableComponentsStopForce(t *testing.T) {
	for spec, stops := range map[string]bool{
		`components: {ingressGateways: [{name: a, enabled: "true"}]}`:    true,
		`components: {pilot: {k8s: {resources: {limits: {cpu: lots}}}}}`: true,
		`hub: [a], components: {pilot: {colour: red}}`:                   false,
	} {
		config, _, err := merge("spec: {"+spec+"}", Detected{})
		if err != nil {
			t.Fatal(err)
		}
		if err := config.CheckComponents(); (err != nil) != stops {
			t.Errorf("%s: got %v", spec, err)
		}
	}
}

func TestUnreadableFiles(t *testing.T) {
	for document, want := range map[string]string{
		"spec: {}\n---\nspec: {}": "in.yaml:3: a second document",
		"kind: Deployment":        `the kind is "Deployment"`,
		"[]":                      "not a map",
		"spec: text":              "spec must be a map",
		"spec: {profile: ../x}":   "there is no profile",
	} {
		if _, _, err := merge(document, Detected{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", document, err, want)
		}
	}
}

func TestEmptyFileIsTold(t *testing.T) {
	if _, warnings, err := ReadFile("in.yaml", []byte("# nothing\n")); err != nil || !warnings.Has(Doubtful) {
		t.Errorf("got %v and %v", warnings, err)
	}
}

func FuzzMerge(f *testing.F) {
	f.Add("spec: {tag: 1.30, values: {pilot: {cni: null}}, meshConfig: {defaultConfig: {}}}")
	f.Add("metadata: 1\nspec: {components: {ingressGateways: [null]}, values: [], unvalidatedValues: {a: b}}")
	f.Fuzz(func(t *testing.T, document string) {
		config, _, err := merge(document, Detected{GKE: true})
		if err != nil {
			return
		}
		if _, err := config.Explain(nil); err != nil {
			t.Logf("cannot be explained: %v", err)
		}
		if target := config.Target(); target.Namespace == "" || target.Revision == "" {
			t.Errorf("no target: %+v", target)
		}
	})
}
