_internal_defaults_do_not_set:
  gateways:
    istio-ingressgateway:
      ports: [{name: http, port: 80, targetPort: 8080}]
