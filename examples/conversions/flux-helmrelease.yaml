# yaml-language-server: $schema=../../docs/conversion.schema.json
#
# Flux's HelmRelease, from its beta versions to v2.
apiVersion: davit.dev/v1alpha1
kind: Conversion
metadata: {name: flux-helmrelease}
spec:
  kinds:
    - group: helm.toolkit.fluxcd.io
      kind: HelmRelease
      from: [v2beta1, v2beta2]
      to: v2
      rules:
        # The one file was merged before those of the list.
        - set: .spec.chart.spec.valuesFiles
          when: self != null && object.spec.chart.spec.?valuesFile.orValue('') != ''
          expression: "[object.spec.chart.spec.valuesFile] + self"
        - move: .spec.chart.spec.valuesFile
          to: .spec.chart.spec.valuesFiles[0]
          when: self != '' && !has(object.spec.chart.spec.valuesFiles)
        - drop: .spec.chart.spec.valuesFile

        # Kustomize applies patchesStrategicMerge, then patches, then patchesJson6902. Each patch becomes a text,
        # in YAML so that a ${variable} that Flux substitutes can still be a number.
        - set: .spec.postRenderers[*].kustomize.patches
          when: item.?kustomize.?patchesStrategicMerge.hasValue()
          expression: "item.kustomize.patchesStrategicMerge.map(p, {'patch': toYAML(p)}) + item.kustomize.?patches.orValue([])"
        - set: .spec.postRenderers[*].kustomize.patches
          when: item.?kustomize.?patchesJson6902.hasValue()
          expression: "item.kustomize.?patches.orValue([]) + item.kustomize.patchesJson6902.map(p, {'target': p.target, 'patch': dyn(toYAML(p.patch))})"
        - drop: .spec.postRenderers[*].kustomize.patchesStrategicMerge
        - drop: .spec.postRenderers[*].kustomize.patchesJson6902

        # The status has the same in its history.
        - drop: .status.lastAppliedRevision
