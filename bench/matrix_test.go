package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"
)

// A callSpec is a row of the matrix: one operation, with an implementation for each kind of system.
type callSpec struct {
	name    string
	flags   callFlag
	dataset *callSpec // optional; run once per key beforehand to load the dataset
	// A factory is nil if that kind of system does not support the operation. A nil port defaults
	// to redis, unless flags has unsupportedOnRedisPort.
	tenon, redis, port callFactory
	verify             func(env callEnv, c *caller) // optional; checks a system after the last round
}

// A callFlag selects the benchmark cases and systems that apply to a call.
type callFlag uint8

const (
	usesValue              callFlag = 1 << iota // transfers a value, so the 16KiB case applies
	usesKeys                                    // can have hot keys, so the skewed case applies
	dependsOnDataSize                           // its cost may depend on the dataset size
	singleCaller                                // an administrative call, measured with one caller
	unsupportedOnRedisPort                      // its Redis implementation needs commands that the Redis port lacks
	zeroAlloc                                   // must not allocate in memory mode
)

// A callFactory prepares a call on one system. It returns nil if the system does not support the
// call.
type callFactory func(env callEnv) callFunc

// A callFunc makes a call once. It is safe for concurrent use by different callers.
type callFunc func(ctx context.Context, c *caller) error

// A benchCase holds the parameters under which a call is measured.
type benchCase struct {
	name          string
	requiredFlags callFlag // the case applies to calls that have these flags
	callers       int
	valueBytes    int
	entries       int
	zipfExponent  float64 // 0 for uniform access
	// minSequenceLength is a lower bound for the number of accesses after which the key sequence
	// repeats.
	minSequenceLength int
}

// listBenchCases returns the base case, and variants that each change one parameter. The large
// dataset is last, because it stays loaded.
func listBenchCases() []benchCase {
	const valueBytes, entryCount = 64, 1000
	return []benchCase{
		{name: "base", callers: defaultCallers, valueBytes: valueBytes, entries: entryCount},
		{name: "callers=1", callers: 1, valueBytes: valueBytes, entries: entryCount},
		{name: "callers=256", callers: 256, valueBytes: valueBytes, entries: entryCount},
		{name: "skewed", requiredFlags: usesKeys, callers: defaultCallers, valueBytes: valueBytes, entries: entryCount, zipfExponent: 1.1},
		{name: "16KiB", requiredFlags: usesValue, callers: defaultCallers, valueBytes: 16 << 10, entries: entryCount},
		{name: "million", requiredFlags: dependsOnDataSize, callers: defaultCallers, valueBytes: valueBytes, entries: getLargeEntryCount()},
	}
}

func findBenchCase(name string) benchCase {
	cases := listBenchCases()
	return cases[slices.IndexFunc(cases, func(s benchCase) bool { return s.name == name })]
}

// newSingleCallerCase returns a case with one caller, small values and the given number of entries.
func newSingleCallerCase(entries int) benchCase {
	return benchCase{callers: 1, valueBytes: payloadBytes, entries: entries}
}

// appliesTo reports whether call c is measured in this case for a durability class. All classes use
// the same data structures, so the disk and cluster classes load a million entries only for keys.
// Under -short they run only the base case.
func (s benchCase) appliesTo(c callSpec, class string) bool {
	switch {
	case c.flags&s.requiredFlags != s.requiredFlags, c.flags&singleCaller != 0 && s.callers != defaultCallers:
		return false
	case class == inMemory:
		return true
	case testing.Short():
		return s.name == "base"
	}
	return s.requiredFlags != dependsOnDataSize || c.dataset.name == newKeysDataset().name
}

func listAllCalls() []callSpec {
	return slices.Concat(listKeyCalls(), listHashCalls(), listTransactionCalls(), listLockCalls(), listQueueCalls(), listCacheCalls(), listFilterCalls(), listLimiterCalls(), listEventCalls())
}

func findCall(name string) callSpec {
	calls := listAllCalls()
	return calls[slices.IndexFunc(calls, func(c callSpec) bool { return c.name == name })]
}

// A matrixSystem is a system that keeps running across many calls. It is not safe for concurrent
// use.
type matrixSystem struct {
	name            string
	tenon           tenonInstance
	redis           redisClient
	isRedisPort     bool
	usesClientCache bool
	checkRole       func() error    // optional; fails if the member that the callers use has changed its role
	loadedDatasets  map[string]bool // keyed by dataset name
}

func wrapTenon(_ *testing.B, t tenonInstance) *matrixSystem {
	return &matrixSystem{tenon: t, checkRole: t.checkRole}
}

func wrapRedis(_ *testing.B, r redisClient) *matrixSystem { return &matrixSystem{redis: r} }

func dialRedisPort(b *testing.B, node serverProcess) *matrixSystem {
	return &matrixSystem{redis: dialRedis(b, node.redisAddr, 0), isRedisPort: true}
}

// startMatrixSystems starts systems, which run until b ends.
func startMatrixSystems(b *testing.B, systems []system[*matrixSystem]) (started []*matrixSystem) {
	for _, s := range systems {
		instance := s.start(b)
		instance.name, instance.loadedDatasets = s.name, map[string]bool{}
		started = append(started, instance)
	}
	return started
}

func newMatrixSystems(b *testing.B) []system[*matrixSystem] {
	path := buildTenon(b)
	return slices.Concat(
		filterSystems(listTenonSystems(wrapTenon), tenonMemory, tenonDisk, tenonFollower, tenonRemote),
		filterSystems(listRedisSystems(1, wrapRedis), redisDefault, redisSynced, redisGroupCommit),
		[]system[*matrixSystem]{
			{portMemory, func(b *testing.B) *matrixSystem { return dialRedisPort(b, path.startSingleNode(b, "", "--memory")) }},
			{portDisk, func(b *testing.B) *matrixSystem { return dialRedisPort(b, path.startSingleNode(b, "")) }},
			{portFollower, func(b *testing.B) *matrixSystem {
				_, followers := path.startCluster(b)
				return dialRedisPort(b, followers[0])
			}},
		})
}

