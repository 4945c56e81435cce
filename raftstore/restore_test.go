package raftstore_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/raftstore"
)

func tryAcquireLock(t *testing.T, e *engine.Engine, name string) bool {
	t.Helper()
	_, acquired, err := e.Lock(name).TryAcquire(contextWithTimeout(t, 10*time.Second))
	require.NoError(t, err)
	return acquired
}

func makeSmallBackup(t *testing.T) []byte {
	node := openNode(t, raftstore.Config{InMemory: true})
	incrementCounter(t, node.Engine(), 7)
	var file bytes.Buffer
	_, err := node.Backup(t.Context(), &file, nil)
	require.NoError(t, err)
	return file.Bytes()
}

func TestBackupUnderLoadRestores(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		e, ctx, largeValue := c.Dial("a"), contextWithTimeout(t, time.Hour), strings.Repeat("v", 300<<10)
		workload := startLoad(t, e)
		require.NoError(t, engine.NewKeys(e, engine.String()).Set(ctx, "k", largeValue, engine.Forever))
		_, err1 := e.Filter("f").Create(ctx, 1000, 0.001)
		_, err2 := e.Filter("f").Add(ctx, "seen")
		_, err3 := engine.NewQueue(e, "q", engine.String()).Offer(ctx, "m", "payload", 5*time.Second)
		_, err4 := e.Lock("fixed").WithLease(20 * time.Second).Acquire(ctx)
		require.NoError(t, errors.Join(err1, err2, err3, err4))
		time.Sleep(time.Second)

		follower := c.Followers()[0]
		remote := newAdmin(t, c, func(config *client.Config) { config.Addrs = []string{c.Addr(follower)} })
		backupFuncs := map[string]func(context.Context, io.Writer, func(int64)) (raftstore.BackupInfo, error){
			"leader": c.Node(c.Leader()).Backup, "follower": c.Node(follower).Backup, "client": remote.Backup,
		}
		files, minExpected := map[string]*bytes.Buffer{}, workload.acknowledged.Load()
		for name, takeBackup := range backupFuncs {
			var progress []int64
			files[name] = new(bytes.Buffer)
			info, err := takeBackup(ctx, files[name], func(bytes int64) {
				if progress = append(progress, bytes); len(progress) == 2 {
					c.Node(c.Leader()).StepDown()
				}
			})
			require.NoError(t, err)
			require.EqualValues(t, files[name].Len(), info.Bytes)
			require.Greater(t, len(progress), 5)
			require.IsIncreasing(t, progress)
			require.Equal(t, info.Bytes, progress[len(progress)-1])
		}
		workload.finish()
		postBackupToken, old := acquireFencingToken(t, c.Node("n1")), c.Node("n1").Status().Cluster

		for name, file := range files {
			info, err := raftstore.Restore(ctx, raftstore.RestoreConfig{Dir: c.Dir(name)}, file)
			require.NoError(t, err)
			require.Equal(t, old, info.Cluster)
			node := openNode(t, raftstore.Config{Dir: c.Dir(name)})
			e := node.Engine()
			require.NotEqual(t, old, node.Status().Cluster)
			require.Greater(t, acquireFencingToken(t, node), postBackupToken)
			require.True(t, tryAcquireLock(t, e, "load"), "sessions have ended")
			require.False(t, tryAcquireLock(t, e, "fixed"))

			total, err1 := e.Counter("load").Get(ctx)
			value, _, err2 := engine.NewKeys(e, engine.String()).Get(ctx, "k")
			containsKey, err3 := e.Filter("f").Contains(ctx, "seen")
			_, err4 := engine.NewQueue(e, "q", engine.String()).Take(ctx, time.Second)
			require.NoError(t, errors.Join(err1, err2, err3, err4, node.Close()))
			require.GreaterOrEqual(t, total, minExpected)
			require.True(t, value == largeValue && containsKey)
		}
	})
}

func TestIsolatedLeaderServesNoBackup(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		leader := c.Leader()
		incrementCounter(t, c.Node(leader).Engine(), 1)
		c.Net.Isolate(leader)
		var file bytes.Buffer
		_, err := c.Node(leader).Backup(contextWithTimeout(t, 2*time.Second), &file, nil)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Zero(t, file.Len())
	})
}

