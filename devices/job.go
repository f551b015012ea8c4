package devices

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/troupe-engine/troupe/cancellation"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
)

// A job is one op on a device and on everything below it.
//
// It ends as soon as its outcome is known, without waiting for the replicas.
// That is safe because they only read values that never change, and write
// outputs that nobody sees unless all of them succeed.
type job struct {
	device  *device
	call    ops.Call
	traits  *opcore.Traits
	stream  context.Context
	closing *atomic.Bool
	lane    uint64
	sink    dispatch.Sink
	placed  bool
	reserve func(bytes int64) error
	remote  *remoteSide // set if a replica is remote

	teams      *teamLayout
	global     globalRanks    // zero unless the teams go on in other processes
	rounds     []groups.Scope // of a collective, by team; nil for a team of one
	variable   *variable      // that the op uses
	run        *run           // of a program
	assignment *assignment    // of an AssignAll

	inputs   []value
	outputs  []value      // on a parallel device each is a *parallelValue, which the replicas fill in
	messages []opMessage  // by seat
	finished atomic.Int32 // replicas
	ended    atomic.Bool
	scope    cancellation.Scope // the context of the kernels

	// Room for the commonest sizes, which spares three allocations.
	fewInputs   [2]value
	fewOutputs  [1]value
	fewMessages [3]opMessage
}

// spareJobs halves the garbage of a small op, whose time goes mostly to that.
var spareJobs = sync.Pool{New: func() any { return new(job) }}

func (d *device) NewJob(r dispatch.Request) (dispatch.Job, error) {
	j := spareJobs.Get().(*job)
	j.device, j.traits, j.sink, j.teams = d, r.Traits, r.Sink, &d.whole
	j.stream, j.closing, j.lane = r.Context, r.Closing, r.Lane
	j.call.Op, j.call.Attrs = r.Op, r.Attrs
	j.placed = r.Placed || d.isParallel()
	j.reserve = r.Reserve
	if d.remotes > 0 {
		if err := d.reachable(r.Traits.Kind); err != nil {
			return nil, j.explain(err)
		}
		j.remote = new(remoteSide)
	}
	if r.Traits.Leveled || r.Span != nil {
		if err := j.formTeams(r.Span); err != nil {
			return nil, j.explain(err)
		}
	}
	if d.set.observer != nil {
		j.observe()
	}
	j.scope = *cancellation.New(r.Context)
	j.inputs = sized(j.fewInputs[:], r.Inputs)
	j.outputs = sized(j.fewOutputs[:], r.Outputs)
	j.messages = sized(j.fewMessages[:], len(d.seats))
	for i := range j.messages {
		m := &j.messages[i]
		m.job, m.seat = j, &d.seats[i]
		m.long = m.device.custom != nil || m.device.isCPU() && !r.Traits.Builtin
	}
	if j.remote != nil {
		j.planRemoteWork()
	}
	switch kind := r.Traits.Kind; kind {
	case opcore.Program:
		return j, j.startRun(r)
	case opcore.AssignAll:
		j.assignment = &assignment{values: make([]value, kind.VariableInputs(r.Inputs))}
	}
	return j, nil
}

// formTeams decides which replicas work together, and names their rounds.
func (j *job) formTeams(span *dispatch.Span) (err error) {
	level := opcore.AllLevels
	if j.traits.Leveled {
		level = ops.Attr[int](j.call.Attrs, opcore.LevelAttr)
	}
	if span == nil {
		j.teams, err = j.device.at(level)
	} else {
		err = j.span(span, level)
	}
	if err == nil && j.traits.Kind == opcore.Collective && j.rounds == nil {
		j.nameRounds()
	}
	return err
}

func (j *job) SetInput(i int, v value) {
	if i == 0 && j.traits.Kind.UsesVariable() {
		if given, ok := v.(*variable); ok {
			j.variable = given.on(j.device)
		}
	}
	if j.remote != nil && j.remote.early {
		j.supply(i, v)
	}
	j.inputs[i] = v
}

func (j *job) Start() {
	if s, ok := j.sink.(*observedSink); ok {
		s.begin()
	}
	if err := j.prepare(); err != nil {
		j.fail(j.explain(err))
		return
	}
	j.messages[0].send()
}

