package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/internal/cli/localcluster"
)

// RunLocalCluster runs three local nodes until ctx is cancelled, then removes their data. It keeps
// running when a node exits, so that a user can kill one and observe the failover.
func RunLocalCluster(ctx context.Context, out io.Writer, log *slog.Logger, config localcluster.Config) (err error) {
	config.OnExit = func(err error) {
		if ctx.Err() == nil {
			log.Warn(err.Error())
		}
	}
	cluster, err := localcluster.Start(ctx, config)
	if err != nil {
		return localcluster.PreferContextError(ctx, err)
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()

	leader, err := cluster.WaitForLeader(ctx)
	if err != nil {
		return err
	}
	if err := printClusterInfo(out, cluster, leader, config.Password != ""); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

func printClusterInfo(out io.Writer, cluster *localcluster.Cluster, leader *localcluster.Node, hasPassword bool) error {
	var addrs []string
	w := newTabWriter(out)
	fmt.Fprint(w, "Three nodes are running.\n\n  MEMBER\tADDRESS\tROLE\tPID\tLOG\n")
	for _, n := range cluster.Nodes {
		role := client.Follower
		if n == leader {
			role = client.Leader
		}
		fmt.Fprintf(w, "  %s\t%s\t%s\t%d\t%s\n", n.ID, n.Addr, role, n.PID(), n.LogPath())
		addrs = append(addrs, strconv.Quote(n.Addr))
	}
	if leader.HTTPAddr != "" {
		fmt.Fprint(w, "\nOpen a node's dashboard:\n\n")
		for _, n := range cluster.Nodes {
			fmt.Fprintf(w, "  http://%s/\n", n.HTTPAddr)
		}
	}
	if leader.RedisAddr != "" {
		fmt.Fprint(w, "\nConnect a Redis client to any node:\n\n")
		command := "redis-cli"
		if hasPassword {
			command += " --askpass"
		}
		for _, n := range cluster.Nodes {
			fmt.Fprintf(w, "  %s -u redis://%s\n", command, n.RedisAddr)
		}
	}
	fmt.Fprintf(w, `
Connect from Go:

  e, err := client.Dial(ctx, client.Config{
      Addrs: []string{%s},
  })

Show the leader, for example after you kill a node:

  tenon status --addr %s

Ctrl-C stops the nodes and deletes their data.
`, strings.Join(addrs, ", "), cluster.Nodes[0].Addr)
	return w.Flush()
}
