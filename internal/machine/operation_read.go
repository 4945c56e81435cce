package machine

import (
	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/wire"
)

// Read evaluates a read-only call at now or at the last batch's timestamp, whichever is later, and
// returns the encoded result.
func (m *Machine) Read(now clock.Timestamp, call Call) []byte {
	return encodeResult(nil, call, call.run(m, m.clampTimestamp(now)))
}

// ReadUpTo is [Machine.Read], but returns nil if the result exceeds limit bytes. A result shares
// the state's values until it is encoded, so this avoids copying them.
func (m *Machine) ReadUpTo(limit int, now clock.Timestamp, call Call) []byte {
	err := call.run(m, m.clampTimestamp(now))
	if err == nil && wire.Size(call.resultFields) > limit {
		return nil
	}
	return encodeResult(nil, call, err)
}

func (m *Machine) clampTimestamp(now clock.Timestamp) clock.Timestamp {
	if now.Lease < m.now.Lease || now.Due < m.now.Due {
		return m.now
	}
	return now
}
