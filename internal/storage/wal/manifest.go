package wal

import (
	"encoding/binary"
	"fmt"
	"math"
)

const (
	manifestName  = "manifest"
	segmentSuffix = ".wal"
)

// A manifestRecord describes one segment in the manifest. Its fields are exported for
// encoding/binary, and their order defines the format.
type manifestRecord struct {
	Salt   uint64
	First  uint64
	Count  uint64 // exact if Sealed, else a lower bound
	Sealed bool
}

func (r manifestRecord) fileName() string {
	return fmt.Sprintf("%020d-%016x%s", r.First, r.Salt, segmentSuffix)
}

func encodeManifest(segments []segment) ([]byte, error) {
	records := make([]manifestRecord, len(segments))
	for i, s := range segments {
		records[i] = s.toRecord()
	}
	return binary.Append(nil, binary.LittleEndian, records)
}

func decodeManifest(path string, data []byte) ([]manifestRecord, error) {
	records := make([]manifestRecord, len(data)/binary.Size(manifestRecord{}))
	if n, err := binary.Decode(data, binary.LittleEndian, records); err != nil || n != len(data) {
		return nil, newCorruptionError(path, "the last record is incomplete")
	}
	for i, r := range records {
		if r.First == 0 || r.Count > math.MaxUint64-r.First {
			return nil, newCorruptionError(path, "segment %s has indexes out of range", r.fileName())
		}
		if i == 0 {
			continue
		}
		if before := records[i-1]; !before.Sealed || before.First+before.Count != r.First {
			return nil, newCorruptionError(path, "segment %s does not follow %s", r.fileName(), before.fileName())
		}
	}
	return records, nil
}
