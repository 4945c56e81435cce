package machine

import (
	"github.com/tenon/tenon/internal/cache"
	"github.com/tenon/tenon/internal/clock"
)

// OpCacheClear invalidates every key of a cache, in constant time.
var OpCacheClear = declareOp(76, "cache_clear", Write, noFlags, func(m *Machine, _ clock.Timestamp, name CacheName) (None, error) {
	m.caches.edit(string(name), func(c *cache.Cache) { *c = *cache.New() })
	m.nextID() // lets readers distinguish loads that started before the clear
	m.waiters.markAllReady(waitCacheLoad)
	return None{}, nil
}).withWriteSet(CacheName.addWrites).withMinVersion(Version2)
