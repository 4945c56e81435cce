package kv_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/kv"
)

// scanAll runs a full scan with step, requires every page to be small, and returns the sorted
// names.
func scanAll(t *testing.T, total int, step func(kv.HashRange) []string) (names []string) {
	const count = 20
	for from := uint64(0); from < kv.ScanHashLimit; {
		hashRange := kv.NextHashRange(from, count, total)
		page := step(hashRange)
		require.Less(t, len(page), 3*count)
		names, from = append(names, page...), hashRange.To
	}
	return slices.Sorted(slices.Values(names))
}

func scanAllKeys(t *testing.T, s *kv.Store, prefix string) []string {
	return scanAll(t, s.Len(0), func(hashRange kv.HashRange) (page []string) {
		for e := range s.ScanKeys(0, prefix, hashRange) {
			page = append(page, e.Key)
		}
		return page
	})
}

func scanAllFields(t *testing.T, s *kv.Store) []string {
	total, err := s.CountFields(0, "hash")
	require.NoError(t, err)
	return scanAll(t, total, func(hashRange kv.HashRange) (page []string) {
		fields, err := s.ScanFields(0, "hash", hashRange)
		require.NoError(t, err)
		for f := range fields {
			page = append(page, f.Value)
		}
		return page
	})
}

func TestScanVisitsEachNameAsStoreGrowsAndShrinks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var keys, hashes kv.Store
	present := map[string]bool{}
	for _, percent := range []int{3, 90, 60, 20, 5, 80} {
		for _, n := range random.Perm(6000) {
			if name := strconv.Itoa(n); random.IntN(100) < percent {
				present[name] = true
				keys.Set(0, name, "", kv.NoTTL)
				_, _ = hashes.SetField(0, "hash", name, name, kv.NoTTL)
			} else {
				delete(present, name)
				keys.Delete(0, name)
				_, _ = hashes.DeleteField(0, "hash", name)
			}
		}
		expected := slices.Sorted(maps.Keys(present))

		// Neither a write to a copy from CopyKey nor a write that is rolled back affects the
		// original.
		var scratch kv.Store
		scratch.CopyKey(0, &hashes, "hash")
		_, _ = scratch.DeleteField(0, "hash", expected[0])
		require.Equal(t, expected[1:], scanAllFields(t, &scratch))
		undo := hashes.Checkpoint("hash")
		_, _ = hashes.DeleteField(0, "hash", expected[1])
		undo()

		require.Equal(t, expected, scanAllFields(t, &hashes))
		require.Equal(t, expected, scanAllKeys(t, &keys, ""))
		require.Equal(t, expected, slices.Collect(keys.Keys(0, "", "")))
		start := random.IntN(len(expected) - 1)
		require.Equal(t, expected[start+1:], slices.Collect(keys.Keys(0, "", expected[start])))
		fields, err := hashes.Fields(0, "hash", expected[start])
		require.NoError(t, err)
		var names []string
		for f := range fields {
			names = append(names, f.Name)
		}
		require.Equal(t, expected[start+1:], names)
		require.Equal(t, slices.DeleteFunc(expected, func(name string) bool { return !strings.HasPrefix(name, "1") }), scanAllKeys(t, &keys, "1"))
	}
}

func TestScanFieldsRespectsExactRangeBounds(t *testing.T) {
	var s kv.Store
	for n := range 1000 {
		_, _ = s.SetField(0, "hash", strconv.Itoa(n), "", kv.NoTTL)
	}
	countFields := func(from, to uint64) int {
		fields, err := s.ScanFields(0, "hash", kv.HashRange{From: from, To: to})
		require.NoError(t, err)
		return len(slices.Collect(fields))
	}
	for n := range 1000 {
		hash := kv.ScanHash(strconv.Itoa(n))
		require.Equal(t, []int{0, 1, 0}, []int{countFields(hash-1, hash), countFields(hash, hash+1), countFields(hash+1, hash+2)})
	}
	require.Zero(t, countFields(kv.ScanHashLimit+1, kv.ScanHashLimit))
}
