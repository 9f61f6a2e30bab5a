apiVersion: v2
name: istio-default
version: 1.30.3
