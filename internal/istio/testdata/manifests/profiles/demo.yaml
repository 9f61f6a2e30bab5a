apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  components:
    egressGateways: [{name: istio-egressgateway}]
  values:
    pilot:
      autoscaleEnabled: false
      replicaCount: 1