// BenchmarkMatrix measures every call through every interface, with short rounds.
func BenchmarkMatrix(b *testing.B) {
	forEachClass(b, newMatrixSystems(b), func(b *testing.B, systems []system[*matrixSystem]) {
		started := startMatrixSystems(b, systems)
		for _, s := range listBenchCases() {
			b.Run(s.name, func(b *testing.B) {
				for _, c := range listAllCalls() {
					if s.appliesTo(c, getDurabilityClass(systems[0].name)) {
						b.Run(c.name, func(b *testing.B) { measureCall(b, c, s, started) })
					}
				}
			})
		}
	})
}

func getMatrixGroup(s benchCase, c callSpec) string { return "Matrix/" + s.name + "/" + c.name }

// getMatrixRounds returns half the usual round count, because the matrix has many calls.
func getMatrixRounds() int { return (settings.rounds + 1) / 2 }

// getMatrixWindow returns a tenth of the usual measurement window, for the same reason.
func getMatrixWindow() time.Duration { return settings.window / 10 }

func measureCall(b *testing.B, c callSpec, s benchCase, systems []*matrixSystem) {
	runner, in := newComparison(b, getMatrixGroup(s, c)), newCallInputs(c, s)
	for _, instance := range systems {
		if w, ok := instance.prepareWorkload(b, c, in, getMatrixWindow()); ok {
			runner.addSystem(instance.name, w)
		}
	}
	runner.run(getMatrixRounds())
}

// A callEnv gives a callFactory access to one system.
type callEnv struct {
	b                   *testing.B
	tenon               tenonInstance
	redis               redisClient
	isRedisPort         bool
	usesClientCache     bool
	inputs              callInputs
	name                string // of the hash, queue or other object; shared by calls with the same dataset
	valueBytes, callers int
}

// prepareWorkload loads the dataset of c and returns its workload. It returns false if the system
// does not support c.
func (s *matrixSystem) prepareWorkload(b *testing.B, c callSpec, in callInputs, window time.Duration) (workload, bool) {
	callers := in.callers
	if c.flags&singleCaller != 0 {
		callers = 1
	}
	if s.getFactory(c) == nil {
		return workload{}, false
	}
	if c.dataset != nil {
		s.loadDataset(b, *c.dataset, in)
	}
	env := s.newCallEnv(b, in, callers)
	do := s.getFactory(c)(env)
	if do == nil {
		return workload{}, false
	}
	l := newLoadGenerator(b, callers, func(number int) operation {
		state := in.newCaller(number)
		return func(ctx context.Context) error {
			if err := do(ctx, state); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			return nil
		}
	})
	l.window = window
	w := workload{runRound: l.runRound}
	if c.verify != nil {
		w.verify = func() { c.verify(env, in.newCaller(0)) }
	}
	return w, true
}

// loadDataset runs dataset once for each key, unless it is already loaded.
func (s *matrixSystem) loadDataset(b *testing.B, dataset callSpec, in callInputs) {
	if s.loadedDatasets[in.name] {
		return
	}
	put := s.getFactory(dataset)(s.newCallEnv(b, in, defaultCallers))
	runConcurrently(b, in.entries, func(i int) error {
		return put(context.Background(), &caller{keySequence: string(in.appendKey(nil, i)), value: in.newValue()})
	})
	if s.loadedDatasets == nil {
		s.loadedDatasets = map[string]bool{}
	}
	s.loadedDatasets[in.name] = true
}

func (s *matrixSystem) newCallEnv(b *testing.B, in callInputs, callers int) callEnv {
	env := callEnv{b: b, tenon: s.tenon, isRedisPort: s.isRedisPort, usesClientCache: s.usesClientCache, inputs: in, name: in.name, valueBytes: in.valueBytes, callers: callers}
	if s.redis.Client != nil {
		env.redis = s.redis.withCallerCount(b, callers)
	}
	return env
}

func (s *matrixSystem) getFactory(c callSpec) callFactory {
	switch {
	case s.redis.Client == nil:
		return c.tenon
	case s.isRedisPort && (c.port != nil || c.flags&unsupportedOnRedisPort != 0):
		return c.port
	}
	return c.redis
}

// getDatasetName returns the name of c's dataset, or c.name if it has none.
func (c callSpec) getDatasetName() string { return cmp.Or(c.dataset, &c).name }

// System names in benchmarks that compare dataset sizes.
const (
	smallDataset = "tenth"
	largeDataset = "whole"
)

// BenchmarkGrowth measures each call with one caller in memory, with 100,000 and with a million
// entries.
func BenchmarkGrowth(b *testing.B) {
	small, large := &matrixSystem{name: smallDataset, tenon: startMemoryEngine(b)}, &matrixSystem{name: largeDataset, tenon: startMemoryEngine(b)}
	for _, c := range listAllCalls() {
		if c.flags&dependsOnDataSize == 0 || c.tenon == nil {
			continue
		}
		b.Run(c.name, func(b *testing.B) {
			runner := newComparison(b, getGroupName(b))
			addSystem := func(s *matrixSystem, entries int) {
				w, _ := s.prepareWorkload(b, c, newCallInputs(c, newSingleCallerCase(entries)), getMatrixWindow())
				runner.addSystem(s.name, w)
			}
			addSystem(small, getLargeEntryCount()/10)
			addSystem(large, getLargeEntryCount())
			runner.run(getMatrixRounds())
		})
	}
}
