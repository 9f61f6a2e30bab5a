apiVersion: v2
name: istio-ingress
version: 1.30.3
