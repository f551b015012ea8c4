//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

var fullDrill = flag.Bool("drill", false, "run the drill at full length")

// drillRate is the requests a second of the full drill. Its clients do not wait for each other,
// so a slow service does not lessen its load. The short drill has a few, which pause only in a quick run.
const drillRate = 500

// manyAnswers is more than the clients of the short drill can have asked for already.
var manyAnswers = testenv.Size[int64](100, 8)

// hangOnSignal has one SIGUSR2 make every search wait for a lock, and the next free them.
func hangOnSignal() {
	var lock sync.RWMutex
	search := searchIndex
	searchIndex = func(x *index, ctx context.Context, q *query) ([]float64, error) {
		lock.RLock()
		defer lock.RUnlock()
		return search(x, ctx, q)
	}
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR2)
	go func() {
		for range asked {
			lock.Lock()
			fmt.Println("hanging")
			<-asked
			lock.Unlock()
		}
	}()
}

// A drill is a service of three processes under load, to which things happen one by one.
type drill struct {
	*testing.T
	rendezvous, secretFile string
	args                   []string
	timeout                time.Duration
	clients                int
	processes              [testShards + 1]*service // by number

	mu       sync.Mutex
	phase    phase
	complete atomic.Int64 // answers in a row that lacked no shard
	answers  atomic.Int64
	added    atomic.Int64 // shards, in the latest answer
	report   *tabwriter.Writer
}

// A phase is what the clients saw of one fault.
type phase struct {
	latencies       []time.Duration
	partial, failed int
}

