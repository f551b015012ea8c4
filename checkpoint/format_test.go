package checkpoint_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/tensor"
)

const version1 = "testdata/version1.safetensors"

// sample is what version1 holds, and what testdata/peer.py writes and expects.
func sample() *checkpoint.Checkpoint {
	return &checkpoint.Checkpoint{Step: 1200, Metadata: map[string]string{"epoch": "3", "note": "naïve \"<text>\"\n"}, Tensors: tensors{
		"bool":        tensor.Vector([]bool{true, false, true}),
		"int8":        tensor.Vector([]int8{math.MinInt8, 1, math.MaxInt8}),
		"int16":       tensor.Vector([]int16{math.MinInt16, 1, math.MaxInt16}),
		"int32":       tensor.Vector([]int32{math.MinInt32, 1, math.MaxInt32}),
		"int64":       tensor.Vector([]int64{math.MinInt64, 1, math.MaxInt64}),
		"uint8":       tensor.Vector([]uint8{0, 1, math.MaxUint8}),
		"uint16":      tensor.Vector([]uint16{0, 1, math.MaxUint16}),
		"uint32":      tensor.Vector([]uint32{0, 1, math.MaxUint32}),
		"uint64":      tensor.Vector([]uint64{0, 1, math.MaxUint64}),
		"float16":     tensor.Vector([]tensor.F16{tensor.F16FromFloat32(-1.5), tensor.F16FromFloat32(65504)}),
		"bfloat16":    tensor.Vector([]tensor.BF16{tensor.BF16FromFloat32(-1.5), tensor.BF16FromFloat32(1 << 100)}),
		"float64":     tensor.Vector([]float64{0.1, math.Copysign(0, -1), math.Inf(1)}),
		"layer/größe": must(tensor.New([]float32{1, 2, 3, 4, 5, 6}, 2, 3)),
		"scalar":      tensor.Scalar(float32(0.25)),
		"empty":       must(tensor.Zeros(tensor.Float32, 2, 0)),
	}}
}

func TestVersion1StillLoads(t *testing.T) { loads(t, version1, sample()) }

