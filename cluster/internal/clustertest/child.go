package clustertest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
)

const childVariable = "TROUPE_TEST_CHILD"

// A Command is something that a child can do. It answers each with one Report.
type Command string

// The commands.
const (
	Sum       Command = "sum"        // one all-reduce, whose result is checked
	Loop      Command = "loop"       // Sum until it fails
	Large     Command = "large"      // CheckLarge on each of its ranks
	LoopLarge Command = "loop large" // Large until it fails, with one more Report after the first
	Connect   Command = "connect"    // ConnectAll on each of its ranks, and report the links
	Halves    Command = "halves"     // split into the lower and the upper half
	LoopBoth  Command = "both"       // Loop on the half; meanwhile Loop on the whole, and then try to Regroup
	Newcomers Command = "newcomers"  // wait, in step with the others, for a newcomer
	Follow    Command = "follow"     // start to Answer, in the background
	Drain     Command = "drain"      // and wait for the end of Follow
	Followed  Command = "followed"   // wait for the end of Follow
	Starve    Command = "starve"     // Loss, while its one core is kept busy
	Loss      Command = "loss"       // wait until it is out or a peer is lost, and fail with the cause
	Regroup   Command = "regroup"
	Close     Command = "close"
)

// A Report says how a child's Join or Command ended.
type Report struct {
	Rank, Size int // of its rank, afterwards
	cluster.Membership
	Err                string         // empty on success
	PeerLost, Expelled bool           // whether the error matched ErrPeerLost, and ErrExpelled
	Blamed             int            // a RoundError's Rank, or -1
	At                 time.Time      // when it ended
	LastHalf           time.Time      // when the last round of its half that succeeded had begun
	Links              map[int]string // after Connect
}

// order is the part of a Config that a child gets, on its standard input.
type order struct {
	Rank, Size           int
	Addr, Secret, Listen string
	Local, MinSize       int
	Transport            cluster.Transport
	HeartbeatLimit       time.Duration
	Rolling              bool
}

// ServeIfChild does not return in a process that Start started. Call it first
// in TestMain. prepare, which may be nil, adds to the child's configuration, and
// returns what undoes that.
func ServeIfChild(prepare func(*cluster.Config) (undo func())) {
	if os.Getenv(childVariable) == "" {
		return
	}
	if err := errors.Join(serve(prepare), goleak.Find()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

type child struct {
	node     *cluster.Node
	half     *collectives.Rank
	lastHalf time.Time
	salt     int
	followed chan error
}

func serve(prepare func(*cluster.Config) func()) error {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var o order
	if err := in.Decode(&o); err != nil {
		return err
	}
	cfg := cluster.Config{
		Rank: o.Rank, Size: o.Size, Addr: o.Addr, Secret: o.Secret, Listen: o.Listen,
		Local: o.Local, MinSize: o.MinSize, Transport: o.Transport, HeartbeatLimit: o.HeartbeatLimit, Rolling: o.Rolling,
	}
	if prepare != nil {
		defer prepare(&cfg)()
	}
	engine, err := troupe.New(troupe.WithCPUs(1))
	if err != nil {
		return err
	}
	defer engine.Close()

	// The end of the input ends the child, whatever it is doing.
	ctx, cancel := context.WithCancel(context.Background())
	commands := make(chan Command, 16)
	go func() {
		defer cancel()
		defer close(commands)
		for command := Command(""); in.Decode(&command) == nil; {
			commands <- command
		}
	}()
	var c child
	c.node, err = cluster.Join(ctx, engine, cfg)
	out.Encode(c.report(err))
	for command := range commands {
		if command == LoopLarge {
			out.Encode(c.report(c.do(ctx, Large)))
		}
		r := c.report(c.do(ctx, command))
		if command == Connect {
			r.Links = Links(engine)
		}
		out.Encode(r)
	}
	return nil
}

func (c *child) do(ctx context.Context, command Command) (err error) {
	r := c.node.Rank()
	switch command {
	case Sum:
		err = CheckSum(ctx, r)
	case Loop:
		for err == nil {
			err = CheckSum(ctx, r)
		}
	case Large:
		c.salt++
		ranks := c.node.Ranks()
		err = errors.Join(Each(len(ranks), func(i int) error { return CheckLarge(ctx, ranks[i], c.salt) })...)
	case LoopLarge:
		for err == nil {
			err = c.do(ctx, Large)
		}
	case Connect:
		err = c.node.Run(ctx, ConnectAll)
	case Halves:
		c.half, err = collectives.Split(ctx, r, 2*r.ID()/r.Size(), 0)
	case LoopBoth:
		return Each(2, func(i int) error {
			if i == 0 {
				err := c.do(ctx, Loop)
				c.node.Regroup(ctx)
				return err
			}
			for began := time.Now(); CheckSum(ctx, c.half) == nil; began = time.Now() {
				c.lastHalf = began
			}
			return nil
		})[0]
	case Newcomers:
		_, err = AwaitNewcomers(ctx, c.node)
	case Follow:
		c.followed = make(chan error, 1)
		go func() { c.followed <- Answer(ctx, c.node) }()
	case Drain:
		if err = c.node.Drain(ctx); err == nil {
			err = <-c.followed
		}
	case Followed:
		err = <-c.followed
	case Starve:
		defer starve()()
		return c.do(ctx, Loss)
	case Loss:
		for e := range c.node.Events(ctx) {
			if e.Err != nil {
				return e.Err
			}
		}
	case Regroup:
		c.salt = 0 // the survivors' may differ
		_, err = c.node.Regroup(ctx)
	case Close:
		err = c.node.Close()
	default:
		err = fmt.Errorf("unknown command %q", command)
	}
	return err
}

// starve has every goroutine that wakes wait about 2 s for a core, until stop.
func starve() (stop func()) {
	runtime.GOMAXPROCS(1)
	var over atomic.Bool
	var busy sync.WaitGroup
	for range 100 {
		busy.Go(func() {
			for !over.Load() {
				holdCore()
			}
		})
	}
	return func() { over.Store(true); busy.Wait() }
}

// AwaitNewcomers checks for newcomers until there are some, and counts the checks.
func AwaitNewcomers(ctx context.Context, n *cluster.Node) (checks int, err error) {
	for ; err == nil; checks++ {
		err = n.CheckNewcomers(ctx)
	}
	if errors.Is(err, cluster.ErrNewcomers) {
		return checks, nil
	}
	return checks, err
}

func (c *child) report(err error) Report {
	r := Report{
		Rank: c.node.Rank().ID(), Size: c.node.Rank().Size(), Membership: c.node.Membership(),
		PeerLost: errors.Is(err, collectives.ErrPeerLost), Expelled: errors.Is(err, cluster.ErrExpelled),
		Blamed: -1, At: time.Now(), LastHalf: c.lastHalf,
	}
	if err != nil {
		r.Err = err.Error()
	}
	if failed, ok := errors.AsType[*collectives.RoundError](err); ok {
		r.Blamed = failed.Rank
	}
	return r
}

// CheckSum makes one all-reduce, and returns an error if it fails or is wrong.
func CheckSum(ctx context.Context, r *collectives.Rank) error {
	id, n := r.ID(), r.Size()
	sums := []int{1, id, id * id}
	if err := collectives.AllReduce(ctx, r, sums, sums, collectives.Sum); err != nil {
		return err
	}
	if want := [...]int{n, n * (n - 1) / 2, n * (n - 1) * (2*n - 1) / 6}; [3]int(sums) != want {
		return fmt.Errorf("rank %d got the sums %v, not %v", id, sums, want)
	}
	return nil
}