// TestDrill checks that no request fails or is wrong, whatever happens to the shards.
func TestDrill(t *testing.T) {
	testenv.Slow(t)
	if !*fullDrill { // which measures
		t.Parallel()
	}
	var table strings.Builder
	d := newDrill(t)
	d.report = tabwriter.NewWriter(&table, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(d.report, "\tseconds\trequests\tfailed or wrong\tpartial\tmedian\t99th percentile\tslowest\t")
	frozenFor, hungFor, steadyFor := time.Duration(0), testenv.Size[int64](4500, 20), 2*manyAnswers
	if *fullDrill {
		frozenFor, hungFor, steadyFor = time.Minute, 100_000, 5000
	}

	d.during("no fault", func() { d.awaitAnswers(steadyFor) })
	idle := []usage{d.idleUsage(0), d.idleUsage(1), d.idleUsage(2)}
	d.during("a shard is frozen", func() {
		thaw := time.After(frozenFor)
		d.processes[1].signal(syscall.SIGSTOP)
		d.processes[0].line("job: lost: .*process 1 ")
		<-thaw
		d.processes[1].signal(syscall.SIGCONT)
		d.processes[1].line("shard 2 has joined")
	})
	d.returnsTo(1, idle[1])
	d.during("a shard's handlers hang", func() {
		d.processes[2].signal(syscall.SIGUSR2)
		d.processes[2].line("hanging")
		d.awaitAnswers(hungFor)
		d.processes[2].signal(syscall.SIGUSR2)
	})
	d.returnsTo(2, idle[2])
	d.during("a kill and restart", func() {
		d.processes[1].signal(syscall.SIGKILL)
		_ = d.processes[1].wait() // its status is the signal
		d.awaitAnswers(manyAnswers)
		d.join(1)
	})
	d.during("a rolling restart", func() {
		for number := 1; number < testShards; number++ {
			d.processes[number].stop()
			d.awaitAnswers(manyAnswers)
			d.join(number)
			d.awaitComplete()
		}
	})
	d.duringWhole("a rolling replacement", func() {
		for number := 1; number < testShards; number++ {
			d.replace(number)
		}
	})
	d.duringWhole("the secret is rotated", func() {
		old, next := d.readSecret(), rand.Text()
		for _, secrets := range [][]string{{old, next}, {next, old}, {next}} {
			d.writeSecrets(secrets...)
			d.replace(1) // so that every connection is made anew
		}
	})
	d.returnsTo(0, idle[0])
	d.during("a shard is added", func() {
		d.join(testShards)
		d.processes[0].until("the new shard was searched", func() bool { return d.Failed() || d.added.Load() == 1 })
	})

	d.report.Flush()
	t.Logf("with a timeout of %v:\n%s", d.timeout, &table)
	for _, p := range slices.Backward(d.processes[:]) {
		p.stop()
	}
	if log := d.processes[0].stderr.String(); !strings.Contains(log, "quorums keep going on without some ranks") || !strings.Contains(log, "peer lost") {
		t.Errorf("the front's log does not show the faults:\n%.4000s", log)
	}
}

// drills gives each its own address, so that no other takes its port.
var drills atomic.Int32

func newDrill(t *testing.T) *drill {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.%d.%d.1:0", 1+os.Getpid()%200, byte(drills.Add(1))))
	if err != nil {
		t.Fatal(err)
	}
	listener.Close()
	d := &drill{T: t, rendezvous: listener.Addr().String(), secretFile: filepath.Join(t.TempDir(), "secrets"), timeout: defaultTimeout, clients: 512}
	if !*fullDrill { // which leaves a busy machine room, and has few requests wait for a stuck shard
		d.timeout, d.clients, d.args = maxTimeout, testenv.Size(16, 4), []string{"-heartbeat=5s", fmt.Sprint("-in-flight=", testenv.Size(32, 8))}
	}
	d.writeSecrets(rand.Text())
	for number := range testShards {
		d.start(number)
	}
	d.processes[0].url = d.processes[0].line(`serving .* at (http://\S+)`)[1]
	for _, p := range d.processes[1:testShards] {
		p.line("has joined")
	}
	return d
}

func (d *drill) start(number int) *service {
	p := &service{T: d.T, processes: 1, cmd: example(d.args...)}
	p.cmd.Env = append(p.cmd.Env, "TROUPE_ADDR="+d.rendezvous, "TROUPE_SECRET_FILE="+d.secretFile, "TROUPE_TRANSPORT=tcp",
		fmt.Sprint("TROUPE_RANK=", number), fmt.Sprint("TROUPE_SIZE=", max(testShards, number+1)))
	p.launch()
	d.processes[number] = p
	return p
}

func (d *drill) join(number int) { d.start(number).line("has joined") }

func (d *drill) replace(number int) {
	old := d.processes[number]
	d.join(number)
	d.awaitAnswers(manyAnswers)
	old.stop()
	d.awaitAnswers(manyAnswers)
}

func (d *drill) readSecret() string {
	text, err := os.ReadFile(d.secretFile)
	if err != nil {
		d.Fatal(err)
	}
	return string(text)
}

func (d *drill) writeSecrets(secrets ...string) {
	next := d.secretFile + ".next"
	if err := os.WriteFile(next, []byte(strings.Join(secrets, "\n")), 0o600); err != nil {
		d.Fatal(err)
	}
	if err := os.Rename(next, d.secretFile); err != nil {
		d.Fatal(err)
	}
}

// during keeps the load on from before a fault until the answers are whole again.
func (d *drill) during(name string, fault func()) phase {
	d.phase = phase{}
	var clients sync.WaitGroup
	front, began, pace := d.processes[0], time.Now(), time.Tick(time.Second/drillRate)
	func() {
		defer clients.Wait()
		ctx, stop := context.WithCancel(d.Context())
		defer stop()
		for range d.clients {
			clients.Go(func() {
				for !d.Failed() && awaitTurn(ctx, pace) {
					d.search(front)
				}
			})
		}
		d.awaitAnswers(manyAnswers)
		fault()
		d.awaitComplete()
	}()
	l := d.phase.latencies
	slices.Sort(l)
	fmt.Fprintf(d.report, "%s\t%.1f\t%d\t%d\t%d\t%v\t%v\t%v\t\n", name, time.Since(began).Seconds(), len(l), d.phase.failed, d.phase.partial,
		l[len(l)/2].Round(100*time.Microsecond), l[len(l)*99/100].Round(100*time.Microsecond), l[len(l)-1].Round(100*time.Microsecond))
	return d.phase
}

func awaitTurn(ctx context.Context, pace <-chan time.Time) bool {
	if *fullDrill || testenv.Quick() {
		select {
		case <-pace:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// duringWhole is during for a change that no answer may miss a shard for.
func (d *drill) duringWhole(name string, change func()) {
	if partial := d.during(name, change).partial; partial > 0 {
		d.Errorf("%s: %d answers lacked a shard", name, partial)
	}
}

func (d *drill) search(front *service) {
	q, began := randomQuery(d.timeout), time.Now()
	response, text, err := front.request(context.Background(), "POST", "/search", q.String())
	took := time.Since(began)
	var got answer
	if err == nil && (response.StatusCode != http.StatusOK || json.Unmarshal([]byte(text), &got) != nil ||
		got.Partial != (len(got.MissingShards) > 0) || !slices.Equal(got.Neighbours, bruteForce(q, got.MissingShards, got.AddedShards))) {
		err = fmt.Errorf("%v got %s %s", q, response.Status, text)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.phase.latencies = append(d.phase.latencies, took)
	d.answers.Add(1)
	d.added.Store(int64(got.AddedShards))
	switch d.complete.Add(1); {
	case err != nil:
		d.phase.failed++
		d.Error(err)
	case got.Partial:
		d.phase.partial++
		d.complete.Store(0)
	}
}

func (d *drill) awaitAnswers(count int64) {
	for end := d.answers.Load() + count; d.answers.Load() < end; {
		some := min(end, d.answers.Load()+100)
		d.processes[0].until("answers came", func() bool { return d.Failed() || d.answers.Load() >= some })
		if d.Failed() {
			d.FailNow()
		}
	}
}

func (d *drill) awaitComplete() {
	d.complete.Store(0)
	d.processes[0].until("the answers had every shard", func() bool { return d.Failed() || d.complete.Load() >= manyAnswers })
}

func (d *drill) idleUsage(number int) usage {
	d.processes[0].client.CloseIdleConnections()
	return d.processes[number].measure()[0]
}

// returnsTo checks an idle process. The slack is for what fills up once: the flight recorder,
// pools, and the workers of actors.
func (d *drill) returnsTo(number int, before usage) {
	const goroutineSlack, heapSlack = 4, 2 << 20
	var now usage
	defer func() {
		d.Logf("process %d: %d goroutines and %d KiB of heap before, and %d and %d KiB after", number, before.goroutines, before.heap>>10, now.goroutines, now.heap>>10)
	}()
	d.processes[number].until("its heap and goroutines were as before", func() bool {
		now = d.idleUsage(number)
		return now.goroutines <= before.goroutines+goroutineSlack && now.heap <= before.heap+heapSlack
	})
}
