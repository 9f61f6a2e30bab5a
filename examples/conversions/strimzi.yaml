# yaml-language-server: $schema=../../docs/conversion.schema.json
#
# Strimzi, from the versions of 0.51.0 and before to v1, which is all that 1.0.0 serves.
# What is dropped here is deprecated and ignored by 0.51.0, unless a comment says otherwise.
apiVersion: davit.dev/v1alpha1
kind: Conversion
metadata: {name: strimzi}
spec:
  kinds:
    - group: kafka.strimzi.io
      kind: Kafka
      from: [v1beta2]
      to: v1
      rules:
        - refuse: .spec.kafka.listeners[*].authentication.type
          when: self == 'oauth'
          message: v1 has no oauth listener. Configure the same with the type custom.
        - refuse: .spec.kafka.listeners[*].authentication.secrets
          message: v1 mounts no Secrets for a listener. Add them as volumes of the pod template.
        - refuse: .spec.kafka.authorization.type
          when: self in ['keycloak', 'opa']
          message: v1 has no keycloak or opa authorization. Configure the same with the type custom.
        - refuse: .spec.kafka.resources
          message: v1 has resources only in each KafkaNodePool. Move them there.
        - drop: .spec.kafka.replicas
        - drop: .spec.kafka.storage
        - drop: .spec.kafka.template.statefulset
        - drop: .spec.zookeeper
        - drop: .spec.jmxTrans
        - drop: .spec.kafkaExporter.template.service
        # The setting in milliseconds wins where there are both.
        - move: .spec.entityOperator.topicOperator.reconciliationIntervalSeconds
          to: .spec.entityOperator.topicOperator.reconciliationIntervalMs
          when: "!has(object.spec.entityOperator.topicOperator.reconciliationIntervalMs)"
          expression: self * 1000
        - move: .spec.entityOperator.userOperator.reconciliationIntervalSeconds
          to: .spec.entityOperator.userOperator.reconciliationIntervalMs
          when: "!has(object.spec.entityOperator.userOperator.reconciliationIntervalMs)"
          expression: self * 1000
        - drop: .spec.entityOperator.topicOperator.reconciliationIntervalSeconds
        - drop: .spec.entityOperator.topicOperator.zookeeperSessionTimeoutSeconds
        - drop: .spec.entityOperator.topicOperator.topicMetadataMaxAttempts
        - drop: .spec.entityOperator.userOperator.reconciliationIntervalSeconds
        - drop: .spec.entityOperator.userOperator.zookeeperSessionTimeoutSeconds
        - drop: .spec.entityOperator.tlsSidecar
        - drop: .spec.entityOperator.template.tlsSidecarContainer
        - drop: .spec.cruiseControl.tlsSidecar
        - drop: .spec.cruiseControl.template.tlsSidecarContainer
        - drop: .spec.cruiseControl.brokerCapacity.disk
        - drop: .spec.cruiseControl.brokerCapacity.cpuUtilization
        - drop: .status.listeners[*].type
        - drop: .status.registeredNodeIds
        - drop: .status.kafkaMetadataState

    - group: kafka.strimzi.io
      kind: KafkaNodePool
      from: [v1beta2]
      to: v1
      rules:
        - drop: .spec.storage.overrides
        - drop: .spec.storage.volumes[*].overrides

    - group: kafka.strimzi.io
      kind: KafkaConnect
      from: [v1beta2]
      to: v1
      rules:
        - &no-oauth
          refuse: .spec.authentication.type
          when: self == 'oauth'
          message: v1 has no oauth client. Configure the same with the type custom.
        - &no-external-configuration
          refuse: .spec.externalConfiguration
          message: v1 has no externalConfiguration. Give its variables and volumes to the pod and container templates.
        - &no-jaeger {drop: .spec.tracing, when: "self.?type.orValue('') == 'jaeger'"}
        - &no-deployment {drop: .spec.template.deployment}
        - &three-replicas {default: .spec.replicas, value: 3}
        - {move: .spec.build.output.additionalKanikoOptions, to: .spec.build.output.additionalBuildOptions}
        # The defaults are those that the operator used, so the cluster keeps its state.
        - {move: '.spec.config["group.id"]', to: .spec.groupId}
        - {move: '.spec.config["config.storage.topic"]', to: .spec.configStorageTopic}
        - {move: '.spec.config["status.storage.topic"]', to: .spec.statusStorageTopic}
        - {move: '.spec.config["offset.storage.topic"]', to: .spec.offsetStorageTopic}
        - {drop: .spec.config, when: self == null || size(self) == 0}
        - {default: .spec.groupId, value: connect-cluster}
        - {default: .spec.configStorageTopic, value: connect-cluster-configs}
        - {default: .spec.statusStorageTopic, value: connect-cluster-status}
        - {default: .spec.offsetStorageTopic, value: connect-cluster-offsets}

    - group: kafka.strimzi.io
      kind: KafkaConnector
      from: [v1beta2]
      to: v1
      rules:
        # The state wins where there are both.
        - {move: .spec.pause, to: .spec.state, when: self != null && self && !has(object.spec.state), expression: "'paused'"}
        - drop: .spec.pause

    - group: kafka.strimzi.io
      kind: KafkaMirrorMaker2
      from: [v1beta2]
      to: v1
      rules:
        - <<: *no-oauth
          refuse: .spec.clusters[*].authentication.type
        - *no-external-configuration
        - *no-jaeger
        - *no-deployment
        - *three-replicas
        # The list of clusters becomes one target, and a source in each mirror.
        - refuse: .spec.connectCluster
          when: "!has(object.spec.target) && !object.spec.?clusters.orValue([]).exists(c, c.alias == self)"
          message: The connectCluster is not among the clusters.
        - refuse: .spec.mirrors[*].sourceCluster
          when: "!has(item.source) && !object.spec.?clusters.orValue([]).exists(c, c.alias == self)"
          message: A mirror's sourceCluster is not among the clusters.
        - refuse: .spec.mirrors[*].targetCluster
          when: "self != (has(object.spec.target) ? object.spec.target.alias : object.spec.?connectCluster.orValue(''))"
          message: v1 has one target, which is the connectCluster. Give each other target a KafkaMirrorMaker2 of its own.
        - move: .spec.connectCluster
          to: .spec.target
          when: "!has(object.spec.target)"
          expression: object.spec.clusters.filter(c, c.alias == self)[0]
        - move: .spec.mirrors[*].sourceCluster
          to: .spec.mirrors[*].source
          when: "!has(item.source)"
          expression: object.spec.clusters.filter(c, c.alias == self)[0]
        - drop: .spec.connectCluster
        - drop: .spec.clusters
        - drop: .spec.mirrors[*].sourceCluster
        - drop: .spec.mirrors[*].targetCluster
        - {move: '.spec.target.config["group.id"]', to: .spec.target.groupId}
        - {move: '.spec.target.config["config.storage.topic"]', to: .spec.target.configStorageTopic}
        - {move: '.spec.target.config["status.storage.topic"]', to: .spec.target.statusStorageTopic}
        - {move: '.spec.target.config["offset.storage.topic"]', to: .spec.target.offsetStorageTopic}
        - {drop: .spec.target.config, when: self == null || size(self) == 0}
        - {default: .spec.target.groupId, value: mirrormaker2-cluster}
        - {default: .spec.target.configStorageTopic, value: mirrormaker2-cluster-configs}
        - {default: .spec.target.statusStorageTopic, value: mirrormaker2-cluster-status}
        - {default: .spec.target.offsetStorageTopic, value: mirrormaker2-cluster-offsets}
        - move: .spec.mirrors[*].topicsBlacklistPattern
          to: .spec.mirrors[*].topicsExcludePattern
        - move: .spec.mirrors[*].groupsBlacklistPattern
          to: .spec.mirrors[*].groupsExcludePattern
        - move: .spec.mirrors[*].sourceConnector.pause
          to: .spec.mirrors[*].sourceConnector.state
          when: self != null && self && !has(item.sourceConnector.state)
          expression: "'paused'"
        - move: .spec.mirrors[*].checkpointConnector.pause
          to: .spec.mirrors[*].checkpointConnector.state
          when: self != null && self && !has(item.checkpointConnector.state)
          expression: "'paused'"
        - drop: .spec.mirrors[*].sourceConnector.pause
        - drop: .spec.mirrors[*].checkpointConnector.pause
        # This one still ran, and v1 has none. To keep heartbeats, run the connector on a KafkaConnect of its own.
        - drop: .spec.mirrors[*].heartbeatConnector

    - group: kafka.strimzi.io
      kind: KafkaBridge
      from: [v1beta2]
      to: v1
      rules:
        - *no-oauth
        - *no-jaeger
        - refuse: .spec.enableMetrics
          when: self != null && self && !has(object.spec.metricsConfig)
          message: v1 has no enableMetrics. Give the bridge a metricsConfig, which may need a ConfigMap.
        - drop: .spec.enableMetrics
        - {default: .spec.replicas, value: 1}

    - group: kafka.strimzi.io
      kind: KafkaUser
      from: [v1beta2, v1beta1, v1alpha1]
      to: v1
      rules:
        # The list wins where there are both.
        - move: .spec.authorization.acls[*].operation
          to: .spec.authorization.acls[*].operations[0]
          when: size(item.?operations.orValue([])) == 0
        - drop: .spec.authorization.acls[*].operation

    # These change in nothing but their version.
    - {group: kafka.strimzi.io, kind: KafkaTopic, from: [v1beta2, v1beta1, v1alpha1], to: v1}
    - {group: kafka.strimzi.io, kind: KafkaRebalance, from: [v1beta2], to: v1}
    - {group: core.strimzi.io, kind: StrimziPodSet, from: [v1beta2], to: v1}
