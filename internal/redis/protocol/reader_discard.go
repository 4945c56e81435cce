package protocol

import "bytes"

// CountBufferedBytes returns the size of the input that has not been parsed.
func (r *Reader) CountBufferedBytes() int { return len(r.buf) - r.start }

// GetParsedOffset returns the offset, in all input, of the next byte to parse.
func (r *Reader) GetParsedOffset() int64 { return r.ReceivedBytes - int64(r.CountBufferedBytes()) }

// HasPartialCommand reports whether part of a command has arrived. It is valid after ParseCommand
// has returned nil.
func (r *Reader) HasPartialCommand() bool {
	return r.CountBufferedBytes() > 0 || r.remainingArgs > 0 || r.discarding
}

// EndsBetweenCommands reports whether the buffered input is well-formed and ends
// with a complete command. It consumes nothing.
func (r *Reader) EndsBetweenCommands() bool {
	lookahead := Reader{Limit: r.Limit, buf: r.buf, start: r.start, remainingArgs: r.remainingArgs, discarding: r.discarding, discardBytes: r.discardBytes}
	for lookahead.HasPartialCommand() {
		if lookahead.remainingArgs == 0 && !lookahead.discarding && lookahead.buf[lookahead.start] != '*' { // an inline command
			lineEnd := bytes.IndexByte(lookahead.buf[lookahead.start:], '\n')
			if lineEnd < 0 {
				return false
			}
			lookahead.start += lineEnd + 1
			continue
		}
		if !lookahead.discarding {
			lookahead.DiscardCommand()
		}
		if lookahead.discardBuffered() != nil || lookahead.discarding {
			return false
		}
	}
	return true
}

// countUnparsed is the value of Reader.remainingArgs until the multibulk header of a discarded
// command has been parsed.
const countUnparsed = -1

// DiscardCommand makes ParseCommand skip the current command without buffering it.
func (r *Reader) DiscardCommand() {
	if r.discarding, r.argv, r.CommandBytes = true, nil, 0; r.remainingArgs == 0 {
		r.remainingArgs = countUnparsed
	}
}

// discardBuffered skips the buffered part of a discarded command, and clears
// r.discarding at its end.
func (r *Reader) discardBuffered() error {
	for {
		skipped := min(r.discardBytes, r.CountBufferedBytes())
		r.start, r.discardBytes = r.start+skipped, r.discardBytes-skipped
		if r.discarding = r.remainingArgs != 0 || r.discardBytes > 0; !r.discarding || r.CountBufferedBytes() == 0 {
			return nil
		}
		length, width, err := r.parseHeader("bulk", maxDiscardedLength)
		if width == 0 {
			return err
		}
		if r.start += width; r.remainingArgs == countUnparsed {
			r.remainingArgs = max(length, 0)
		} else {
			r.remainingArgs, r.discardBytes = r.remainingArgs-1, length+len("\r\n")
		}
	}
}
