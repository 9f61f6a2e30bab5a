apiVersion: v2
name: ztunnel
version: 1.30.3