func TestASaveGivesTheBytesOfVersion1(t *testing.T) {
	file := tempFile(t)
	is(t, checkpoint.Save(t.Context(), file, sample()), nil)
	if got, want := must(os.ReadFile(file)), must(os.ReadFile(version1)); !bytes.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPythonReadsOurFilesAndWeReadItsOwn(t *testing.T) {
	python := cmp.Or(os.Getenv("TROUPE_TEST_PYTHON"), "python3")
	if exec.Command(python, "-c", "import safetensors, importlib.util as u; assert u.find_spec('torch')").Run() != nil {
		testenv.Missing(t, "Python with torch, numpy and safetensors, as python3 or $TROUPE_TEST_PYTHON")
	}
	dir := t.TempDir()
	is(t, checkpoint.Save(t.Context(), filepath.Join(dir, "ours"), sample()), nil)
	is(t, checkpoint.Save(t.Context(), filepath.Join(dir, "nothing"), &checkpoint.Checkpoint{}), nil)
	if out, err := exec.Command(python, "testdata/peer.py", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	loads(t, filepath.Join(dir, "bare"), &checkpoint.Checkpoint{Tensors: sample().Tensors})
	loads(t, filepath.Join(dir, "noted"), &checkpoint.Checkpoint{Tensors: sample().Tensors, Metadata: sample().Metadata})
	loads(t, filepath.Join(dir, "rewritten"), sample())
	is(t, failure(checkpoint.Load(t.Context(), filepath.Join(dir, "complex"))), errs.InvalidArgument, `"C64"`)
	loads(t, filepath.Join(dir, "shards"), &checkpoint.Checkpoint{Tensors: sample().Tensors, Metadata: map[string]string{"format": "pt"}})

	cases := must(filepath.Glob(filepath.Join(dir, "*.case")))
	if len(cases) < 10 {
		t.Errorf("Python wrote only %q", cases)
	}
	for _, file := range cases {
		got, err := checkpoint.Load(t.Context(), file)
		is(t, err, nil)
		if want := must(checkpoint.Load(t.Context(), file+".want")); !maps.EqualFunc(got.Tensors, want.Tensors, sameNumbers) {
			t.Errorf("%s: got %v, want %v", filepath.Base(file), got, want)
		}
	}
}

// sameNumbers is tensor.Equal, but takes one bfloat16 NaN for another.
func sameNumbers(a, b *tensor.Tensor) bool {
	if a.DType() != tensor.BFloat16 || b.DType() != tensor.BFloat16 {
		return tensor.Equal(a, b)
	}
	return a.Shape().Equal(b.Shape()) && slices.EqualFunc(must(tensor.Values[tensor.BF16](a)), must(tensor.Values[tensor.BF16](b)),
		func(x, y tensor.BF16) bool {
			return x == y || math.IsNaN(float64(x.Float32())) && math.IsNaN(float64(y.Float32()))
		})
}

func TestEveryCutAndEveryFlippedBitIsDamage(t *testing.T) {
	store := new(rewritable)
	location := mount(store) + "file"
	c := pair(7, 2)
	c.Metadata = map[string]string{"epoch": "3"}
	is(t, checkpoint.Save(t.Context(), location, c), nil)
	whole := store.content
	check := func(content []byte, change string) {
		store.content = content
		if _, err := checkpoint.Load(t.Context(), location); !errors.Is(err, checkpoint.ErrDamaged) {
			t.Errorf("%s: got the error %v from %q", change, err, content)
		}
	}
	check(append(slices.Clone(whole), 0), "one byte more")
	for i := range whole {
		check(whole[:i], "cut")
		for bit := range 8 {
			flipped := slices.Clone(whole)
			flipped[i] ^= 1 << bit
			check(flipped, fmt.Sprintf("bit %d of byte %d", bit, i))
		}
	}
}

var foreignFiles = map[string]struct {
	file []byte
	want checkpoint.Checkpoint
}{
	"no tensors":    {file: fileOf(`{}`, "")},
	"null metadata": {file: fileOf(`{"__metadata__":null}`, "")},
	"any order, unaligned, padded": {
		fileOf("{\n"+`"a": {"data_offsets":[1,3], "shape":[], "dtype":"I16", "later":[{}]}, "__metadata__":{"format":"pt"},
			"z":{"shape":[1,1],"dtype":"U8","data_offsets":[0,1]}}     `, "\x09\x01\x02"),
		checkpoint.Checkpoint{Metadata: map[string]string{"format": "pt"},
			Tensors: tensors{"a": tensor.Scalar(int16(0x201)), "z": must(tensor.New([]uint8{9}, 1, 1))}},
	},
	"empty tensors and an empty name": {
		fileOf(`{"":{"dtype":"I8","shape":[1],"data_offsets":[0,1]},"\u00e9":{"dtype":"F64","shape":[0],"data_offsets":[0,0]},
			"e":{"dtype":"BOOL","shape":[3,0],"data_offsets":[1,1]}}`, "\xff"),
		checkpoint.Checkpoint{Tensors: tensors{"": tensor.Vector([]int8{-1}),
			"é": must(tensor.Zeros(tensor.Float64, 0)), "e": must(tensor.Zeros(tensor.Bool, 3, 0))}},
	},
}

func TestFilesThatOthersWroteLoad(t *testing.T) {
	for name, c := range foreignFiles {
		t.Run(name, func(t *testing.T) { loads(t, mount(&memory{content: c.file})+"file", &c.want) })
	}
}

func describe(dtype, shape, offsets string) string {
	return fmt.Sprintf(`{"dtype":%q,"shape":%s,"data_offsets":%s}`, dtype, shape, offsets)
}

func oneTensor(dtype, shape, offsets, elements string) []byte {
	return fileOf(`{"w":`+describe(dtype, shape, offsets)+`}`, elements)
}

// badFiles maps what the error says to a file.
var badFiles = map[string][]byte{
	"too few":                          {1, 2, 3},
	"claims 18446744073709551615":      binary.LittleEndian.AppendUint64(nil, math.MaxUint64),
	"claims 99999999":                  binary.LittleEndian.AppendUint64(nil, 99999999),
	"not safetensors":                  []byte("PK\x03\x04 and the rest of a zip file"),
	"not a JSON object":                fileOf(`[]`, ""),
	"does not end":                     fileOf(`{"__metadata__":{}`, ""),
	"other than spaces":                fileOf(`{}{}`, ""),
	"not UTF-8":                        fileOf("{\"\xff\":1}", ""),
	`under "n" is not a string`:        fileOf(`{"__metadata__":{"n":1}}`, ""),
	`"w" lacks a dtype`:                fileOf(`{"w":{}}`, ""),
	`lies from 1 to 1`:                 fileOf(`{"w":`+describe("U8", "[]", "[0,1]")+`,"w":`+describe("U8", "[0]", "[1,1]")+`}`, "x"),
	"what comes before it ends at 1":   fileOf(`{"a":`+describe("U8", "[]", "[0,1]")+`,"b":`+describe("U8", "[]", "[0,1]")+`}`, "x"),
	"lies from 1 to 2":                 oneTensor("U8", "[]", "[1,2]", "xx"),
	"negative or null":                 oneTensor("U8", "[-1]", "[0,1]", "x"),
	"or an offset that is":             oneTensor("U8", "[null]", "[0,0]", ""),
	`shape is "[1.5]"`:                 oneTensor("U8", "[1.5]", "[0,1]", "x"),
	"two data_offsets":                 oneTensor("U8", "[]", "[0,1,2]", "x"),
	"takes 73786976294838206464":       oneTensor("F32", "[4294967296,4294967296]", "[0,0]", ""),
	"take 8000000000 bytes, but 1":     oneTensor("U8", "[8000000000]", "[0,8000000000]", "x"),
	"takes 3/2":                        oneTensor("F4", "[3]", "[0,2]", "xx"),
	"past the limit of 8192":           oneTensor("U8", "["+strings.Repeat("1,", 5000)+"1]", "[0,1]", "x"),
	"header does not match its checks": fileOf(`{"__metadata__":{"troupe.step":"1"}}`, ""),
}

func TestBadFilesAreRefusedBeforeAnythingIsAllocated(t *testing.T) {
	for says, file := range badFiles {
		location := mount(&memory{content: file}) + "file"
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := checkpoint.Load(t.Context(), location)
		runtime.ReadMemStats(&after)
		is(t, err, checkpoint.ErrDamaged, location, says)
		is(t, err, errs.InvalidArgument)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 1<<20 {
			t.Errorf("%s: allocated %d bytes", says, allocated)
		}
	}
}

var laterVersion = fileOf(`{"__metadata__":{"troupe.version":"2"}}`, "")

func TestALaterVersionIsNotCalledDamaged(t *testing.T) {
	is(t, failure(checkpoint.Load(t.Context(), mount(&memory{content: laterVersion})+"file")), errs.FailedPrecondition, "version 2")
}

func TestATensorThatWeCannotHoldLeavesTheOthersReadable(t *testing.T) {
	location := mount(&memory{content: fileOf(`{"odd":`+describe("F6_E2M3", "[1]", "[0,1]")+`,"w":`+describe("U8", "[]", "[1,2]")+
		`,"deep":`+describe("U8", "["+strings.Repeat("1,", 16)+"1]", "[2,3]")+`}`, "x\x07y")}) + "file"
	is(t, failure(checkpoint.Load(t.Context(), location)), errs.InvalidArgument, `"odd" has the element type "F6_E2M3"`)
	f := must(checkpoint.Open(t.Context(), location))
	defer f.Close()
	is(t, failure(f.Tensor(t.Context(), "odd")), errs.InvalidArgument, `"F6_E2M3"`)
	is(t, failure(f.Tensor(t.Context(), "deep")), errs.InvalidArgument, `"deep"`, "17 axes")
	if w := must(f.Tensor(t.Context(), "w")); !tensor.Equal(w, tensor.Scalar(uint8(7))) {
		t.Errorf("got %v", w)
	}
}

func TestOneTensorIsReadWithoutTheRest(t *testing.T) {
	store := new(rewritable)
	location := mount(store) + "file"
	c := sample()
	c.Tensors["large"] = must(tensor.Zeros(tensor.Int8, 1<<20))
	is(t, checkpoint.Save(t.Context(), location, c), nil)
	store.content[len(store.content)/2]++

	f := must(checkpoint.Open(t.Context(), location))
	dtype, shape, err := f.Describe("large")
	if err != nil || dtype != tensor.Int8 || !shape.Equal(tensor.Shape{1 << 20}) || f.Step() != 1200 ||
		!maps.Equal(f.Metadata(), c.Metadata) || !slices.Equal(f.Names(), slices.Sorted(maps.Keys(c.Tensors))) {
		t.Errorf("got %v %v, the error %v, step %d, %v and %q", dtype, shape, err, f.Step(), f.Metadata(), f.Names())
	}
	header := 8 + int(binary.LittleEndian.Uint64(store.content))
	if got := must(f.Tensor(t.Context(), "int32")); !tensor.Equal(got, c.Tensors["int32"]) || store.read != header+12 {
		t.Errorf("got %v by reading %d bytes, of which the header has %d", got, store.read, header)
	}
	is(t, failure(f.Tensor(t.Context(), "large")), checkpoint.ErrDamaged, `"large" does not match its checksum`)
	is(t, failure(f.Tensor(t.Context(), "absent")), errs.NotFound, `"absent"`)
	is(t, errors.Join(f.Close(), f.Close()), nil)
	is(t, failure(f.Tensor(t.Context(), "int32")), errs.FailedPrecondition, "closed")
}

func TestWhatCouldNotComeBackIsNotSaved(t *testing.T) {
	one := tensor.Scalar(true)
	for says, c := range map[string]*checkpoint.Checkpoint{
		"checkpoint is nil":         nil,
		"step is -1":                {Step: -1},
		`"w" is nil`:                {Tensors: tensors{"w": nil}},
		"was never made":            {Tensors: tensors{"w": new(tensor.Tensor)}},
		`named "__metadata__"`:      {Tensors: tensors{"__metadata__": one}},
		`"\xff" is not UTF-8`:       {Tensors: tensors{"\xff": one}},
		`under "rng" is not UTF-8`:  {Metadata: map[string]string{"rng": "\xff"}},
		`"troupe.step" is reserved`: {Metadata: map[string]string{"troupe.step": "1"}},
	} {
		dir := t.TempDir()
		is(t, checkpoint.Save(t.Context(), filepath.Join(dir, "file"), c), errs.InvalidArgument, says)
		if left := filesIn(dir); left != nil {
			t.Errorf("%s: left %q", says, left)
		}
	}
}

// FuzzLoad checks that any file is refused with a kind, or loads as something
// that is in proportion to the file and survives being saved.
func FuzzLoad(f *testing.F) {
	f.Add(must(os.ReadFile(version1)), false)
	for _, c := range foreignFiles {
		f.Add(c.file, true)
	}
	for _, file := range badFiles {
		f.Add(file, false)
	}
	store := new(rewritable)
	location := mount(store) + "file"
	f.Fuzz(func(t *testing.T, file []byte, fixLength bool) {
		store.content = file
		if end := bytes.LastIndexByte(file, '}') + 1; fixLength && end > 8 {
			store.content = fileOf(string(file[8:end]), string(bytes.TrimLeft(file[end:], " ")))
		}
		c, err := checkpoint.Load(t.Context(), location)
		if errors.Is(err, errs.InvalidArgument) || errors.Is(err, errs.FailedPrecondition) {
			return
		}
		is(t, err, nil)
		size := 0
		for _, v := range c.Tensors {
			size += v.Len() * v.DType().Size()
		}
		if size > 4*len(file) { // floats of 4 bits come in 16
			t.Errorf("%d bytes gave %d", len(file), size)
		}
		is(t, checkpoint.Save(t.Context(), location, c), nil)
		loads(t, location, c)
	})
}
