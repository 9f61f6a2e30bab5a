apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  components:
    cni: {enabled: true}
    ztunnel: {enabled: true}
    ingressGateways: []
