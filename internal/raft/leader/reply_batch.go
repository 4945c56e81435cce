package leader

import (
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/net/rpc"
)

// maxRepliesPerBatch is the number of replies that triggers a flush, so that their callers can run
// while later replies are produced.
const maxRepliesPerBatch = 64

// A replyBatch buffers consecutive replies to one clientConn. The zero value is empty.
type replyBatch struct {
	conn    *clientConn
	replies []machine.Reply
}

// add buffers reply for conn. It flushes a large reply immediately, so that the reply counts toward
// conn.replyBacklog.
func (b *replyBatch) add(conn *clientConn, reply machine.Reply) {
	if conn != b.conn {
		b.flush()
		b.conn = conn
	}
	if b.replies = append(b.replies, reply); len(b.replies) == maxRepliesPerBatch || len(reply.Body) > rpc.MaxSmallResult {
		b.flush()
	}
}

func (b *replyBatch) flush() {
	if b.conn != nil {
		b.conn.deliver(b.replies)
		clear(b.replies)
		b.conn, b.replies = nil, b.replies[:0]
	}
}
