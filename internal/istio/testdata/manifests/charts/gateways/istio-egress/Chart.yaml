apiVersion: v2
name: istio-egress
version: 1.30.3
