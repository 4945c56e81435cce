// Package cluster defines the types that describe a cluster to its nodes and clients: cluster IDs,
// Raft server names and configurations, and status. It does no I/O.
package cluster

import (
	"crypto/rand"
	"strings"
)

// A cluster that replaces another through a restore or a recovery has a derived ID: the root ID, a
// dash and a random suffix. So a client can distinguish it from an unrelated cluster at the same
// address.

// MemoryClusterID is the root cluster ID of all in-memory nodes. Each start of such a node replaces
// the previous one.
const MemoryClusterID = "MEMORY"

// NewClusterID returns a random ID for a new cluster.
func NewClusterID() string { return rand.Text()[:16] }

// DeriveClusterID returns a new ID for a cluster that replaces clusterID.
func DeriveClusterID(clusterID string) string {
	return RootClusterID(clusterID) + "-" + rand.Text()[:8]
}

// RootClusterID returns clusterID without the suffix that DeriveClusterID adds.
func RootClusterID(clusterID string) string {
	rootID, _, _ := strings.Cut(clusterID, "-")
	return rootID
}

// IsDerivedID reports whether candidateID is a derived ID that differs from currentID and has the
// same root.
func IsDerivedID(candidateID, currentID string) bool {
	return candidateID != currentID && strings.HasPrefix(candidateID, RootClusterID(currentID)+"-")
}
