apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  hub: registry.example.com/mesh
  tag: stable
  components:
    base: {enabled: true}
    pilot: {enabled: true}
    ingressGateways: [{name: istio-ingressgateway, enabled: true}]
    egressGateways: [{name: istio-egressgateway, enabled: false}]
  values:
    global: {istioNamespace: istio-system}
    ztunnel: {}
