package table_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/container/table"
)

func TestSortWithCommonPrefixesAndTrailingZeros(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var rows table.Table[row, *row]
	var expected []string
	for range 5000 {
		key := strings.Repeat("a", random.IntN(4)*5)
		for range random.IntN(12) {
			key += []string{"\x00", "a", "\xff"}[random.IntN(3)]
		}
		if _, found := rows.Find(key); !found {
			rows.Insert(row{key, new(time.Duration)})
			expected = append(expected, key)
		}
	}
	actual, _ := collectRows(rows.Freeze())
	require.Equal(t, slices.Sorted(slices.Values(expected)), actual)
}

func TestOrderOfMoreRowsThanTheSortBufferHolds(t *testing.T) {
	var rows table.Table[row, *row]
	var expected []string
	for _, i := range rand.New(rand.NewPCG(1, 0)).Perm(200_000) {
		key := []string{"a shared prefix ", ""}[i%3/2] + strconv.Itoa(i)
		rows.Insert(row{key, new(time.Duration)})
		expected = append(expected, key)
	}
	slices.Sort(expected)
	actual, _ := collectRows(rows.Freeze())
	require.True(t, slices.Equal(expected, actual))
}

func TestPaginationReflectsInterleavedWrites(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var rows table.Table[row, *row]
	var expected []string
	toggleKeys := func(times int) {
		for range times {
			key := strconv.Itoa(random.IntN(8000))
			i, _ := slices.BinarySearch(expected, key)
			if s, found := rows.Find(key); found {
				rows.Delete(s)
				expected = slices.Delete(expected, i, i+1)
			} else {
				rows.Insert(row{key, new(time.Duration)})
				expected = slices.Insert(expected, i, key)
			}
		}
	}
	toggleKeys(8000)
	for _, changes := range []int{0, 20, 500} {
		for after := ""; ; toggleKeys(changes) {
			limit := 1 + random.IntN(300)
			start, _ := slices.BinarySearch(expected, after+"\x00")
			page, _ := collectRows(slices.Values(rows.After(after, limit)))
			require.True(t, slices.Equal(expected[start:min(start+limit, len(expected))], page), "%d after %q", limit, after)
			if len(page) == 0 {
				break
			}
			after = page[len(page)-1]
		}
	}
}

// A countingRow counts the reads of its key.
type countingRow struct {
	key   string
	reads *int
}

func (c countingRow) Key() string        { *c.reads++; return c.key }
func (c countingRow) Clone() countingRow { return c }

func TestListingReadsEachKeyABoundedNumberOfTimes(t *testing.T) {
	const size = 30_000
	var rows table.Table[countingRow, *countingRow]
	reads, listed := 0, 0
	for _, n := range rand.New(rand.NewPCG(1, 0)).Perm(size) {
		rows.Insert(countingRow{strconv.Itoa(n), &reads})
	}
	for page := rows.After("", 50); len(page) > 0; page = rows.After(page[len(page)-1].key, 50) {
		listed += len(page)
	}
	require.Equal(t, size, listed)
	require.Less(t, reads, 30*size)
}

func TestInterleavedListingsShareTheIndex(t *testing.T) {
	const size, pageSize = 30_000, 50
	var rows table.Table[countingRow, *countingRow]
	reads := 0
	for _, n := range rand.New(rand.NewPCG(1, 0)).Perm(size) {
		rows.Insert(countingRow{strconv.Itoa(size + n), &reads})
	}
	requirePage := func(start int) {
		page := rows.After(strconv.Itoa(size+start-1), pageSize)
		require.Len(t, page, pageSize)
		for i, r := range page {
			require.Equal(t, strconv.Itoa(size+start+i), r.key)
		}
	}
	for _, maxReads := range []int{30 * size, 2 * size} {
		reads = 0
		for start := 0; start < size/2; start += pageSize {
			requirePage(start)
			requirePage(size/2 + start)
		}
		require.Less(t, reads, maxReads)
	}
}

func TestPagesInDescendingOrder(t *testing.T) {
	const size = 300
	var rows table.Table[row, *row]
	var keys []string
	for n := range size {
		keys = append(keys, strconv.Itoa(size+n))
		rows.Insert(row{keys[n], new(time.Duration)})
	}
	for start := size - 2; start >= 0; start-- { // each page adds a range to the index
		page, _ := collectRows(slices.Values(rows.After(keys[start], size)))
		require.Equal(t, keys[start+1:], page)
	}
}
