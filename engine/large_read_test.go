package engine_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/private"
)

func newPipeline(steps ...machine.Call) *machine.Pipeline {
	p := new(machine.Pipeline)
	for _, step := range steps {
		p.Commands = append(p.Commands, machine.Command{Steps: []machine.Call{step}})
	}
	return p
}

// Fake time does not pass during a scan, so the test counts the scans that a renewal waits for.
func TestRenewalHasPriorityOverQueuedScans(t *testing.T) {
	const keyCount, scanCount = 6000, 50
	newScan := func() machine.Call { // a slow pattern that matches nothing
		return machine.OpScan.Bind(machine.ScanArgs{Pattern: "*" + strings.Repeat("a", 20) + "b"})
	}
	for name, newCall := range map[string]func() *machine.Pipeline{
		"read": func() *machine.Pipeline { return newPipeline(newScan()) },
		"read after a write": func() *machine.Pipeline {
			return newPipeline(machine.OpDelete.Bind(machine.Key{Name: "absent"}), newScan())
		},
	} {
		t.Run(name, func(t *testing.T) {
			forEachMode(t, func(t *testing.T, m mode) {
				var writes []machine.Call
				for i := range keyCount {
					writes = append(writes, machine.OpSet.Bind(machine.Set{Name: fmt.Sprint(strings.Repeat("a", 100), i)}))
				}
				require.NoError(t, private.DispatcherOf(m.B).Run(m.ctx, newPipeline(writes...)))
				lease, err := m.A.Lock("held").WithLease(time.Minute).Acquire(m.ctx)
				require.NoError(t, err)

				var scanners sync.WaitGroup
				defer scanners.Wait()
				ctx, cancel := context.WithCancel(m.ctx)
				defer cancel()
				var finishedCount atomic.Int32
				firstFinished := make(chan struct{})
				for range scanCount {
					scanners.Go(func() {
						if err := private.DispatcherOf(m.B).Run(ctx, newCall()); err != nil && ctx.Err() == nil {
							t.Error(err)
						}
						if finishedCount.Add(1) == 1 {
							close(firstFinished)
						}
					})
				}
				<-firstFinished
				require.NoError(t, lease.Extend(m.ctx, time.Minute))
				require.Less(t, int(finishedCount.Load()), scanCount*4/5)
			})
		})
	}
}

func TestHashAllRejectsOversizedResultAndReturnsMaximumSize(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		const itemOverhead = 8 + len("a")
		hash, value := newCartHash(m.A), strings.Repeat("x", engine.MaxRequest/2-itemOverhead)
		require.NoError(t, hash.Set(m.ctx, "a", value, engine.Forever))
		require.NoError(t, hash.Set(m.ctx, "b", value, engine.Forever))
		require.NoError(t, hash.Set(m.ctx, "c", "", time.Second))
		_, err := newCartHash(m.B).All(m.ctx)
		require.ErrorIs(t, err, engine.ErrTooLarge)
		time.Sleep(time.Second)
		fields, err := newCartHash(m.B).All(m.ctx)
		require.NoError(t, err)
		require.Len(t, fields, 2)
	})
}
