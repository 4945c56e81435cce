package machine

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"sync/atomic"
)

// errorNames is indexed like errorCodes. Index 0 is used for unknown codes.
var errorNames = [...]string{
	"other", "invalid", "too_large", "full", "unsupported", "session_ended", "mismatch",
	"not_found", "wrong_type", "not_held", "stale_receipt", "refused", "conflict", "forgotten",
}

// OperationCounters counts one node's calls and their errors. It is not replicated, and counting
// does not allocate. The zero value is ready to use. It is safe for concurrent use.
type OperationCounters struct {
	calls  [256]atomic.Uint64
	errors [256][len(errorNames)]atomic.Uint64
}

// Count counts an operation that has run, and its error unless that is nil.
func (c *OperationCounters) Count(op Code, err error) {
	if c.calls[op].Add(1); err != nil {
		c.countError(op, getErrorCode(err))
	}
}

// CountCall counts a call that has run. result is its encoded result, or nil if it has none yet.
// call is nil if the request could not be decoded.
func (c *OperationCounters) CountCall(call Call, result []byte) {
	switch p, _ := call.(*Pipeline); {
	case call == nil:
		c.countEncoded(0, result)
	case p != nil && p.Done > 0:
		c.countCommands(p.Commands[:p.Done])
	default:
		c.countEncoded(call.getDescriptor().code, result)
	}
}

// countCommands counts each command under its first step's code, or under OpEval if the leader
// executed it on an overlay.
func (c *OperationCounters) countCommands(commands []Command) {
	for i := range commands {
		if cmd := &commands[i]; cmd.encodedResult != nil {
			size, n := binary.Uvarint(cmd.encodedResult) // length of the encoded error; see outcomeFields
			c.countEncoded(OpEval.code, cmd.encodedResult[n:][:min(size, 1)])
		} else if len(cmd.Steps) > 0 {
			c.Count(cmd.Steps[0].getDescriptor().code, cmd.Err)
		}
	}
}

func (c *OperationCounters) countEncoded(op Code, result []byte) {
	if c.calls[op].Add(1); len(result) > 0 && result[0] != 0 {
		c.countError(op, int(result[0]))
	}
}

func (c *OperationCounters) countError(op Code, code int) {
	if code >= len(errorNames) {
		code = 0
	}
	c.errors[op][code].Add(1)
}

// OperationStats counts the calls of one operation.
type OperationStats struct {
	Name   string            `json:"name"` // such as "lock_acquire"
	Calls  uint64            `json:"calls"`
	Errors map[string]uint64 `json:"errors"` // by kind, such as "full"
}

// Operations returns the counts of the operations that have been called, sorted by name.
func (c *OperationCounters) Operations() []OperationStats {
	var list []OperationStats
	for op := range operations {
		stats := OperationStats{Calls: c.calls[op].Load()}
		if stats.Calls == 0 {
			continue
		}
		stats.Name, stats.Errors = getOperationName(Code(op)), map[string]uint64{}
		for code, kind := range errorNames {
			if n := c.errors[op][code].Load(); n > 0 {
				stats.Errors[kind] = n
			}
		}
		list = append(list, stats)
	}
	slices.SortFunc(list, func(a, b OperationStats) int { return cmp.Compare(a.Name, b.Name) })
	return list
}

// getOperationName returns the metric label value for code. Code 0 counts the requests that could
// not be decoded.
func getOperationName(code Code) string {
	switch {
	case operations[code] != nil:
		return operations[code].name
	case code == 0:
		return "unknown"
	}
	return fmt.Sprintf("code_%d", code)
}
