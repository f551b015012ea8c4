package cluster

import (
	"crypto/tls"
	"errors"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe/internal/errs"
)

const (
	envSecret = "kept-out-of-every-message"
	envShared = " TROUPE_ADDR=head:7000 TROUPE_SECRET=" + envSecret
	envTorch  = " TORCHELASTIC_RUN_ID=none RANK=1 WORLD_SIZE=6 TROUPE_SECRET=" + envSecret
	envMaster = " MASTER_ADDR=a MASTER_PORT=29500 TROUPE_SECRET=" + envSecret
	envSlurm  = " SLURM_PROCID=4 SLURM_NTASKS=16 SLURM_STEP_NUM_TASKS=8"
)

// envOf looks names up in a list of NAME=value, where the last one wins.
func envOf(list string) func(string) string {
	values := map[string]string{}
	for pair := range strings.FieldsSeq(list) {
		name, value, _ := strings.Cut(pair, "=")
		values[name] = value
	}
	return func(name string) string { return values[name] }
}

func TestFromEnvReadsTheProcessEnvironment(t *testing.T) {
	for name, value := range map[string]string{"RANK": "2", "SIZE": "3", "ADDR": "[::1]:7000", "SECRET": envSecret, "PLAINTEXT": "1", "TRANSPORT": "tcp",
		"LISTEN": "0.0.0.0:7001", "ADVERTISE": "outside:17001\r\n"} {
		t.Setenv("TROUPE_"+name, value)
	}
	cfg, err := FromEnv()
	if err != nil || cfg.Rank != 2 || cfg.Size != 3 || cfg.Addr != "[::1]:7000" || cfg.Secret != envSecret || !cfg.Plaintext || cfg.Transport != TransportTCP ||
		cfg.Listen != "0.0.0.0:7001" || cfg.Advertise != "outside:17001" {
		t.Errorf("got %v and the error %v", cfg, err)
	}
}

func TestFromEnvTakesASecretFileInPlaceOfTheSecret(t *testing.T) {
	cfg, err := fromEnv(envOf("TROUPE_RANK=0 TROUPE_SIZE=2 TROUPE_ADDR=head:7000 TROUPE_SECRET_FILE=/run/secrets"))
	if err != nil || cfg.Secret != "" || cfg.SecretFile != "/run/secrets" {
		t.Errorf("got %v and the error %v", cfg, err)
	}
}

func TestFromEnvReadsTheTransport(t *testing.T) {
	for _, want := range []Transport{"", TransportAuto, TransportTCP} {
		cfg, err := fromEnv(envOf("TROUPE_RANK=0 TROUPE_SIZE=2 TROUPE_TRANSPORT=" + string(want) + envShared))
		if err != nil || cfg.Transport != want {
			t.Errorf("got %v and the error %v, want the transport %q", cfg, err, want)
		}
	}
}

