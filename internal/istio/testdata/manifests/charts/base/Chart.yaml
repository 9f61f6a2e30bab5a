apiVersion: v2
name: base
version: 1.30.3
