package iop

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// valuesShape is spec.values as Istio 1.30 defines it. Other versions differ a
// little, so a key that is missing here is also sought in the charts at hand.
func valuesShape() fields {
	return fields{
		"cni":    cniShape(),
		"global": globalShape(),
		"pilot":  pilotShape(),
		"gateways": fields{
			"istio-ingressgateway": gatewayShape().
				with(text, "loadBalancerIP externalTrafficPolicy").
				with(listOf{text}, "loadBalancerSourceRanges").
				with(count, "replicaCount").
				with(anyMap, "resources").
				with(listOf{anyMap}, "ingressPorts"),
			"istio-egressgateway": gatewayShape().with(resourcesShape(), "resources"),
		}.with(boolean, "enabled").with(anything, "securityContext seccompProfile"),
		"telemetry": switchShape().with(switchShape().with(switchShape(), "prometheus stackdriver"), "v2"),
		"sidecarInjectorWebhook": fields{"defaultTemplates": listOf{text}}.
			with(boolean, "enableNamespacesByDefault rewriteAppHTTPProbe").
			with(text, "reinvocationPolicy injectionURL").
			with(listOf{kube[metav1.LabelSelector]{}}, "neverInjectSelector alwaysInjectSelector").
			with(anyMap, "injectedAnnotations templates"),
		"base": fields{"excludedCRDs": listOf{text}}.
			with(boolean, "enableCRDTemplates enableIstioConfigCRDs validateGateway").
			with(text, "validationURL validationCABundle"),
		"istiodRemote": remoteShape(),
		"revisionTags": listOf{text},
		"experimental": fields{"stableValidationPolicy": boolean},
	}.
		with(cniUsageShape(), "istio_cni istioCni").
		with(anything, "ztunnel meshConfig gatewayClasses").
		with(text, "revision ownerName defaultRevision profile compatibilityVersion")
}

func globalShape() fields {
	return fields{
		"agentgateway":       fields{"image": text},
		"arch":               fields{}.with(count, "amd64 arm64 ppc64le s390x"),
		"defaultResources":   fields{"requests": fields{}.with(text, "cpu memory")},
		"defaultTolerations": listOf{kube[corev1.Toleration]{}},
		"istiod":             fields{"enableAnalysis": boolean},
		"logging":            fields{"level": text},
		"multiCluster":       fields{}.with(boolean, "enabled includeEnvoyFilter").with(text, "clusterName globalDomainSuffix"),
		"proxy":              proxyShape(),
		"proxy_init":         fields{"image": text, "resources": resourcesShape()},
		"resourceScope":      oneOf{"undefined", "all", "cluster", "namespace"},
		"sds":                fields{"token": anyMap},
		"sts":                fields{"servicePort": count},
		"tag":                anything,
		"tracer": fields{
			"lightstep": fields{}.with(text, "address accessToken"),
			"stackdriver": fields{"debug": boolean}.
				with(count, "maxNumberOfAttributes maxNumberOfAnnotations maxNumberOfMessageEvents"),
		}.with(fields{"address": text}, "datadog zipkin"),
		"waypoint": fields{
			"affinity":                  kube[corev1.Affinity]{},
			"nodeSelector":              kube[corev1.NodeSelector]{},
			"resources":                 resourcesShape(),
			"toleration":                listOf{kube[corev1.Toleration]{}},
			"topologySpreadConstraints": listOf{kube[corev1.TopologySpreadConstraint]{}},
		},
	}.
		with(switchShape(), "defaultPodDisruptionBudget networkPolicy").
		with(anyMap, "defaultNodeSelector meshNetworks").
		with(listOf{text}, "certSigners imagePullSecrets podDNSSearchNamespaces ipFamilies").
		with(boolean, `configCluster configValidation enableReaderRBAC externalIstiod logAsJson mountMtlsCerts
			nativeNftables omitSidecarInjectorConfigMap operatorManageWebhooks`).
		with(text, `caAddress caName hub imagePullPolicy ipFamilyPolicy istioNamespace jwtPolicy meshID network
			pilotCertProvider platform priorityClassName remotePilotAddress revision trustBundleName variant`)
}

func proxyShape() fields {
	return fields{
		"lifecycle":      kube[corev1.Lifecycle]{},
		"resources":      resourcesShape(),
		"seccompProfile": kube[corev1.SeccompProfile]{},
		"startupProbe":   switchShape().with(count, "failureThreshold"),
		"tracer":         oneOf{"zipkin", "lightstep", "datadog", "stackdriver", "openCensusAgent", "none"},
	}.
		with(ipRanges, "includeIPRanges excludeIPRanges").
		with(portList, "includeInboundPorts excludeInboundPorts").
		with(boolean, "enableCoreDump holdApplicationUntilProxyStarts privileged").
		with(count, "readinessFailureThreshold readinessInitialDelaySeconds readinessPeriodSeconds statusPort").
		with(text, "autoInject clusterDomain componentLogLevel excludeOutboundPorts image includeOutboundPorts logLevel outlierLogPath")
}

