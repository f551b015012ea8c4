package plant

// A bug is one small change to one file of the engine.
type bug struct {
	name, about   string
	file          string
	find, replace string // find must occur exactly once
	sim           bool   // it is looked for by -sim, not by the default run
}

var bugs = []bug{
	{
		name: "lost-wake-up", about: "a waiter parks without looking again for an event",
		file:    "internal/spin/spin.go",
		find:    "if !s.state.CompareAndSwap(0, parked) {",
		replace: "if s.state.Store(parked); false {",
	},
	{
		name: "late-contribution", about: "a failed round is forgotten before its late rank comes, who joins the next",
		file:    "internal/rounds/round/series.go",
		find:    "ks.rounds.At(0).awaited == 0",
		replace: "ks.rounds.At(0).decided",
	},
	{
		name: "write-after-cancel", about: "a cancelled call returns while its round may still be moving data",
		file: "collectives/call.go",
		find: "g.cancel(c, errs.FromContext(ctx))",
		replace: `g.cancel(c, errs.FromContext(ctx))
			if g.flush(); !c.signal.Posted() {
				c.retained, c.failure = true, &round.Failure{Rank: c.Rank, Cause: errs.FromContext(ctx)}
				return
			}`,
	},
	{
		name: "echo", about: "Run returns the last rank's error in place of the first",
		file:    "collectives/run.go",
		find:    "run.failOnce.Do(func() { run.first, isFirst = err, true })",
		replace: "run.first, isFirst = err, true",
	},
	{
		name: "leaked-goroutine", about: "an actor that stops does not dismiss its worker",
		file:    "actors/mailbox/mailbox.go",
		find:    "b.dismissWorker()",
		replace: "",
	},
	{
		name: "half-applied-update", about: "replicas update a mirrored variable in place, before all have succeeded",
		file:    "devices/variable.go",
		find:    "j.inputs[0] = v.current",
		replace: "if j.inputs[0] = v.current; j.writesVariable() { j.outputs[0] = v.current }",
	},
	{
		name: "lost-update", about: "a variable admits a second writer before the first has ended",
		file:    "devices/variable.go",
		find:    "v.writer != nil && v.writer != j",
		replace: "false",
	},
	{
		name: "overtaking", about: "a stream's stateful ops do not wait for their turn",
		file:    "scheduler/queue.go",
		find:    "case !t.stateful:",
		replace: "case true:",
	},
	{
		name: "forgotten-count", about: "a process forgets a key's count before the others have confirmed it",
		file:    "internal/rounds/netround/series.go",
		find:    "|| ks.confirmed()",
		replace: "|| ks.next > 0",
		sim:     true,
	},
	{
		name: "second-verdict", about: "the keeper lets a later proposal replace an atomic round's verdict",
		file:    "internal/membership/ledger.go",
		find:    "found || err != nil {",
		replace: "found && commit || err != nil {",
		sim:     true,
	},
}
