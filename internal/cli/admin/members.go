package admin

import (
	"context"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/internal/cli/console"
)

// RemoveMember permanently removes member id from the cluster.
func (r *Remote) RemoveMember(ctx context.Context, id string) error {
	return r.withAdminClient(ctx, func(ctx context.Context, cluster *client.Admin) error {
		if err := cluster.RemoveMember(ctx, id); err != nil {
			return err
		}
		return r.Print(console.Object{"removed": id}, "removed "+id)
	})
}

// MoveMember changes the advertised address of member id to addr.
func (r *Remote) MoveMember(ctx context.Context, id, addr string) error {
	return r.withAdminClient(ctx, func(ctx context.Context, cluster *client.Admin) error {
		if err := cluster.MoveMember(ctx, id, addr); err != nil {
			return err
		}
		return r.Print(console.Object{"moved": id, "addr": addr}, "moved "+id+" to "+addr)
	})
}

// StepDown transfers leadership to another member, and prints the new leader.
func (r *Remote) StepDown(ctx context.Context) error {
	return r.withAdminClient(ctx, func(ctx context.Context, cluster *client.Admin) error {
		if err := cluster.StepDown(ctx); err != nil {
			return err
		}
		status, err := cluster.LeaderStatus(ctx)
		if err != nil {
			return err
		}
		return r.Print(console.Object{"leader": status.Leader}, status.Leader+" is the leader")
	})
}
