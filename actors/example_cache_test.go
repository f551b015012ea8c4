package actors_test

import (
	"context"
	"fmt"
	"hash/crc32"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/collectives"
)

// A Shard holds some of a cache's entries.
type Shard struct{ entries map[string]string }

type Entry struct{ Key, Value string }

func NewShard(*actors.Context, struct{}) (*Shard, error) {
	return &Shard{map[string]string{}}, nil
}

func (s *Shard) Put(_ *actors.Context, e Entry) (struct{}, error) {
	s.entries[e.Key] = e.Value
	return struct{}{}, nil
}

func (s *Shard) Get(_ *actors.Context, key string) (string, error) {
	value, ok := s.entries[key]
	if !ok {
		return "", troupe.ErrNotFound
	}
	return value, nil
}

// Share tells how much of the whole cache this shard holds.
func (s *Shard) Share(c *actors.Context, _ struct{}) (string, error) {
	total := []int{len(s.entries)}
	err := collectives.AllReduce(c, c.Rank(), total, total, collectives.Sum)
	return fmt.Sprintf("%d/%d", len(s.entries), total[0]), err
}

// A cache is a mesh of shards. A key belongs to one, and a question about the whole goes to all.
func Example_shardedCache() {
	ctx := context.Background()
	eng, err := troupe.New(troupe.WithCPUs(3))
	check(err)
	defer eng.Close()
	sys, err := actors.New(eng)
	check(err)
	check(actors.Register(sys, NewShard))
	device, err := eng.Parallel(eng.Devices()...)
	check(err)

	cache, err := actors.SpawnMesh[Shard](ctx, sys, "cache", actors.EachReplica(device), struct{}{})
	check(err)
	shardOf := func(key string) actors.Ref[Shard] {
		return cache.Member(int(crc32.ChecksumIEEE([]byte(key)) % uint32(cache.Size())))
	}
	for _, e := range []Entry{{"one", "un"}, {"two", "deux"}, {"three", "trois"}, {"six", "six"}} {
		check(actors.Tell(ctx, shardOf(e.Key), (*Shard).Put, e))
	}
	fmt.Println(actors.Call(ctx, shardOf("two"), (*Shard).Get, "two"))
	fmt.Println(actors.CallAll(ctx, cache, (*Shard).Share, struct{}{}))
	// Output:
	// deux <nil>
	// [1/4 1/4 2/4] <nil>
}
