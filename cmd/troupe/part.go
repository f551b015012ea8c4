package main

import (
	"crypto/rand"
	"fmt"
	"os"

	"github.com/troupe-engine/troupe/internal/launchenv"
	"github.com/troupe-engine/troupe/internal/loopback"
)

// A part says which of a job's processes one troupe run starts.
type part struct {
	first, size int
	addr        string
	whole       bool // nobody else starts any, so what is not set can be made up
}

// findPart takes first and size from the flags, where they are -1 and 0 if not given.
func findPart(count, first, size int) (part, error) {
	env := &launchenv.Reader{Lookup: os.Getenv}
	p := part{first: max(first, 0), size: size}
	if size == 0 {
		p.size = p.first + count
	}
	flagged := first >= 0 || size > 0
	p.whole = p.size == count
	if nested := env.Get("TROUPE_RESTARTS") != ""; nested && !flagged { // the variables are another troupe run's
		return p, nil
	}
	outer := &launchenv.Reader{Lookup: os.Getenv}
	task, launched := outer.Place()
	switch p.addr = env.Addr(); {
	case env.Faults() != "":
		return p, fmt.Errorf("%s", env.Faults())
	case flagged || !launched || task.Launcher == "" && env.Get("TROUPE_RANK") == "":
	case task.Addr == "" && env.Get("TROUPE_SECRET") == "" && env.Get("TROUPE_SECRET_FILE") == "":
		if task.Size != 1 {
			note("this is one of several tasks, but neither TROUPE_ADDR nor a secret is set, so its processes form a job of their own")
		}
	case outer.Faults() != "":
		return p, fmt.Errorf("troupe run is one of several tasks, but %s", outer.Faults())
	case task.Size > 1:
		p = part{first: task.Rank * count, size: task.Size * count, addr: task.Addr}
	}
	return p, nil
}

// environment returns what the processes of p have in common.
func (p part) environment() ([]string, error) {
	env := append(os.Environ(), fmt.Sprint("TROUPE_SIZE=", p.size))
	private := p.whole && p.addr == ""
	if private {
		var err error
		if p.addr, err = loopback.FreeAddr(); err != nil {
			return nil, err
		}
		env = append(env, "TROUPE_LISTEN=", "TROUPE_ADVERTISE=")
	}
	if p.whole && os.Getenv("TROUPE_SECRET_FILE") == "" && (private || os.Getenv("TROUPE_SECRET") == "") {
		env = append(env, "TROUPE_SECRET="+rand.Text())
	}
	return append(env, "TROUPE_ADDR="+p.addr), nil
}
