package cluster_test

import (
	"encoding/binary"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
)

const typed = `{
  "cluster": {
    "client": ["alpha:7000"],
    "worker": ["10.0.0.1:7000", null, "[::1]:7001"]
  },
  "task": {"type": "worker", "index": 2}
}
`

var meant = cluster.Description{
	Jobs: map[string][]string{"client": {"alpha:7000"}, "worker": {"10.0.0.1:7000", "", "[::1]:7001"}}, Job: "worker", Task: 2,
}

func inUTF16(order binary.ByteOrder, text string) string {
	data, _ := binary.Append(nil, order, utf16.Encode([]rune(text)))
	return string(data)
}

func TestADescriptionAsPeopleSaveIt(t *testing.T) {
	written, err := json.Marshal(meant)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		typed, string(written), "\ufeff" + typed, strings.ReplaceAll(typed, "\n", "\r\n"),
		inUTF16(binary.LittleEndian, "\ufeff"+typed), inUTF16(binary.BigEndian, "\ufeff"+typed), inUTF16(binary.LittleEndian, typed),
		strings.Replace(typed, `2}`, `"2"}`, 1), strings.Replace(typed, `"alpha:7000"`, `" alpha:7000 "`, 1),
	} {
		if got, err := cluster.ParseDescription([]byte(text)); err != nil || !reflect.DeepEqual(got, meant) || got.Addr() != "[::1]:7001" {
			t.Errorf("%q gave %+v and the error %v", text, got, err)
		}
	}
	for cut := range len(written) {
		_, err := cluster.ParseDescription(written[:cut])
		wantError(t, err, troupe.ErrInvalidArgument, "cut short")
	}
}

func TestEveryFormOfTensorFlowsConfigIsRead(t *testing.T) {
	type jobs = map[string][]string
	const one = `"cluster": {"chief": ["a:1"]}`
	chief := cluster.Description{Jobs: jobs{"chief": {"a:1"}}, Job: "chief"}
	for text, want := range map[string]cluster.Description{
		`{` + one + `, "task": {"type": "chief", "index": 0}, "environment": "cloud"}`:                    chief,
		`{"job": {"args": ["-x", {}]}, ` + one + `, "task": {"type": "chief", "trial": "1", "index": 0}}`: chief,
		`{` + one + `, "task": {"type": "chief"}, "rpc_layer": "grpc", "of_our_own": null}`:               chief,
		`{` + one + `, "task": {"type": "evaluator", "index": 1.0}}`:                                      {Jobs: chief.Jobs, Job: "evaluator", Task: 1},
		`{` + one + `, "task": {}}`:                           {Jobs: chief.Jobs},
		`{` + one + `, "task": null}`:                         {Jobs: chief.Jobs},
		`{"cluster": {"ps": {"2": "b:1", "0": "a:1"}}}`:       {Jobs: jobs{"ps": {"a:1", "", "b:1"}}},
		`{"cluster": {"ps": []}, "session_master": "a:8470"}`: {Jobs: jobs{"ps": {}}},
		`{"environment": "local"}`:                            {Jobs: jobs{}},
		`{}`:                                                  {Jobs: jobs{}},
	} {
		if got, err := cluster.ParseDescription([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave %+v and the error %v", text, got, err)
		}
	}
}

func TestAMistakeInADescriptionIsNamed(t *testing.T) {
	for _, c := range [][3]string{
		{"10.0.0.1:7000", "10.0.0.1", `task:0, "10.0.0.1", has no port`},
		{"10.0.0.1:7000", "10.0.0.1:0", "has no port"},
		{"10.0.0.1:7000", "10.0.0.1:70000", "up to 65535"},
		{"10.0.0.1:7000", "grpc://10.0.0.1:7000", "not a host or host:port"},
		{"10.0.0.1:7000", "0.0.0.0:7000", "must name one host"},
		{"10.0.0.1:7000", "ALPHA:07000", "/job:client/replica:0/task:0 and /job:worker/replica:0/task:0 have the same address"},
		{`"10.0.0.1:7000"`, `""`, `line 4: task 0 of job "worker" must be "host:port"`},
		{`"10.0.0.1:7000"`, `7000`, `must be "host:port"`},
		{`["alpha:7000"]`, `"alpha:7000"`, `job "client" must be a list`},
		{`"client"`, `"worker"`, `line 4: "cluster" has "worker" twice`},
		{`"client"`, `"my client"`, `"my client" is not a job's name`},
		{`"task"`, `"tasks"`, `unknown field "tasks", and the field "task" is missing`},
		{`"cluster"`, `"Cluster"`, `unknown field "Cluster", and the field "cluster" is missing`},
		{`["alpha:7000"]`, `{"first": "alpha:7000"}`, `in job "client", an index must be a whole number`},
		{`["alpha:7000"]`, `{"4096": "alpha:7000"}`, `from 0 to 4095`},
		{`["alpha:7000"]`, `{"0": "alpha:7000", "00": "beta:7000"}`, `has task 0 twice`},
		{`"index"`, `"id"`, `needs an "index", since job "worker" has several`},
		{`"type": "worker", `, ``, `needs a "type"`},
		{`"index": 2`, `"index": 1.5`, "whole number"},
		{`"index": 2`, `"index": -2`, "from 0 to"},
		{`"index": 2`, `"index": 3`, `task 3 of job "worker", which has 3`},
		{`"worker", "index"`, `"Worker", "index"`, `spells it "worker"`},
		{`7001"]`, `7001"],`, "line 5: invalid character '}'"},
		{"}\n}\n", "}\n}\n{}", "more text"},
	} {
		_, err := cluster.ParseDescription([]byte(strings.Replace(typed, c[0], c[1], 1)))
		wantError(t, err, troupe.ErrInvalidArgument, c[2])
	}
}

func FuzzDescription(f *testing.F) {
	f.Add([]byte(typed))
	f.Fuzz(func(t *testing.T, data []byte) {
		d, err := cluster.ParseDescription(data)
		if err != nil {
			wantError(t, err, troupe.ErrInvalidArgument)
			return
		}
		var again cluster.Description
		written, _ := json.Marshal(d)
		if err := json.Unmarshal(written, &again); err != nil || !reflect.DeepEqual(d, again) {
			t.Errorf("%+v was read back as %+v, with the error %v", d, again, err)
		}
	})
}
