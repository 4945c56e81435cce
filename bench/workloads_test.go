package bench

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/client"
)

// A workloadSpec is one comparison of BenchmarkWorkloads.
type workloadSpec struct {
	name string
	// newPreparer generates the inputs, and returns a function that binds them to a running system.
	newPreparer func() workloadPreparer
}

type workloadPreparer func(*testing.B, *matrixSystem) workload

func getWorkloadGroup(name string) string { return "Workloads/" + name }

// BenchmarkWorkloads measures the rows of listWorkloadTargets, against both Redis and Valkey. The
// systems of the disk and cluster classes start once, and are shared by all workloads.
func BenchmarkWorkloads(b *testing.B) {
	forEachClass(b, listWorkloadSystems(), func(b *testing.B, systems []system[*matrixSystem]) {
		if getDurabilityClass(systems[0].name) == inMemory {
			b.Run("KeyBytes", func(b *testing.B) { compareFootprints(b, "KeyBytes", *newKeysDataset(), systems) })
			b.Run("FieldBytes", func(b *testing.B) { compareFootprints(b, "FieldBytes", *newHashFieldsDataset(), systems) })
			return
		}
		started := addClientCacheSystems(startMatrixSystems(b, systems))
		if getDurabilityClass(systems[0].name) == onCluster {
			b.Run("SharedLock", func(b *testing.B) { compareSharedLock(b, started) })
		}
		for _, spec := range listWorkloadSpecs() {
			if participants := spec.selectSystems(started); len(participants) > 0 {
				b.Run(spec.name, func(b *testing.B) { spec.compare(b, participants) })
			}
		}
	})
}

// listWorkloadSpecs returns the workloads in execution order. Those with a million keys are last,
// because the keys stay loaded.
func listWorkloadSpecs() []workloadSpec {
	const hotWriteInterval, ycsbWriteInterval = 1000, 20
	base, keys := findBenchCase("base"), newKeyStoreKind()
	uniform := findBenchCase("million")
	uniform.minSequenceLength = 4 * uniform.entries // A shorter cycle would favor a cache.
	uniformOneCaller, zipfian := uniform, uniform
	uniformOneCaller.callers, zipfian.zipfExponent = 1, 0.99
	newHotKeySpec := func(name string, kind storeKind) workloadSpec {
		return newCallWorkloadSpec(name, newMixedCall(kind, storeKind.openWithRemoteWriter, hotWriteInterval), base)
	}
	return []workloadSpec{
		newHotKeySpec("HotKey", keys),
		newHotKeySpec("HotField", newHashStoreKind()),
		newHotKeySpec("HotCache", newCacheStoreKind()),
		newCallWorkloadSpec("AbsentKeys", newAbsentKeyCall(), base),
		newCallWorkloadSpec("RefusedLock", findCall("Lock.TryAcquire-held"), base),
		newCallWorkloadSpec("DeniedLimiter", newDeniedLimiterCall(), base),
		newCallWorkloadSpec("QueueLookup", findCall("Queue.Lookup"), base),
		newCallWorkloadSpec("QueueCounts", findCall("Queue.Counts"), base),
		newCallWorkloadSpec("QueueList", findCall("Queue.List-100"), base),
		newCallWorkloadSpec("Publish", findCall("Publish,Receive"), base),
		newCallWorkloadSpec("Update", newCheckedUpdateCall(), findBenchCase("skewed")),
		newCallWorkloadSpec("PortGet", findCall("Keys.Get"), base),
		newCallWorkloadSpec("PortHashGet", findCall("Hash.Get"), base),
		newWorkloadSpec("PortWrites", newPortWorkload),
		newScenarioSpec("Inventory", productCount, newInventoryWorkload, newTenonLockRunner, newRedisLockRunner),
		newScenarioSpec("Penetration", defaultCallers, newPenetrationWorkload, newTenonCacheLayer, newRedisCacheLayer),
		newWorkloadSpec(readerKillWorkload, newReaderKillWorkload),
		newCallWorkloadSpec("Uniform", newMixedCall(keys, storeKind.open, 0), uniform),
		newCallWorkloadSpec("UniformOneCaller", newMixedCall(keys, storeKind.open, 0), uniformOneCaller),
		newCallWorkloadSpec("YCSB-B", newMixedCall(keys, storeKind.open, ycsbWriteInterval), zipfian),
	}
}

func newWorkloadSpec(name string, prepare workloadPreparer) workloadSpec {
	return workloadSpec{name, func() workloadPreparer { return prepare }}
}

// newCallWorkloadSpec measures call with the parameters of s, and a full measurement window.
func newCallWorkloadSpec(name string, call callSpec, s benchCase) workloadSpec {
	return workloadSpec{name, func() workloadPreparer {
		in, window := newCallInputs(call, s), settings.window
		if s.zipfExponent > 0 && s.requiredFlags == dependsOnDataSize {
			window *= 3 // A cache needs a longer warm-up for the long tail of the distribution.
		}
		return func(b *testing.B, instance *matrixSystem) workload {
			w, isSupported := instance.prepareWorkload(b, call, in, window)
			require.True(b, isSupported, "%s does not support %s", instance.name, call.name)
			return w
		}
	}}
}

