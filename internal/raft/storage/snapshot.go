package storage

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/notify"
	"github.com/tenon/tenon/internal/raft/raftconfig"
	"github.com/tenon/tenon/internal/storage/vfs"
	"github.com/tenon/tenon/internal/storage/wal"
	"github.com/tenon/tenon/internal/wire"
)

const (
	snapshotSuffix       = ".snap"
	maxSnapshotMetaBytes = 64 << 10
)

// A SnapshotStore keeps the latest snapshot as one checksummed file of package wal, which contains
// a metadata frame followed by the state. The file name is the snapshot's ID, and sorts by term and
// index.
//
// The store of hashicorp/raft has no checksum for metadata, skips a snapshot whose metadata it
// cannot read, and does not fsync a snapshot's directory.
type SnapshotStore struct {
	fsys     vfs.FS
	dir      string
	watchdog Watchdog
	onOpen   func(cluster.Configuration) // called with the configuration of each opened snapshot
	throttle appendThrottle

	mu     sync.Mutex
	latest raft.SnapshotMeta // Index is 0 if there is none
}

// OpenSnapshotStore opens or creates dir, and removes its outdated and temporary files.
func OpenSnapshotStore(fsys vfs.FS, dir string, stop Watchdog) (*SnapshotStore, error) {
	s := &SnapshotStore{fsys: fsys, dir: dir, watchdog: stop, onOpen: func(cluster.Configuration) {}}
	s.throttle.creditAdded = notify.New()
	if err := vfs.MakeDir(fsys, dir); err != nil {
		return nil, err
	}
	names, err := fsys.List(dir)
	if err != nil {
		return nil, err
	}
	var id string
	for _, name := range names {
		if strings.HasSuffix(name, snapshotSuffix) {
			id = name
		}
	}
	if id != "" {
		meta, state, err := s.openFile(id)
		if err != nil {
			return nil, err
		}
		state.Close()
		s.latest = *meta
	}
	s.removeFiles(func(name string) bool { return s.isOutdated(name) || strings.HasSuffix(name, wal.TempSuffix) })
	return s, nil
}

// SetOnOpen makes Open call onOpen with the configuration of each snapshot. It must be called before
// Raft uses s.
func (s *SnapshotStore) SetOnOpen(onOpen func(cluster.Configuration)) { s.onOpen = onOpen }

// GetLatest returns the metadata of the latest snapshot, whose Index is 0 if there is none.
func (s *SnapshotStore) GetLatest() *raft.SnapshotMeta {
	s.mu.Lock()
	defer s.mu.Unlock()
	return new(s.latest)
}

func (s *SnapshotStore) isOutdated(name string) bool {
	return strings.HasSuffix(name, snapshotSuffix) && name < s.GetLatest().ID
}

// removeFiles deletes the files that shouldRemove selects. It ignores errors, which occur on
// Windows while a file is being sent; the next call retries.
func (s *SnapshotStore) removeFiles(shouldRemove func(name string) bool) {
	names, _ := s.fsys.List(s.dir)
	for _, name := range names {
		if shouldRemove(name) {
			_ = s.fsys.Remove(filepath.Join(s.dir, name))
		}
	}
}

// List implements [raft.SnapshotStore].
func (s *SnapshotStore) List() ([]*raft.SnapshotMeta, error) {
	if last := s.GetLatest(); last.Index > 0 {
		return []*raft.SnapshotMeta{last}, nil
	}
	return nil, nil
}

// Open implements [raft.SnapshotStore]. A leader that cannot read its snapshot stops, so that
// another leader can send one to the follower that needs it.
func (s *SnapshotStore) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	if latest := s.GetLatest().ID; hasSameTermAndIndex(id, latest) { // only one of them is kept
		id = latest
	}
	meta, state, err := s.openFile(id)
	switch {
	case err == nil:
		s.onOpen(cluster.Configuration{Index: meta.ConfigurationIndex, Servers: raftconfig.ConvertServers(meta.Configuration)})
	case !s.isOutdated(id):
		err = s.watchdog.StopOnError("read the snapshot", err)
	}
	return meta, state, err
}

