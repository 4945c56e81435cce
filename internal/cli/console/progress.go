package console

import (
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

const (
	redrawInterval = 100 * time.Millisecond
	logInterval    = 2 * time.Second
)

// Progress reports a task's completed bytes on standard error: as a progress bar on a terminal, and
// otherwise as one line per logInterval. It is not safe for concurrent use.
type Progress struct {
	task        string
	total       int64
	bar         *progressbar.ProgressBar // nil unless on a terminal
	lastLogTime time.Time
}

// NewProgress starts reporting on task. total is its size in bytes, or 0 if unknown.
func NewProgress(task string, total int64) *Progress {
	p := &Progress{task: task, total: total, lastLogTime: time.Now()}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		if total == 0 {
			total = -1
		}
		p.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(task),
			progressbar.OptionShowBytes(true), progressbar.OptionShowCount(), progressbar.OptionUseIECUnits(true),
			progressbar.OptionSetWidth(20), progressbar.OptionThrottle(redrawInterval), progressbar.OptionClearOnFinish(),
			progressbar.OptionSetSpinnerChangeInterval(0), // no background redraw goroutine
			progressbar.OptionSetRenderBlankState(true),   // starts the timer for the transfer rate
		)
	}
	return p
}

// Set reports that done bytes are complete.
func (p *Progress) Set(done int64) {
	if p.bar != nil {
		_ = p.bar.Set64(done) // a rendering error must not fail the task
		return
	}
	if time.Since(p.lastLogTime) < logInterval {
		return
	}
	p.lastLogTime = time.Now()
	line := p.task + ": " + humanize.IBytes(uint64(done))
	if p.total > 0 {
		line += " of " + humanize.IBytes(uint64(p.total))
	}
	fmt.Fprintln(os.Stderr, line)
}

// ClearForOutput calls Clear if standard output is a terminal, where it would mix with the bar.
func (p *Progress) ClearForOutput() {
	if term.IsTerminal(int(os.Stdout.Fd())) {
		p.Clear()
	}
}

// Clear erases the bar from the terminal until the next Set.
func (p *Progress) Clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