// newScenarioSpec runs an end-to-end scenario, with the Redis client tuned for redisCallers.
func newScenarioSpec[T any](name string, redisCallers int, prepare func(*testing.B, T) workload,
	fromTenon func(*testing.B, tenonInstance) T, fromRedis func(*testing.B, redisClient) T,
) workloadSpec {
	return newWorkloadSpec(name, func(b *testing.B, s *matrixSystem) workload {
		if s.redis.Client == nil {
			return prepare(b, fromTenon(b, s.tenon))
		}
		return prepare(b, fromRedis(b, s.redis.withCallerCount(b, redisCallers)))
	})
}

// newPortWorkload runs redis-benchmark without pipelining.
func newPortWorkload(b *testing.B, s *matrixSystem) workload {
	requestCount := selectSize(30_000, 1600)
	return workload{runRound: func() roundMetrics {
		const counterKey = "counter:__rand_int__" // the key of redis-benchmark's INCR
		s.redis.queryInt(b, s.redis.B().Del().Key(counterKey).Build())
		metrics := runRedisBenchmark(b, s.redis.addr, requestCount, 1)
		require.EqualValues(b, requestCount, s.redis.queryInt(b, s.redis.B().Get().Key(counterKey).Build()))
		return metrics
	}}
}

// selectSystems returns the elements of started that a target of spec names.
func (spec workloadSpec) selectSystems(started []*matrixSystem) []*matrixSystem {
	var names []string
	for _, t := range slices.Concat(listWorkloadTargets(), listLatencyTargets()) {
		if t.group == getWorkloadGroup(spec.name) {
			names = slices.Concat(names, t.systems, t.peers)
		}
	}
	return slices.DeleteFunc(slices.Clone(started), func(s *matrixSystem) bool { return !slices.Contains(names, s.name) })
}

func (spec workloadSpec) compare(b *testing.B, systems []*matrixSystem) {
	runner, prepare := newComparison(b, getWorkloadGroup(spec.name)), spec.newPreparer()
	for _, s := range systems {
		runner.addSystem(s.name, prepare(b, s))
	}
	runner.run(settings.rounds)
	for _, s := range systems {
		s.requireSameRole(b)
	}
}

// requireSameRole fails b after a leader change, which invalidates the results. -short does not
// record results, and skips the check.
func (s *matrixSystem) requireSameRole(b *testing.B) {
	if s.checkRole != nil && !testing.Short() {
		require.NoError(b, s.checkRole(), "the leadership of %s moved during the run", s.name)
	}
}

// compareFootprints loads dataset into a new instance of each system.
func compareFootprints(b *testing.B, name string, dataset callSpec, systems []system[*matrixSystem]) {
	runner := newComparison(b, getWorkloadGroup(name))
	for _, s := range systems {
		runner.addSystem(s.name, newFootprintWorkload(b, s.start(b), dataset, getLargeEntryCount()))
	}
	runner.run(1)
}

func listWorkloadSystems() []system[*matrixSystem] {
	listPeers := func(program redisProgram, defaultName, syncedName, groupCommitName string) []system[*matrixSystem] {
		return adaptSystems([]system[redisClient]{
			{defaultName, func(b *testing.B) redisClient { return dialRedis(b, program.start(b), 0) }},
			{syncedName, func(b *testing.B) redisClient { return dialRedis(b, program.startSynced(b), 0) }},
			{groupCommitName, program.startGroupCommit},
		}, wrapRedis)
	}
	return slices.Concat(
		listTenonSystems(wrapTenon),
		[]system[*matrixSystem]{
			{portDisk, func(b *testing.B) *matrixSystem { return dialRedisPort(b, buildTenon(b).startSingleNode(b, "")) }},
			{portLeader, startLeaderPort},
		},
		listPeers(redisServer, redisDefault, redisSynced, redisGroupCommit),
		listPeers(valkeyServer, valkeyDefault, valkeySynced, valkeyGroupCommit))
}

func startLeaderPort(b *testing.B) *matrixSystem {
	leader, _ := buildTenon(b).startCluster(b)
	s := dialRedisPort(b, leader)
	s.checkRole = func() error {
		status, err := client.Ask(b.Context(), client.Config{Addrs: []string{leader.addr}})
		return checkResult(status.Leader == leader.id, err, "the leader is "+status.Leader)
	}
	return s
}

// addClientCacheSystems appends a variant with client-side caching for each replicated peer system in
// started. The variant shares the servers and the datasets.
func addClientCacheSystems(started []*matrixSystem) []*matrixSystem {
	variantNames := map[string]string{redisGroupCommit: redisClientCache, valkeyGroupCommit: valkeyClientCache}
	for _, s := range started {
		if name, ok := variantNames[s.name]; ok && isSelected(name) {
			variant := *s
			variant.name, variant.usesClientCache = name, true
			started = append(started, &variant)
		}
	}
	return started
}
