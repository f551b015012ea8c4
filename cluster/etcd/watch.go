package etcd

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/metadata"

	"github.com/troupe-engine/troupe/cluster/internal/keeper"
)

// watch passes on the changes after a revision. It returns when ctx ends, or the
// server asked has failed, lost its leader, or left a probe unanswered for silenceLimit.
func (s *store) watch(ctx context.Context, after int64, silenceLimit time.Duration, update func([]*clientv3.Event)) (err error) {
	// Watches with the same metadata share a stream, which stays with its server.
	ctx = metadata.AppendToOutgoingContext(clientv3.WithRequireLeader(ctx), "troupe-watch", rand.Text())
	ctx, cancel := context.WithCancel(ctx)
	var probing sync.WaitGroup
	defer probing.Wait()
	defer cancel()
	probing.Go(func() {
		defer cancel()
		for keeper.Sleep(ctx, silenceLimit) && s.answers(ctx, silenceLimit) {
		}
	})
	for change := range s.client.Watch(ctx, s.prefix, clientv3.WithPrefix(), clientv3.WithRev(after+1)) {
		if err = change.Err(); err == nil {
			update(change.Events)
		}
	}
	return err
}

// answers probes the stream of ctx with a second watch. The client sends no pings
// by default, and to a progress request etcd 3.4 can answer with a revision whose
// changes it has yet to send, which the client would then resume from.
func (s *store) answers(ctx context.Context, silenceLimit time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	<-s.client.Watch(ctx, s.prefix, clientv3.WithCreatedNotify())
	return ctx.Err() == nil
}
