//go:build linux && faults

package faults

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/faults/failpoint"
	"github.com/tenon/tenon/internal/faults/network"
)

// The faults in this file can stall a cluster whose members are all up. In addition to the history
// checks, each asserts liveness.

// interruptTransfer sends concurrent step-down requests while the leader's appends
// are slow, and then isolates the leader briefly, so that it may be elected again.
func (c *testCluster) interruptTransfer() {
	leader := c.waitForLeader()
	ctx, cancel := context.WithCancel(c.t.Context())
	var requests sync.WaitGroup
	defer requests.Wait()
	defer cancel()

	c.setFailpoints(failpoint.Settings{LoopStall: c.randomDuration(0, 600*time.Millisecond)}, leader)
	c.logEvent("send concurrent step-down requests")
	for range 2 + c.IntN(3) {
		delay := c.randomDuration(0, 100*time.Millisecond)
		requests.Go(func() {
			time.Sleep(delay)
			if admin, err := client.NewAdmin(ctx, c.getOperatorConfig()); err == nil {
				_ = admin.StepDown(ctx) // the fault may make it fail
			}
		})
	}
	time.Sleep(c.randomDuration(0, 500*time.Millisecond))
	heal := c.isolateProcess(leader, c.members...)
	c.setFailpoints(failpoint.Settings{}, leader)
	if c.IntN(2) == 0 { // no other member can be elected meanwhile
		followers := excludeNames(c.members, leader)
		defer c.isolateProcess(followers[0], followers[1])()
	}
	time.Sleep(c.randomDuration(100*time.Millisecond, 1200*time.Millisecond))
	heal()
	c.commitEntry()
}

// partitionFollowerFromLeader requires a follower that reaches only the other follower to write
// through its own engine.
func (c *testCluster) partitionFollowerFromLeader() {
	leader := c.waitForLeader()
	follower := c.shuffleTargets(excludeNames(c.members, leader))[0]
	heal := c.isolateProcess(follower, leader)
	c.retryUntilSuccess("write through "+follower, func(ctx context.Context) error {
		_, err := c.sendRedisCommand(ctx, follower, "SET", operatorName, "1")
		return err
	})
	c.waitAndHeal(heal)
}

// limitBandwidth requires large values to commit over slow links. The largest take
// over 3 s to reach a follower.
func (c *testCluster) limitBandwidth() {
	const (
		key            = "large value"
		bytesPerSecond = 10_000_000 / 8
		maxValueBytes  = 4 << 20
	)
	keys := engine.NewKeys(c.engine, engine.String())
	value := strings.Repeat(strconv.Itoa(c.IntN(10)), maxValueBytes>>c.IntN(3))
	heal := c.addNetworkFault("all links carry 10 Mbit/s", network.Rule{Match: func(network.Flow) bool { return true }, BytesPerSecond: bytesPerSecond})
	c.logEvent("write %d bytes", len(value))
	c.retryUntilSuccess("write a large value", func(ctx context.Context) error { return keys.Set(ctx, key, value, engine.Forever) })
	c.commitEntry()
	heal()

	c.retryUntilSuccess("read a large value", func(ctx context.Context) error {
		stored, _, err := keys.Get(ctx, key)
		require.True(c.t, err != nil || stored == value, "key %q has %d bytes that differ from the %d written", key, len(stored), len(value))
		return err
	})
	c.deleteKey(key)
}

func (c *testCluster) deleteKey(key string) {
	c.retryUntilSuccess("delete "+key, func(ctx context.Context) error {
		_, err := engine.NewKeys(c.engine, engine.String()).Delete(ctx, key)
		return err
	})
}

// floodReads has many clients read all of a large hash, with HGETALL on every member and with
// Hash.All, and requires writes to commit meanwhile.
func (c *testCluster) floodReads() {
	const (
		key         = "large hash"
		fieldCount  = 40_000
		readerCount = 40
	)
	c.fillHash(key, fieldCount)
	readers := []func(context.Context) (int, error){func(ctx context.Context) (int, error) {
		fields, err := engine.NewHash(c.engine, key, engine.String()).All(ctx)
		return len(fields), err
	}}
	for _, member := range c.members {
		readers = append(readers, func(ctx context.Context) (int, error) {
			items, err := c.sendRedisCommand(ctx, member, "HGETALL", key)
			return len(items) / 2, err
		})
	}

	c.logEvent("%d clients read %d fields", readerCount, fieldCount)
	ctx, cancel := context.WithCancel(c.t.Context())
	var readerGroup sync.WaitGroup
	var completedCount atomic.Int64
	stopFlood := func() {
		cancel()
		readerGroup.Wait()
	}
	defer stopFlood()
	for i := range readerCount {
		readerGroup.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(pollInterval) {
				if count, err := readers[i%len(readers)](ctx); err == nil {
					assert.Equal(c.t, fieldCount, count, "fields of hash %q", key)
					completedCount.Add(1)
				}
			}
		})
	}
	time.Sleep(c.randomFaultDuration())
	c.commitEntry()
	c.waitUntil("a read of the large hash completes", func() bool { return completedCount.Load() > 0 })
	stopFlood()
	c.deleteKey(key)
}

func (c *testCluster) fillHash(key string, fieldCount int) {
	const fieldsPerCommand = 5000
	for first := 0; first < fieldCount; first += fieldsPerCommand {
		args := []string{"HSET", key}
		for i := first; i < min(first+fieldsPerCommand, fieldCount); i++ {
			args = append(args, fmt.Sprint("field", i), "value")
		}
		c.retryUntilSuccess("fill "+key, func(ctx context.Context) error {
			_, err := c.sendRedisCommand(ctx, c.members[0], args...)
			return err
		})
	}
}
