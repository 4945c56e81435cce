package kv_test

import (
	"fmt"
	"log"
	"math"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/kv"
)

func ExampleStore() {
	var s kv.Store
	s.Set(0, "user:1", "Ann", kv.NoTTL)
	s.Set(0, "user:2", "Bob", time.Minute)
	fmt.Println(s.Add(0, "visits", 1))
	fmt.Println(slices.Collect(s.Keys(time.Second, "user:", "")))
	fmt.Println(slices.Collect(s.Keys(time.Minute, "user:", "")))
	// Output:
	// 1 <nil>
	// [user:1 user:2]
	// [user:1]
}

func ExampleStore_Sweep() {
	s := kv.Store{OnEvent: func(e kv.Event) { fmt.Printf("%v %s %q %q\n", e.Change, e.Key, e.Field, e.Value) }}
	if _, err := s.SetField(0, "online", "ann", "phone", time.Minute); err != nil {
		log.Fatal(err)
	}
	s.Sweep(s.Next(), 100)
	// Output:
	// changed online "ann" "phone"
	// expired online "ann" "phone"
	// expired online "" ""
}

func ExampleStore_Unchanged() {
	var s kv.Store
	absent, _ := s.Get(0, "k")
	version := s.VersionOf(absent)
	fmt.Println(s.Unchanged(0, "k", version))
	s.Set(0, "k", "v", kv.NoTTL)
	s.Delete(0, "k")
	fmt.Println(s.Unchanged(0, "k", version))
	// Output:
	// true
	// false
}

func TestUnchangedDetectsWritesUnlessRolledBack(t *testing.T) {
	const now = 10
	initialStates := map[string]func(*kv.Store){
		"absent":  func(*kv.Store) {},
		"deleted": func(s *kv.Store) { s.Set(0, "k", "v", kv.NoTTL); s.Delete(0, "k") },
		"expired": func(s *kv.Store) { s.Set(0, "k", "v", now) },
		"string":  func(s *kv.Store) { s.Set(0, "k", "v", kv.NoTTL) },
		"hash":    func(s *kv.Store) { _, _ = s.SetField(0, "k", "f", "v", kv.NoTTL) },
	}
	changes := map[string]func(*kv.Store){
		"set":             func(s *kv.Store) { s.Set(now, "k", "v", kv.NoTTL) },
		"set and delete":  func(s *kv.Store) { s.Set(now, "k", "v", kv.NoTTL); s.Delete(now, "k") },
		"set to expire":   func(s *kv.Store) { s.Set(now, "k", "v", 1) },
		"set and swept":   func(s *kv.Store) { s.Set(now, "k", "v", 1); s.Sweep(now+1, 1) },
		"field to expire": func(s *kv.Store) { s.Delete(now, "k"); _, _ = s.SetField(now, "k", "f", "v", 1) },
	}
	for initialState, initialize := range initialStates {
		for name, change := range changes {
			var s kv.Store
			initialize(&s)
			e, _ := s.Get(now, "k")
			version, undo := s.VersionOf(e), s.Checkpoint("k")
			change(&s)
			assert.False(t, s.Unchanged(now+1, "k", version), "%s, then %s", initialState, name)
			undo()
			s.Set(now, "other", "v", 1)
			s.Sweep(now+1, 10)
			assert.True(t, s.Unchanged(now+1, "k", version), "%s, then %s undone", initialState, name)
		}
	}
}

func TestUnchangedDetectsFieldExpiryBeforeSweep(t *testing.T) {
	var s kv.Store
	for ttl, name := range []string{"persistent", "expiring"} {
		_, err := s.SetField(0, "k", name, "v", time.Duration(ttl))
		require.NoError(t, err)
	}
	e, _ := s.Get(0, "k")
	require.True(t, s.Unchanged(0, "k", s.VersionOf(e)))
	require.False(t, s.Unchanged(1, "k", s.VersionOf(e)))
}

func TestSweepIsBoundedAndOrderedByExpiry(t *testing.T) {
	var s kv.Store
	s.Set(1, "never", "", math.MaxInt64)
	for i, key := range []string{"c", "b", "a"} {
		s.Set(0, key, "", time.Duration(i+1))
	}
	var expired []string
	s.OnEvent = func(e kv.Event) { expired = append(expired, e.Key) }
	s.Sweep(time.Hour, 2)
	require.Equal(t, []string{"c", "b"}, expired)
	require.EqualValues(t, 3, s.Next())
	require.Equal(t, []string{"never"}, slices.Collect(s.Keys(time.Hour, "", "")))
}

func TestSnapshotIsReadWhileTheStoreChanges(t *testing.T) {
	var s kv.Store
	setAll := func(value string) {
		for i := range 2000 {
			_, err := s.SetField(0, strconv.Itoa(i%20), strconv.Itoa(i), value, time.Hour)
			require.NoError(t, err)
		}
	}
	setAll("old")
	_, entries := s.Snapshot()
	values := map[string]int{}
	var reader sync.WaitGroup
	reader.Go(func() {
		for _, fields := range entries {
			for f := range fields {
				values[f.Value]++
			}
		}
	})
	setAll("new")
	s.Sweep(time.Hour, 2000)
	reader.Wait()
	require.Equal(t, map[string]int{"old": 2000}, values)
}

func FuzzParseCount(f *testing.F) {
	for _, value := range []string{"0", "-0", "+1", "01", " 1", "1_0", "", "-9223372036854775808", "9223372036854775808"} {
		f.Add(value, int64(math.MinInt64))
	}
	f.Fuzz(func(t *testing.T, value string, n int64) {
		if parsed, err := kv.ParseCount(value); err == nil {
			require.Equal(t, value, strconv.FormatInt(parsed, 10))
		}
		parsed, err := kv.ParseCount(strconv.FormatInt(n, 10))
		require.NoError(t, err)
		require.Equal(t, n, parsed)
	})
}

func TestCheckpointOfAFieldUndoesWritesToIt(t *testing.T) {
	for _, now := range []time.Duration{1, 7} { // before and after a field has expired
		for _, name := range []string{"persistent", "expiring", "new"} {
			var s kv.Store
			for field, ttl := range map[string]time.Duration{"persistent": kv.NoTTL, "expiring": 5} {
				_, err := s.SetField(0, "h", field, "old", ttl)
				require.NoError(t, err)
			}
			state := func() []any {
				e, _ := s.Get(now, "h")
				fields, err := s.Fields(now, "h", "")
				return []any{e, slices.Collect(fields), err, s.Bytes(), s.Next()}
			}
			before, undo := state(), s.CheckpointField(now, "h", name)
			_, err := s.SetField(now, "h", name, "written", 2)
			require.NoError(t, err)
			undo()
			require.Equal(t, before, state(), name)
		}
	}
}
