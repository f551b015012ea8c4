// Compare times Troupe and its peers in turn, and writes the tables and the
// chart of docs/performance.md. Run it from the top of the checkout, on Linux:
//
//	go -C internal/tools run ./compare
//	go -C internal/tools run ./compare -sections ops
//
// A series has a name such as "Troupe, defaults: allreduce, 4 ranks" or "Ops: Sum, axis 0". To time only some:
//
//	go -C internal/tools run ./compare -runs 1 -only '(defaults|shared memory): allreduce, 2'
//	go -C internal/tools run ./compare -sections ops -only 'Sum|Max'
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// A section gives the text for its place in the page, or none if it timed nothing.
var sections = map[string]func(context.Context, settings) (string, error){
	"collectives": compareCollectives,
	"ops":         compareOps,
	"products":    compareProducts,
	"training":    compareTraining,
}

func sectionNames() string { return strings.Join(slices.Sorted(maps.Keys(sections)), ",") }

type settings struct {
	runs   int
	python string
	data   string
	only   *regexp.Regexp
	torch  func() (pyTorch, error) // loads it once, and only if asked, since that takes seconds
	dir    string                  // for the programs that are built
}

func (s settings) writes() bool { return s.only.String() == "" }

func main() {
	log.SetFlags(0)
	s := settings{only: regexp.MustCompile("")}
	flag.IntVar(&s.runs, "runs", 3, "how many times to run each; a cell is its best run")
	flag.StringVar(&s.python, "python", "python3", "a Python that has PyTorch")
	flag.StringVar(&s.data, "data", "/usr/share/datasets/fashion-mnist", "the folder of Fashion-MNIST, for training")
	flag.TextVar(s.only, "only", s.only, "run only the series that match this regular expression, and print the tables without writing them")
	names := flag.String("sections", sectionNames(), "the parts of the page to measure; the others stay as they are")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := compare(ctx, strings.Split(*names, ","), s)
	stop()
	if err != nil {
		log.Fatal("compare: ", err)
	}
}

func compare(ctx context.Context, names []string, s settings) error {
	if s.runs < 1 {
		return errors.New("-runs must be at least 1")
	}
	if i := slices.IndexFunc(names, func(name string) bool { return sections[name] == nil }); i >= 0 {
		return fmt.Errorf("-sections: %q is not one of %s", names[i], sectionNames())
	}
	err := os.Chdir("../..")
	if _, missing := os.Stat(pagePath); err != nil || missing != nil {
		return errors.New("run this in the checkout, as go -C internal/tools run ./compare")
	}
	if s.dir, err = os.MkdirTemp("", "troupe-compare"); err != nil {
		return err
	}
	defer os.RemoveAll(s.dir)
	s.torch = sync.OnceValues(func() (pyTorch, error) { return findTorch(ctx, s.python) })
	timed := false
	for _, name := range names {
		text, err := sections[name](ctx, s)
		if fmt.Print(text); err == nil && text != "" && s.writes() {
			err = writePage(name, text)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		timed = timed || text != ""
	}
	if !timed {
		return fmt.Errorf("nothing was timed; -only takes the name of a series, such as %q or %q", series{overShm, "allreduce", 2}, "Ops: Add")
	}
	return nil
}
