package cluster_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http/httptest"
	"net/rpc"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
)

// A request sends 128 bytes to every other node, and gets 128 back from each.
var requestBytes = make([]byte, 128)

// BenchmarkRequest alternates batches of requests with batches of the same scatter and gather on
// net/rpc, both over TLS. It counts the TCP segments of the whole network namespace.
func BenchmarkRequest(b *testing.B) {
	for _, nodes := range []int{3, 8, 16, 32} {
		for _, clients := range []int{1, 16} {
			b.Run(fmt.Sprintf("nodes=%d/clients=%d", nodes, clients), func(b *testing.B) {
				var ours, theirs costs
				request, call := troupeRequests(b, nodes), rpcRequests(b, nodes)
				new(costs).measure(b, clients, request)
				new(costs).measure(b, clients, call)
				for b.Loop() {
					ours.measure(b, clients, request)
					theirs.measure(b, clients, call)
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(median(ours.cpu), "cpu-µs")
				b.ReportMetric(median(theirs.cpu), "rpc-cpu-µs")
				b.ReportMetric(medianRatio(ours.cpu, theirs.cpu), "cpu/rpc")
				b.ReportMetric(medianRatio(ours.wall, theirs.wall), "time/rpc")
				b.ReportMetric(median(ours.segments)/float64(nodes), "segments/node")
				b.ReportMetric(median(theirs.segments)/float64(nodes), "rpc-segments/node")
			})
		}
	}
}

// costs has one request's share of each batch. Times are in µs.
type costs struct{ cpu, wall, segments []float64 }

func (c *costs) measure(b *testing.B, clients int, request func() error) {
	const batch = 320
	segments := tcpSegments(b)
	cpu, began := cpuTime(b), time.Now()
	clustertest.All(b, clients, func(int) (err error) {
		for i := 0; i < batch/clients && err == nil; i++ {
			err = request()
		}
		return err
	})
	c.cpu = append(c.cpu, (cpuTime(b)-cpu).Seconds()*1e6/batch)
	c.wall = append(c.wall, time.Since(began).Seconds()*1e6/batch)
	c.segments = append(c.segments, float64(tcpSegments(b)-segments)/batch)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func medianRatio(a, b []float64) float64 {
	ratios := make([]float64, len(a))
	for i := range ratios {
		ratios[i] = a[i] / b[i]
	}
	return median(ratios)
}

func tcpSegments(b *testing.B) int {
	text, err := os.ReadFile("/proc/net/snmp")
	_, tcp, _ := strings.Cut(string(text), "\nTcp:")
	if err != nil {
		b.Fatal(err)
	}
	lines := strings.Split("Tcp:"+tcp, "\n")
	count, err := strconv.Atoi(strings.Fields(lines[1])[slices.Index(strings.Fields(lines[0]), "OutSegs")])
	if err != nil {
		b.Fatal(err)
	}
	return count
}

func troupeRequests(b *testing.B, size int) func() error {
	var shards sync.WaitGroup
	b.Cleanup(shards.Wait) // after the nodes have closed
	nodes := clustertest.Join(b, clustertest.Configs(b, size, func(c *cluster.Config) { c.Transport = cluster.TransportTCP }))
	quorum := collectives.Quorum(size/2+1, time.Minute, nil)
	for _, n := range nodes[1:] {
		shards.Go(func() {
			for {
				s, err := collectives.Accept(context.Background(), n.Rank(), 0)
				if err != nil {
					return
				}
				shards.Go(func() {
					_, err := collectives.Gather(s.Context(), s.Rank(), s.Payload(), 0, quorum)
					s.Leave(err)
				})
			}
		})
	}
	answered := errors.New("the request has its answer")
	return func() error {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		s, err := collectives.Open(ctx, nodes[0].Rank(), requestBytes)
		if err != nil {
			return err
		}
		defer s.Leave(answered)
		parts, err := collectives.Gather[byte](ctx, s.Rank(), nil, 0, quorum)
		if err == nil && slices.ContainsFunc(parts[1:], func(part []byte) bool { return len(part) != len(requestBytes) }) {
			err = errors.New("a part is missing")
		}
		return err
	}
}

type Shard struct{}

func (Shard) Echo(request []byte, reply *[]byte) error {
	*reply = request
	return nil
}

func rpcRequests(b *testing.B, size int) func() error {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	var servers sync.WaitGroup
	b.Cleanup(servers.Wait)
	clients := make([]*rpc.Client, size-1)
	for i := range clients {
		server := rpc.NewServer()
		listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: certified.TLS.Certificates})
		if err = errors.Join(err, server.Register(Shard{})); err != nil {
			b.Fatal(err)
		}
		servers.Go(func() {
			defer listener.Close()
			if conn, err := listener.Accept(); err == nil {
				server.ServeConn(conn)
			}
		})
		conn, err := tls.Dial("tcp", listener.Addr().String(), &tls.Config{InsecureSkipVerify: true})
		if err != nil {
			b.Fatal(err)
		}
		clients[i] = rpc.NewClient(conn)
		b.Cleanup(func() { clients[i].Close() })
	}
	return func() (err error) {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		done := make(chan *rpc.Call, len(clients))
		for _, client := range clients {
			client.Go("Shard.Echo", requestBytes, new([]byte), done)
		}
		for range clients {
			select {
			case call := <-done:
				err = errors.Join(err, call.Error)
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return err
	}
}