func TestInterruptedBackupFailsVerification(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		require.NoError(t, engine.NewKeys(c.Dial("a"), engine.String()).Set(t.Context(), "k", strings.Repeat("v", 1<<20), engine.Forever))
		var file bytes.Buffer
		_, err := newAdmin(t, c).Backup(t.Context(), &file, func(int64) { c.Net.Reset("admin") })
		require.ErrorContains(t, err, "was interrupted")
		_, err = raftstore.VerifyBackup(t.Context(), &file, nil)
		require.ErrorIs(t, err, raftstore.ErrDamagedBackup)
	})
}

func TestRestoredNodeGrows(t *testing.T) {
	runOnEmptyCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		_, err := raftstore.Restore(t.Context(), raftstore.RestoreConfig{Dir: c.Dir("a"), ID: "a"}, bytes.NewReader(makeSmallBackup(t)))
		require.NoError(t, err)
		c.StartFirst("a", "b")
		c.Join("b")
		c.Join("c")
		c.Kill("a")
		require.EqualValues(t, 7, readCounter(t, c.Node("c").Engine()))
	})
}

func TestRestoreRejectsCorruptBackupAndNonEmptyDirectory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file, dir := makeSmallBackup(t), filepath.Join(t.TempDir(), "data")
		restore := func(dir string, file []byte) error {
			_, err := raftstore.Restore(t.Context(), raftstore.RestoreConfig{Dir: dir}, bytes.NewReader(file))
			return err
		}
		require.ErrorIs(t, restore(dir, file[:len(file)-1]), raftstore.ErrDamagedBackup)
		require.NoDirExists(t, dir)

		require.NoError(t, restore(dir, file))
		require.ErrorIs(t, restore(dir, file), raftstore.ErrNotEmpty)
		require.ErrorIs(t, restore(filepath.Dir(dir), file), raftstore.ErrNotEmpty)
		require.NoFileExists(t, filepath.Join(filepath.Dir(dir), "lock"))
		require.EqualValues(t, 7, readCounter(t, openNode(t, raftstore.Config{Dir: dir}).Engine()))
	})
}

func TestInterruptedRestoreCanBeRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file, config := makeSmallBackup(t), raftstore.RestoreConfig{Dir: t.TempDir()}
		require.NoError(t, raftstore.MarkRestoring(config.Dir))
		require.NoError(t, os.MkdirAll(filepath.Join(config.Dir, "snapshots", "9-9-9"), 0o700))
		_, err := raftstore.Open(t.Context(), raftstore.Config{Dir: config.Dir})
		require.ErrorContains(t, err, "a restore into it was interrupted")

		_, err = raftstore.Restore(t.Context(), config, bytes.NewReader(file))
		require.NoError(t, err)
		require.EqualValues(t, 7, readCounter(t, openNode(t, raftstore.Config{Dir: config.Dir}).Engine()))
	})
}

