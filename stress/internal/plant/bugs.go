package plant

// A bug is one small change to one file of the engine.
type bug struct {
	name, about   string
	file          string
	find, replace string // find must occur exactly once
	mode          string // the flags of the run that looks for it, if that is not the default one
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
		mode:    "-sim",
	},
	{
		name: "second-verdict", about: "the keeper lets a later proposal replace an atomic round's verdict",
		file:    "internal/membership/ledger.go",
		find:    "found || err != nil {",
		replace: "found && commit || err != nil {",
		mode:    "-sim",
	},
	{
		name: "unwoken-sender", about: "a socket that has drained does not wake the calls that wait to send",
		file:    "cluster/internal/mesh/connection.go",
		find:    "c.link.wakeSenders()",
		replace: "",
	},
	{
		name: "silent-credit", about: "credit for a window does not wake the call that waits for it",
		file:    "cluster/internal/mesh/inbox.go",
		find:    "unreturned -= bytes\n",
		replace: "unreturned -= bytes\nif bytes > 0 { return }\n",
	},
	{
		name: "late-chunk", about: "a chunk goes on arriving in the buffer of a call that has returned",
		file:    "cluster/internal/mesh/inbox.go",
		find:    "case l.direct && box.closed:",
		replace: "case false:",
	},
	{
		name: "unnoticed-silence", about: "a ping that gets no answer does not count against its link",
		file:    "cluster/internal/mesh/silence.go",
		find:    "case c == nil || s.pinged.Load():",
		replace: "case c == nil:",
	},
	{
		name: "stolen-board", about: "a board is taken again while peers still read it",
		file:    "internal/rounds/board/pool.go",
		find:    "return s.reads() && !gone(s.rank)",
		replace: "return false",
	},
	{
		name: "unchecked-board", about: "a rank reads a board with no check of whose it is",
		file:    "internal/rounds/board/meeting.go",
		find:    "< m.step || !s.owned() {",
		replace: "< m.step {",
		mode:    "-procs 3",
	},
	{
		name: "muted-ring", about: "a reader that stops polling a ring does not look at what has come meanwhile",
		file:    "cluster/internal/shm/ring.go",
		find:    "!on && r.Pending() {",
		replace: "false {",
	},
	{
		name: "kept-scope", about: "a rank keeps a scope that was withdrawn before it accepted",
		file:    "internal/rounds/netround/opened.go",
		find:    "s.interrupt(cause); s.holder == nil {",
		replace: "s.interrupt(cause); false {",
	},
	{
		name: "hidden-leave", about: "a rank that has left a scope does not answer those who ask",
		file:    "internal/rounds/netround/ask.go",
		find:    "e.send(e.leaveOf(m.scope), m.From)",
		replace: "",
	},
	{
		name: "shared-turn", about: "two callers hold a mesh's turn at once",
		file:    "actors/turns.go",
		find:    "mine); len(t.queue) == 1 {\n\t\tt.grantFirst()",
		replace: "mine); true {\nall := t.queue\nt.queue = all[len(all)-1:]\nt.grantFirst()\nt.queue = all[:len(all)-1]",
	},
	{
		name: "lost-room", about: "a cancelled call never gives back its room in another process's mailbox",
		file:    "actors/outgoing.go",
		find:    "h.id); c.to != nil {",
		replace: "h.id); c.to != nil && !c.isOver() {",
	},
	{
		name: "orphans", about: "an actor's value is closed before its children have stopped",
		file:    "actors/lifecycle.go",
		find:    "a.dropWatches()",
		replace: "a.dropWatches()\na.closeState()",
	},
	{
		name: "one-issuer-woken", about: "a full stream wakes one waiting issuer instead of all",
		file:    "scheduler/queue.go",
		find:    "q.room.Broadcast()",
		replace: "q.room.Signal()",
	},
	{
		name: "early-assign-all", about: "an AssignAll that queues behind writers of several variables starts when the first is free",
		file:    "devices/assign_all.go",
		find:    "a.awaited++",
		replace: "a.awaited = 1",
	},
	{
		name: "kept-turn", about: "a mesh call that gives up while it waits for the turn stays in the turn's queue",
		file:    "actors/turns.go",
		find:    "\t\t\tpass() // it may have been granted meanwhile\n",
		replace: "",
	},
	{
		name: "missed-cancel", about: "a rank whose context is watched goes to sleep without checking that it has already ended",
		file:    "collectives/watch.go",
		find:    "\tif ctx.Err() != nil { // the event may have been taken already\n\t\treturn done\n\t}\n",
		replace: "",
	},
	{
		name: "running-helper", about: "Split polls briefly for its helpers, and then returns without waiting for them",
		file:    "internal/numeric/cores/cores.go",
		find:    "\tt.helping.Wait()\n",
		replace: "",
	},
	{
		name: "early-retirement", about: "releasing a generation also releases the older ones, which the process may still hold",
		file:    "internal/membership/rolling.go",
		find:    "g.Number == generation",
		replace: "g.Number <= generation",
	},
	{
		name: "uncancelled-kernel", about: "a worker ends a cancelled order without cancelling its running job",
		file:    "cluster/internal/remote/operation.go",
		find:    "\tif op.job != nil {\n\t\top.job.Cancel(cause)\n\t}\n",
		replace: "",
	},
	{
		name: "hidden-backlog", about: "the mailbox clears its backlog bit after it has dropped the lock",
		file:    "actors/mailbox/mailbox.go",
		find:    "\t\t\t\tb.state.And(^uint32(backlog))\n\t\t\t}\n\t\t\tb.mu.Unlock()\n",
		replace: "\t\t\t\tb.mu.Unlock()\n\t\t\t\tb.state.And(^uint32(backlog))\n\t\t\t} else {\n\t\t\t\tb.mu.Unlock()\n\t\t\t}\n",
	},
	{
		name: "room-for-nobody", about: "a gate gives room to a sender that has just given up, and nobody gives it back",
		file:    "actors/gate.go",
		find:    "if ticket.end(nil) {\n\t\t\tg.used += int(ticket.weight)\n\t\t}",
		replace: "ticket.end(nil)\n\t\tg.used += int(ticket.weight)",
	},
	{
		name: "recycled-job", about: "a job that succeeds is recycled though a cancel of its stream still holds it",
		file:    "scheduler/issued_op.go",
		find:    "return !t.queue.cancelling.Load()",
		replace: "return true",
	},
	{
		name: "dead-writer", about: "a write that ends while it waits for a variable is not taken out of the variable's queue",
		file:    "devices/variable.go",
		find:    "return other == j }",
		replace: "return other == v.writer }",
	},
	{
		name: "early-start", about: "Start is released just before its first call is in the mailbox, and not just after",
		file:    "collectives/call.go",
		find:    "defer r.starter.release()",
		replace: "r.starter.release()",
	},
	{
		name: "half-a-block", about: "the calls of a block succeed though the last of its jobs has failed",
		file:    "internal/rounds/netround/block.go",
		find:    "\t\t\tx.failure = failure\n",
		replace: "\t\t\t_ = failure\n",
	},
	{
		name: "sleep-on-board", about: "a rank asks to be woken by a seat, and sleeps without looking at that seat again",
		file:    "cluster/internal/mesh/meeting.go",
		find:    "\tcase boards.Awaited() != seat:\n",
		replace: "",
	},
	{
		name: "kept-memory", about: "memory that is reserved for a worker's op after it has ended is never given back",
		file:    "cluster/internal/remote/memory.go",
		find:    "\tif c.closed {\n\t\ta.add(-bytes, false)\n\t} else {\n\t\tc.bytes += bytes\n\t}\n",
		replace: "\tc.bytes += bytes\n",
	},
}
