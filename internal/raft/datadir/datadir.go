// Package datadir opens, initializes, restores and recovers a node's data directory, and keeps the
// node's identity in it.
package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/raft/raftconfig"
	"github.com/tenon/tenon/internal/raft/storage"
	"github.com/tenon/tenon/internal/storage/vfs"
	"github.com/tenon/tenon/internal/storage/wal"
	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/internal/wire"
)

// ErrInUse means that another node has the data directory open.
var ErrInUse = errors.New("it is in use by another node; stop that node, or choose another directory")

// The entries of a data directory.
const (
	lockFile     = "lock"
	identityFile = "identity" // written last during initialization
	voteFile     = "vote"
	logDir       = "log"
	snapshotDir  = "snapshots"
)

// Stores holds Raft's stores and the identity of the node that owns them.
type Stores struct {
	Identity    *Identity
	Logs        raft.LogStore
	Stable      raft.StableStore
	Snapshots   raft.SnapshotStore
	AsyncAppend *storage.AsyncAppend // belongs to Logs
	Close       func() error
}

// Open opens the stores that options selects. It calls onConfiguration with the configuration
// of each snapshot that Raft opens.
func Open(options *Options, stop storage.Watchdog, onConfiguration func(cluster.Configuration)) (*Stores, error) {
	if options.InMemory {
		return newMemoryStorage(options)
	}
	d := newDataDir(options, stop)
	if err := d.open(); err != nil {
		return nil, errors.Join(d.wrapError(err), d.close())
	}
	d.snapshots.SetOnOpen(onConfiguration)
	return &Stores{d.identity, d.logs, d.stable, d.snapshots, d.logs.AsyncAppend(), d.close}, nil
}

func newMemoryStorage(options *Options) (*Stores, error) {
	id := newIdentity(func([]byte) error { return nil })
	id.initBootstrapped(cluster.DeriveClusterID(cluster.MemoryClusterID), options.ID, nil, 1)
	store, err := storage.NewMemoryStore(id.self.Configuration.Servers)
	return &Stores{id, store, store, raft.NewDiscardSnapshotStore(), new(storage.AsyncAppend), func() error { return nil }}, err
}

// A dataDir opens, initializes and closes a data directory.
type dataDir struct {
	options  *Options
	watchdog storage.Watchdog
	fsys     vfs.FS
	lock     io.Closer // nil until createAndLock succeeds

	identity  *Identity
	wal       *wal.Log
	logs      *storage.LogStore
	stable    *storage.StableStore
	snapshots *storage.SnapshotStore
}

func newDataDir(options *Options, stop storage.Watchdog) *dataDir {
	d := &dataDir{options: options, watchdog: stop, fsys: stop.WrapFS(options.FS)}
	d.identity = newIdentity(func(data []byte) error {
		return stop.StopOnError("save the identity", d.newFileSaver(identityFile)(data))
	})
	return d
}

func (d *dataDir) wrapError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("tenon: data directory %s: %w", d.options.Dir, err)
}

func (d *dataDir) getPath(name string) string { return filepath.Join(d.options.Dir, name) }

func (d *dataDir) newFileSaver(name string) func([]byte) error {
	return func(data []byte) error { return wal.WriteFile(d.fsys, d.getPath(name), data) }
}

func (d *dataDir) loadFile(name string, fields func(*wire.Codec)) error {
	data, err := wal.ReadFile(d.fsys, d.getPath(name))
	if err != nil {
		return err
	}
	return wire.Decode(data, fields)
}

// createAndLock creates the directory if it does not exist, and takes its file lock.
func (d *dataDir) createAndLock() (err error) {
	if err := vfs.MakeDir(d.fsys, d.options.Dir); err != nil {
		return err
	}
	if d.lock, err = d.fsys.Lock(d.getPath(lockFile)); errors.Is(err, vfs.ErrLocked) {
		return ErrInUse
	}
	return err
}

func (d *dataDir) loadIdentity() error {
	err := d.loadFile(identityFile, d.identity.fields)
	if d.identity.name = d.identity.self.Name; err != nil || d.identity.state == dirRestoring {
		return err
	}
	return d.checkLogExists()
}

func (d *dataDir) open() error {
	if err := d.createAndLock(); err != nil {
		return err
	}
	err := d.loadIdentity()
	isNew := errors.Is(err, fs.ErrNotExist)
	switch {
	case err != nil && !isNew:
		return err
	case d.identity.state != dirReady:
		return d.identity.checkUsable(d.options)
	}

	snapshot, err := d.openStores()
	if err != nil {
		return err
	}
	if _, last := d.wal.Bounds(); isNew && (last > 1 || snapshot.Index > 0) {
		return fmt.Errorf("%w: it has data, but its file %q is missing", wal.ErrCorrupt, identityFile)
	}
	if isNew || d.canReinitialize(snapshot) {
		return d.initialize()
	}
	if err := d.identity.checkUsable(d.options); err != nil {
		return err
	}
	return d.loadExisting(snapshot)
}

