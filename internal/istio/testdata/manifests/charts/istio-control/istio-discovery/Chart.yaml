apiVersion: v2
name: istiod
version: 1.30.3
