package main

import (
	"os"
	"regexp"
	"runtime"
)

// ownCores is the same text in all processes that run on the same cores. A launcher
// may have bound each to some of a host's, which only Linux tells.
func ownCores() []byte {
	host, _ := os.Hostname()
	status, _ := os.ReadFile("/proc/self/status")
	return append(regexp.MustCompile(`Cpus_allowed_list:.*`).Find(status), host...)
}

// shareCores leaves this process its part of the cores that so many have. Otherwise each
// would take the others' for idle, and spread its products over them.
func shareCores(processes int) {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.SetDefaultGOMAXPROCS()
		runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), max(runtime.NumCPU()/processes, 1)))
	}
}