func TestFromEnvFollowsTheInnermostLauncher(t *testing.T) {
	for name, c := range map[string]struct {
		env        string
		rank, size int
		addr       string
	}{
		"Open MPI":                {"OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4" + envShared, 3, 4, "head:7000"},
		"MPICH":                   {"PMI_RANK=0 PMI_SIZE=2 TROUPE_PLAINTEXT=0" + envShared, 0, 2, "head:7000"},
		"a Slurm step":            {envSlurm + envShared, 4, 8, "head:7000"},
		"Kubernetes":              {"JOB_COMPLETION_INDEX=2 TROUPE_SIZE=5" + envShared, 2, 5, "head:7000"},
		"torchrun":                {envTorch + " MASTER_ADDR=a MASTER_PORT=29500", 1, 6, "a:29501"},
		"torchrun on IPv6":        {envTorch + " MASTER_ADDR=::1 MASTER_PORT=29500", 1, 6, "[::1]:29501"},
		"torchrun's last port":    {envTorch + " MASTER_ADDR=[::1] MASTER_PORT=65535", 1, 6, "[::1]:65534"},
		"torchrun and an address": {envTorch + " MASTER_ADDR=a MASTER_PORT=29500" + envShared, 1, 6, "head:7000"},
		"torchrun in Slurm":       {envSlurm + envTorch + envShared, 1, 6, "head:7000"},
		"mpirun in Slurm":         {envSlurm + " OMPI_COMM_WORLD_RANK=9 OMPI_COMM_WORLD_SIZE=10" + envShared, 9, 10, "head:7000"},
		"troupe run in torchrun":  {envTorch + " TROUPE_RANK=0 TROUPE_SIZE=1" + envShared, 0, 1, "head:7000"},
		"PyTorch's variables":     {"RANK=2 WORLD_SIZE=3" + envMaster, 2, 3, "a:29500"},
		"MASTER_ADDR in Slurm":    {envSlurm + " WORLD_SIZE=8" + envMaster, 4, 8, "a:29500"},
		"a batch script's RANK":   {envSlurm + " RANK=0 WORLD_SIZE=8" + envMaster, 4, 8, "a:29500"},
		"several to a Slurm task": {envSlurm + " RANK=17 WORLD_SIZE=32" + envMaster, 17, 32, "a:29500"},
		"RANK in an indexed Job":  {"JOB_COMPLETION_INDEX=0 RANK=2 WORLD_SIZE=3" + envMaster, 2, 3, "a:29500"},
		"a pod's stray RANK":      {"JOB_COMPLETION_INDEX=2 TROUPE_SIZE=5 RANK=0 WORLD_SIZE=1" + envShared, 2, 5, "head:7000"},
		"MVAPICH":                 {"MV2_COMM_WORLD_RANK=1 MV2_COMM_WORLD_SIZE=2" + envShared, 1, 2, "head:7000"},
		"Flux":                    {"FLUX_TASK_RANK=1 FLUX_JOB_SIZE=3" + envShared, 1, 3, "head:7000"},
		"PMIx":                    {"PMIX_RANK=1 TROUPE_SIZE=4" + envShared, 1, 4, "head:7000"},
		"no address":              {envSlurm + " TROUPE_SECRET=" + envSecret, 4, 8, ""},
		"a stray RANK":            {envSlurm + " RANK=0 WORLD_SIZE=1" + envShared, 4, 8, "head:7000"},
	} {
		cfg, err := fromEnv(envOf(c.env))
		if err != nil || cfg.Rank != c.rank || cfg.Size != c.size || cfg.Addr != c.addr || cfg.Secret != envSecret || cfg.Plaintext {
			t.Errorf("%s: got %v and the error %v, want rank %d of %d at %s", name, cfg, err, c.rank, c.size, c.addr)
		}
	}
}

