# yaml-language-server: $schema=../../docs/conversion.schema.json
#
# Version 1.2.0 of the example operator has no banner, so this keeps each in an annotation.
apiVersion: davit.dev/v1alpha1
kind: Conversion
spec:
  kinds:
    - group: example.davit.dev
      kind: Shop
      from: [v1alpha1]
      to: v1alpha1
      rules:
        - {move: .spec.banner, to: '.metadata.annotations["example.davit.dev/banner"]'}
