package iop

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	mesh "istio.io/api/mesh/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/manifest"
)

// meshCheck judges a mesh configuration as istiod will when it loads it. What
// is left out takes a valid default there, so only what is given is judged.
type meshCheck struct {
	problems []meshProblem
}

type meshProblem struct {
	// field is a dotted path within the mesh configuration, or empty for all of it.
	field   string
	cause   string
	warning bool
}

func (c *meshCheck) failf(field, format string, args ...any) {
	c.problems = append(c.problems, meshProblem{field: field, cause: fmt.Sprintf(format, args...)})
}

func (c *meshCheck) warnf(field, format string, args ...any) {
	c.problems = append(c.problems, meshProblem{field: field, cause: fmt.Sprintf(format, args...), warning: true})
}

func checkMesh(raw any) []meshProblem {
	var c meshCheck
	given, ok := raw.(map[string]any)
	if !ok {
		c.failf("", "must be a map, not %s", describe(raw))
		return c.problems
	}
	var config mesh.MeshConfig
	if manifest.Recode(given, &config) != nil {
		c.blameFields("", given, func(part map[string]any) map[string]any { return part })
		return c.problems
	}
	c.mesh(&config, given)
	if proxy := config.GetDefaultConfig(); proxy != nil {
		givenProxy, _ := given["defaultConfig"].(map[string]any)
		c.proxy(proxy, givenProxy)
	}
	return c.problems
}

// blameFields finds the fields that do not decode by trying each alone, since
// the decoder's errors name none. wrap puts a part back in its place.
func (c *meshCheck) blameFields(prefix string, given map[string]any, wrap func(map[string]any) map[string]any) {
	before := len(c.problems)
	for _, key := range sortedKeys(given) {
		err := manifest.Recode(wrap(map[string]any{key: given[key]}), &mesh.MeshConfig{})
		if err == nil {
			continue
		}
		within := func(part map[string]any) map[string]any { return wrap(map[string]any{key: part}) }
		if inner, ok := given[key].(map[string]any); ok && manifest.Recode(within(map[string]any{}), &mesh.MeshConfig{}) == nil {
			c.blameFields(prefix+key+".", inner, within)
			continue
		}
		c.failf(prefix+key, "is not valid: %v", err)
	}
	if len(c.problems) == before {
		c.failf(strings.TrimSuffix(prefix, "."), "is not valid: %v", manifest.Recode(wrap(given), &mesh.MeshConfig{}))
	}
}

func (c *meshCheck) mesh(m *mesh.MeshConfig, given map[string]any) {
	if given["proxyListenPort"] != nil {
		c.port("proxyListenPort", int(m.GetProxyListenPort()))
	}
	c.duration("connectTimeout", m.GetConnectTimeout(), time.Millisecond, time.Millisecond)
	if m.GetConnectTimeout().AsDuration() > time.Hour {
		c.failf("connectTimeout", "must be at most 1h")
	}
	c.duration("protocolDetectionTimeout", m.GetProtocolDetectionTimeout(), 0, time.Millisecond)
	if given["trustDomain"] != nil && !isDomain(m.GetTrustDomain()) {
		c.failf("trustDomain", "%q is not a domain name", m.GetTrustDomain())
	}
	for _, alias := range m.GetTrustDomainAliases() {
		if !isDomain(alias) {
			c.failf("trustDomainAliases", "%q is not a domain name", alias)
		}
	}
	for _, settings := range m.GetServiceSettings() {
		for _, host := range settings.GetHosts() {
			if rest, wild := strings.CutPrefix(host, "*"); !isHost(host) && (!wild || !isHost("any"+rest)) {
				c.failf("serviceSettings", "%q is not a host name or a wildcard", host)
			}
		}
	}
	if m.GetMeshMTLS().GetEcdhCurves() != nil {
		c.failf("meshMTLS.ecdhCurves", "is not supported for traffic within the mesh")
	}
	curves := m.GetTlsDefaults().GetEcdhCurves()
	for i, curve := range curves {
		known := []string{"P-256", "P-384", "P-521", "X25519", "X25519Kyber768Draft00", "X25519MLKEM768"}
		if !slices.Contains(known, curve) || slices.Contains(curves[:i], curve) {
			c.warnf("tlsDefaults.ecdhCurves", "%q is unknown or listed twice", curve)
		}
	}
	c.localities(m.GetLocalityLbSetting())
}