// hasSameTermAndIndex reports whether snapshot IDs a and b differ at most in their random suffix.
func hasSameTermAndIndex(a, b string) bool {
	return a[:strings.LastIndexByte(a, '-')+1] == b[:strings.LastIndexByte(b, '-')+1]
}

func (s *SnapshotStore) openFile(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	file, err := wal.OpenFile(s.fsys, filepath.Join(s.dir, id))
	if err != nil {
		return nil, nil, err
	}
	meta := &raft.SnapshotMeta{ID: id}
	if err := wire.ReadFrame(file, maxSnapshotMetaBytes, snapshotMetaFields(meta)); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("the metadata of snapshot %s: %w", id, err), file.Close())
	}
	start, err := file.Seek(0, io.SeekCurrent)
	meta.Size = file.Size() - start
	return meta, file, err
}

// Create implements [raft.SnapshotStore].
func (s *SnapshotStore) Create(version raft.SnapshotVersion, index, term uint64, configuration raft.Configuration, configurationIndex uint64, _ raft.Transport) (raft.SnapshotSink, error) {
	meta := raft.SnapshotMeta{
		// The random suffix is needed because the node may be taking the same snapshot that the
		// leader sends.
		ID:      fmt.Sprintf("%020d-%020d-%s%s", term, index, rand.Text()[:8], snapshotSuffix),
		Version: version, Index: index, Term: term, Configuration: configuration, ConfigurationIndex: configurationIndex,
	}
	file, err := wal.CreateFile(s.fsys, filepath.Join(s.dir, meta.ID))
	if err != nil {
		return nil, s.checkWrite(err)
	}
	_, _ = file.Write(wire.AppendFrame(nil, snapshotMetaFields(&meta))) // file keeps the error for the next call
	return &snapshotSink{s, meta, file}, nil
}

// checkWrite stops the node if err is not nil. hashicorp/raft would only log a failure to store the
// leader's snapshot, and the leader would resend it indefinitely.
func (s *SnapshotStore) checkWrite(err error) error {
	return s.watchdog.StopOnError("write a snapshot", err)
}

func snapshotMetaFields(meta *raft.SnapshotMeta) func(*wire.Codec) {
	return func(c *wire.Codec) {
		wire.Int(c, &meta.Version)
		wire.Uint(c, &meta.Index)
		wire.Uint(c, &meta.Term)
		wire.Uint(c, &meta.ConfigurationIndex)
		wire.List(c, &meta.Configuration.Servers, raftconfig.MaxMembers, func(s *raft.Server, c *wire.Codec) {
			wire.String(c, &s.ID)
			wire.String(c, &s.Address)
			wire.Int(c, &s.Suffrage)
		})
	}
}

// A snapshotSink is a snapshot that is being written. Raft calls Close or Cancel once.
type snapshotSink struct {
	store *SnapshotStore
	meta  raft.SnapshotMeta
	file  *wal.FileWriter
}

func (k *snapshotSink) ID() string    { return k.meta.ID }
func (k *snapshotSink) Cancel() error { return k.file.Abort() }

func (k *snapshotSink) Write(p []byte) (int, error) {
	n, err := k.file.Write(p)
	k.meta.Size += int64(n)
	_, _ = k.store.throttle.Write(p[:n])
	return n, k.store.checkWrite(err)
}

func (k *snapshotSink) Close() error {
	s := k.store
	if err := k.file.Commit(); err != nil {
		return s.checkWrite(err)
	}
	s.mu.Lock()
	if k.meta.ID > s.latest.ID {
		s.latest = k.meta
	}
	s.mu.Unlock()
	s.removeFiles(s.isOutdated)
	return nil
}

// GetSnapshotIndex returns the index of the latest snapshot in store, or 0.
func GetSnapshotIndex(store raft.SnapshotStore) uint64 {
	if list, _ := store.List(); len(list) > 0 { // neither store can fail
		return list[0].Index
	}
	return 0
}
