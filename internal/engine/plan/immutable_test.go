package plan_test

import (
	"testing"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/release"
)

func TestTheServerRefusesAnUpdate(t *testing.T) {
	changedJob, changedWeb := job("setup", "hostname: new"), deployment("web", "strategy: {type: Recreate}", "")
	run(t, []scenario{{
		name:     "another form of the same setting is cleared",
		given:    []event{installed(app(web)), edited("kubectl-edit", "Deployment/web", "spec strategy rollingUpdate maxSurge", int64(2))},
		install:  app(changedWeb),
		inTheWay: "spec.strategy.rollingUpdate",
		changes:  []string{"update Deployment/web"},
		then:     map[string]string{"Deployment/web spec strategy type": "Recreate", "Deployment/web spec strategy rollingUpdate": absent},
	}, {
		name:     "clearing any other value of someone's blocks",
		given:    []event{installed(app(web)), edited("kubectl-edit", "Deployment/web", "spec minReadySeconds", int64(5))},
		install:  app(changedWeb),
		inTheWay: "spec.minReadySeconds",
		changes:  []string{"update Deployment/web"},
		findings: []string{"blocking FieldLost Deployment/web"},
	}, {
		name:     "a binding is replaced, with what others have set on it",
		given:    []event{installed(app(binding("reader"))), edited("kubectl-label", "RoleBinding/access", "metadata labels team", "blue")},
		install:  app(binding("writer")),
		verdicts: immutable("RoleBinding/access"),
		changes:  []string{"replace RoleBinding/access"},
		order:    []string{"remove RoleBinding/access < apply RoleBinding/access"},
		then:     map[string]string{"RoleBinding/access roleRef name": "writer", "RoleBinding/access metadata labels team": "blue"},
	}, {
		name:     "a finished Job is replaced",
		given:    []event{installed(app(job("setup", ""))), finished("Job/setup", "Complete")},
		install:  app(changedJob),
		verdicts: immutable("Job/setup"),
		changes:  []string{"replace Job/setup"},
	}, {
		name:     "a running Job blocks",
		given:    []event{installed(app(job("setup", "")))},
		install:  app(changedJob),
		verdicts: immutable("Job/setup"),
		changes:  []string{"replace Job/setup"},
		findings: []string{"blocking ImmutableField Job/setup"},
	}, {
		name:     "a bundle's Deployment is replaced",
		given:    []event{installed(app(web).format(release.FormatBundle))},
		install:  app(changedWeb).format(release.FormatBundle),
		verdicts: immutable("Deployment/web"),
		changes:  []string{"replace Deployment/web"},
	}, {
		name:     "someone else's Deployment that a bundle takes over blocks",
		given:    []event{written("kubectl-create", web)},
		install:  app(changedWeb).format(release.FormatBundle),
		options:  adopting,
		verdicts: immutable("Deployment/web"),
		changes:  []string{"replace Deployment/web"},
		findings: []string{"blocking ImmutableField Deployment/web"},
	}, {
		name:     "a chart's Deployment blocks",
		given:    []event{installed(app(web))},
		install:  app(changedWeb),
		verdicts: immutable("Deployment/web"),
		changes:  []string{"replace Deployment/web"},
		findings: []string{"blocking ImmutableField Deployment/web"},
	}, {
		name:     "a headless Service that should get an address blocks, although the server accepts it",
		given:    []event{installed(app(object("v1", "Service", "web", "spec: {type: ClusterIP, clusterIP: None}")))},
		install:  app(object("v1", "Service", "web", "spec: {type: ClusterIP}")),
		changes:  []string{"replace Service/web"},
		findings: []string{"blocking ImmutableField Service/web"},
	}, {
		name:      "a claim is never replaced",
		given:     []event{installed(app(claim("files", "1Gi")))},
		install:   app(claim("files", "2Gi")),
		options:   allowing(plan.ImmutableField, "backup.jsonl"),
		verdicts:  immutable("PersistentVolumeClaim/files"),
		changes:   []string{"update PersistentVolumeClaim/files"},
		findings:  []string{"blocking Rejected PersistentVolumeClaim/files", "note BackupUnneeded shop/app"},
		unordered: []string{"remove PersistentVolumeClaim/files"},
	}})
}

