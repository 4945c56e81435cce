package history

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"
)

// A Recorder writes one process's part of a history to a file of JSON lines. It writes each
// operation before the call and again after it returns, so after kill -9 the file has every call
// that may have taken effect. It is safe for concurrent use. It panics on a write error, because an
// incomplete history would invalidate the checks.
type Recorder struct {
	Now    func() time.Duration
	file   *os.File
	serial atomic.Int64
}

type record struct {
	Serial int64
	Op
}

// NewRecorder creates a history file in dir, which must contain only history files.
func NewRecorder(dir, process string, now func() time.Duration) (*Recorder, error) {
	file, err := os.CreateTemp(dir, process+"-*.jsonl")
	return &Recorder{Now: now, file: file}, err
}

// Record records op around call, which fills in its outcome and results, and returns the completed
// op.
func (r *Recorder) Record(op Op, call func(*Op)) Op {
	serial := r.serial.Add(1)
	op.Call = r.Now()
	r.write(record{serial, op})
	call(&op)
	op.Return = r.Now()
	r.write(record{serial, op})
	return op
}

// RecordObservation records op as a success that spans from since to now.
func (r *Recorder) RecordObservation(since time.Duration, op Op) {
	op.Call, op.Return, op.Outcome, op.OK = since, r.Now(), Completed, true
	r.RecordReturned(op)
}

// RecordReturned records op, which has its times and results. It is lost if the process is killed
// first, so op must not be a write.
func (r *Recorder) RecordReturned(op Op) { r.write(record{r.serial.Add(1), op}) }

func (r *Recorder) write(l record) {
	if err := json.NewEncoder(r.file).Encode(l); err != nil {
		panic(err)
	}
}

// Close closes the file.
func (r *Recorder) Close() error { return r.file.Close() }

// Read merges the history files in dir as of the past time until. The files may still be growing.
func Read(dir string, until time.Duration) (History, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var h History
	for _, file := range files {
		if h, err = h.appendFile(filepath.Join(dir, file.Name()), until); err != nil {
			return nil, fmt.Errorf("history file %s: %w", file.Name(), err)
		}
	}
	h.sort()
	return h, nil
}

func (h History) sort() {
	slices.SortFunc(h, func(a, b Op) int { return cmp.Compare(a.Call, b.Call) })
}

func (h History) appendFile(path string, until time.Duration) (History, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	indexBySerial := map[int64]int{}
	for in := bufio.NewReader(file); ; {
		text, err := in.ReadBytes('\n')
		if errors.Is(err, io.EOF) { // ignore a last line that a kill has torn
			return h, nil
		}
		var l record
		if err := cmp.Or(err, json.Unmarshal(text, &l)); err != nil {
			return nil, err
		}
		switch index, isSeen := indexBySerial[l.Serial]; {
		case max(l.Call, l.Return) > until:
		case isSeen:
			h[index] = l.Op
		default:
			indexBySerial[l.Serial] = len(h)
			h = append(h, l.Op)
		}
	}
}
