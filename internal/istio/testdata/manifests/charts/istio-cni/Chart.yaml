apiVersion: v2
name: cni
version: 1.30.3
