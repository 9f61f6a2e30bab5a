package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/ops"
)

// changeFlags are the flags of every command that shows a plan and then carries it out.
type changeFlags struct {
	ops.Options
	yes, exitCode, diff bool
	ruleFiles           []string
}

func (f *changeFlags) add(cmd *cobra.Command, timeout time.Duration) {
	flags := cmd.Flags()
	addYesFlag(flags, &f.yes)
	flags.BoolVar(&f.DryRun, "dry-run", false, "Print the plan and its digest, and change nothing")
	flags.BoolVar(&f.exitCode, "exit-code", false, "With --dry-run, exit with 4 when changes are pending")
	flags.StringVar(&f.ExpectDigest, "expect-plan", "", "Refuse any plan but the one with this `digest`")
	flags.DurationVar(&f.Timeout, "timeout", timeout, "How long to apply and wait; 0 means no limit")
	addAllowFlag(cmd, &f.Waivers)
}

func addRulesFlag(cmd *cobra.Command, files *[]string) {
	cmd.Flags().StringArrayVar(files, "rules", nil, "A `file` of conversion rules, for objects whose fields have moved; may be repeated")
}

func (f *changeFlags) addRules(cmd *cobra.Command) { addRulesFlag(cmd, &f.ruleFiles) }

// addForVersions is for commands that may take a version of a CRD away.
func (f *changeFlags) addForVersions(cmd *cobra.Command) {
	f.addRules(cmd)
	cmd.Flags().BoolVar(&f.Repair, "repair", false, "Move Helm's records and owner references off a CRD's version that goes; needs --backup")
}

// addForCRDs is add for commands that can save CRDs first.
func (f *changeFlags) addForCRDs(cmd *cobra.Command, timeout time.Duration) {
	f.add(cmd, timeout)
	cmd.Flags().StringVar(&f.Backup, "backup", "", "First save the CRD and its objects to this `file`")
}

// addForInstalls is add for commands that change installs.
func (f *changeFlags) addForInstalls(cmd *cobra.Command) {
	f.add(cmd, 10*time.Minute)
	flags := cmd.Flags()
	flags.BoolVar(&f.diff, "diff", false, "Show the fields that change")
	flags.StringVar(&f.Backup, "backup", "", "Export to this `file` the objects that rules change, or whose data a waived finding would lose")
	flags.BoolVar(&f.NoWait, "no-wait", false, "Do not wait for what is applied to become ready")
}

// addForSource is addForInstalls for commands that bring new objects.
func (f *changeFlags) addForSource(cmd *cobra.Command) {
	f.addForInstalls(cmd)
	cmd.Flags().BoolVar(&f.Adopt, "adopt", false, "Take over objects that exist and that davit did not install, and a Helm release with its values")
	cmd.Flags().BoolVar(&f.RollbackOnFailure, "rollback-on-failure", false, "If the run fails, restore the last revision that worked")
}

// addForRecord is addForInstalls for commands that work from an install's record, with no source.
func (f *changeFlags) addForRecord(cmd *cobra.Command) {
	f.addForInstalls(cmd)
	cmd.Flags().BoolVar(&f.NoHooks, "no-hooks", false, "Leave out a chart's hooks, such as one that keeps failing")
}

// check also reads the rules.
func (f *changeFlags) check() (err error) {
	switch {
	case f.NoWait && f.RollbackOnFailure:
		return usagef("--rollback-on-failure must wait to see a failure, so it cannot go with --no-wait")
	case f.exitCode && !f.DryRun:
		return usagef("--exit-code needs --dry-run")
	case f.Timeout < 0:
		return usagef("--timeout cannot be negative")
	}
	f.Rules, err = ops.ReadRules(f.ruleFiles...)
	return err
}