func TestFromEnvNamesAllThatIsWrongAndNoSecret(t *testing.T) {
	const good = "TROUPE_RANK=0 TROUPE_SIZE=2" + envShared
	for env, faults := range map[string][]string{
		"": {"not started by troupe run, torchrun, mpirun, srun or a Kubernetes indexed Job: TROUPE_RANK is not set",
			"TROUPE_SIZE is not set"},
		"SLURM_PROCID=0 SLURM_NTASKS=4" + envShared: {"TROUPE_RANK is not set", "TROUPE_SIZE is not set"},
		"WORLD_SIZE=2" + envMaster:                  {"under PyTorch's variables: RANK is not set"},
		"JOB_COMPLETION_INDEX=0" + envShared:        {"under a Kubernetes indexed Job: TROUPE_SIZE is not set"},
		"PMI_RANK=0" + envShared:                    {"under MPICH: PMI_SIZE is not set"},
		envSlurm + " TROUPE_SIZE=16" + envShared:    {"TROUPE_SIZE is 16, but SLURM_STEP_NUM_TASKS is 8"},
		envTorch + " MASTER_ADDR=a":                 {"MASTER_PORT is not set (or else set TROUPE_ADDR)"},
		envSlurm + " TROUPE_RANK=1" + envShared:     {"TROUPE_SIZE is not set"},
		good + " TROUPE_SECRET_FILE=" + envSecret:   {"TROUPE_SECRET and TROUPE_SECRET_FILE are both set"},
		good + " TROUPE_RANK=2":                     {"TROUPE_RANK is 2, but must be below TROUPE_SIZE, which is 2"},
		good + " TROUPE_RANK=-1 TROUPE_SIZE=0":      {"TROUPE_RANK is not a whole number from 0", "TROUPE_SIZE is not a whole number from 1"},
		good + " TROUPE_SIZE=99999999999999999999":  {"TROUPE_SIZE is not a whole number"},
		good + " TROUPE_RANK=" + envSecret:          {"TROUPE_RANK is not a whole number"},
		good + " TROUPE_PLAINTEXT=" + envSecret:     {"TROUPE_PLAINTEXT is neither 0 nor 1"},
		good + " TROUPE_TRANSPORT=" + envSecret:     {"TROUPE_TRANSPORT is neither auto nor tcp"},
		good + " TROUPE_TRANSPORT=TCP":              {"TROUPE_TRANSPORT is neither auto nor tcp"},
		good + " TROUPE_ADDR=" + envSecret:          {"TROUPE_ADDR is not host:port"},
		good + " TROUPE_ADDR=::1:7000":              {"TROUPE_ADDR is not host:port"},
		good + " TROUPE_ADDR=:7000":                 {"TROUPE_ADDR is not host:port"},
		good + " TROUPE_ADDR=head:0":                {"TROUPE_ADDR is not host:port"},
		good + " TROUPE_ADDR=head:65536":            {"TROUPE_ADDR is not host:port"},
	} {
		_, err := fromEnv(envOf(env))
		if !errors.Is(err, errs.InvalidArgument) || strings.Contains(err.Error(), envSecret) {
			t.Errorf("%s: got the error %v", env, err)
			continue
		}
		got := strings.Split(err.Error(), "; ")
		for i, want := range faults {
			if len(got) != len(faults) || !strings.Contains(got[i], want) {
				t.Errorf("%s: got %q, want only %q", env, got, faults)
				break
			}
		}
	}
}

func TestOnlyNoSignOfAJobIsNotLaunched(t *testing.T) {
	for env, want := range map[string]bool{
		"": true, "TROUPE_SECRET=" + envSecret: true, "SLURM_PROCID=0 SLURM_NTASKS=4": true,
		"TROUPE_SIZE=2": false, "TROUPE_ADDR=head:7000": false, "TROUPE_RANK=0": false, "PMI_RANK=0": false,
		"RANK=8": true, "RANK=0 WORLD_SIZE=1" + envMaster: true, "FLUX_TASK_RANK=0 FLUX_JOB_SIZE=1": true, envMaster: true,
		"WORLD_SIZE=2": false, "RANK=0" + envMaster: false, "SLURM_PROCID=1": false, "PMIX_RANK=0": false,
	} {
		if _, err := fromEnv(envOf(env)); err == nil || errors.Is(err, ErrNotLaunched) != want {
			t.Errorf("%q: got the error %v", env, err)
		}
	}
}

func TestJoinAndNotFromEnvAsksForAnAddressAndASecret(t *testing.T) {
	cfg, err := fromEnv(envOf(envSlurm))
	if err != nil {
		t.Fatal(err)
	}
	if err := cfg.checkComplete(); !errors.Is(err, errs.InvalidArgument) || !strings.Contains(err.Error(), "TROUPE_ADDR") || !strings.Contains(err.Error(), "TROUPE_SECRET") {
		t.Errorf("with neither, got the error %v", err)
	}
	cfg.Keeper, cfg.TLS = struct{ Keeper }{}, new(tls.Config)
	if err := cfg.checkComplete(); err != nil {
		t.Errorf("with a keeper and certificates, got the error %v", err)
	}
}
