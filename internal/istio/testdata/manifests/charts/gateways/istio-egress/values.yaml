_internal_defaults_do_not_set:
  gateways:
    istio-egressgateway:
      ports: [{name: http, port: 80, targetPort: 8080}]
