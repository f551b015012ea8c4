package main

import (
	"io"
	"os"
	"regexp"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func TestEveryReplicaShowsEachStep(t *testing.T) {
	read, write, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer read.Close()
	stdout := os.Stdout
	os.Stdout = write
	main()
	os.Stdout = stdout
	write.Close()
	out, err := io.ReadAll(read)
	if err != nil {
		t.Fatal(err)
	}
	for _, ending := range []string{`-> int32\[3\] \[10 100 1000\]`, `the disk is on fire`, `-> \[10\]`} {
		if n := len(regexp.MustCompile(`(?m)^  replica \d: .*`+ending+`$`).FindAll(out, -1)); n != replicas {
			t.Errorf("%d lines end in %s, want %d:\n%s", n, ending, replicas, out)
		}
	}
}
