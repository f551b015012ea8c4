package procs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/play"
	"github.com/troupe-engine/troupe/stress/internal/runner"
	"github.com/troupe-engine/troupe/stress/internal/trial"
	"github.com/troupe-engine/troupe/tensor"
)

const actsPerPlay = 8

type child struct {
	briefing
	engine  *troupe.Engine
	device  string // with a replica for each rank
	rejoins chan struct{}
	closing context.Context

	mu      sync.Mutex
	reports *json.Encoder
}

// Child is one process of a job, and returns its exit code.
func Child(orders io.Reader, reports io.Writer) int {
	signal.Ignore(os.Interrupt) // the parent ends it
	c, input := &child{rejoins: make(chan struct{}, 1), reports: json.NewEncoder(reports)}, json.NewDecoder(orders)
	err := input.Decode(&c.briefing)
	if err == nil {
		runtime.GOMAXPROCS(c.Cores)
		before := runner.Measure()
		live := map[role]func(*json.Decoder) error{player: c.live, host: c.hostActors, shard: c.serveAsShard}[c.Role]
		err = errors.Join(live(input), before.Restored())
	}
	if err != nil {
		c.tell(report{Kind: failed, Text: err.Error()})
		return 1
	}
	return 0
}

func (c *child) tell(r report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.reports.Encode(r) // if the parent is gone, so is the input
}

func (c *child) live(orders *json.Decoder) (err error) {
	if c.engine, err = troupe.New(troupe.WithCPUs(c.Config.Local)); err != nil {
		return err
	}
	if c.device, err = c.engine.Parallel(c.engine.Devices()...); err != nil {
		return err
	}
	var beginClosing func()
	c.closing, beginClosing = context.WithCancel(context.Background())
	var working sync.WaitGroup
	working.Go(func() {
		if err := c.work(); err != nil {
			c.tell(report{Kind: failed, Text: err.Error()})
		}
	})
	for o := order(""); orders.Decode(&o) == nil; {
		if o == rejoin {
			c.rejoins <- struct{}{}
			continue
		}
		c.tell(report{Kind: dumped, Goroutines: trial.Goroutines(), Text: trial.Describe(c.engine)})
	}
	beginClosing()
	defer working.Wait()
	return c.engine.Close() // in the middle of whatever it is doing
}

// dumpUntilDismissed takes the orders of a child that never joins again.
func (c *child) dumpUntilDismissed(orders *json.Decoder, engine *troupe.Engine) {
	for o := dump; orders.Decode(&o) == nil; {
		c.tell(report{Kind: dumped, Text: trial.Describe(engine), Goroutines: trial.Goroutines()})
	}
}

// unlessClosing drops the errors that the process's own Close causes.
func (c *child) unlessClosing(err error) error {
	ownClose := []error{context.Canceled, troupe.ErrFailedPrecondition, troupe.ErrUnavailable}
	if c.closing.Err() != nil && slices.ContainsFunc(ownClose, func(kind error) bool { return errors.Is(err, kind) }) {
		return nil
	}
	return err
}

// work joins the job, and joins it again each time that it is told to.
func (c *child) work() error {
	for {
		node, err := cluster.Join(context.Background(), c.engine, c.config())
		if err == nil {
			err = c.takePart(node)
			node.Close()
		} else if c.Tolerant && errors.Is(err, troupe.ErrUnavailable) {
			err = fmt.Errorf("%w: %w", collectives.ErrPeerLost, err)
		}
		if c.closing.Err() != nil || !errors.Is(err, collectives.ErrPeerLost) {
			return c.unlessClosing(err)
		}
		c.tell(report{Kind: out, Text: err.Error()})
		select {
		case <-c.rejoins:
		case <-c.closing.Done():
			return nil
		}
	}
}