func TestStatefulSetsAndTheirClaims(t *testing.T) {
	const db, retention = "StatefulSet/db", "persistentVolumeClaimRetentionPolicy"
	running := func(spec string) []event {
		return []event{
			installed(app(database("data", size("2Gi"), spec))),
			written("kube-controller-manager", claim("data-db-0", "2Gi"), claim("data-db-1", "2Gi")),
		}
	}
	scaler := object("autoscaling/v2", "HorizontalPodAutoscaler", "db", "spec: {maxReplicas: 1, scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: db}}")
	run(t, []scenario{{
		name:     "it is made again around its pods",
		given:    running(""),
		install:  app(database("data", size("2Gi"), "podManagementPolicy: Parallel")),
		verdicts: immutable(db),
		changes:  []string{"replace " + db},
		order:    []string{"orphan " + db + " < apply " + db},
	}, {
		name:     "its retention policy is switched off before it is deleted",
		given:    running(retention + ": {whenDeleted: Delete}"),
		install:  app(database("data", size("2Gi"), retention+": {whenDeleted: Delete}, podManagementPolicy: Parallel")),
		verdicts: immutable(db),
		changes:  []string{"replace " + db},
		order:    []string{"RetainClaims " + db + " < Await " + db + " < orphan " + db},
	}, {
		name:     "its claims grow first",
		given:    running(""),
		install:  app(database("data", size("3Gi"), "")),
		verdicts: immutable(db),
		changes:  []string{"update PersistentVolumeClaim/data-db-0", "update PersistentVolumeClaim/data-db-1", "replace " + db},
		order:    []string{"Grow PersistentVolumeClaim/data-db-0 < orphan " + db, "Grow PersistentVolumeClaim/data-db-1 < orphan " + db},
	}, {
		name:     "its claims do not shrink",
		given:    running(""),
		install:  app(database("data", size("1Gi"), "")),
		verdicts: immutable(db),
		changes:  []string{"replace " + db},
	}, {
		name:       "a claim that cannot grow blocks",
		given:      running(""),
		install:    app(database("data", size("3Gi"), "")),
		verdicts:   immutable(db),
		cannotGrow: true,
		changes:    []string{"replace " + db},
		findings:   []string{"blocking ClaimTemplateChanged " + db},
	}, {
		name:      "a renamed template blocks",
		given:     running(""),
		install:   app(database("store", size("2Gi"), "")),
		verdicts:  immutable(db),
		changes:   []string{"replace " + db},
		findings:  []string{"blocking ClaimTemplateChanged " + db},
		unordered: []string{"orphan " + db},
	}, {
		name:     "a removed template blocks",
		given:    running(""),
		install:  app(object("apps/v1", "StatefulSet", "db", "spec: {selector: {matchLabels: {app: db}}, "+pods("db", "")+"}")),
		verdicts: immutable(db),
		changes:  []string{"replace " + db},
		findings: []string{"blocking ClaimTemplateChanged " + db},
	}, {
		name:     "another class blocks",
		given:    running(""),
		install:  app(database("data", size("2Gi")+", storageClassName: fast", "")),
		verdicts: immutable(db),
		changes:  []string{"replace " + db},
		findings: []string{"blocking ClaimTemplateChanged " + db},
	}, {
		name:     "a rollout that a partition has paused blocks",
		given:    append(running(""), observed(db, "status updateRevision", "next")),
		install:  app(database("data", size("2Gi"), "podManagementPolicy: Parallel, updateStrategy: {rollingUpdate: {partition: 1}}")),
		verdicts: immutable(db),
		changes:  []string{"replace " + db},
		findings: []string{"blocking ImmutableField " + db},
	}, {
		name:    "scaling down keeps its claims",
		given:   running("replicas: 2"),
		install: app(database("data", size("2Gi"), "replicas: 1")),
		changes: []string{"update " + db},
	}, {
		name:     "scaling down blocks if the policy deletes claims",
		given:    running("replicas: 2, " + retention + ": {whenScaled: Delete}"),
		install:  app(database("data", size("2Gi"), "replicas: 1, "+retention+": {whenScaled: Delete}")),
		changes:  []string{"update " + db},
		findings: []string{"blocking VolumesLost " + db},
	}, {
		name:     "an autoscaler's lower maximum counts as scaling down",
		given:    running("replicas: 2, " + retention + ": {whenScaled: Delete}"),
		install:  app(database("data", size("2Gi"), "replicas: 2, "+retention+": {whenScaled: Delete}"), scaler),
		changes:  []string{"create HorizontalPodAutoscaler/db"},
		findings: []string{"blocking VolumesLost " + db},
	}})
}