//nolint:staticcheck // Deprecated fields are still read by istiod, so they are still judged.
func (c *meshCheck) proxy(p *mesh.ProxyConfig, given map[string]any) {
	const at = "defaultConfig."
	for _, key := range []string{"binaryPath", "configPath", "discoveryAddress", "serviceCluster"} {
		if given[key] == "" {
			c.failf(at+key, "must not be empty")
		}
	}
	if given["proxyAdminPort"] != nil {
		c.port(at+"proxyAdminPort", int(p.GetProxyAdminPort()))
	}
	if given["statusPort"] != nil {
		c.port(at+"statusPort", int(p.GetStatusPort()))
	}
	c.duration(at+"drainDuration", p.GetDrainDuration(), time.Second, time.Second)
	for field, address := range map[string]string{
		"discoveryAddress":              p.GetDiscoveryAddress(),
		"statsdUdpAddress":              p.GetStatsdUdpAddress(),
		"envoyMetricsServiceAddress":    p.GetEnvoyMetricsServiceAddress(),
		"envoyMetricsService.address":   p.GetEnvoyMetricsService().GetAddress(),
		"envoyAccessLogService.address": p.GetEnvoyAccessLogService().GetAddress(),
	} {
		if address != "" {
			c.address(at+field, address)
		}
	}
	if policy := p.GetControlPlaneAuthPolicy(); policy != mesh.AuthenticationPolicy_NONE && policy != mesh.AuthenticationPolicy_MUTUAL_TLS {
		c.failf(at+"controlPlaneAuthPolicy", "must be NONE or MUTUAL_TLS")
	}
	if provider := p.GetPrivateKeyProvider(); provider != nil &&
		provider.GetCryptomb().GetPollDelay().AsDuration() == 0 && provider.GetQat().GetPollDelay().AsDuration() == 0 {
		c.failf(at+"privateKeyProvider", "needs cryptomb or qat, with a pollDelay above zero")
	}
	if _, set := p.GetProxyMetadata()["ISTIO_META_DNS_AUTO_ALLOCATE"]; set {
		c.warnf(at+"proxyMetadata.ISTIO_META_DNS_AUTO_ALLOCATE", "is deprecated: istiod now allocates the addresses of ServiceEntries")
	}
	c.tracing(at+"tracing.", p.GetTracing())
}

func (c *meshCheck) tracing(at string, t *mesh.Tracing) {
	onNode := strings.NewReplacer("$(HOST_IP)", "127.0.0.1")
	if zipkin := t.GetZipkin(); zipkin != nil {
		c.address(at+"zipkin.address", onNode.Replace(zipkin.GetAddress()))
	}
	if datadog := t.GetDatadog(); datadog != nil {
		c.address(at+"datadog.address", onNode.Replace(datadog.GetAddress()))
	}
	if lightstep := t.GetLightstep(); lightstep != nil {
		c.address(at+"lightstep.address", lightstep.GetAddress())
		if lightstep.GetAccessToken() == "" {
			c.failf(at+"lightstep.accessToken", "is required")
		}
	}
	c.clientTLS(at+"tlsSettings", t.GetTlsSettings())
}

func (c *meshCheck) clientTLS(field string, tls *networking.ClientTLSSettings) {
	mutual := tls.GetMode() == networking.ClientTLSSettings_MUTUAL
	if !mutual && tls.GetMode() != networking.ClientTLSSettings_SIMPLE {
		return
	}
	named := tls.GetCredentialName() != ""
	switch {
	case tls.GetInsecureSkipVerify().GetValue() && (tls.GetCaCertificates() != "" || tls.GetSubjectAltNames() != nil || named && !mutual):
		c.failf(field, "sets insecureSkipVerify together with something to verify against")
	case named && tls.GetClientCertificate()+tls.GetPrivateKey()+tls.GetCaCertificates()+tls.GetCaCrl() != "":
		c.failf(field, "has both a credentialName and certificate files")
	case !named && mutual && (tls.GetClientCertificate() == "" || tls.GetPrivateKey() == ""):
		c.failf(field, "needs clientCertificate and privateKey in mode MUTUAL")
	}
}