// takePart plays in one generation after another.
func (c *child) takePart(node *cluster.Node) error {
	for {
		generation := node.Membership().Generation
		err := c.playUntilNewcomers(node, generation)
		if c.closing.Err() == nil && errors.Is(err, collectives.ErrPeerLost) {
			news := report{Kind: lost, Generation: generation, Blamed: -1, Text: err.Error()}
			if failure, ok := errors.AsType[*collectives.RoundError](err); ok {
				news.Blamed = failure.Rank
			}
			c.tell(news)
		} else if err != nil {
			return err
		}
		if _, err := node.Regroup(context.Background()); err != nil {
			return err
		}
	}
}

// playUntilNewcomers draws the same plays in every process, from the seed and
// the generation.
func (c *child) playUntilNewcomers(node *cluster.Node, generation int) error {
	shared, next := trial.NewDice(trial.Mix(c.Seed, uint64(generation))), c.plays
	if c.Large {
		next = c.bursts
	}
	for perform := next(node, shared); ; {
		done, err := perform()
		if err != nil {
			return err
		}
		done.Kind, done.Generation, done.Size, done.Rank = played, generation, node.Rank().Size(), node.Rank().ID()
		done.Shared = c.Config.Rank == 0 && c.sharesMemory()
		c.tell(done)
		if err := node.CheckNewcomers(context.Background()); errors.Is(err, cluster.ErrNewcomers) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// plays returns a function that performs the generation's next play.
func (c *child) plays(node *cluster.Node, shared *trial.Dice) func() (report, error) {
	generation, step := node.Membership().Generation, 0
	return func() (report, error) {
		p := play.Write(shared, node.Rank().Size(), actsPerPlay, "", play.Faults...).InJob()
		for _, act := range p {
			act.Copied = true
		}
		own := shared.Uint64()
		err := node.Run(context.Background(), func(ctx context.Context, r *collectives.Rank) error {
			outcomes, err := p.Perform(ctx, trial.NewDice(own+uint64(r.ID())), r)
			for i, o := range outcomes {
				if p[i].Atomic && o.Made && !errors.Is(o.Err, collectives.ErrUndecided) {
					c.tell(report{Kind: decided, Generation: generation, Step: step + i, Succeeded: o.Err == nil, Text: fmt.Sprint(p[i], ": ", o.Err)})
				}
			}
			if err != nil {
				return asLoss(err)
			}
			return collectives.Barrier(ctx, r, collectives.Key("end")) // no rank leaves while another plays
		})
		if step += actsPerPlay; err == nil {
			err = c.sumOnStream(node, own)
		}
		return report{Rounds: actsPerPlay, Faults: p.Faults()}, err
	}
}

// asLoss turns what else a lost peer can lead to into ErrPeerLost: a round that
// is voted down or undecided, or a rank that is left out. The parent checks that
// there was a fault.
func asLoss(err error) error {
	if errors.Is(err, troupe.ErrUnavailable) && (!errors.Is(err, collectives.ErrPeerLost) || errors.Is(err, collectives.ErrLeftOut)) {
		return fmt.Errorf("%w: %v", collectives.ErrPeerLost, err)
	}
	return err
}

// sumOnStream all-reduces by an op, on a stream that spans the processes.
func (c *child) sumOnStream(node *cluster.Node, seed uint64) error {
	ctx, first := context.Background(), node.Rank()
	on, rows := node.Stream(ctx).On(c.device), model.Rows(seed, first.Size(), 10)
	var components []ops.Handle
	for _, row := range rows[first.ID():][:c.Config.Local] {
		t := tensor.Vector(row)
		components = append(components, ops.Const(on, t))
	}
	sum, err := ops.AllReduce(on, ops.Pack(on, components...), collectives.Sum).Value(ctx)
	if err != nil {
		return err
	}
	got, err := tensor.Values[float32](sum)
	if want := model.Reduce(rows, collectives.Sum); err == nil && !slices.Equal(got, want) {
		return fmt.Errorf("in an all-reduce on a bound stream, %s", model.Difference(got, want))
	}
	return err
}
