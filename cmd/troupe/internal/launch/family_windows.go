package launch

import (
	"errors"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	stopSignals  = []os.Signal{os.Interrupt, syscall.SIGTERM}
	otherSignals []os.Signal

	suspendSignal, resumeSignal os.Signal // there is no job control
)

const errNoReader = windows.ERROR_NO_DATA

func (*family) suspend() {}
func (*family) resume()  {}
func suspendSelf()       {}

func (*family) lives() bool { return false }

// A family is a process and all that it starts: a job object.
type family struct{ job windows.Handle }

// enclose puts the launcher in a job object that closes when it dies. That
// covers a process from its first instruction, before it has a family.
var enclose = sync.OnceValue(func() error {
	_, err := newFamily(os.Getpid())
	return err
})

func startFamily(cmd *exec.Cmd, _ []string) (*family, error) {
	if err := enclose(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	f, err := newFamily(cmd.Process.Pid)
	if err != nil && cmd.Process.Kill() == nil {
		_ = cmd.Wait() // always "killed"
		return nil, err
	}
	return f, nil // a process that has ended already needs no family
}

func newFamily(pid int) (*family, error) {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(pid))
	if err != nil {
		return nil, err
	}
	defer windows.CloseHandle(process)
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	// Not on the stack, so it stays put while the call holds only its address.
	limits := &killOnClose
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(limits)), uint32(unsafe.Sizeof(*limits)))
	if err == nil {
		err = windows.AssignProcessToJobObject(job, process)
	}
	if err != nil {
		windows.CloseHandle(job)
		return nil, err
	}
	return &family{job}, nil
}

var killOnClose = windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION{
	BasicLimitInformation: windows.JOBOBJECT_BASIC_LIMIT_INFORMATION{LimitFlags: windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE},
}

// Guard has nothing to do where there are job objects.
func Guard() error { return errors.New("there are no guards on Windows") }

// signal can only kill. The console itself gives Ctrl-C to every process.
func (f *family) signal(sig os.Signal) {
	if f != nil && sig != os.Interrupt {
		_ = windows.TerminateJobObject(f.job, signalStatus+uint32(syscall.SIGKILL))
	}
}

func (f *family) release() {
	if f != nil {
		windows.CloseHandle(f.job)
	}
}
