package datadir

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/storage/wal"
)

// ErrNotEmpty means that the target directory of a restore has data.
var ErrNotEmpty = errors.New("it is not empty, and a restore never overwrites data; choose another directory")

// CheckEmpty returns an error unless the directory is missing, empty, or left by an interrupted
// restore. It changes nothing.
func CheckEmpty(options *Options) error {
	d := newOfflineDataDir(options)
	return d.wrapError(d.checkEmpty())
}

// Restore makes an empty directory a new single-node cluster with state m, which was taken from
// cluster clusterID.
func Restore(options *Options, m *machine.Machine, clusterID string) error {
	d := newOfflineDataDir(options)
	return d.wrapError(errors.Join(d.restore(m, clusterID), d.close()))
}

func (d *dataDir) restore(m *machine.Machine, clusterID string) error {
	if err := d.createAndLock(); err != nil {
		return err
	}
	if err := d.checkEmpty(); err != nil { // the first check ran without the lock
		return err
	}
	if err := d.setState(dirRestoring); err != nil {
		return err
	}
	if err := errors.Join(d.clearSubdir(logDir), d.clearSubdir(snapshotDir)); err != nil {
		return err
	}
	if _, err := d.openStores(); err != nil {
		return err
	}
	return d.bootstrapFromState(m, clusterID, d.options.ID, 2, 1) // not index 1; see LogStore.getStubEntry
}

// clearSubdir removes the files that an interrupted restore has left in dir.
func (d *dataDir) clearSubdir(dir string) error {
	names, err := d.fsys.List(d.getPath(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, name := range names {
		err = errors.Join(err, d.fsys.Remove(filepath.Join(d.getPath(dir), name)))
	}
	return err
}

func (d *dataDir) checkEmpty() error {
	var stored Identity
	if d.loadFile(identityFile, stored.fields) == nil && stored.state == dirRestoring {
		return nil
	}
	names, err := d.fsys.List(d.options.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, name := range names {
		if !slices.Contains([]string{lockFile, identityFile + wal.TempSuffix, "lost+found"}, name) {
			return ErrNotEmpty
		}
	}
	return err
}
