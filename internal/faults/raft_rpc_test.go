//go:build linux && faults

package faults

import (
	"slices"
	"sync/atomic"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/faults/network"
	"github.com/tenon/tenon/internal/wire"
)

// These constants mirror the encoding of Raft RPCs in package transport.
const (
	frameHeaderBytes   = 4
	rpcAppendEntries   = 1
	rpcInstallSnapshot = 4
	rpcTimeoutNow      = 5
)

// An rpcHeader is the leading fields of a Raft RPC.
type rpcHeader struct {
	rpcType      uint8 // in a reply, the length of its error text
	version      int
	from         cluster.ServerName
	addr         string
	term         uint64
	prevLogIndex uint64 // PrevLogEntry of an AppendEntries request
}

// parseRPCHeader decodes the header of a chunk that starts a message. For any other chunk the
// result is arbitrary or zero.
func parseRPCHeader(chunk []byte) (header rpcHeader) {
	// Decode always fails on the trailing bytes.
	_ = wire.Decode(chunk[min(frameHeaderBytes, len(chunk)):], func(c *wire.Codec) {
		wire.Uint(c, &header.rpcType)
		wire.Int(c, &header.version)
		wire.String(c, &header.from)
		wire.String(c, &header.addr)
		wire.Uint(c, &header.term)
		wire.Uint(c, &header.prevLogIndex)
	})
	return header
}

func (header rpcHeader) isRequest(rpcType uint8) bool {
	return header.rpcType == rpcType && slices.Contains(nodeNames, header.from.ID())
}

// isAppend matches AppendEntries requests with a previous log index, which excludes heartbeats.
func isAppend(chunk []byte) bool {
	header := parseRPCHeader(chunk)
	return header.isRequest(rpcAppendEntries) && header.prevLogIndex != 0
}

func isInstall(chunk []byte) bool { return parseRPCHeader(chunk).isRequest(rpcInstallSnapshot) }

func isTimeoutNow(chunk []byte) bool { return parseRPCHeader(chunk).isRequest(rpcTimeoutNow) }

// isInstallReply matches a term after an empty header, which only an InstallSnapshot reply has.
func isInstallReply(chunk []byte) bool {
	header := parseRPCHeader(chunk)
	return header.term != 0 && header == rpcHeader{term: header.term, prevLogIndex: header.prevLogIndex}
}

// monitorRPCTypes returns a function that verifies that the proxy has since matched each message type
// that the faults target. Otherwise a change of encoding would silently disable those faults.
func (c *testCluster) monitorRPCTypes() (check func()) {
	var unobservedCount atomic.Int64
	for _, matches := range []func([]byte) bool{isAppend, isInstall, isInstallReply} {
		unobservedCount.Add(1)
		var seen atomic.Bool
		c.proxy.AddRule(network.Rule{
			Match: func(network.Flow) bool { return !seen.Load() },
			Drop: func(chunk []byte) bool {
				if matches(chunk) && !seen.Swap(true) {
					unobservedCount.Add(-1)
				}
				return false
			},
		})
	}
	return func() {
		c.waitUntil("the proxy has matched an AppendEntries request, an InstallSnapshot request and its reply", func() bool {
			if unobservedCount.Load() > 0 {
				c.forceSnapshotInstall() // the leader may have closed the connection before the last reply
			}
			return unobservedCount.Load() == 0
		})
	}
}
