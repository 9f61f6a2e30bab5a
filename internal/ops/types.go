package ops

import (
	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/dependents"
	"github.com/davit-k8s/davit/internal/crd/status"
	"github.com/davit-k8s/davit/internal/crd/usage"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/source/catalog/graph"
	"github.com/davit-k8s/davit/internal/source/values"
)

// What lower layers have defined, and requests and results contain as it is.
type (
	// Action is what a plan does to an object.
	Action = plan.Action
	// Component is a component's place in an install's graph.
	Component = plan.Node
	// Operation is what made a revision.
	Operation = record.Operation
	// RevisionStatus is the state of a revision, such as deployed or failed.
	RevisionStatus = record.Status
	// ObjectStatus is how one object of an install stands.
	ObjectStatus = plan.ObjectStanding
	// TestFilter chooses tests.
	TestFilter = plan.TestFilter
	// TestResult is the outcome of one test.
	TestResult = engine.TestResult
	// TestStatus says whether a test passed, failed or was skipped.
	TestStatus = engine.TestStatus
	// Assignment sets values from a text, such as PATH=VALUE.
	Assignment = values.Arg
	// Backup says what was saved.
	Backup = backup.Summary
	// CRDStatus is the state of a CRD.
	CRDStatus = status.Status
	// CRDClient is a client that uses one of a CRD's versions.
	CRDClient = usage.Client
	// CRDDependent is something that names one of a CRD's versions.
	CRDDependent = dependents.Dependent
	// Channel is one channel of a package's upgrade graph.
	Channel = graph.Channel
)

// The values of those types that callers tell apart.
const (
	// ActionCreate creates an object.
	ActionCreate = plan.Create
	// ActionUpdate changes an object in place.
	ActionUpdate = plan.Update
	// ActionReplace deletes an object and creates it again.
	ActionReplace = plan.Replace
	// ActionAdopt takes over an object that is not yet the install's.
	ActionAdopt = plan.Adopt
	// ActionShare adds the install as an owner of another install's object.
	ActionShare = plan.Share
	// ActionDelete deletes an object.
	ActionDelete = plan.Delete
	// ActionRunHook runs a hook.
	ActionRunHook = plan.RunHook
	// ActionStop stops a workload.
	ActionStop = plan.Stop
	// ActionConvert changes objects by rules, or manifests to another version.
	ActionConvert = plan.Convert
	// ActionBackUp saves objects to a backup.
	ActionBackUp = plan.BackUp

	// OperationInstall is a first install.
	OperationInstall = record.Install
	// OperationRollback is a return to an earlier revision.
	OperationRollback = record.Rollback
	// OperationUninstall is the removal of an install.
	OperationUninstall = record.Uninstall
	// OperationTest is a run of an install's tests.
	OperationTest = record.Test

	// RevisionDeployed means that the revision was applied and is in force.
	RevisionDeployed = record.Deployed
	// RevisionFailed means that the revision's run failed.
	RevisionFailed = record.Failed
	// RevisionSuperseded means that a later revision has replaced it.
	RevisionSuperseded = record.Superseded

	// TestPassed means that the test succeeded.
	TestPassed = engine.TestPassed
	// TestFailed means that the test did not succeed.
	TestFailed = engine.TestFailed
	// TestSkipped means that the test was not run.
	TestSkipped = engine.TestSkipped

	// WebhookFailing means that a CRD's conversion webhook does not work.
	WebhookFailing = status.Failing
	// FromManagedFields means that a client was found in objects' managedFields.
	FromManagedFields = usage.ManagedFields
)
