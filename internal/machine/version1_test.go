package machine

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"hash/crc32"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/internal/wire"
)

// version1Log holds seeded random runs of every operation, most of them at the memory limit. Commit
// 9f39622 recorded it, so it must never be regenerated. Each frame has an entry and the checksum
// that applyAndChecksum returned for it. A term-start entry begins a new run.
const version1Log = "testdata/version1.log.gz"

// applyAndChecksum returns the CRC-32 of an entry's results and pushes, and of the memory use and
// the snapshot after it.
func applyAndChecksum(r *testHarness, e Entry) uint32 {
	checksum := crc32.NewIEEE()
	fmt.Fprint(checksum, r.apply(e), r.getUsedBytes())
	for _, push := range r.DrainPushes() {
		fmt.Fprintf(checksum, "%v %v %v %v %d", push.Session, push.Kind, push.Slot, push.Seq, push.Body)
	}
	require.NoError(r.t, r.Snapshot().Write(checksum))
	return checksum.Sum32()
}

func TestVersion1LogReplaysToTheRecordedStates(t *testing.T) {
	file, err := os.Open(version1Log)
	require.NoError(t, err)
	defer file.Close()
	decompressed, err := gzip.NewReader(file)
	require.NoError(t, err)
	frames := bufio.NewReader(decompressed)

	var r *testHarness
	for index := range 9000 {
		var entry Entry
		var expected uint32
		require.NoError(t, wire.ReadFrame(frames, validate.MaxFrame, func(c *wire.Codec) {
			wire.Uint(c, &expected)
			entry.Fields(c)
		}))
		if entry.TermStart {
			r = &testHarness{Machine: New(), t: t}
		} else if index%100 == 0 {
			r = r.cloneViaSnapshot()
		}
		require.Equal(t, expected, applyAndChecksum(r, entry), "entry %d has another result than in the released build; make the change conditional on the machine version", index)
	}
}
