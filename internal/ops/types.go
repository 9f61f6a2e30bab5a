package ops

import (
	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/status"
	"github.com/davit-k8s/davit/internal/crd/usage"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/fields"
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
	// Difference is one field that a change alters.
	Difference = fields.Difference
	// Operation is what made a revision, and RevisionStatus how that stands.
	Operation      = record.Operation
	RevisionStatus = record.Status
	// ObjectStatus is how one object of an install stands.
	ObjectStatus = plan.ObjectStanding
	// TestFilter chooses tests. TestResult is what became of one, and TestStatus how it ended.
	TestFilter = plan.TestFilter
	TestResult = engine.TestResult
	TestStatus = engine.TestStatus
	// Assignment sets values from a text, such as PATH=VALUE.
	Assignment = values.Arg
	// Backup says what was saved.
	Backup = backup.Summary
	// CRDStatus is how a CRD stands, and CRDClient a user of one of its versions.
	CRDStatus = status.Status
	CRDClient = usage.Client
	// Channel is one channel of a package's upgrade graph.
	Channel = graph.Channel
)

// The values of those types that a front end tells apart.
const (
	ActionCreate  = plan.Create
	ActionUpdate  = plan.Update
	ActionReplace = plan.Replace
	ActionAdopt   = plan.Adopt
	ActionShare   = plan.Share
	ActionDelete  = plan.Delete
	ActionRunHook = plan.RunHook
	ActionStop    = plan.Stop
	ActionBackUp  = plan.BackUp

	OperationInstall   = record.Install
	OperationRollback  = record.Rollback
	OperationUninstall = record.Uninstall
	OperationTest      = record.Test

	RevisionDeployed   = record.Deployed
	RevisionFailed     = record.Failed
	RevisionSuperseded = record.Superseded

	TestPassed  = engine.TestPassed
	TestFailed  = engine.TestFailed
	TestSkipped = engine.TestSkipped

	WebhookFailing    = status.Failing
	FromManagedFields = usage.ManagedFields
)
