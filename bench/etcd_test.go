package bench

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/tenon/tenon/internal/testutil/testports"
)

// An etcdSpec configures an etcd member that runs in a child process.
type etcdSpec struct {
	Name, ClientAddr, PeerAddr, Cluster string
}

func (s etcdSpec) serve(dir string) error {
	config := embed.NewConfig()
	config.Name, config.Dir, config.InitialCluster = s.Name, dir, s.Cluster
	config.LogLevel = "error"
	config.ListenClientUrls = []url.URL{{Scheme: "http", Host: s.ClientAddr}}
	config.ListenPeerUrls = []url.URL{{Scheme: "http", Host: s.PeerAddr}}
	config.AdvertiseClientUrls, config.AdvertisePeerUrls = config.ListenClientUrls, config.ListenPeerUrls
	if _, err := embed.StartEtcd(config); err != nil {
		return err
	}
	return waitForParentExit()
}

// etcdMembers maps the client addresses of three etcd members to their processes. It is not safe
// for concurrent use.
type etcdMembers map[string]childProcess

func spawnEtcd(b *testing.B) etcdMembers {
	addrs := testports.Reserve(b, 6)
	clientAddrs, peerAddrs := addrs[:3], addrs[3:]
	var cluster []string
	for i, addr := range peerAddrs {
		cluster = append(cluster, fmt.Sprintf("n%d=http://%s", i, addr))
	}
	members := etcdMembers{}
	for i, addr := range clientAddrs {
		spec := etcdSpec{fmt.Sprint("n", i), addr, peerAddrs[i], strings.Join(cluster, ",")}
		members[addr] = spawnChild(b, childSpec{Dir: b.TempDir(), Etcd: &spec})
	}
	return members
}

// waitForLeader waits until every member reports a leader, and returns the leader's client address.
func (m etcdMembers) waitForLeader(b *testing.B) (leader string) {
	waitUntil(b, "etcd's leader", func() error {
		leader = ""
		for addr := range m {
			status, err := getEtcdStatus(b, addr)
			if err := checkResult(err == nil && status.Leader != 0, err, "a member reports no leader"); err != nil {
				return err
			}
			if status.Leader == status.Header.MemberId {
				leader = addr
			}
		}
		return checkResult(leader != "", nil, "no member is the leader")
	})
	return leader
}

func getEtcdStatus(b *testing.B, addr string) (*etcd.StatusResponse, error) {
	c, err := etcd.New(etcd.Config{Endpoints: []string{addr}, Logger: zap.NewNop()})
	require.NoError(b, err)
	defer c.Close()
	ctx, cancel := context.WithTimeout(b.Context(), 200*time.Millisecond)
	defer cancel()
	return c.Status(ctx, addr)
}

func dialEtcd(b *testing.B, addrs ...string) *etcd.Client {
	c, err := etcd.New(etcd.Config{Endpoints: addrs, Logger: zap.NewNop()})
	require.NoError(b, err)
	b.Cleanup(func() { c.Close() })
	return c
}

// startEtcd starts three members, and returns a client connected only to the leader, so that no
// request is forwarded.
func startEtcd(b *testing.B) *etcd.Client { return dialEtcd(b, spawnEtcd(b).waitForLeader(b)) }
