//go:build linux

package process

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// GetUsage serves [Process.GetUsage].
func (c *Child) GetUsage(_ bool, u *Usage) error {
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	resident, err := readResidentBytes()
	*u = Usage{
		Heap: int64(memory.HeapAlloc), Resident: resident,
		Goroutines: int64(runtime.NumGoroutine()), Descriptors: int64(len(descriptors)),
	}
	if c.spec.Role == Member {
		(*u)[Disk] = measureDirBytes(c.spec.Dir)
	}
	return err
}

func readResidentBytes() (int64, error) {
	text, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return 0, err
	}
	var mapped, resident int64
	_, err = fmt.Sscan(string(text), &mapped, &resident)
	return resident * int64(os.Getpagesize()), err
}

// measureDirBytes returns the total size of dir. It skips files that are deleted during the walk.
func measureDirBytes(dir string) (bytes int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			bytes += info.Size()
		}
		return nil
	})
	return bytes
}