func pilotShape() fields {
	return deploymentShape().and(imageShape()).and(fields{
		"affinity":                        kube[corev1.Affinity]{},
		"cni":                             cniUsageShape(),
		"configMap":                       boolean,
		"istiodRemote":                    remoteShape(),
		"keepaliveMaxServerConnectionAge": duration,
		"replicaCount":                    count,
		"resources":                       resourcesShape(),
		"seccompProfile":                  kube[corev1.SeccompProfile]{},
		"taint":                           switchShape().with(text, "name namespace"),
		"topologySpreadConstraints":       listOf{kube[corev1.TopologySpreadConstraint]{}},
		"traceSampling":                   number,
		"volumeMounts":                    listOf{kube[corev1.VolumeMount]{}},
		"volumes":                         listOf{kube[corev1.Volume]{}},
	}).
		with(anyMap, "autoscaleBehavior deploymentLabels podLabels serviceAccountAnnotations").
		with(listOf{anyMap}, "envVarFrom extraContainerArgs").
		with(text, "crlConfigMapName jwksResolverExtraRootCA trustedZtunnelNamespace variant")
}

func gatewayShape() fields {
	return deploymentShape().and(fields{
		"labels":         mapOf{text},
		"ports":          listOf{fields{}.with(text, "name protocol").with(integer, "port nodePort targetPort")},
		"secretVolumes":  listOf{fields{}.with(text, "name mountPath secretName")},
		"serviceAccount": fields{"annotations": anyMap},
	}).
		with(boolean, "customService runAsRoot").
		with(text, "injectionTemplate name type").
		with(listOf{anyMap}, "additionalContainers configVolumes").
		with(listOf{kube[metav1.LabelSelector]{}}, "podAntiAffinityLabelSelector podAntiAffinityTermLabelSelector")
}

func cniShape() fields {
	return imageShape().and(fields{
		"affinity":          kube[corev1.Affinity]{},
		"ambient":           fields{"configDir": text}.with(boolean, "enabled dnsCapture ipv6 reconcileIptablesOnStartup"),
		"excludeNamespaces": listOf{text},
		"logging":           fields{"level": text},
		"repair": imageShape().
			with(boolean, "enabled deletePods labelPods repairPods").
			with(text, "brokenPodLabelKey brokenPodLabelValue createEvents initContainerName"),
		"resources":             resourcesShape(),
		"rollingMaxUnavailable": intOrText,
		"seccompProfile":        kube[corev1.SeccompProfile]{},
	}).
		with(switchShape().with(integer, "pods"), "resourceQuotas resource_quotas").
		with(anyMap, "daemonSetLabels env podAnnotations podLabels").
		with(boolean, "chained enabled istioOwnedCNIConfig privileged useAppArmorAnnotation").
		with(text, `cniBinDir cniConfDir cniConfFileName cniNetnsDir istioOwnedCNIConfigFileName logLevel
			provider pspClusterRole psp_cluster_role pullPolicy variant`)
}

// deploymentShape is what istiod and the gateways have in common.
func deploymentShape() fields {
	return fields{"ipFamilies": listOf{text}, "ipFamilyPolicy": text, "tolerations": listOf{kube[corev1.Toleration]{}}}.
		with(boolean, "autoscaleEnabled enabled").
		with(count, "autoscaleMax autoscaleMin").
		with(fields{"targetAverageUtilization": integer}, "cpu memory").
		with(anyMap, "env nodeSelector podAnnotations serviceAnnotations").
		with(intOrText, "rollingMaxSurge rollingMaxUnavailable")
}

func remoteShape() fields {
	return fields{}.
		with(boolean, "enabled enabledLocalInjectorIstiod").
		with(text, "injectionCABundle injectionPath injectionURL")
}

func imageShape() fields     { return fields{"hub": text, "image": text, "tag": anything} }
func switchShape() fields    { return fields{"enabled": boolean} }
func resourcesShape() fields { return fields{}.with(mapOf{text}, "limits requests") }
func cniUsageShape() fields  { return fields{"provider": text}.with(boolean, "chained enabled") }

// with adds the keys that names lists, all of one shape.
func (f fields) with(s shape, names string) fields {
	for name := range strings.FieldsSeq(names) {
		f[name] = s
	}
	return f
}

func (f fields) and(more fields) fields {
	maps.Copy(f, more)
	return f
}
