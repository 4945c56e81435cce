package client

import (
	"context"
	"io"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/net/adminrpc"
	"github.com/tenon/tenon/internal/storage/backup"
)

// ErrQuorum rejects a membership change after which no majority of the voters would be reachable.
var ErrQuorum = adminrpc.ErrQuorum

// BackupInfo describes a backup, with these fields:
//
//	Cluster string    // the ID of the source cluster
//	Taken   time.Time // by the wall clock of that cluster's leader
//	Index   uint64    // the last log index that the backup includes
//	Bytes   int64     // the size of the backup
type BackupInfo = backup.Info

// An Admin manages a cluster through any of its members. It holds no connection, so it has no
// Close. Its methods wait for a leader and retry across leader changes until their context ends;
// the change may or may not have been applied then, and is safe to retry. It stays bound to the
// first cluster that it contacted. It is not safe for concurrent use.
type Admin struct{ rpcClient adminrpc.Client }

// NewAdmin returns an Admin for the cluster at config.Addrs. It fails if no address responds.
func NewAdmin(ctx context.Context, config Config) (*Admin, error) {
	resolver, _, err := discoverCluster(ctx, config)
	if err != nil {
		return nil, err
	}
	return &Admin{adminrpc.Client{Dial: resolver.dialAdmin}}, nil
}

// LeaderStatus returns the leader's status, which has each member's lag and
// whether it is reachable.
func (a *Admin) LeaderStatus(ctx context.Context) (Status, error) {
	response, err := a.rpcClient.Send(ctx, adminrpc.Request{Type: adminrpc.GetStatus})
	return response.Status, err
}

// RemoveMember permanently removes member id from the cluster, which stops that node. A leader
// transfers leadership first. It fails with [ErrQuorum] if too few other voters are reachable, and
// with engine.ErrNotFound if id is not a member.
func (a *Admin) RemoveMember(ctx context.Context, id string) error {
	return a.sendRequest(ctx, adminrpc.Request{Type: adminrpc.Remove, Name: cluster.ServerName(id)})
}

// MoveMember changes the advertised address of member id to addr. The member must already be
// reachable at addr.
func (a *Admin) MoveMember(ctx context.Context, id, addr string) error {
	return a.sendRequest(ctx, adminrpc.Request{Type: adminrpc.Move, Name: cluster.ServerName(id), Addr: addr})
}

// StepDown transfers leadership to a member that is reachable and has caught up.
func (a *Admin) StepDown(ctx context.Context) error {
	return a.sendRequest(ctx, adminrpc.Request{Type: adminrpc.StepDown})
}

// Backup writes a backup that includes every write acknowledged before the call, while the cluster
// keeps serving. If progress is not nil, it receives the number of bytes written so far. After an
// error the output is incomplete, and a restore rejects it.
func (a *Admin) Backup(ctx context.Context, destination io.Writer, progress func(bytes int64)) (BackupInfo, error) {
	return a.rpcClient.Backup(ctx, destination, progress)
}

func (a *Admin) sendRequest(ctx context.Context, request adminrpc.Request) error {
	_, err := a.rpcClient.Send(ctx, request)
	return err
}
