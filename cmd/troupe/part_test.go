//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestAPartOfAJobKeepsItsAddressAndSecret(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const addr, slurm = "TROUPE_ADDR=head:7000", " SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=3"
	for name, c := range map[string]struct{ flags, variables, first, second, rest string }{
		"flags":            {"-first 4 -size 8", addr, "4", "5", "8 head:7000 inherited"},
		"newcomers":        {"-first 4", addr, "4", "5", "6 head:7000 inherited"},
		"an open job":      {"", addr, "0", "1", "2 head:7000 inherited"},
		"Slurm":            {"", addr + slurm, "2", "3", "6 head:7000 inherited"},
		"Slurm and etcd":   {"", slurm, "2", "3", "6  inherited"},
		"certificates":     {"", addr + slurm + " TROUPE_SECRET=", "2", "3", "6 head:7000 "},
		"flags in Slurm":   {"-first 1 -size 3", addr + slurm, "1", "2", "3 head:7000 inherited"},
		"a batch script":   {"", addr + " SLURM_PROCID=0 SLURM_NTASKS=4", "0", "1", "2 head:7000 inherited"},
		"Kubernetes":       {"", addr + " JOB_COMPLETION_INDEX=2 TROUPE_SIZE=4", "4", "5", "8 head:7000 inherited"},
		"PyTorch's names":  {"", "RANK=1 WORLD_SIZE=2 MASTER_ADDR=a MASTER_PORT=23456", "2", "3", "4 a:23456 inherited"},
		"only MASTER_ADDR": {"", "RANK=1 WORLD_SIZE=2 MASTER_ADDR=a MASTER_PORT=23456 TROUPE_SECRET=", "2", "3", "4 a:23456 "},
	} {
		t.Run(name, func(t *testing.T) {
			s := script(t, "-n 2 "+c.flags, `echo "$TROUPE_RANK $TROUPE_SIZE $TROUPE_ADDR $TROUPE_SECRET"`, strings.Fields(c.variables)...)
			s.prints("["+c.first+"] "+c.first+" "+c.rest, "["+c.second+"] "+c.second+" "+c.rest)
			s.exits(0)
		})
	}
}

func TestAJobOfItsOwnSharesNothingWithTheOneAroundIt(t *testing.T) {
	t.Parallel()
	for variables, notes := range map[string][]string{
		"TROUPE_RANK=1 TROUPE_SIZE=2 TROUPE_ADDR=head:7000 TROUPE_RESTARTS=0 TROUPE_LISTEN=:7001": nil,
		"SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=3 TROUPE_SECRET=":                                    {"a job of their own"},
	} {
		s := script(t, "", `echo $TROUPE_RANK $TROUPE_SIZE ${TROUPE_ADDR%:*} ${#TROUPE_SECRET} $TROUPE_LISTEN`, strings.Fields(variables)...)
		s.prints("[0] 0 1 127.0.0.1 26")
		s.exits(0, notes...)
	}
}