func (c *meshCheck) localities(lb *networking.LocalityLoadBalancerSetting) {
	const at = "localityLbSetting."
	if len(lb.GetFailover()) > 0 {
		if len(lb.GetDistribute()) > 0 {
			c.failf(at+"failover", "cannot be combined with distribute")
		}
		for _, label := range []string{corev1.LabelTopologyRegion, corev1.LabelTopologyZone, "topology.istio.io/subzone"} {
			if slices.Contains(lb.GetFailoverPriority(), label) {
				c.failf(at+"failoverPriority", "cannot list %s when failover is set", label)
			}
		}
	}
	for _, f := range lb.GetFailover() {
		if f.GetFrom() == f.GetTo() || strings.ContainsAny(f.GetFrom()+f.GetTo(), "/*") {
			c.failf(at+"failover", "must lead from one region to another, not from %q to %q", f.GetFrom(), f.GetTo())
		}
	}
	var sources []string
	for _, d := range lb.GetDistribute() {
		sources = append(sources, d.GetFrom())
		var total uint64
		for locality, weight := range d.GetTo() {
			if total += uint64(weight); weight == 0 {
				c.failf(at+"distribute", "gives %s a weight of zero", locality)
			}
		}
		if total != 100 {
			c.failf(at+"distribute", "has weights from %s that add up to %d, not 100", d.GetFrom(), total)
		}
		c.distinctLocalities(at+"distribute", sortedKeys(d.GetTo()))
	}
	c.distinctLocalities(at+"distribute", sources)
}

func (c *meshCheck) distinctLocalities(field string, localities []string) {
	prefix := func(locality string) string { return strings.TrimSuffix(locality+"/", "*/") }
	for i, locality := range localities {
		if strings.Contains(strings.TrimSuffix(locality, "*"), "*") || slices.Contains(strings.Split(locality, "/"), "") {
			c.failf(field, "has %q, which is not REGION/ZONE/SUBZONE with at most a final *", locality)
		}
		for _, earlier := range localities[:i] {
			if strings.HasPrefix(prefix(locality), prefix(earlier)) {
				c.failf(field, "has %s, which %s already covers", locality, earlier)
			}
		}
	}
}

func (c *meshCheck) port(field string, port int) {
	if validation.IsValidPortNum(port) != nil {
		c.failf(field, "must be a port from 1 to 65535, not %d", port)
	}
}

func (c *meshCheck) duration(field string, given *durationpb.Duration, least, step time.Duration) {
	if d := given.AsDuration(); given != nil && (d < least || d%step != 0) {
		c.failf(field, "must be a multiple of %s and at least %s, not %s", step, least, d)
	}
}

func (c *meshCheck) address(field, address string) {
	host, portText, _ := net.SplitHostPort(address)
	port, _ := strconv.Atoi(portText)
	_, notIP := netip.ParseAddr(host)
	if validation.IsValidPortNum(port) != nil || notIP != nil && !isHost(host) {
		c.failf(field, "must be HOST:PORT, not %q", address)
	}
}

// isLabel is Istio's reading of a DNS label, which allows capitals.
func isLabel(label string) bool { return validation.IsDNS1123Label(strings.ToLower(label)) == nil }

func isDomain(name string) bool {
	labels := strings.Split(strings.TrimSuffix(name, "."), ".")
	return !slices.ContainsFunc(labels, func(label string) bool { return !isLabel(label) })
}

func isHost(name string) bool {
	_, notNumber := strconv.Atoi(name[strings.LastIndex(name, ".")+1:])
	return len(name) <= 255 && isDomain(name) && notNumber != nil
}
