package memory

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Writes are rare enough for the lock to enter shared mode between them.
func TestRWLockExcludesReadersDuringWrites(t *testing.T) {
	const goroutineCount, iterationCount, writeInterval = 16, 20_000, 100
	var lock rwLock
	var left, right int
	var wg sync.WaitGroup
	for range goroutineCount {
		wg.Go(func() {
			for i := range iterationCount {
				if i%writeInterval == 0 {
					lock.Lock()
					left++
					right++
					lock.Unlock()
					continue
				}
				readLock := lock.RLock()
				torn := left != right
				lock.RUnlock(readLock)
				if torn {
					t.Error("a reader observed a torn write")
					return
				}
			}
		})
	}
	wg.Wait()
	assert.Equal(t, goroutineCount*iterationCount/writeInterval, left)
}