// canReinitialize reports whether a node with seeds has a data directory with no data to lose.
// Either the node was never admitted, or format 1 bootstrapped it after a lost volume and it is now
// to replace its former member.
func (d *dataDir) canReinitialize(snapshot *raft.SnapshotMeta) bool {
	_, last := d.wal.Bounds()
	switch self := &d.identity.self; {
	case !d.options.HasSeeds || snapshot.Index > 0:
		return false
	case d.identity.name.LacksDirectoryID():
		return d.options.Replace && last <= 1
	default:
		return self.JoinIndex == 0 && (last == 0 || last == 1 && self.ClusterID == "")
	}
}

// loadExisting loads the hard state of an initialized data directory, and validates its log against
// snapshot.
func (d *dataDir) loadExisting(snapshot *raft.SnapshotMeta) error {
	if err := d.loadFile(voteFile, d.stable.Fields); err != nil {
		return err
	}
	server, _ := d.identity.self.Configuration.FindByName(d.identity.name)
	if _, last := d.wal.Bounds(); last == 0 && snapshot.Index == 0 && server.Voter {
		return fmt.Errorf("%w: it has neither a log nor a snapshot", wal.ErrCorrupt)
	}
	return d.reconcileLogWithSnapshot(snapshot)
}

// checkLogExists prevents a missing log from being treated as an empty one.
func (d *dataDir) checkLogExists() error {
	files, err := d.fsys.List(d.getPath(logDir))
	if len(files) == 0 && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		return fmt.Errorf("%w: its log is missing", wal.ErrCorrupt)
	}
	return err
}

// openStores opens the log, stable and snapshot stores. It returns the metadata of the latest
// snapshot, whose Index is 0 if there is none.
func (d *dataDir) openStores() (*raft.SnapshotMeta, error) {
	disk, err := wal.Open(d.fsys, d.getPath(logDir), d.options.SegmentBytes)
	if err != nil {
		return nil, err
	}
	d.wal, d.stable = disk, storage.NewStableStore(d.newFileSaver(voteFile), d.watchdog)
	if d.snapshots, err = storage.OpenSnapshotStore(d.fsys, d.getPath(snapshotDir), d.watchdog); err != nil {
		return nil, err
	}
	d.logs = storage.NewLogStore(d.wal, d.stable, d.snapshots, d.watchdog, d.options.SnapshotThresholdBytes/4)
	return d.snapshots.GetLatest(), nil
}

// initialize sets up a new data directory. The identity file is written last, so after a crash the
// directory is initialized again.
func (d *dataDir) initialize() error {
	id := cmp.Or(d.options.ID, d.identity.name.ID())
	if d.options.HasSeeds && id == "" {
		return validate.NewInvalidError("a node that joins needs an ID (Config.ID)")
	}
	if err := d.wal.DropFrom(1); err != nil {
		return err
	}
	if d.options.HasSeeds {
		d.identity.initPending(id, d.options.PendingConfiguration)
	} else {
		d.identity.initBootstrapped(cluster.NewClusterID(), id, d.options.Peers, 1)
		if err := d.logs.StoreLog(raftconfig.NewBootstrapEntry(d.identity.self.Configuration.Servers)); err != nil {
			return err
		}
	}
	if err := d.stable.SaveHardState(storage.HardState{Term: 1}); err != nil {
		return err
	}
	return d.setState(dirReady)
}

// reconcileLogWithSnapshot ensures that the log is contiguous with snapshot. Raft would panic on a
// gap between them.
func (d *dataDir) reconcileLogWithSnapshot(snapshot *raft.SnapshotMeta) error {
	first, last := d.wal.Bounds()
	switch {
	case first > snapshot.Index+1:
		return fmt.Errorf("%w: the log starts at entry %d, and no snapshot covers the earlier entries", wal.ErrCorrupt, first)
	case last == 0 || first > snapshot.Index:
		return nil
	}
	// A crash just after InstallSnapshot leaves a log that the snapshot supersedes.
	entry, err := d.wal.Read(snapshot.Index)
	if errors.Is(err, wal.ErrNotFound) || err == nil && entry.Term != snapshot.Term {
		return d.wal.DropFrom(first)
	}
	return err
}

func (d *dataDir) close() error {
	var err error
	if d.logs != nil {
		_ = d.logs.AsyncAppend().SetLeader(false) // a failure has already stopped the node
	}
	if d.wal != nil {
		err = d.wal.Close()
	}
	if d.lock != nil {
		err = errors.Join(err, d.lock.Close())
	}
	return err
}
