// Protoactor times calls to Troupe's actors beside calls to Proto.Actor's, in batches that
// take turns, and measures idle actors. It is a module of its own, because Proto.Actor's
// package remote changes gRPC for the whole program.
//
//	go -C stress/peers/protoactor run .
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime/pprof"
	"slices"
	"time"
)

const callLimit = time.Minute

var (
	batches = flag.Int("batches", 21, "how many batches each side of a comparison gets")
	profile = flag.String("cpuprofile", "", "write this process's CPU profile to a `file`")
	serving = flag.String("serve", "", "be the other process, of the job at this `address`")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *serving != "" {
		serve(*serving)
		return
	}
	if *batches < 1 || flag.NArg() > 0 {
		log.Fatal("usage: protoactor [-batches N] [-cpuprofile FILE], with N at least 1")
	}
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
	defer cancel()
	fmt.Println("| Comparison | First, µs a call | Second, µs a call | Times as fast | Quartiles |\n|---|--:|--:|--:|--:|")
	compareLocal(ctx)
	compareRemote(ctx)
	measureIdle(ctx)
}

// A side makes n calls, and checks their replies.
type side func(n int)

// compare prints the median time of each side, and the median of the ratios of neighbouring batches.
func compare(what string, n int, first, second side) {
	timed := func(s side) float64 {
		began := time.Now()
		s(n)
		return time.Since(began).Seconds() * 1e6 / float64(n)
	}
	first(n)
	second(n)
	var firsts, seconds, ratios []float64
	for i := range *batches {
		var a, b float64
		if i%2 == 0 {
			a, b = timed(first), timed(second)
		} else {
			b, a = timed(second), timed(first)
		}
		firsts, seconds, ratios = append(firsts, a), append(seconds, b), append(ratios, b/a)
	}
	fmt.Printf("| %s | %.2f | %.2f | %.1f | %.1f to %.1f |\n", what, quartile(firsts, 2), quartile(seconds, 2), quartile(ratios, 2), quartile(ratios, 1), quartile(ratios, 3))
}

func quartile(values []float64, q int) float64 {
	slices.Sort(values)
	return values[(len(values)-1)*q/4]
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func checkReply(got int64, i int) {
	if got != int64(i)+1 {
		log.Fatalf("the reply to %d is %d", i, got)
	}
}
