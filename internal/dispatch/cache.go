package dispatch

import (
	"math/bits"
	"math/rand/v2"
	"time"

	"github.com/tenon/tenon/internal/machine"
)

// A CacheHandle is the state that the fast paths keep for one cache of one dispatcher. It must not
// be copied after first use.
type CacheHandle struct {
	cacheRef    machine.MemberRef
	randomState uint64 // see nextRandom
}

// NewCacheHandle returns a handle for the cache with the given name.
func NewCacheHandle(name string) CacheHandle {
	return CacheHandle{cacheRef: machine.MemberRef{Name: name}, randomState: rand.Uint64()}
}

// nextRandom returns a random number for jitter in memory mode. The caller must hold the host's
// lock. It uses wyrand, which needs one multiplication; math/rand's sources slow PutCached by
// several percent.
func (h *CacheHandle) nextRandom() uint32 {
	h.randomState += 0xa0761d6478bd642f
	high, low := bits.Mul64(h.randomState, h.randomState^0xe7037ed1a0b428db)
	return uint32(high ^ low)
}

// A Jitter is the maximum fraction by which a TTL is reduced, multiplied by 1<<32.
type Jitter uint64

// NewJitter returns the Jitter for a fraction of at most 1. A negative fraction means no jitter.
func NewJitter(fraction float64) Jitter { return Jitter(max(fraction, 0) * (1 << 32)) }

// Apply reduces ttl by j's fraction, multiplied by random / 2^32.
func (j Jitter) Apply(ttl time.Duration, random uint32) time.Duration {
	reduction, _ := bits.Mul64(uint64(ttl), uint64(j)*uint64(random))
	return ttl - time.Duration(reduction)
}
