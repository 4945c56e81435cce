// Package readlease lets an engine that is not in the leader's process serve linearizable reads from
// its own memory. A [Cache] is the engine's side, and a [Tracker] the leader's.
//
// The leader grants copies of values and filters, and the engine may use all of them while it has
// one short lease, which never outlasts the leader's own. Before the leader logs a write, it revokes
// the copies that the write may change, and waits until their engines acknowledge that or their
// leases expire.
//
// All of this state belongs to one connection, and none of it is replicated. The leader's messages
// are numbered and arrive in order. So an engine that processes a renewal has processed every earlier
// revocation, and the leader need not wait for an engine whose lease has expired. The leader computes
// each deadline on the engine's clock, from the time at which the engine sent its request, so a
// delayed message only shortens a lease.
package readlease
