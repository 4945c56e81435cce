package machine

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/internal/wire"
)

// newPopulatedPair returns a pair whose state has been filled by random operations.
func newPopulatedPair(t testing.TB) *replicaPair {
	p := newReplicaPair(t, 0)
	for range 150 {
		p.applyRandomBatch()
	}
	return p
}

func FuzzVettedRequestApplies(f *testing.F) {
	p := newPopulatedPair(f)
	encoded, session := p.harness.encodeSnapshot(), p.randomSession()
	for _, generator := range listOpGenerators() {
		f.Add(Encode(nil, generator.generate(p.argGenerator).Call), Encode(nil, p.randomCall().Call), uint8(generator.code))
	}
	f.Fuzz(func(t *testing.T, first, second []byte, slot uint8) {
		m, err := Restore(bytes.NewReader(encoded))
		require.NoError(t, err)
		h := &testHarness{Machine: m, t: t, seq: p.harness.seq}
		for _, op := range [][]byte{first, second} {
			h.seq++
			for _, session := range []uint64{0, session} { // at most one is valid for the operation
				request := Request{Session: session, Slot: uint32(slot), Seq: h.seq, Op: op}
				if call, err := ValidateRequest(nil, &request, Version); err == nil {
					if result := h.send(request); result != nil && result[0] == 0 {
						require.NoError(t, DecodeResult(nil, call, result))
					}
				}
			}
		}
		replica := h.cloneViaSnapshot()
		for _, d := range []time.Duration{time.Second, validate.MaxDuration} {
			h.advanceTime(d)
			replica.advanceTime(d)
			require.Equal(t, h.encodeSnapshot(), replica.encodeSnapshot())
		}
	})
}

// FuzzEntry simulates a corrupt log entry with a valid checksum. It applies only requests that a
// leader would have logged.
func FuzzEntry(f *testing.F) {
	p := newPopulatedPair(f)
	encoded := p.harness.encodeSnapshot()
	f.Add(wire.Marshal((&Entry{TermStart: true, Version: Version, MaxMemory: 1}).Fields))
	f.Add(wire.Marshal((&Entry{Timestamp: p.harness.getTimeAfter(time.Second), Requests: []Request{p.newRequest(p.randomCall()), p.newRequest(p.randomCall())}}).Fields))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second Entry
		if wire.Decode(data, first.Fields) != nil {
			return
		}
		require.NoError(t, wire.Decode(wire.Marshal(first.Fields), second.Fields))
		require.Equal(t, first, second)

		m, err := Restore(bytes.NewReader(encoded))
		require.NoError(t, err)
		first.Timestamp, first.Version = m.now, min(first.Version, Version)
		first.Requests = slices.DeleteFunc(first.Requests, func(h Request) bool {
			_, err := ValidateRequest(nil, &h, Version)
			return err != nil || h.Slot > math.MaxUint8
		})
		require.NoError(t, m.Apply(&first, func(int, Reply) {}))
	})
}

// FuzzResult decodes arbitrary bytes as the result of an arbitrary call.
func FuzzResult(f *testing.F) {
	p := newPopulatedPair(f)
	for _, generator := range listOpGenerators() {
		request := p.newRequest(generator.generate(p.argGenerator))
		f.Add(request.Op, p.harness.send(request))
	}
	f.Fuzz(func(t *testing.T, op, result []byte) {
		call, err := operations.decode(nil, op)
		if err != nil {
			return
		}
		if DecodeResult(nil, call, result) != nil {
			return
		}
		if txn, ok := call.(*BoundCall[Commit, CommitResult]); ok {
			_ = txn.Result.DecodeStepResults(txn.args.Steps) // it may fail, but not panic
		}
		decoded, err := operations.decode(nil, op)
		require.NoError(t, err)
		require.NoError(t, DecodeResult(nil, decoded, encodeResult(nil, call, nil)))
	})
}

func FuzzRestore(f *testing.F) {
	for _, h := range []*testHarness{newHarness(f, 1), newPopulatedPair(f).harness} {
		encoded := h.encodeSnapshot()
		f.Add(encoded[:len(encoded)-crc32.Size])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		// A valid checksum lets the corrupt data reach the code after the checksum test.
		sum := crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))
		if m, err := Restore(bytes.NewReader(binary.LittleEndian.AppendUint32(bytes.Clone(data), sum))); err == nil {
			require.NoError(t, m.Snapshot().Write(io.Discard))
		}
	})
}

func TestCorruptSnapshotIsRejected(t *testing.T) {
	p := newPopulatedPair(t)
	encoded := p.harness.encodeSnapshot()
	for i := 0; i < len(encoded); i += 1 + len(encoded)/1000 {
		_, err := Restore(bytes.NewReader(encoded[:i]))
		require.Error(t, err, "truncated at byte %d", i)

		flipped := bytes.Clone(encoded)
		flipped[i] ^= 1 << p.IntN(8)
		_, err = Restore(bytes.NewReader(flipped))
		require.Error(t, err, "a bit flipped in byte %d", i)
	}
}

func TestNewerSnapshotErrorNamesFormatOrVersion(t *testing.T) {
	h := newHarness(t, 1)
	newerFormat := h.encodeSnapshot()
	newerFormat[len(snapshotMagic)]++
	h.version++
	for expected, encoded := range map[string][]byte{
		"format " + strconv.Itoa(snapshotFormat+1): newerFormat,
		"version " + strconv.Itoa(Version+1):       h.encodeSnapshot(),
	} {
		_, err := Restore(bytes.NewReader(encoded))
		require.ErrorIs(t, err, validate.ErrUnsupported)
		require.ErrorContains(t, err, expected)
	}
}

func TestSnapshotReportsFailedWrite(t *testing.T) {
	reader, writer := io.Pipe()
	require.NoError(t, reader.Close())
	require.ErrorIs(t, newPopulatedPair(t).harness.Snapshot().Write(writer), io.ErrClosedPipe)
}
