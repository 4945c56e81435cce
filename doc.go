// Package tenon is the root of the module and has no API of its own.
//
// Start with package engine, which provides locks, delayed queues, keys, caches,
// filters, rate limiters and publish/subscribe in memory. Package raftstore opens
// the same engine on disk or as a member of a cluster, and package client
// connects an engine to a remote cluster. Package tenontest provides engines and
// clusters for tests.
package tenon
