package etcd

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/metadata"

	"github.com/troupe-engine/troupe/cluster/internal/keeper"
)

type watch struct {
	ctx     context.Context
	changes clientv3.WatchChan
}

// watch passes on the changes after a revision, until etcd's history no longer reaches back
// to it, or the server asked has failed, lost its leader or left a probe unanswered. An
// error means that no watch could be started.
func (s *store) watch(ctx context.Context, after int64, update func([]*clientv3.Event)) (compacted bool, err error) {
	w, release, err := hedge(ctx, s, func(ctx context.Context) (watch, error) {
		// Watches with the same metadata share a stream, which stays with its server.
		ctx = metadata.AppendToOutgoingContext(clientv3.WithRequireLeader(ctx), "troupe-watch", rand.Text())
		changes := s.client.Watch(ctx, s.prefix, clientv3.WithPrefix(), clientv3.WithRev(after+1), clientv3.WithCreatedNotify())
		if first, ok := <-changes; !ok {
			return watch{}, errors.New("a watch ended at once")
		} else if err := first.Err(); err != nil {
			return watch{}, err
		}
		return watch{ctx, changes}, nil
	})
	if err != nil {
		return false, err
	}
	var probing sync.WaitGroup
	defer probing.Wait()
	defer release()
	probing.Go(func() {
		defer release()
		for keeper.Sleep(w.ctx, s.ttl/8) && s.answers(w.ctx) {
		}
	})
	for change := range w.changes {
		if change.Err() == nil {
			update(change.Events)
		}
		compacted = compacted || errors.Is(change.Err(), rpctypes.ErrCompacted)
	}
	return compacted, nil
}

// answers probes the stream of ctx with a second watch. The client sends no pings
// by default, and to a progress request etcd 3.4 can answer with a revision whose
// changes it has yet to send, which the client would then resume from.
func (s *store) answers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, s.patience())
	defer cancel()
	<-s.client.Watch(ctx, s.prefix, clientv3.WithCreatedNotify())
	return ctx.Err() == nil
}