// prepare checks the inputs, and leaves those that the replicas need.
func (j *job) prepare() error {
	d, kind := j.device, j.traits.Kind
	if kind == opcore.PackVariables {
		return nil
	}
	if kind == opcore.After {
		j.inputs = j.inputs[:1]
	}
	variables := kind.VariableInputs(len(j.inputs))
	for i, v := range j.inputs {
		switch _, is := v.(*variable); {
		case is == (i < variables):
		case is:
			return errNotTensor
		case i == 0:
			return errs.Invalid("the first input is not a variable")
		default:
			return errs.Invalid("input %d is not a variable", i)
		}
	}
	if kind == opcore.Pack {
		packed, err := d.pack(j.inputs)
		if err != nil {
			return err
		}
		j.inputs = append(j.inputs[:0], packed)
	}
	if d.isParallel() && kind != opcore.Unpack {
		for i := range j.outputs {
			j.outputs[i] = newParallelValue(len(d.replicas))
		}
	}
	return nil
}

// conclude follows the success of the last replica.
func (j *job) conclude() {
	switch d, kind := j.device, j.traits.Kind; {
	case kind == opcore.Join || kind == opcore.Export && d.isParallel():
		d.replicas[0].actor.Send((*mergeComponents)(j))
	case kind == opcore.CreateVariable:
		j.succeed(&variable{declared: j.outputs[0]})
	case j.writesVariable():
		d.actor.Send((*commitWrite)(j))
	default:
		if err := j.checkTypes(); err != nil {
			j.fail(j.explain(err))
		} else if j.claim() {
			j.finish()
		}
	}
}

// claim reports whether the caller is the one who decides how j ends.
func (j *job) claim() bool { return j.ended.CompareAndSwap(false, true) }

// succeed ends j with outputs in place of what the replicas gave.
func (j *job) succeed(outputs ...value) {
	if j.claim() {
		copy(j.outputs, outputs)
		j.finish()
	}
}

// finish reports success, which the caller has claimed. Every replica is done
// with j by then, and the caller must be too.
func (j *job) finish() {
	j.scope.Cancel(nil)
	// A user's code may have kept the scope, which is part of j.
	private := j.traits.Builtin && j.device.onlyCPUs
	if j.sink.Finish(j.outputs, nil) && private {
		*j = job{}
		spareJobs.Put(j)
	}
}

// fail ends j with err, unless it has ended or err only echoes a cancel.
func (j *job) fail(err error) {
	if j.live() && j.claim() {
		j.halt(err)
		j.abortRounds(err, func(error) {})
		j.sink.Finish(nil, err)
	}
}

// live reports whether j should go on. A cancel or Close reaches the jobs one
// by one, and ending one must not let the next in its mailbox take effect.
func (j *job) live() bool {
	if j.ended.Load() {
		return false
	}
	cause := errs.FromContext(j.stream)
	if cause == nil && j.closing.Load() {
		cause = errs.Interrupted
	}
	if cause != nil {
		j.Cancel(cause)
	}
	return cause == nil
}

func (j *job) Cancel(cause error) {
	if !j.claim() {
		return
	}
	err := j.explain(cause)
	if late := j.unfinished(); len(late) > 0 {
		err = fmt.Errorf("%w; still waiting for %s", err, j.device.list(late))
	}
	j.halt(cause)
	j.abortRounds(cause, func(fromRound error) {
		if fromRound != nil {
			err = fromRound
		}
		j.sink.Finish(nil, err)
	})
}

// halt signals the kernels of a job that has failed, and frees its variable.
func (j *job) halt(cause error) {
	j.scope.Cancel(cause)
	if j.remote != nil {
		j.remote.cancel(cause)
	}
	if j.writesVariable() {
		j.device.actor.Send((*commitWrite)(j))
	}
}

// unfinished lists the replicas of a parallel device that have not done their part.
func (j *job) unfinished() (replicas []int) {
	for i := range j.messages {
		if m := &j.messages[i]; !m.isRoot() && !m.device.isParallel() && !m.done.Load() {
			replicas = append(replicas, m.replica)
		}
	}
	return replicas
}

// explain says where err happened.
func (j *job) explain(err error) error {
	return fmt.Errorf("%s on %s: %w", j.call.Op.Name(), j.device.short, err)
}
