package checkpoint_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/tensor"
)

const (
	indexName = "model.safetensors.index.json"
	shard1    = "model-00001-of-00002.safetensors"
	shard2    = "model-00002-of-00002.safetensors"
	indexText = `{
  "metadata": {"total_size": 2},
  "weight_map": {"a": "` + shard1 + `", "b": "` + shard2 + `"}
}`
)

// bytesNamed is another tool's file, in which each letter names a byte that holds value.
func bytesNamed(letters string, value byte) string {
	var fields []string
	for i, name := range letters {
		fields = append(fields, `"`+string(name)+`":`+describe("U8", "[]", "["+string('0'+rune(i))+","+string('1'+rune(i))+"]"))
	}
	return string(fileOf("{"+strings.Join(fields, ",")+"}", strings.Repeat(string(value), len(letters))))
}

// A folder maps names to contents.
type folder map[string]string

// modelFolder writes two shards and their index, with changes. An empty content is no file.
func modelFolder(t *testing.T, changes folder) string {
	dir, files := t.TempDir(), folder{indexName: indexText, shard1: bytesNamed("a", 1), shard2: bytesNamed("b", 2), "config.json": `{"layers": 2}`}
	maps.Copy(files, changes)
	for name, content := range files {
		if content != "" {
			put(t, dir, name, []byte(content))
		}
	}
	return dir
}

func twoBytes(a, b uint8) *checkpoint.Checkpoint {
	return &checkpoint.Checkpoint{Tensors: tensors{"a": tensor.Scalar(a), "b": tensor.Scalar(b)}}
}

// flat is the disk as an object store would have it, with no folders. It counts its open objects.
type flat struct {
	watched
	open *atomic.Int32
}

type flatObject struct {
	checkpoint.Object
	open *atomic.Int32
}

func mountFlat(t *testing.T) string {
	disk, _, err := checkpoint.OpenStore(t.Context(), ".")
	store := flat{watched{must(disk, err), func(string) {}}, new(atomic.Int32)}
	t.Cleanup(func() {
		if n := store.open.Load(); n != 0 {
			t.Errorf("%d objects are still open", n)
		}
	})
	return mount(store)
}

func (f flat) Open(ctx context.Context, name string) (checkpoint.Object, error) {
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		return nil, errs.NotFound
	}
	o, err := f.Store.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	f.open.Add(1)
	return flatObject{o, f.open}, nil
}

func (o flatObject) Close() error {
	o.open.Add(-1)
	return o.Object.Close()
}

func TestAnIndexOrItsFolderLoads(t *testing.T) {
	for _, root := range []string{"", mountFlat(t)} {
		dir := root + modelFolder(t, nil)
		for _, location := range []string{dir, dir + "/", dir + "/" + indexName} {
			loads(t, location, twoBytes(1, 2))
			f := must(checkpoint.Open(t.Context(), location))
			if b := must(f.Tensor(t.Context(), "b")); !slices.Equal(f.Names(), []string{"a", "b"}) || !tensor.Equal(b, tensor.Scalar(uint8(2))) {
				t.Errorf("%s: got %q and %v", location, f.Names(), b)
			}
			is(t, f.Close(), nil)
		}
		is(t, failure(checkpoint.Load(t.Context(), dir+"/absent")), errs.NotFound)
		is(t, failure(checkpoint.Load(t.Context(), dir+"/config.json")), checkpoint.ErrDamaged, `no "weight_map"`)
	}
}

func TestFoldersAsPeopleHaveThemLoad(t *testing.T) {
	root := mountFlat(t)
	for name, c := range map[string]struct {
		changes folder
		want    *checkpoint.Checkpoint
	}{
		"one file comes first": {folder{"model.safetensors": bytesNamed("ab", 7)}, twoBytes(7, 7)},
		"a second copy":        {folder{"consolidated.safetensors": bytesNamed("ab", 7)}, twoBytes(1, 2)},
		"another index's name": {folder{indexName: "", "unet.safetensors.index.json": indexText}, twoBytes(1, 2)},
		"another file's name": {folder{indexName: "", shard1: "", shard2: "", "w.safetensors": bytesNamed("ab", 7),
			"._w.safetensors": "left by macOS", "vae/v.safetensors": "below"}, twoBytes(7, 7)},
		"saved on Windows":     {folder{indexName: "\ufeff\r\n" + strings.ReplaceAll(indexText, "\n", "\r\n")}, twoBytes(1, 2)},
		"UTF-16":               {folder{indexName: "\xff\xfe" + strings.Join(strings.Split(indexText, ""), "\x00") + "\x00"}, twoBytes(1, 2)},
		"shards below":         {folder{indexName: `{"weight_map":{"a":"./x/y","b":"x/y"}}`, "x/y": bytesNamed("ab", 7)}, twoBytes(7, 7)},
		"the index chooses":    {folder{shard1: bytesNamed("ab", 1), shard2: bytesNamed("ab", 2)}, twoBytes(1, 2)},
		"a tensor is unlisted": {folder{indexName: `{"weight_map":{"a":"x"}}`, "x": bytesNamed("ab", 7)}, twoBytes(7, 7)},
	} {
		t.Run(name, func(t *testing.T) {
			dir := modelFolder(t, c.changes)
			loads(t, dir, c.want)
			loads(t, root+dir, c.want)
		})
	}
}

