package supervisor

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

var forwardedSignals = []os.Signal{os.Interrupt}

// Main fails, as a job object needs no supervisor process.
func Main([]string) error { return errInternalSubcommand }

// A job is a command and its descendants, in a job object. Windows terminates
// them when the object's handle is closed, also by the death of this process.
type job struct {
	object windows.Handle
	cmd    *exec.Cmd
}

// jobAccounting is JOBOBJECT_BASIC_ACCOUNTING_INFORMATION.
type jobAccounting struct {
	_               [4]int64  // CPU times
	_               [2]uint32 // TotalPageFaultCount, TotalProcesses
	activeProcesses uint32
	_               uint32 // TotalTerminatedProcesses
}

func startJob(config Config) (*job, error) {
	object, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	j := &job{object, config.newCommand(config.Args[0], config.Args[1:]...)}
	if err := j.startCommand(); err != nil {
		j.close()
		return nil, newStartError(err)
	}
	return j, nil
}

// startCommand keeps the command suspended until it is in the job, so that it
// cannot start a child outside it.
func (j *job) startCommand() error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	var pinner runtime.Pinner // the call takes the address as an integer
	pinner.Pin(&limits)
	defer pinner.Unpin()
	_, err := windows.SetInformationJobObject(j.object, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return err
	}
	j.cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED}
	if err := j.cmd.Start(); err != nil {
		return err
	}
	var assignErr error
	err = j.cmd.Process.WithHandle(func(handle uintptr) {
		assignErr = windows.AssignProcessToJobObject(j.object, windows.Handle(handle))
	})
	if err = errors.Join(err, assignErr); err == nil {
		err = resumeProcess(uint32(j.cmd.Process.Pid))
	}
	if err != nil {
		return errors.Join(err, j.cmd.Process.Kill())
	}
	return nil
}

// resumeProcess resumes the threads of pid, as os/exec does not keep the handle
// of the first one.
func resumeProcess(pid uint32) error {
	snapshot, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPTHREAD, 0)
	if err != nil {
		return err
	}
	defer windows.CloseHandle(snapshot)
	entry := windows.ThreadEntry32{Size: uint32(unsafe.Sizeof(windows.ThreadEntry32{}))}
	for err = windows.Thread32First(snapshot, &entry); err == nil; err = windows.Thread32Next(snapshot, &entry) {
		if entry.OwnerProcessID != pid {
			continue
		}
		thread, err := windows.OpenThread(windows.THREAD_SUSPEND_RESUME, false, entry.ThreadID)
		if err != nil {
			return err
		}
		_, err = windows.ResumeThread(thread)
		if err = errors.Join(err, windows.CloseHandle(thread)); err != nil {
			return err
		}
	}
	if errors.Is(err, windows.ERROR_NO_MORE_FILES) {
		return nil
	}
	return err
}

// forwardSignal does nothing, since the console sends Ctrl-C to the command too.
func (*job) forwardSignal(os.Signal) {}

// stop gives no grace period, since Windows has no equivalent of SIGTERM.
func (j *job) stop() { _ = windows.TerminateJobObject(j.object, 1) }

// wait returns the command's exit status once the job has no process left.
func (j *job) wait() (int, error) {
	if err := j.cmd.Wait(); j.cmd.ProcessState == nil {
		return 0, err
	}
	var accounting jobAccounting
	var pinner runtime.Pinner // the call takes the address as an integer
	pinner.Pin(&accounting)
	defer pinner.Unpin()
	for ; ; time.Sleep(pollInterval) {
		err := windows.QueryInformationJobObject(j.object, windows.JobObjectBasicAccountingInformation, uintptr(unsafe.Pointer(&accounting)), uint32(unsafe.Sizeof(accounting)), nil)
		if err != nil || accounting.activeProcesses == 0 {
			return j.cmd.ProcessState.ExitCode(), err
		}
	}
}

func (j *job) close() { _ = windows.CloseHandle(j.object) }
