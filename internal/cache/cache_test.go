package cache_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/cache"
)

func TestRewrittenValueIsFreedAtItsLastExpiry(t *testing.T) {
	for _, last := range []time.Duration{5, 20} {
		var c cache.Cache
		c.Put(&cache.Entry{Name: "k", State: cache.Value, Value: "first", Expires: 10})
		c.Put(&cache.Entry{Name: "k", State: cache.Value, Value: "last", Expires: last})
		for now := range last {
			c.Sweep(now, 1)
			require.Equal(t, "last", c.Get(now, "k").Value)
		}
		require.Equal(t, last, c.Next())
		c.Sweep(last, 1)
		require.Zero(t, c.Len())
		require.Zero(t, c.Bytes())
	}
}

// Among 400,000 keys, about 18 pairs have the same 32-bit hash.
func TestHashCollisionsKeepSeparateValues(t *testing.T) {
	const keys = 400_000
	var c cache.Cache
	for i := range keys {
		key := strconv.Itoa(i)
		c.Put(&cache.Entry{Name: key, State: cache.Value, Value: key, Expires: 1})
	}
	require.Equal(t, keys, c.Len())
	for i := range keys {
		key := strconv.Itoa(i)
		if e := c.Get(0, key); e == nil || e.Value != key {
			t.Fatalf("key %s has the entry %+v", key, e)
		}
	}
	for i := range keys {
		key := strconv.Itoa(i)
		if c.Delete(key); c.Get(0, key) != nil {
			t.Fatalf("key %s exists after Delete", key)
		}
	}
	require.Zero(t, c.Len())
}
