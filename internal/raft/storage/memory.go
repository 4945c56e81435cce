package storage

import (
	"errors"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/raft/raftconfig"
)

// NewMemoryStore returns a volatile log and stable store in term 1, with the bootstrap entry of
// servers.
func NewMemoryStore(servers []cluster.Server) (*raft.InmemStore, error) {
	store := raft.NewInmemStore()
	return store, errors.Join(store.SetUint64([]byte(keyTerm), 1), store.StoreLog(raftconfig.NewBootstrapEntry(servers)))
}
