---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clusterextensions.olm.operatorframework.io
spec:
  group: olm.operatorframework.io
  names:
    kind: ClusterExtension
    listKind: ClusterExtensionList
    plural: clusterextensions
    singular: clusterextension
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.install.bundle.name
      name: Installed Bundle
      type: string
    - jsonPath: .status.install.bundle.version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=='Installed')].status
      name: Installed
      type: string
    - jsonPath: .status.conditions[?(@.type=='Progressing')].status
      name: Progressing
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: ClusterExtension keeps one package from a ClusterCatalog installed
          and up to date.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ExtensionSpec is what to install, and how.
            properties:
              config:
                description: Config configures the operator.
                properties:
                  configType:
                    enum:
                    - Inline
                    type: string
                  inline:
                    description: Inline takes watchNamespace, and deploymentConfig,
                      which is a Subscription's config without its selector.
                    minProperties: 1
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - configType
                type: object
                x-kubernetes-validations:
                - message: inline is required when configType is Inline, and forbidden
                    otherwise
                  rule: has(self.inline) == (has(self.configType) && self.configType
                    == 'Inline')
              install:
                description: InstallOptions changes how a bundle is installed.
                properties:
                  preflight:
                    description: Preflight is the checks before any write.
                    properties:
                      crdUpgradeSafety:
                        description: CRDUpgradeSafety is the check of a changed CRD
                          against its stored objects.
                        properties:
                          enforcement:
                            description: Enforcement None lets a CRD make stored objects
                              invalid. It never allows a loss of data.
                            enum:
                            - None
                            - Strict
                            type: string
                        required:
                        - enforcement
                        type: object
                    required:
                    - crdUpgradeSafety
                    type: object
                    x-kubernetes-validations:
                    - message: at least one of [crdUpgradeSafety] are required when
                        preflight is specified
                      rule: has(self.crdUpgradeSafety)
                type: object
                x-kubernetes-validations:
                - message: at least one of [preflight] are required when install is
                    specified
                  rule: has(self.preflight)
              namespace:
                description: Namespace is where the operator runs. It must exist,
                  and cannot be changed.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: namespace is immutable
                  rule: self == oldSelf
                - message: namespace must be a valid DNS1123 label
                  rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
              progressDeadlineMinutes:
                description: ProgressDeadlineMinutes is how long a rollout may take
                  before Progressing turns False.
                format: int32
                maximum: 720
                minimum: 10
                type: integer
              serviceAccount:
                description: ServiceAccount, in that namespace, writes the install's
                  objects. Without one, the controller does.
                minProperties: 1
                properties:
                  name:
                    maxLength: 253
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: name is immutable once set but may be cleared
                      rule: self == oldSelf
                    - message: 'name must be a valid DNS1123 subdomain: lower-case
                        letters, digits, and inner dashes or dots'
                      rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                type: object
              source:
                description: ExtensionSource is where the bundles come from.
                properties:
                  catalog:
                    description: CatalogFilter picks the bundles that would do. The
                      highest version among them is installed.
                    properties:
                      channels:
                        description: Channels is those that a bundle may be in. Empty
                          means any.
                        items:
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: channels entries must be valid DNS1123 subdomains
                            rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        maxItems: 256
                        type: array
                      packageName:
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: packageName is immutable
                          rule: self == oldSelf
                        - message: 'packageName must be a valid DNS1123 subdomain:
                            lower-case letters, digits, and inner dashes or dots'
                          rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                      selector:
                        description: Selector picks ClusterCatalogs by their labels.
                          Absent means all.
                        properties:
                          matchExpressions:
                            description: matchExpressions is a list of label selector
                              requirements. The requirements are ANDed.
                            items:
                              description: |-
                                A label selector requirement is a selector that contains values, a key, and an operator that
                                relates the key and values.
                              properties:
                                key:
                                  description: key is the label key that the selector
                                    applies to.
                                  type: string
                                operator:
                                  description: |-
                                    operator represents a key's relationship to a set of values.
                                    Valid operators are In, NotIn, Exists and DoesNotExist.
                                  type: string
                                values:
                                  description: |-
                                    values is an array of string values. If the operator is In or NotIn,
                                    the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                    the values array must be empty. This array is replaced during a strategic
                                    merge patch.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                              required:
                              - key
                              - operator
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: |-
                              matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                              map is equivalent to an element of matchExpressions, whose key field is "key", the
                              operator is "In", and the values array contains only "value". The requirements are ANDed.
                            type: object
                        type: object
                        x-kubernetes-map-type: atomic
                      upgradeConstraintPolicy:
                        default: CatalogProvided
                        description: |-
                          UpgradeConstraintPolicy is CatalogProvided to move only along the catalog's edges,
                          or SelfCertified to allow any jump or downgrade.
                        enum:
                        - CatalogProvided
                        - SelfCertified
                        type: string
                      version:
                        description: Version is an exact version, which pins the install,
                          or a range such as ">=1.2 <2".
                        maxLength: 64
                        type: string
                        x-kubernetes-validations:
                        - message: 'invalid version expression: write it like 1.2.3,
                            1.2.x or ''>=1.2 <2'''
                          rule: self.matches('^ *(=|!=|>|<|>=|=>|<=|=<|~|~>|\\^)?
                            *v?(0|[1-9][0-9]*|[xX*])([.](0|[1-9][0-9]*|[xX*])){0,2}(-[0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?([+][0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?(
                            *( |,|[|][|]) *(=|!=|>|<|>=|=>|<=|=<|~|~>|\\^)? *v?(0|[1-9][0-9]*|[xX*])([.](0|[1-9][0-9]*|[xX*])){0,2}(-[0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?([+][0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?)*
                            *$')
                    required:
                    - packageName
                    type: object
                  sourceType:
                    enum:
                    - Catalog
                    type: string
                required:
                - sourceType
                type: object
                x-kubernetes-validations:
                - message: catalog is required when sourceType is Catalog, and forbidden
                    otherwise
                  rule: has(self.catalog) == (has(self.sourceType) && self.sourceType
                    == 'Catalog')
            required:
            - namespace
            - source
            type: object
          status:
            description: ExtensionStatus is what is installed, and what is under way.
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              install:
                description: InstallStatus is what was last applied.
                properties:
                  bundle:
                    description: BundleIdentity names one version of a package.
                    properties:
                      name:
                        type: string
                      release:
                        description: Release tells rebuilds of one version apart.
                        type: string
                      version:
                        type: string
                    required:
                    - name
                    - version
                    type: object
                required:
                - bundle
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
