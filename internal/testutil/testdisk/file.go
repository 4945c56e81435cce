package testdisk

import (
	"bytes"
	"cmp"
	"io/fs"
	"slices"

	"github.com/tenon/tenon/internal/storage/vfs"
)

// sectorBytes is the unit that a power failure keeps or loses.
const sectorBytes = 512

type file struct {
	disk        *Disk
	inodeNumber int
	path        string
	mode        vfs.Mode
	closed      bool // guarded by disk.mu
}

// withInode calls work on the file's inode with disk.mu held.
func (f *file) withInode(work func(*inode)) error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.closed {
		return fs.ErrClosed
	}
	work(&f.disk.inodes[f.inodeNumber])
	return nil
}

func (f *file) readContent() (data []byte, err error) {
	err = f.withInode(func(n *inode) { data = n.data })
	return data, err
}

func (f *file) Name() string { return f.path }

func (f *file) Close() error {
	return f.withInode(func(*inode) {
		f.closed = true
		f.disk.openFileCount--
	})
}

func (f *file) Size() (int64, error) {
	data, err := f.readContent()
	return int64(len(data)), err
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	data, err := f.readContent()
	if err != nil {
		return 0, err
	}
	return bytes.NewReader(data).ReadAt(p, offset)
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	injectedErr := f.disk.callBeforeHook(vfs.Write, f.path)
	if injectedErr != nil {
		p = p[:len(p)/2/sectorBytes*sectorBytes]
	}
	start, end := int(offset), int(offset)+len(p)
	err := f.withInode(func(n *inode) {
		n.data, n.dirtySectors = copyWithSize(n.data, max(len(n.data), end)), slices.Clip(n.dirtySectors)
		copy(n.data[start:], p)
		for sector := start / sectorBytes; sector*sectorBytes < end; sector++ {
			n.dirtySectors = append(n.dirtySectors, sector)
		}
	})
	if err == nil && injectedErr == nil && f.mode == vfs.Direct {
		// Direct I/O bypasses the page cache, so after a failure a later fsync can still persist
		// the write.
		if injectedErr = f.disk.callBeforeHook(vfs.Sync, f.path); injectedErr == nil {
			err = f.withInode((*inode).sync)
		}
	}
	return len(p), cmp.Or(injectedErr, err)
}

func (f *file) Truncate(size int64) error {
	if err := f.disk.callBeforeHook(vfs.Truncate, f.path); err != nil {
		return err
	}
	return f.withInode(func(n *inode) { n.data = copyWithSize(n.data, int(size)) })
}

func (f *file) Sync() error {
	if injectedErr := f.disk.callBeforeHook(vfs.Sync, f.path); injectedErr != nil {
		return cmp.Or(f.withInode(func(n *inode) { n.dirtySectors = nil }), injectedErr)
	}
	return f.withInode((*inode).sync)
}

func (n *inode) sync() { n.persist(len(n.data), func() bool { return true }) }

// persist sets the durable file's size, and copies to it each dirty sector for which keep returns
// true.
func (n *inode) persist(size int, keep func() bool) {
	n.durableData = copyWithSize(n.durableData, size)
	for _, sector := range n.dirtySectors {
		if start := sector * sectorBytes; start < min(size, len(n.data)) && keep() {
			copy(n.durableData[start:], n.data[start:min(start+sectorBytes, len(n.data))])
		}
	}
	n.dirtySectors = nil
}

// copyWithSize returns a copy of data, truncated or padded with zeros to size.
func copyWithSize(data []byte, size int) []byte {
	resized := make([]byte, size)
	copy(resized, data)
	return resized
}
