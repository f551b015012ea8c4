package main

import "github.com/troupe-engine/troupe/cmd/troupe/internal/launch"

// guardCommand is what troupe run starts beside each process, to end that
// process and its children should troupe run be killed.
const guardCommand = "guard"

func guardMain([]string) int {
	note("%v", launch.Guard())
	return usageStatus
}
