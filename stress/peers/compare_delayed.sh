#!/usr/bin/env bash
# Times all-reduce over the kernel's TCP with a round trip of 50 ms, for Troupe and Open MPI.
# Run it from the top of the checkout. It prints "WHO RANKS BUFFERS BYTES ROUND_TRIPS".
set -euo pipefail
bin=$(mktemp -d)
trap 'rm -rf "$bin"' EXIT
go build -o "$bin" ./stress
go -C internal/tools build -o "$bin" ./delay
mpicc -O2 -o "$bin/mpi_bench" stress/peers/mpi_bench.c

# delayed runs a command with the given limit on TCP's send buffer, in its own network.
delayed() {
	"$bin/delay" 50ms sh -ec '
		echo 4096 16384 $0 >/proc/sys/net/ipv4/tcp_wmem
		echo 4096 131072 67108864 >/proc/sys/net/ipv4/tcp_rmem
		exec "$@"' "$buffers" "$@"
}
report() { awk -v who="$1 $ranks $buffers" -v column="$2" '!/^#/ { printf "%s %d %.1f\n", who, $1, $column / 50000 }'; }
mpi() {
	delayed mpirun --allow-run-as-root --oversubscribe -np "$ranks" --mca mpi_yield_when_idle 1 \
		--mca oob_tcp_if_include lo --mca btl_tcp_if_include lo --mca btl self,tcp \
		-x MALLOC_MMAP_MAX_=0 -x MALLOC_TRIM_THRESHOLD_=4000000000 "$@" "$bin/mpi_bench" allreduce 1048576 33554432
}

for buffers in 4194304 67108864; do
	for ranks in 2 4; do
		delayed "$bin/stress" bench -transport tcp -ranks "$ranks" -sizes 1M,32M | report troupe 3
		mpi | report mpi 2
		mpi --mca coll_tuned_use_dynamic_rules 1 --mca coll_tuned_allreduce_algorithm 4 | report mpi-ring 2
	done
done
