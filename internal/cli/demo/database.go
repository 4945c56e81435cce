package demo

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"sync"
	"time"
)

// The outdated value and the value that replaces it.
const (
	staleValue = 1
	freshValue = 2
)

var errStaleToken = errors.New("the database has seen a higher fencing token")

// A database simulates an external database with one integer per row. It is safe for concurrent
// use, but each access has latency and there are no transactions, so only Tenon makes a
// read-modify-write atomic.
type database struct {
	latency time.Duration

	mu            sync.Mutex
	rows          map[int]int
	tokens        map[int]uint64 // the highest fencing token written to each row
	reads, misses int
}

// newDatabase returns a database whose rows 1 to n all hold value.
func newDatabase(n, value int, latency time.Duration) *database {
	db := &database{latency: latency, rows: make(map[int]int, n), tokens: map[int]uint64{}}
	for id := 1; id <= n; id++ {
		db.rows[id] = value
	}
	return db
}

func (db *database) read(id int) (value int, found bool) {
	db.simulateLatency()
	return db.getRow(id)
}

func (db *database) getRow(id int) (value int, found bool) {
	db.mu.Lock()
	defer db.mu.Unlock()
	value, found = db.rows[id]
	db.reads++
	db.misses += boolToInt(!found)
	return value, found
}

// loadKey is an [engine.Loader] that reads one row.
func (db *database) loadKey(ctx context.Context, key string) (int, bool, error) {
	values, err := db.loadBatch(ctx, []string{key})
	value, found := values[key]
	return value, found, err
}

// loadBatch reads the rows of keys with the latency of one access.
func (db *database) loadBatch(_ context.Context, keys []string) (map[string]int, error) {
	db.simulateLatency()
	values := make(map[string]int, len(keys))
	for _, key := range keys {
		id, err := strconv.Atoi(key)
		if err != nil {
			return nil, err
		}
		if value, found := db.getRow(id); found {
			values[key] = value
		}
	}
	return values, nil
}

// noToken is the token of a writer that does not use fencing.
const noToken = 0

// write returns errStaleToken if token is lower than the highest one written to row id.
func (db *database) write(id, value int, token uint64) error {
	db.simulateLatency()
	db.mu.Lock()
	defer db.mu.Unlock()
	if token < db.tokens[id] {
		return errStaleToken
	}
	db.rows[id], db.tokens[id] = value, token
	return nil
}

// getReadCounts returns the number of reads, and how many of them found no row.
func (db *database) getReadCounts() (reads, misses int) {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.reads, db.misses
}

func (db *database) simulateLatency() {
	if db.latency >= time.Millisecond {
		time.Sleep(db.latency)
		return
	}
	// Spin, because a shorter time.Sleep can take a whole millisecond.
	for start := time.Now(); time.Since(start) < db.latency; {
		runtime.Gosched()
	}
}
