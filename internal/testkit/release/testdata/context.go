// What the manual's fragments take for granted.
package manual

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"strconv"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/etcd"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/devices"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/ops/nn"
	"github.com/troupe-engine/troupe/ops/optim"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/tensor"
)

var (
	ctx         context.Context
	err         error
	eng, engine *troupe.Engine
	r           *collectives.Rank
	s           *scheduler.Stream
	d           ops.Dispatcher
	par         string
	cfg         cluster.Config
	node        *cluster.Node
	tape        *autodiff.Tape
	g           *graph.Graph
	params      []ops.Spec
	body        func(ops.Dispatcher, []ops.Handle) []ops.Handle
	softplus    func(ops.Dispatcher, ops.Handle) ops.Handle
	vars        checkpoint.Variables
	logger      *slog.Logger
	meters      metric.MeterProvider
	tracers     trace.TracerProvider
	admin       *http.ServeMux
	grads       []float32
	seed        int

	weights, m, e, fresh ops.Variable
	point, embedding     *tensor.Tensor

	x, y, w, b, bias, images, labels, initial, rows, update ops.Handle
)

type Counter struct{ total int }

func (*Counter) Add(*actors.Context, int) (int, error) { return 0, nil }

// What a name means on one page alone:
// actors.md: var sys *actors.System
// checkpoints.md: var (step, steps int; w ops.Variable; advance func(context.Context, *scheduler.Stream, int) (*checkpoint.Checkpoint, error))
// clusters.md: var step func(context.Context, *collectives.Rank) error
// collectives.md: var lastRow, rowAbove, loss, total, counts []float32
// devices.md: var step ops.Handle
// ops.md: var step int64
// remote.md: var w ops.Variable
// security.md: var roots *x509.CertPool
// services.md: var (query []byte; answers [][]byte; answer func(*collectives.Scope) error; slots chan struct{}; errBusy error)
// training.md: var (params *nn.Params; opt *optim.Optimizer; losses func(ops.Dispatcher, ops.Handle) ops.Handle)
