package readlease

import (
	"hash/maphash"
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/tenon/tenon/internal/machine"
)

var scopeSeed = maphash.MakeSeed()

// hashScope avoids the hash function that Go derives for the struct, which makes a call for each field.
func hashScope(scope *machine.Scope) uint64 {
	hash := maphash.String(scopeSeed, scope.Name) + uint64(scope.Kind)<<8 + uint64(scope.DB)
	if scope.Item != "" {
		hash = bits.RotateLeft64(hash, 17) ^ maphash.String(scopeSeed, scope.Item)
	}
	return hash
}

type leasedValue struct {
	scope    machine.Scope
	value    machine.StringResult
	expiry   time.Duration
	hitCount atomic.Int32
}

// A valueMap has an engine's copies by hashScope. A collision drops the older copy, which is safe.
type valueMap map[uint64]*leasedValue

func (m valueMap) get(scope *machine.Scope) *leasedValue {
	if leased := m[hashScope(scope)]; leased != nil && leased.scope == *scope {
		return leased
	}
	return nil
}

func (m valueMap) put(leased *leasedValue) { m[hashScope(&leased.scope)] = leased }
