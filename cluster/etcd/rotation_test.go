//go:build unix

package etcd_test

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/troupe-engine/troupe/cluster"
	ct "github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
)

const jobPrefix = "/troupe/" + jobName + "/"

// A rotation is a job of two processes with a secret file each, and a third that may join.
type rotation struct {
	*server
	ctx     context.Context
	configs []cluster.Config
	nodes   []*cluster.Node
}

func startRotation(t *testing.T, secret string, limit time.Duration) *rotation {
	r := &rotation{server: startEtcd(t), ctx: ct.Context(t)}
	r.configs = r.server.configs(3, limit)
	for i := range r.configs {
		r.configs[i].Secret, r.configs[i].SecretFile = "", ct.SecretFile(t, secret)
	}
	r.configs[0].Size, r.configs[1].Size = 2, 2
	r.nodes = ct.Join(t, r.configs[:2])
	ct.All(t, 2, func(i int) error { return ct.CheckSum(r.ctx, r.nodes[i].Rank()) })
	r.agree()
	return r
}

// agree makes a round whose outcome goes through the log.
func (r *rotation) agree() {
	r.t.Helper()
	ct.All(r.t, len(r.nodes), func(i int) error { return collectives.Barrier(r.ctx, r.nodes[i].Rank(), collectives.Atomic()) })
}

func (r *rotation) edit(process int, secrets ...string) {
	ct.WriteSecrets(r.t, r.configs[process].SecretFile, secrets...)
}

// awaitSignatures returns when every value of the job has n.
func (r *rotation) awaitSignatures(n byte) {
	r.t.Helper()
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	counts := map[string]byte{}
	for change := range r.Watch(ctx, jobPrefix, clientv3.WithPrefix(), clientv3.WithRev(1)) {
		for _, e := range change.Events {
			if delete(counts, string(e.Kv.Key)); e.Type == clientv3.EventTypePut {
				counts[string(e.Kv.Key)] = e.Kv.Value[len(e.Kv.Value)-1]
			}
		}
		if slices.Equal(slices.Compact(slices.Collect(maps.Values(counts))), []byte{n}) && counts[jobPrefix+"snapshot"] == n {
			return
		}
	}
	r.t.Fatalf("the values have these numbers of signatures, and not %d: %v", n, counts)
}

func (r *rotation) refuses(want string, secrets ...string) {
	r.t.Helper()
	r.edit(2, secrets...)
	if _, err := cluster.Join(r.ctx, ct.Engine(r.t), r.configs[2]); err == nil || !strings.Contains(err.Error(), want) {
		r.t.Errorf("a newcomer got %v, want %q", err, want)
	}
}

func (r *rotation) admits(secrets ...string) {
	r.t.Helper()
	r.edit(2, secrets...)
	engine := ct.Engine(r.t)
	r.nodes = append(r.nodes, nil)
	ct.All(r.t, 3, func(i int) (err error) {
		if i == 2 {
			r.nodes[i], err = cluster.Join(r.ctx, engine, r.configs[i])
		} else if _, err = ct.AwaitNewcomers(r.ctx, r.nodes[i]); err == nil {
			_, err = r.nodes[i].Regroup(r.ctx)
		}
		return err
	})
	r.agree()
	if got, want := r.nodes[2].Membership().JobID, r.nodes[0].Membership().JobID; got != want {
		r.t.Errorf("the newcomer is in job %v, not %v", got, want)
	}
}

func TestAfterARotationANewcomerNeedsOnlyTheNewSecret(t *testing.T) {
	old, next := rand.Text(), rand.Text()
	r := startRotation(t, old, 4*time.Second)
	for _, secrets := range [][]string{{old, next}, {next, old}, {next}} {
		for process := range r.nodes {
			r.edit(process, secrets...)
			r.agree()
		}
		r.awaitSignatures(byte(len(secrets)))
		if secrets[0] == old {
			r.refuses("wrong secret", next) // it could read the log, but not connect
		}
	}
	r.refuses("wrong secret", old)
	r.admits(next)
}

func TestAQuietJobSignsItsKeysAgainAfterAnAbruptChange(t *testing.T) {
	next := rand.Text()
	r := startRotation(t, rand.Text(), 4*time.Second)
	r.edit(0, next)
	r.edit(1, next)
	r.awaitSignatures(1)
	r.admits(next)
}

func TestAWrongFileInOneProcessDoesNotEndTheJob(t *testing.T) {
	secret := rand.Text()
	r := startRotation(t, secret, 4*time.Second)
	r.edit(1, rand.Text())
	r.agree()
	r.nodes[1].Close() // its goodbye is an entry that the other must verify
	if rank, err := r.nodes[0].Regroup(r.ctx); err != nil || rank.Size() != 1 {
		t.Errorf("Regroup gave %d ranks and the error %v", rank.Size(), err)
	}
}

func TestAnEntryThatCannotBeVerifiedIsAnErrorAndIsNotSkipped(t *testing.T) {
	secret := rand.Text()
	r := startRotation(t, secret, time.Hour)
	if _, err := r.Put(r.ctx, jobPrefix+"log/unknown", "{}"+strings.Repeat("s", 32)+"\x01"); err != nil {
		t.Fatal(err)
	}
	const want = "signed with no secret that this process has"
	r.refuses(want, secret)
	if _, err := r.nodes[0].Regroup(r.ctx); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("Regroup ended with %v", err)
	}
}
