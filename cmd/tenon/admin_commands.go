package main

import (
	"context"
	"errors"
	"time"

	"github.com/tenon/tenon/internal/cli/admin"
	"github.com/tenon/tenon/raftstore"
)

type statusCommand struct{ remoteFlags }

func (*statusCommand) Run(ctx context.Context, remote *admin.Remote) error {
	return remote.PrintStatus(ctx)
}

type memberCommands struct {
	remoteFlags
	Remove   removeCommand   `cmd:"" help:"Permanently remove a member, and stop it."`
	Move     moveCommand     `cmd:"" help:"Change a member's advertised address."`
	StepDown stepDownCommand `cmd:"" help:"Transfer leadership to another member."`
}

func (*memberCommands) Help() string {
	return "To add or replace a member, start it on an empty data directory with `tenon serve --peers` or `--join`."
}

type removeCommand struct {
	ID string `arg:"" help:"The member's ID."`
}

func (c *removeCommand) Run(ctx context.Context, remote *admin.Remote) error {
	return remote.RemoveMember(ctx, c.ID)
}

type moveCommand struct {
	ID string  `arg:"" help:"The member's ID."`
	To address `arg:"" name:"address" help:"The new address. The member must already be reachable at it."`
}

func (c *moveCommand) Run(ctx context.Context, remote *admin.Remote) error {
	return remote.MoveMember(ctx, c.ID, string(c.To))
}

type stepDownCommand struct{}

func (*stepDownCommand) Run(ctx context.Context, remote *admin.Remote) error {
	return remote.StepDown(ctx)
}

type backupCommand struct {
	File string `arg:"" help:"The file to create. It appears only once the backup is complete."`
	remoteFlags
}

func (c *backupCommand) Run(ctx context.Context, remote *admin.Remote) error {
	return remote.Backup(ctx, c.File)
}

type verifyCommand struct {
	File string `arg:"" help:"The backup, or - for standard input."`
	outputFlags
}

func (c *verifyCommand) Run(ctx context.Context) error {
	return admin.Verify(ctx, c.newPrinter(), c.File)
}

type restoreCommand struct {
	File string `arg:"" help:"The backup, or - for standard input."`
	Data string `required:"" placeholder:"DIR" help:"The data directory to create. It must be missing or empty."`
	ID   string `placeholder:"ID" help:"The restored node's ID. Default: n1."`
	outputFlags
}

func (*restoreCommand) Help() string {
	return `The data directory belongs to a new single-node cluster, which other nodes can join.
Stop the old cluster first: its locks do not exclude holders in the new one.`
}

func (c *restoreCommand) Run(ctx context.Context) error {
	return admin.Restore(ctx, c.newPrinter(), raftstore.RestoreConfig{Dir: c.Data, ID: c.ID}, c.File)
}

type recoverCommand struct {
	Data             string        `required:"" placeholder:"DIR" help:"The data directory of the stopped surviving member with the most up-to-date log."`
	DryRun           bool          `help:"Only print the term and index of the last log entry. Choose the member with the highest term, then the highest index."`
	OthersAreStopped bool          `env:"-" help:"Confirm that every other member is stopped, and will not be restarted."`
	LongestLease     time.Duration `placeholder:"TIME" help:"The longest lease or session timeout that any client uses. Default: the longest in the data directory, and at least 10s."`
	outputFlags
	logFlags
}

func (*recoverCommand) Help() string {
	return `This is the last resort: writes that were not replicated to this member are lost. The command waits
until the old cluster's leases have expired, then converts the data directory to a new single-node
cluster, which rejects the old members. Start the node with its original "tenon serve" command;
members with empty data directories then join.`
}

func (c *recoverCommand) Validate() error {
	if !c.OthersAreStopped && !c.DryRun {
		return errors.New("recovery causes split brain if other members are still running; stop them all, and add --others-are-stopped")
	}
	return nil
}

func (c *recoverCommand) Run(ctx context.Context) error {
	return admin.Recover(ctx, c.newPrinter(), raftstore.RecoverConfig{Dir: c.Data, DryRun: c.DryRun, LongestLease: c.LongestLease, Logger: c.newLogger()})
}
