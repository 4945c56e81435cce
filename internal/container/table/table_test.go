package table_test

import (
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/container/table"
	"github.com/tenon/tenon/internal/container/timerheap"
)

// A row stores its due time behind a pointer, so that a missing Clone is detected.
type row struct {
	key string
	at  *time.Duration
}

func (r row) Key() string { return r.key }
func (r row) Clone() row  { return row{r.key, new(*r.at)} }

type model = map[string]time.Duration

func collectRows(rows iter.Seq[*row]) (keys []string, m model) {
	m = model{}
	for r := range rows {
		keys, m[r.key] = append(keys, r.key), *r.at
	}
	return keys, m
}

// The table grows over many pages and empties again, twice.
func TestAgainstMap(t *testing.T) {
	const keys = 5000
	random := rand.New(rand.NewPCG(1, 0))
	var rows table.Table[row, *row]
	var readers sync.WaitGroup
	defer readers.Wait()
	expected := model{}
	for step := range 8 * keys {
		key := strconv.Itoa(random.IntN(keys))
		growing := step/(2*keys)%2 == 0
		if !growing && step%2 == 0 {
			key = strconv.Itoa(step / 2 % keys)
		}
		s, found := rows.Find(key)
		_, present := expected[key]
		require.Equal(t, present, found, "step %d", step)
		switch {
		case growing && random.IntN(10) > 0:
			if !found {
				s = rows.Insert(row{key, new(time.Duration)})
			}
			if expected[key] = time.Duration(random.IntN(1000)); step%7 == 0 {
				expected[key] = timerheap.Never
			}
			*rows.Edit(s).at = expected[key]
			rows.Schedule(s, expected[key], uint64(step))
		case found:
			rows.Delete(s)
			delete(expected, key)
		}

		if step%997 == 0 {
			requireMatchesModel(t, &rows, expected, key, random.IntN(50))
			frozen, expectedRows := rows.Freeze(), maps.Clone(expected)
			assertUnchanged := func() {
				order, actual := collectRows(frozen)
				assert.True(t, slices.IsSorted(order) && maps.Equal(expectedRows, actual), "the snapshot of step %d", step)
			}
			readers.Go(assertUnchanged)
			defer assertUnchanged()
		}
	}
	require.Zero(t, rows.Len())
	require.Equal(t, timerheap.Never, rows.Next())
}

func requireMatchesModel(t *testing.T, rows *table.Table[row, *row], expected model, after string, limit int) {
	_, all := collectRows(rows.All())
	require.Equal(t, expected, all)
	require.Equal(t, len(expected), rows.Len())

	later := slices.DeleteFunc(slices.Sorted(maps.Keys(expected)), func(k string) bool { return k <= after })
	page, _ := collectRows(slices.Values(rows.After(after, limit)))
	require.True(t, slices.Equal(later[:min(limit, len(later))], page), "%d after %q: %v", limit, after, page)

	const now = 500
	due, expectedDue := model{}, maps.Clone(expected)
	maps.DeleteFunc(expectedDue, func(_ string, at time.Duration) bool { return at > now })
	rows.EachDue(now, func(s table.Slot) { due[rows.At(s).key] = *rows.At(s).at })
	require.Equal(t, expectedDue, due)
	if s, ok := rows.Due(now); assert.Equal(t, len(due) > 0, ok) && ok {
		require.Equal(t, slices.Min(slices.Collect(maps.Values(due))), *rows.At(s).at)
	}
}
