package kernels

// mostBatched is the most elements in an operand that counts as small.
const mostBatched = 1024

// isSmall reports whether a product is one chain and one panel, so that finding how
// to cut it would take longer than computing it.
func (t *tiling) isSmall(p *Product) bool {
	return p.M <= bandRows && p.N <= t.cols && p.K <= chainDepth(p.K) && max(p.M, p.N)*p.K <= mostBatched
}

// byBatches multiplies small matrices, and readies many of them at once.
func (w *multiplier) byBatches(p *Product, c, a, b *matrix) {
	last := p.N - 1
	args := unescaped(&tile{ldc: c.rowStep, k: p.K, cols: p.N, accumulate: p.Accumulate})
	args.mask = &laneMasks[2*widestVector-(last&(w.lanes-1)+1)*c.size]
	height := evenShare(p.M, tileRows, 1)
	together := 4 * mostBatched / (max(p.M, p.N) * p.K)
	for first := 0; first < p.Count; first += together {
		count := min(together, p.Count-first)
		left, right := stack{*a, p.A.Next * a.size}.from(first), stack{*b, p.B.Next * b.size}.from(first)
		if !w.ready(a) {
			left = w.readyStack(w.space().band[:], &left, count)
		}
		if !w.ready(b) {
			right = w.readyStack(w.space().block[:], &right, count)
		}
		args.lda, args.ldb = left.rowStep, right.rowStep
		for i := 0; i < p.M; i += height {
			kernel := w.edges[min(height, p.M-i)-1][last/w.lanes]
			for at := range count {
				args.a, args.b = &left.data[at*left.next+i*left.rowStep], &right.data[at*right.next]
				args.c = &c.data[(first+at)*p.C.Next*c.size+i*c.rowStep]
				kernel(args)
			}
		}
		preemptionPoint()
	}
}

// A stack is a matrix and those that follow it, next bytes apart.
type stack struct {
	matrix
	next int
}

func (s stack) from(index int) stack {
	s.data = s.data[index*s.next:]
	return s
}

// readyStack copies count matrices into room, row-major and in the type of the sums.
func (w *multiplier) readyStack(room []byte, src *stack, count int) stack {
	size := w.sums.Size()
	dst := stack{matrix{room, w.sums, size, src.rows, src.cols, src.cols * size, size}, src.rows * src.cols * size}
	if src.rowMajor() && src.next == src.rows*src.rowStep {
		w.widen(dst.part(0, 0, count*src.rows, src.cols), src.part(0, 0, count*src.rows, src.cols))
		return dst
	}
	for at := range count {
		to, from := dst.from(at), src.from(at)
		w.place(&to.matrix, &from.matrix)
	}
	return dst
}