func TestAFolderOfLinksLoads(t *testing.T) { // as in Hugging Face's cache
	blobs, dir := modelFolder(t, nil), t.TempDir()
	for _, name := range filesIn(blobs) {
		if err := os.Symlink(filepath.Join(blobs, name), filepath.Join(dir, name)); err != nil {
			t.Skip(err)
		}
	}
	loads(t, dir, twoBytes(1, 2))
}

const lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12345\n"

func TestBadFoldersAreExplained(t *testing.T) {
	atStep := func(step int, name string) string {
		return string(bytesOf(t, &checkpoint.Checkpoint{Step: step, Tensors: tensors{name: tensor.Scalar(true)}}))
	}
	naming := func(shard string) folder { return folder{indexName: `{"weight_map":{"a":` + shard + `}}`} }
	root := mountFlat(t)
	for says, changes := range map[string]folder{
		`"` + shard2 + `" is missing`:                      {shard2: ""},
		shard2 + `": the file is damaged: it is a Git LFS`: {shard2: lfsPointer},
		shard1 + `": the file is damaged: it is JSON`:      {shard1: indexText},
		`"b" is not in the shard`:                          {shard2: bytesNamed("c", 2)},
		`"c" is in the shards`:                             {shard1: bytesNamed("ac", 1), shard2: bytesNamed("bc", 2)},
		"holds step 3, but":                                {shard1: atStep(3, "a"), shard2: atStep(4, "b")},
		"nor an index of shards":                           {indexName: indexText[:len(indexText)-9]},
		"is not a string":                                  naming(`1`),
		`"../a" is not a path inside`:                      naming(`"../a"`),
		`"/a" is not a path inside`:                        naming(`"/a"`),
		`"C:a" is not a path inside`:                       naming(`"C:a"`),
		"has shards such as":                               {indexName: ""},
		"name one":                                         {indexName: "", "a.safetensors": "x", "b.safetensors": "x"},
		"torch.save":                                       {indexName: "", shard1: "", shard2: "", "pytorch_model.bin": "x"},
	} {
		location := root + modelFolder(t, changes)
		is(t, failure(checkpoint.Load(t.Context(), location)), errs.InvalidArgument, says)
		is(t, failure(checkpoint.Open(t.Context(), location)), errs.InvalidArgument, says)
	}
}

func TestWhatIsNotSafetensorsIsNamed(t *testing.T) {
	var packed bytes.Buffer // whose first 8 bytes are a length that fits the file
	w := must(gzip.NewWriterLevel(&packed, gzip.NoCompression))
	must(w.Write(make([]byte, 600_000)))
	is(t, w.Close(), nil)
	for content, says := range map[string]string{
		lfsPointer:        "Git LFS",
		"Entry not found": `text that starts with "Entry not found"`,
		"\n<!DOCTYPE html>\n<html><body>Sign in</body></html>": "HTML",
		"\ufeff<html></html>":                        "HTML",
		"PK\x03\x04\x00\x00\x08\x08archive/data.pkl": "zip",
		"PK\x03\x04\x00\x00\x00\x00archive/data.pkl": "zip",
		"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9":       "pickle",
		"GGUF\x03\x00\x00\x00":                       "GGUF",
		packed.String():                              "gzip",
		// Real files that are cut short, whose lengths begin like those.
		"<\x00\x00\x00\x00\x00\x00\x00{":    "cut short",
		"{\x01\x00\x00\x00\x00\x00\x00{":    "cut short",
		"\x80\x02\x00\x00\x00\x00\x00\x00{": "cut short",
	} {
		is(t, failure(checkpoint.Load(t.Context(), mount(&memory{content: []byte(content)})+"model.safetensors")), checkpoint.ErrDamaged, says)
	}
}