func TestRecoveryFromALostMajority(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		survivor, ctx := c.Followers()[0], contextWithTimeout(t, time.Hour)
		e := c.Dial("a", func(config *client.Config) { config.SessionTimeout = 15 * time.Second })
		incrementCounter(t, e, 40)
		fixedLease, err := e.Lock("fixed").WithLease(30 * time.Second).Acquire(ctx)
		require.NoError(t, err)
		time.Sleep(time.Second)
		old := c.Node(survivor).Status().Cluster
		_, err = raftstore.Recover(ctx, raftstore.RecoverConfig{Dir: c.Dir(survivor)})
		require.ErrorIs(t, err, raftstore.ErrInUse)

		// The survivor receives neither the extension nor the grant.
		c.Kill(survivor)
		time.Sleep(20 * time.Second)
		require.NoError(t, fixedLease.Extend(ctx, 30*time.Second))
		unreplicated, err := e.Lock("l").Acquire(ctx)
		require.NoError(t, err)
		lostIDs := c.RunningIDs()
		c.Net.Isolate("a")
		for _, id := range lostIDs {
			c.Kill(id)
		}

		_, err = raftstore.Recover(contextWithTimeout(t, time.Second), raftstore.RecoverConfig{Dir: c.Dir(survivor)})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		recovery, err := raftstore.Recover(ctx, raftstore.RecoverConfig{Dir: c.Dir(survivor)})
		require.NoError(t, err)
		require.Equal(t, 15*time.Second, recovery.Waited)
		require.Error(t, unreplicated.Context().Err())
		require.NotEqual(t, old, recovery.Cluster)

		node := c.Restart(survivor)
		require.Greater(t, acquireFencingToken(t, node), unreplicated.Token())
		require.NoError(t, fixedLease.Context().Err())
		_, err = node.Engine().Lock("fixed").Acquire(ctx)
		require.NoError(t, err)
		require.Error(t, fixedLease.Context().Err(), "two holders at once")

		stale := c.Restart(lostIDs[0])
		time.Sleep(2 * time.Second)
		require.Empty(t, stale.Status().Leader)
		require.NoError(t, errors.Join(c.Stop(lostIDs[0]), os.RemoveAll(c.Dir(lostIDs[0]))))
		c.Join(lostIDs[0])
		c.Net.Heal()
		require.EqualValues(t, 41, incrementCounter(t, e, 1), "the old client must continue to work")
	}, raftstore.WithSnapshotThreshold(128<<10))
}

func TestDryRunRanksSurvivorsAndWarnsOfRemovedMember(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		removed, survivor, e := c.Followers()[0], c.Followers()[1], c.Dial("a")
		incrementCounter(t, e, 1)
		time.Sleep(time.Second) // for the write to reach both followers
		require.NoError(t, newAdmin(t, c).RemoveMember(t.Context(), removed))
		incrementCounter(t, e, 5)
		time.Sleep(5 * time.Second)
		status := c.Node(survivor).Status()
		dryRun := func(id string) (raftstore.Recovery, string) {
			_ = c.Stop(id) // the removed one has failed
			var logs syncBuffer
			dryRunResult, err := raftstore.Recover(t.Context(), raftstore.RecoverConfig{Dir: c.Dir(id), DryRun: true, Logger: slog.New(slog.NewTextHandler(&logs, nil))})
			require.NoError(t, err)
			return dryRunResult, logs.String()
		}

		removedRecovery, logs := dryRun(removed)
		require.Contains(t, logs, "this member was removed")
		survivorRecovery, logs := dryRun(survivor)
		require.Empty(t, logs)
		require.Equal(t, status.Term, survivorRecovery.Term)
		require.Greater(t, survivorRecovery.Index, removedRecovery.Index)

		require.Equal(t, status.Cluster, c.Restart(survivor).Status().Cluster)
		require.EqualValues(t, 6, readCounter(t, e))
	})
}

func TestInterruptedRecoveryCanBeRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := raftstore.RecoverConfig{Dir: t.TempDir(), LongestLease: time.Second}
		_, err := raftstore.Recover(t.Context(), config)
		require.ErrorContains(t, err, "does not belong to a member")
		node := openNode(t, raftstore.Config{Dir: config.Dir})
		incrementCounter(t, node.Engine(), 3)
		require.NoError(t, node.Close())

		blockingDir := filepath.Join(config.Dir, "vote.tmp")
		require.NoError(t, os.Mkdir(blockingDir, 0o700))
		_, err = raftstore.Recover(t.Context(), config)
		require.ErrorContains(t, err, "cannot save the vote")
		require.NoError(t, os.Remove(blockingDir))
		_, err = raftstore.Open(t.Context(), raftstore.Config{Dir: config.Dir})
		require.ErrorContains(t, err, "recovery was interrupted")

		for range 2 { // from the log, and then from its own snapshot
			_, err = raftstore.Recover(t.Context(), config)
			require.NoError(t, err)
		}
		require.EqualValues(t, 3, readCounter(t, openNode(t, raftstore.Config{Dir: config.Dir}).Engine()))
	})
}
