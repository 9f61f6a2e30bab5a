_internal_defaults_do_not_set:
  autoscaleEnabled: true
  replicaCount: 1
  cni: {enabled: false}
  futureKey: ""
  revision: ""
  revisionTags: []
  meshConfig: {}
  global:
    networkPolicy: {enabled: false}
