// Package netround decides rounds whose ranks are in several processes. It keeps
// the same contract as package round, but no rank sees all the calls, so the ranks
// decide by sending each other messages.
//
// A [Machine] is a pure state machine for the ranks of one process: calls, messages
// and time go in, and decisions come out through a [World]. Each rank of the process
// is a separate party to the protocol. docs/glossary.md defines the terms.
//
// # What the World must provide
//
// Messages from one rank to another arrive in order, and at most once. If one is
// lost, so are all later ones, and the World then calls [Machine.Silent]. Only the
// membership declares a process dead, through [Machine.Lost].
//
// # Which round a message is about
//
// A message about a round names a scope, a series within it (a key, and for a
// transfer its two ends) and the number of the round in that series. Every message
// also has the sender's epoch, which is its count of resyncs in the scope. Messages
// about the rounds of an older epoch are ignored. A message may come before the
// receiver's own call, or before it has entered the scope, and is then kept.
//
// # A round that succeeds (exchange.go, summary.go, commit.go)
//
// Every round opens with the same exchange, whatever its collective, so that ranks
// that disagree still meet. If the number of ranks is a power of two, each pairs up
// with the rank at distance 1, 2, 4 and so on. Any other number goes up that tree
// and down again.
//
//	step     Each rank to its partner at one level. It has the sender's description
//	         of the round, and a summary of all the seats that it has heard from.
//
// The receiver compares the description with its own, and merges the summary into
// its own. A summary has a [moves.Record] for each seat. It also has their data, if
// that is at most 64 KiB, the collective allows it, and no sender has more than
// 16 MiB out in open rounds. Such data is called inline.
//
// After the last step a rank has heard from every seat, and the round commits on
// it. The rank unpacks inline data, or else runs a [moves.Job]. The bytes of a job
// are not messages of this protocol: the World carries them, to the serial number
// that the receiver gave in its record. The records also set the length of a segment.
//
// A step also names the rank that the sender thinks came last, at first itself. A
// rank that had to wait for the step adopts that answer. So all end with the rank
// that the others waited for, and no clocks are compared.
//
// # Processes and hosts (layout.go, flat.go, job.go, block.go)
//
// Every rank knows which processes hold the seats of a scope, and which of those share
// a host. So all choose alike among these short cuts, none of which changes the bits.
//
// If 3 to 16 seats are each in a process of their own on one host, the exchange is
// flat: each seat sends its one step to all the others, and merges theirs at once.
//
// If the seats are in several processes of one host, a call with more than 4 KiB tries
// to take a board of package board, and names it in its record. Its data is then not
// inline. If every record has a board, the jobs run the collective's Shared in place
// of its Stages. A job that meets a board whose owner has given up waits for the fail
// or drop that says why.
//
// Calls of one process may form a block, which starts once all of them have committed
// and ends when all their jobs have. If the block is the whole round, the World moves
// its data in one pass. Otherwise it reduces its own buffers first: see [moves.Block].
//
// # Transfers (anysender.go)
//
// A send and its receive are a round of two seats, so each sends one step. A receive
// from any rank sends nothing at first. It waits until a message has begun a transfer
// to its rank with its key, and then becomes the receive of that transfer.
//
// # A round that fails (failure.go)
//
// A rank that gives up tells every other rank itself. Passing the word along the
// tree would stall at the first rank that is late.
//
//	fail     A rank that knows the round cannot succeed, to all others: it has seen
//	         a mismatch, has a bad argument, or its job has failed. It names the
//	         cause and the rank at fault.
//	drop     A rank that withdraws its call, to all others, with the cause and the
//	         ranks that were missing. Each receiver fails the round, unless a quorum
//	         can go on without the sender.
//	check    A rank whose call is cancelled, to all others: have you come to this
//	         round? If it has a cause, one that has not come takes it for a drop.
//	answer   The reply to a check, yes or no.
//
// The cancelled rank sends its drop once all have answered and some said no, or after
// 200 ms. If all said yes, the round has that long to end normally, and so alike on
// every rank. That time also covers its data and its vote.
//
// # Quorums (quorum.go)
//
// A quorum round cannot wait for the exchange, which needs every rank, and sends no steps.
//
//	offer    Each other rank to the root: its description and record, and its data
//	         if that is at most 1 MiB.
//	verdict  The root to all others: whether the receiver contributes. It is sent once
//	         each rank has offered or dropped, or once the cut-off has passed and enough
//	         have offered.
//
// A contributor whose data was not in its offer then sends it in a job. A rank that
// is cancelled after its offer sends a drop, and then a check, to the root alone. It
// waits up to 200 ms for the answer or the verdict, to learn whether it was counted.
// A root that gives up checks only those that have not offered.
//
// Since a quorum round outlives a lost rank, a rank that hears of its failure tells the
// root, and the root tells all: the first sender may have died before it had told everyone.
//
// # Atomic rounds
//
// Once a rank has its results, it runs the exchange a second time, as a vote. From
// then on its call has a [round.Ballot]. The caller proposes success to the
// membership if the vote ended, and failure if it did not. The first proposal that
// the membership receives holds for all.
//
// # Forgetting keys (series.go)
//
// No rank may forget its count of a key's calls alone, or two different calls would meet.
//
//	counts   A rank that has used 256 series, to the members that they concern,
//	         itself too: how many calls it has made on each since it last said.
//
// The sender numbers its later rounds from there, and receivers add what it has
// reported. Once all have reported the same count, the offset changes nothing, and
// each forgets the series.
//
// # Scopes (scope.go, run.go, split.go, opened.go, leave.go, unattended.go)
//
// The group's own scope, Runs and bound streams need no message to begin, since each
// process numbers them in order. A subgroup is named after its first rank's call of
// Split, and an opened scope after the call of Open.
//
//	open      The opener to the other members: the parent scope, the payload and
//	          the time left. They enter the scope at once, and Accept takes it later.
//	          It also names the members that are left out because they do not read.
//	withdraw  The opener to the other members: its context has ended. A member that has
//	          accepted is interrupted, and one that has not leaves. It may be a leave too.
//	lag       A rank to all members: it is out of step, because too many rounds ended
//	          without it (round.Limits), or it missed a resync. It has the sender's
//	          counts. Later rounds that need the sender fail, until a resync.
//	leave     A rank to all members: it makes no more calls. It has the sender's
//	          counts, so that the rounds that it has come to go on, and later ones fail.
//	gone      A rank that has left, to all members, once its last call has ended. If
//	          none was open, a flag in the leave says so instead.
//
// A Split can admit some ranks and fail on others, which do not know the subgroup's members:
//
//	entered   A rank that a Split has admitted, to the other members, before anything else
//	          in the subgroup. One whose Split has failed, or then fails, answers with a
//	          leave. It leaves the scopes that are opened there, and ignores the rest.
//
// A resync is a round on a series of its own. When it commits, a rank moves to the
// next epoch, fails its other open rounds, and starts every count again. A rank that
// sees a later epoch in a message follows it at once.
//
// # Opened scopes are stars (leave.go, ask.go, abandoned.go)
//
// A service opens a scope for each request, so there a member with no call open sends
// its leave to the opener alone, and forgets the scope at once. The opener keeps it until
// all are gone, unless it has withdrawn. Both keep, for each other, only so many scopes
// that the opener has left. A call that has waited 25 to 50 ms asks for what it has not been told:
//
//	watch    A member to the one that it waits for: send me your leave, now or when you go.
//	quit     The answer of a rank that no longer remembers its leave. It has no counts,
//	         so only the calls that wait for that very rank fail.
//	wait     A rank to the opener, which fails the round if it needs a rank that has left.
//	         In any scope, also the root of a quorum to those that have not offered, so
//	         that ranks which disagree with it meet it.
//
// The last verdict and the leaves of a request are marked by [Message.CanWait], so that
// the World can send them with the next request.
//
// # The end of Elastic's work (work.go)
//
//	work-ended  A process to all others, after its counts in every scope: its n-th work has
//	            ended. While their own n-th runs, the calls that it makes fail if they need
//	            a rank of the sender that has not come. Other calls go on waiting.
//
// # The end of a process (process.go)
//
// A machine that closes sends nothing more. It writes a farewell, which the World
// gives to the other processes' [Machine.Left] after its last message. A farewell is
// a list of messages: first those below, then a drop for each round that the process
// had open or had lately given up on, then its counts.
//
//	lost     Only in a farewell: the sender had been told that a rank is lost. So
//	         the receiver blames that rank, and not the one that noticed.
//
// # What must hold
//
// The simulation in stress/internal/sim tests the protocol under random delays and
// faults, and testdata/transcripts shows the messages of small cases.
//
//   - Every call is finished exactly once, and not while a job uses its buffers.
//   - Except with a quorum, no call succeeds before its rank has heard from every
//     seat, and all have given the same description.
//   - Each call takes one turn, also if it fails, so its data enters no other round.
//   - Inline data, jobs and blocks are reduced in the same order as in one process.
//   - No call waits for a message from a rank that is silent, or is known not to come.
//   - A message about an unknown scope is about a new one, unless the scope was opened and
//     is older than its opener's latest, or is the subgroup of a Split that failed on this
//     rank. Any other scope is forgotten only when every member is gone or its process has ended.
//   - No bytes from another process can make the machine panic. Data that does not
//     fit a round fails that round.
package netround
