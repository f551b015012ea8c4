// Times an MPI collective on float32. Prints "BYTES MICROSECONDS" per size.
//
//	mpicc -O2 -o mpi_bench mpi_bench.c
//	mpirun -np RANKS ./mpi_bench COLLECTIVE BYTES...
//
// COLLECTIVE is allreduce (a sum, in place), rewrite (the same, but each rank first clears
// its buffer), broadcast, allgather, reducescatter or halo (each rank of a ring gives its
// buffer to both neighbours, with two MPI_Sendrecv). BYTES is the size of the whole.
//
// A batch is about 20 ms of back-to-back calls, timed by the slowest rank. The figure is
// the median batch's time per call. Timed calls sum zeros, so the values stay finite.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BATCH_SECONDS 0.02
#define SIZE_SECONDS 0.3
enum { MIN_BATCHES = 5, MAX_BATCHES = 99 };

static void fail(const char *why) {
	fprintf(stderr, "mpi_bench: %s\n", why);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

enum { ALLREDUCE, REWRITE, BROADCAST, ALLGATHER, REDUCESCATTER, HALO, COLLECTIVES };
static const char *names[] = {"allreduce", "rewrite", "broadcast", "allgather", "reducescatter", "halo"};
static int collective, rank, ranks;
static float *part; // one rank's share of the whole
static float *halo; // both neighbours' buffers

static void call(float *x, int n) {
	switch (collective) {
	case REWRITE:
		memset(x, 0, n * sizeof *x); // fall through
	case ALLREDUCE:
		MPI_Allreduce(MPI_IN_PLACE, x, n, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
		break;
	case BROADCAST:
		MPI_Bcast(x, n, MPI_FLOAT, 0, MPI_COMM_WORLD);
		break;
	case ALLGATHER:
		MPI_Allgather(part, n / ranks, MPI_FLOAT, x, n / ranks, MPI_FLOAT, MPI_COMM_WORLD);
		break;
	case REDUCESCATTER:
		MPI_Reduce_scatter_block(x, part, n / ranks, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
		break;
	case HALO: {
		int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
		MPI_Sendrecv(x, n, MPI_FLOAT, right, 0, halo, n, MPI_FLOAT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		MPI_Sendrecv(x, n, MPI_FLOAT, left, 0, halo + n, n, MPI_FLOAT, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	}
	}
}

// batch returns the seconds the slowest rank took; every rank gets the same number.
static double batch(float *x, int n, int calls) {
	MPI_Barrier(MPI_COMM_WORLD);
	double t = MPI_Wtime();
	for (int i = 0; i < calls; i++) call(x, n);
	t = MPI_Wtime() - t;
	MPI_Allreduce(MPI_IN_PLACE, &t, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
	return t;
}

static int ascending(const void *a, const void *b) {
	double x = *(const double *)a, y = *(const double *)b;
	return (x > y) - (x < y);
}

int main(int argc, char **argv) {
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	while (argc > 2 && collective < COLLECTIVES && strcmp(argv[1], names[collective])) collective++;
	if (argc < 3 || collective == COLLECTIVES) fail("usage: mpi_bench COLLECTIVE BYTES...");
	for (int a = 2; a < argc; a++) {
		long bytes = atol(argv[a]);
		if (bytes <= 0 || bytes % 4 || bytes > 1L << 32) fail("BYTES is a multiple of 4, from 4 to 2^32");
		int n = bytes / 4;
		float *x = aligned_alloc(64, (bytes + 63) / 64 * 64);
		part = aligned_alloc(64, (bytes / ranks + 64) / 64 * 64);
		halo = aligned_alloc(64, collective == HALO ? (2 * bytes + 63) / 64 * 64 : 64);
		if (!x || !part || !halo) fail("out of memory");
		memset(part, 0, bytes / ranks);

		for (int i = 0; i < n; i++) x[i] = i % 251 + rank;
		MPI_Allreduce(MPI_IN_PLACE, x, n, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
		for (int i = 0; i < n; i++)
			if (x[i] != i % 251 * ranks + ranks * (ranks - 1) / 2) fail("wrong sum");
		memset(x, 0, bytes);

		int calls = 1; // Warm up while sizing the batch; two tries, so one stall cannot end it.
		while (batch(x, n, calls) < BATCH_SECONDS * 0.7 || batch(x, n, calls) < BATCH_SECONDS * 0.7)
			calls *= 2;
		double times[MAX_BATCHES], spent = 0;
		int k = 0;
		while (k < MIN_BATCHES || (spent < SIZE_SECONDS && k < MAX_BATCHES))
			spent += times[k++] = batch(x, n, calls);
		qsort(times, k, sizeof *times, ascending);
		if (rank == 0) printf("%ld %.3f\n", bytes, times[k / 2] / calls * 1e6);
		free(x);
		free(part);
		free(halo);
	}
	MPI_Finalize();
	return 0;
}
